"""Where the arm waits before a scan."""

import math

from capsule_nav.arm.kinematics import ArmModel, inverse
from capsule_nav.jit import kernel
from capsule_nav.vectors import Array, Vec, clamp, unit

STEEPEST = 0.7  # slope of the moment


@kernel
def hanging_over(arm: ArmModel, capsule: Vec, moment: Vec, distance: float) -> Array:
    """Joint angles with the EPM this far above the capsule, and wrist 3 within ±π. NaN if out of reach."""
    rise = STEEPEST * math.hypot(moment[0], moment[1])
    tilted = unit((moment[0], moment[1], clamp(moment[2], -rise, rise)))
    return inverse(arm, (capsule[0], capsule[1], capsule[2] + distance), tilted)
