"""A point that the user wants to look at: the frames that it may be given in, and its place on the wall."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from trimesh.triangles import closest_point

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array, normalized

OFF_WALL = 0.005  # how far from the wall a point may be given
FAR = 1.0  # from the stomach, where the units must be wrong
FILE = "file"


@dataclass(frozen=True, eq=False)
class Goal:
    point: Array  # in the base frame
    asked: str  # the point and its frame, as they were given
    as_planned: bool = False  # on the stomach as planned, and not where the camera has found it


class Spot(NamedTuple):
    """On the wall."""

    position: Array
    normal: Array  # outward

    def moved(self, placement: Placement) -> "Spot":
        return Spot(placement.apply(self.position), placement.rotation @ self.normal)


def goal_frames(rig: Rig, from_file: Placement | None) -> dict[str, Placement]:
    """What takes a point of each frame to the base frame. Frames that move are left out."""
    rotation, origin = array_pose(rig)
    frames = {
        "base": Placement(),
        "world": Placement(),
        "base_link": Placement(np.diag([-1.0, -1.0, 1.0])),
        "array": Placement(rotation, 1.0, origin),
    }
    return frames | ({FILE: from_file} if from_file else {})


def described(point: Array, frame: str) -> str:
    return f"{', '.join(f'{value:.6g}' for value in point)} in {frame[:40]!r}"


def goal_at(point: Array, frame: str, frames: dict[str, Placement]) -> Goal:
    """Raises InputError for a frame that is not among `frames`, or a point that is not finite."""
    if (name := frame.removeprefix("/")) not in frames:
        cause = "a generated stomach has no file" if name == FILE else "unknown frame"
        raise InputError(f"{cause}; choose from {', '.join(frames)}")
    if not np.isfinite(point).all():
        raise InputError("the point is not finite")
    return Goal(frames[name].apply(point), described(point, frame), as_planned=name == FILE)


def spot_near(stomach: Stomach, point: Array) -> Spot:
    """The nearest point of the wall. Raises InputError if that is over OFF_WALL away."""
    if not (away := math.dist(point, stomach.fundus)) < FAR:
        raise InputError(f"the point lies {away:.3g} m from the stomach; check its frame and units")
    triangles = stomach.vertices[stomach.faces]
    # No point of a triangle is further from its first corner than the other two are.
    to_corner = np.linalg.norm(triangles[:, 0] - point, axis=1)
    size = np.linalg.norm(triangles[:, 1:] - triangles[:, :1], axis=2).max(axis=1)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    near = np.flatnonzero((to_corner - size <= to_corner.min()) & normals.any(axis=1))
    # In millimetres, as trimesh's tolerances are absolute.
    places = 1e-3 * closest_point(1e3 * triangles[near], np.tile(1e3 * point, (len(near), 1)))
    best = np.linalg.norm(places - point, axis=1).argmin()
    if (away := math.dist(places[best], point)) > OFF_WALL:
        raise InputError(f"the point lies {away * 1e3:.1f} mm from the wall, and at most {OFF_WALL * 1e3:.0f} will do")
    return Spot(places[best], normalized(normals[near[best]]))
