"""What the planner knows before a scan."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from capsule_nav.anatomy.coverage import View, WallPoints, camera_view, sample_wall
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.planning.limits import Limits, flight_limits
from capsule_nav.settings.rig import Profile, Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array

PLANNING_POINTS = 4000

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

    def moved(self, placement: Placement, top: float | None = None) -> "Scene":
        """Raises InputError if the arm cannot work above the stomach there, and keep clear of this top."""
        stomach = self.stomach.moved(placement)
        points, limits = sample_wall(stomach, len(self.points.positions), seed=1), self.limits
        moved = flight_limits(self.rig, self.profile, stomach, top)
        # Yaw is not wrapped, so its range must stay on the same turn.
        middle = limits.yaw_middle + math.remainder(moved.yaw_middle - limits.yaw_middle, math.tau)
        wall = self.wall.moved(placement)
        return replace(self, stomach=stomach, wall=wall, points=points, limits=moved._replace(yaw_middle=middle))


def build_scene(rig: Rig, profile: Profile, stomach: Stomach, wall: Wall) -> Scene:
    points = sample_wall(stomach, PLANNING_POINTS, seed=1)
    return Scene(rig, stomach, wall, points, camera_view(rig), flight_limits(rig, profile, stomach), profile)
