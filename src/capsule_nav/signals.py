"""What the parts of the loop tell each other. Times are on the scan's clock; vectors are in the `base` frame."""

from dataclasses import dataclass
from typing import Literal

from capsule_nav.vectors import Array


@dataclass(frozen=True, slots=True)
class ArmState:
    """Joint readings, base to wrist."""

    time: float
    angles: Array
    speeds: Array


@dataclass(frozen=True, slots=True)
class ArrayFrame:
    """One read-out of the magnetometers, stamped by the array's clock."""

    time: float
    field: Array  # (sensors, 3) raw readings in tesla, in the array's frame
    age: Array  # (sensors,) how long before `time` each free-running sensor took its sample


@dataclass(frozen=True, slots=True)
class PoseFix:
    """The capsule's pose as one array frame gives it."""

    time: float
    position: Array
    heading: Array  # unit camera axis
    covariance: Array  # (6, 6) of position, then heading vector
    bound: float = 0.0  # of a further error, uniform on each axis of the position


@dataclass(frozen=True, slots=True)
class CapsuleState:
    """The filtered estimate."""

    time: float
    position: Array
    rotation: Array  # (3, 3) capsule to base; its first column is the camera axis
    velocity: Array
    disturbance: Array  # the acceleration that the force model does not explain
    covariance: Array  # (6, 6) of position, then rotation about the base axes
    lost: bool

    @property
    def heading(self) -> Array:
        return self.rotation[:, 0]


@dataclass(frozen=True, slots=True)
class EpmTwist:
    """The motion wanted of the EPM's centre, in answer to the measurements of `time`."""

    time: float
    linear: Array
    angular: Array


@dataclass(frozen=True, slots=True)
class JointCommand:
    """Joint speeds in answer to the measurements of `time`. They act one latency later."""

    time: float
    speeds: Array


@dataclass(frozen=True, slots=True)
class ScanStatus:
    phase: Literal["planning", "scanning", "landing", "retreating", "ended"]
    fault: str | None = None  # once set it stays, and the EPM retreats
    planning_seconds: float = 0.0  # on the wall clock, before the scan's clock starts
    replans: int = 0
    longest_replan_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class TrueState:
    """What only the simulator knows, and only the scoring may read."""

    time: float
    position: Array
    heading: Array
    up: Array  # the capsule's z axis, away from its heavy side
    epm: Array
    epm_moment: Array
