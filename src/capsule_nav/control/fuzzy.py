"""The fuzzy baseline: Sugeno rules on position and velocity error, with an integrator on their output."""

import numpy as np

from capsule_nav.control.feedback import MAX_INTEGRAL, POSITION, VELOCITY
from capsule_nav.vectors import Array

# Triangular sets, from negative big to positive big, as shares of each input's span.
PEAKS = np.array([-1.0, -0.3, 0.0, 0.3, 1.0])
# A rule's conclusion depends on how far its two sets together lie from zero: firm near it, and levelling off.
CONCLUSIONS = np.array([-1.0, -0.8, -0.55, -0.2, 0.0, 0.2, 0.55, 0.8, 1.0])
RULES = CONCLUSIONS[np.add.outer(np.arange(5), np.arange(5))]

# For x, y and z.
POSITION_SPAN = np.array([0.012, 0.012, 0.012])
VELOCITY_SPAN = np.array([0.055, 0.055, 0.058])
OUTPUT_SPAN = np.array([0.67, 0.67, 1.43])  # m/s²
INTEGRAL_RATE = np.array([1.76, 1.76, 4.3])  # 1/s


def _memberships(shares: Array) -> Array:
    return np.column_stack([np.interp(shares, PEAKS, peak) for peak in np.eye(len(PEAKS))])


class Fuzzy:
    def __init__(self, period: float) -> None:
        self._period, self._integral = period, np.zeros(3)

    def correction(self, errors: Array, free: bool) -> Array:
        position = _memberships(errors[:, POSITION] / POSITION_SPAN)
        velocity = _memberships(errors[:, VELOCITY] / VELOCITY_SPAN)
        output = OUTPUT_SPAN * np.sum(position @ RULES * velocity, axis=1)
        self._integral = (self._integral + INTEGRAL_RATE * self._period * output).clip(-MAX_INTEGRAL, MAX_INTEGRAL)
        return -(output + self._integral)
