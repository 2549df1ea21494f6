"""What a user's planner is given, and how its answer becomes a path."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from capsule_nav.anatomy.coverage import look
from capsule_nav.anatomy.wall import clearance
from capsule_nav.errors import PlugInError
from capsule_nav.planning.path import Path, load_shares, path_through
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.tour import spread_waypoints, tour
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PITCH, YAW
from capsule_nav.vectors import Array, as_vec, heading_of

PACE = 0.6  # of the limits: a slower path keeps closer to the corners
STRIDE = 0.002  # m of travel, or as long in turning, between the poses that are checked
LONGEST_FLIGHT = 600.0  # s
ROUNDING = 1e-9


class Problem:
    """A pose is x, y, z, yaw and pitch of the capsule's centre and camera axis, in the base frame."""

    def __init__(self, scene: Scene, start: Array, rng: np.random.Generator) -> None:
        self._scene, limits = scene, scene.limits
        self.stomach = scene.stomach  # as planned on, which may not be how it lies
        self.start: Array = start.copy()
        self.points: Array = scene.points.positions.copy()  # on the wall, each for the same area
        self.normals: Array = scene.points.normals.copy()  # outward
        self.max_pitch: float = limits.pitch
        self.yaw_range = limits.yaw_middle - limits.yaw_range, limits.yaw_middle + limits.yaw_range
        self.rng = rng

    def fitted(self, pose: ArrayLike) -> Array | None:
        """A pose near this one that the capsule can hold, off the wall and within the magnet's reach, or None."""
        x, y, z, yaw, pitch = np.asarray(pose, float)
        (low, high), middle = self.yaw_range, self._scene.limits.yaw_middle
        if not low <= yaw <= high:  # with a tether, the range is less than a whole turn
            yaw = np.clip(middle + math.remainder(yaw - middle, math.tau), low, high)
        pitch = np.clip(pitch, -self.max_pitch, self.max_pitch)
        centre, fits = make_room(self._scene.wall, self._scene.limits, (x, y, z), yaw, pitch)
        return np.array([*centre, yaw, pitch]) if fits else None

    def seen_from(self, pose: ArrayLike) -> Array:
        """For each of the points, whether the camera sees it."""
        x, y, z, yaw, pitch = np.asarray(pose, float)
        scene, seen_at = self._scene, np.full(len(self.points), np.inf)
        look(scene.wall, scene.points, scene.view, (x, y, z), heading_of(yaw, pitch), 0.0, seen_at)
        return np.isfinite(seen_at)

    def route(self, stops: ArrayLike) -> Array:
        """Poses from the start through the stops that can be reached: in a short order, and round the wall's bends."""
        return tour(self._scene, self.start, np.asarray(stops, float), spread_waypoints(self._scene), self.rng)[1:]


def flyable_path(scene: Scene, start: Array, poses: Array) -> Path:
    """From `start` along straight lines through the poses, eased off the wall. Raises PlugInError if it cannot be."""
    limits, corners = scene.limits, np.vstack([start, poses])
    for column, name, middle, reach in (
        (YAW, "yaw", limits.yaw_middle, limits.yaw_range),
        (PITCH, "pitch", 0.0, limits.pitch),
    ):
        for index in np.flatnonzero(np.abs(poses[:, column] - middle) > reach + ROUNDING).tolist():
            allowed = f"{middle - reach:.3f} to {middle + reach:.3f} rad"
            raise PlugInError("planner", f"gave pose {index} a {name} of {poses[index, column]:.3f}, outside {allowed}")
    for index, pose in enumerate(poses):
        if not _in_lumen(scene, pose):
            raise PlugInError("planner", f"put pose {index} outside the stomach, or beyond the tether's reach")
    seconds = load_shares(limits, poses, np.diff(corners, axis=0))
    if seconds.sum() / PACE > LONGEST_FLIGHT:
        raise PlugInError("planner", f"gave a flight of over {LONGEST_FLIGHT:.0f} s")
    route = [start]
    for index, (leaving, arriving) in enumerate(pairwise(corners)):
        line = np.linspace(leaving, arriving, int(seconds[index] * limits.speed / STRIDE) + 2)[1:]
        if not all(_in_lumen(scene, pose) for pose in line):
            raise PlugInError("planner", f"goes through the wall on its way to pose {index}")
        route += [_eased(scene, pose, index) for pose in line]
    return path_through(limits, np.array(route), PACE)


def _in_lumen(scene: Scene, pose: Array) -> bool:
    low, high = scene.stomach.mesh.bounds
    return bool(np.all((low < pose[:3]) & (pose[:3] < high))) and clearance(scene.wall, as_vec(pose), 0.0)[0] > 0.0


def _eased(scene: Scene, pose: Array, index: int) -> Array:
    centre, fits = make_room(scene.wall, scene.limits, as_vec(pose), pose[YAW], pose[PITCH])
    # Where the usual gap to the wall cannot be had, the capsule must at least pass.
    tight = scene.limits._replace(clearance=scene.rig.capsule.radius)
    if not fits and not make_room(scene.wall, tight, centre, pose[YAW], pose[PITCH])[1]:
        raise PlugInError("planner", f"leaves the capsule no room to hover on its way to pose {index}")
    return np.array([*centre, *pose[YAW:]])
