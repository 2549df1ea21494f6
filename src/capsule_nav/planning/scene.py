"""What the planner knows before a scan."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from capsule_nav.anatomy.coverage import View, WallPoints, camera_view, sample_wall
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.planning.leash import Leash, build_leash
from capsule_nav.planning.limits import Limits, flight_limits
from capsule_nav.reference import YAW
from capsule_nav.settings.rig import Profile, Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array

PLANNING_POINTS = 4000
SIGHT_SHARE = 0.8  # of the camera's range

Seen = Callable[[WallPoints], Array]  # which of these points the camera has seen


@dataclass(frozen=True, eq=False)
class Scene:
    rig: Rig
    stomach: Stomach
    wall: Wall
    points: WallPoints
    view: View
    limits: Limits
    profile: Profile
    leash: Leash | None = None  # with a tether, whose limits `wall` and `limits` then hold

    @property
    def wrist_middle(self) -> float:
        """The yaw at which wrist 3 is in the middle of its range."""
        return self.leash.wrist_middle if self.leash else self.limits.yaw_middle

    def moved(self, placement: Placement, top: float | None = None) -> "Scene":
        """Raises InputError if the arm cannot work above the stomach there, and keep clear of this top."""
        stomach = self.stomach.moved(placement)
        points = sample_wall(stomach, len(self.points.positions), seed=1)
        limits = flight_limits(self.rig, self.profile, stomach, top)
        # Yaw is not wrapped, so its range must stay on the same turn.
        middle = self.wrist_middle + math.remainder(limits.yaw_middle - self.wrist_middle, math.tau)
        wall, limits = self.wall.moved(placement), limits._replace(yaw_middle=middle)
        moved = replace(self, stomach=stomach, wall=wall, points=points, limits=limits)
        return moved._held_by(self.leash and self.leash.moved(placement, middle))

    def starting_at(self, yaw: float) -> "Scene":
        """For a scan that starts at this yaw, from which a tether's twist counts."""
        return self._held_by(self.leash and replace(self.leash, untwisted_yaw=float(yaw)))

    def not_beyond_sight(self, wanted: Array) -> Array:
        """Without the points that are too far past a tether's reach to be seen, which would draw a path after them."""
        if self.leash is None:
            return wanted
        return wanted & (
            self.leash.beyond(self.points.positions) < self.rig.capsule.radius + SIGHT_SHARE * self.view.range
        )

    def within_twist(self, poses: Array) -> Array:
        """With yaws that a tether allows. The optimizer's own limits are soft."""
        if self.leash is None:
            return poses
        limits, poses = self.limits, poses.copy()
        poses[:, YAW] = poses[:, YAW].clip(limits.yaw_middle - limits.yaw_range, limits.yaw_middle + limits.yaw_range)
        return poses

    def _held_by(self, leash: Leash | None) -> "Scene":
        if leash is None:
            return self
        return replace(self, leash=leash, wall=leash.wall(self.limits), limits=leash.narrowed(self.limits))


def build_scene(rig: Rig, profile: Profile, stomach: Stomach, wall: Wall) -> Scene:
    points, limits = sample_wall(stomach, PLANNING_POINTS, seed=1), flight_limits(rig, profile, stomach)
    scene = Scene(rig, stomach, wall, points, camera_view(rig), limits, profile)
    return scene._held_by(build_leash(rig, wall, limits))
