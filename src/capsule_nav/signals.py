"""What the parts of the loop tell each other. Times are on the scan's clock; vectors are in the `base` frame."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from capsule_nav.vectors import Array


@dataclass(slots=True)  # made in every tick, as are ArrayFrame and TrueState, and a frozen one is slow to make
class ArmState:
    """Joint readings, base to wrist."""

    time: float
    angles: Array
    speeds: Array


@dataclass(slots=True)
class ArrayFrame:
    """One read-out of the magnetometers, stamped by the array's clock."""

    time: float
    field: Array  # (sensors, 3) raw readings in tesla, in the array's frame
    age: Array  # (sensors,) how long before `time` each free-running sensor took its sample


@dataclass(frozen=True, slots=True)
class CameraFrame:
    time: float
    image: Array  # (height, width, 3) bytes in OpenCV's blue, green, red order, free of distortion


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

    @property
    def roll_sigma(self) -> float:
        return float(np.sqrt(self.heading @ self.covariance[3:, 3:] @ self.heading))


@dataclass(frozen=True, slots=True)
class Landmark:
    """Fundus or antrum, as the camera has located it."""

    position: Array
    covariance: Array  # (3, 3)
    seen_at: float  # the time of the newest frame that showed it


@dataclass(frozen=True, slots=True, eq=False)
class Placement:
    """Takes a point of the planned stomach to where it really lies: scale · rotation @ point + shift."""

    rotation: Array = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    shift: Array = field(default_factory=lambda: np.zeros(3))

    def apply(self, points: Array) -> Array:
        return self.scale * points @ self.rotation.T + self.shift

    def after(self, first: "Placement") -> "Placement":
        return Placement(self.rotation @ first.rotation, self.scale * first.scale, self.apply(first.shift))

    def inverse(self) -> "Placement":
        return Placement(self.rotation.T, 1 / self.scale, -self.shift @ self.rotation / self.scale)


@dataclass(frozen=True, slots=True, eq=False)
class Registration:
    """Where the rest of the loop takes the stomach to lie."""

    revision: int  # counts the changes; 0 is the stomach as planned
    placement: Placement
    top: float  # the most that its highest point can be, which the arm keeps clear of
    matches: bool = True  # false once no placement explains what the camera sees
    same_shape: bool = True  # false once the wall has been seen to differ in one place, though the rest fits


@dataclass(frozen=True, slots=True)
class Percept:
    """What perception knows, as of the frame of `time`."""

    time: float
    trouble: str | None  # why that frame shows nothing: "dark", "occluded", "frozen" and so on
    landmarks: dict[str, Landmark]  # "fundus" and "antrum", once found
    registration: Registration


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
class GoalStatus:
    """How far the capsule has come with a point that it was sent to look at."""

    number: int  # from 1, in the order of asking
    asked: str  # the point and its frame, as they were given
    state: Literal["planning", "refused", "flying", "holding", "left", "dropped"]  # it is left after holding
    cause: str | None = None  # why it was refused, left or dropped
    point: tuple[float, ...] | None = None  # on the wall
    viewpoint: tuple[float, ...] | None = None  # the capsule's x, y, z, yaw and pitch

    @property
    def is_over(self) -> bool:
        return self.state in ("refused", "left", "dropped")


@dataclass(frozen=True, slots=True)
class ScanStatus:
    phase: Literal["planning", "scanning", "paused", "manual", "goto", "landing", "retreating", "ended"]
    fault: str | None = None  # once set it stays, and the capsule is landed or the EPM retreats
    alerts: tuple[str, ...] = ()  # for the operator
    planning_seconds: float = 0.0  # on the wall clock, before the scan's clock starts
    replans: int = 0
    longest_replan_seconds: float = 0.0
    late_replans: int = 0  # that took longer to compute than their delay
    goals: tuple[GoalStatus, ...] = ()  # those that are under way, or have only just ended


@dataclass(slots=True)
class TrueState:
    """What only the simulator knows, and only the scoring may read."""

    time: float
    position: Array
    heading: Array
    up: Array  # the capsule's z axis, away from its heavy side
    epm: Array
    epm_moment: Array
