"""The feedback laws by name."""

import numpy as np

from capsule_nav.control.feedback import PAPER_GAINS, Feedback, Pid
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ControllerName


def feedback_law(name: ControllerName, rig: Rig, rng: np.random.Generator) -> Feedback:
    return Pid(rig.loop.period, PAPER_GAINS) if name == ControllerName.PAPER_PID else Pid(rig.loop.period)
