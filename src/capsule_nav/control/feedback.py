"""What a feedback law is given and what it returns, and the PID law."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from capsule_nav.vectors import Array

# Columns of the error table, which has a row for each axis.
POSITION, VELOCITY, EXCESS, DISTURBANCE = range(4)


class Feedback(Protocol):
    def correction(self, errors: Array, free: bool) -> Array:
        """The acceleration to add to the reference's, for one period.

        `errors` is (3, 4), predicted over the latency: position error, velocity error, the acceleration from the
        EPM's offset from its nominal place, and the acceleration that the model misses. `free` is false while the
        wall holds the capsule or the EPM is coming or going, when nothing should be learned.
        """


@dataclass(frozen=True)
class PidGains:
    """Each for x, y and z."""

    proportional: Array  # 1/s²
    integral: Array  # 1/s³
    derivative: Array  # 1/s


# The paper's gains give an EPM velocity. Each m/s of that is worth the hover's stiffness over the EPM's closing
# gain, about 2.5 m/s².
PAPER_GAINS = PidGains(*np.outer([0.5, 0.1, 0.05], np.full(3, 2.5)))
TUNED_GAINS = PidGains(np.array([57.0, 57.0, 129.0]), np.array([59.0, 59.0, 315.0]), np.array([12.1, 12.1, 20.6]))
MAX_INTEGRAL = 2.0  # m/s²


class Pid:
    def __init__(self, period: float, gains: PidGains = TUNED_GAINS) -> None:
        self._period, self._gains, self._integral = period, gains, np.zeros(3)

    def correction(self, errors: Array, free: bool) -> Array:
        gains = self._gains
        # It integrates on the wall too, or a capsule heavier than configured would never lift off.
        self._integral += gains.integral * self._period * errors[:, POSITION]
        self._integral = self._integral.clip(-MAX_INTEGRAL, MAX_INTEGRAL)
        return -(gains.proportional * errors[:, POSITION] + self._integral + gains.derivative * errors[:, VELOCITY])
