"""What the planner knows before a scan."""

from dataclasses import dataclass

from capsule_nav.anatomy.coverage import View, WallPoints, camera_view, sample_wall
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.planning.limits import Limits, flight_limits
from capsule_nav.settings.rig import Profile, Rig

PLANNING_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Scene:
    rig: Rig
    stomach: Stomach
    wall: Wall
    points: WallPoints
    view: View
    limits: Limits


def build_scene(rig: Rig, profile: Profile, stomach: Stomach, wall: Wall) -> Scene:
    points = sample_wall(stomach, PLANNING_POINTS, seed=1)
    return Scene(rig, stomach, wall, points, camera_view(rig), flight_limits(rig, profile, stomach))
