"""Keeps the capsule's swing about the field out of the EPM's turning.

In air nothing damps that swing. It shakes the estimate, and an EPM that turned in answer would pump it up.
"""

import math

import numpy as np
from scipy.signal import iirnotch, lfilter

from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, heading_of

QUALITY = 2.5
HIGHEST = 0.45  # share of the loop's rate
DETUNING = 1.12  # a notch a little above the swing leaves it the phase that damps it


class SwingNotch:
    def __init__(self, rig: Rig) -> None:
        model = flight_model(rig)
        stiffness = model.coupling / abs(hover_offset(model, heading_of(0.0, 0.0))[2]) ** 3
        frequency = DETUNING * math.sqrt(stiffness / rig.capsule.tumble_inertia(model.inertia)) / math.tau
        self._forward, self._back = iirnotch(min(frequency, HIGHEST * rig.loop.rate), QUALITY, rig.loop.rate)
        self._memory = np.zeros((2, 3))

    def filtered(self, angular: Array) -> Array:
        """Call once a control period."""
        out, self._memory = lfilter(self._forward, self._back, angular[None], axis=0, zi=self._memory)
        return out[0]
