"""The feedback laws by name."""

import numpy as np

from capsule_nav.control.adp import SHIPPED_CRITICS, load_adp
from capsule_nav.control.feedback import PAPER_GAINS, Feedback, Pid
from capsule_nav.control.fuzzy import Fuzzy
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ControllerName


def feedback_law(name: ControllerName, rig: Rig, rng: np.random.Generator) -> Feedback:
    match ControllerName(name):
        case ControllerName.ADP:
            return load_adp(rig.loop.critics or SHIPPED_CRITICS, rng)
        case ControllerName.PID:
            return Pid(rig.loop.period)
        case ControllerName.PAPER_PID:
            return Pid(rig.loop.period, PAPER_GAINS)
        case ControllerName.FUZZY:
            return Fuzzy(rig.loop.period)
