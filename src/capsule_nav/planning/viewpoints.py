"""Poses from which the wall can be seen, and small sets of them that see all of it."""

import math
from dataclasses import dataclass

import numpy as np

from capsule_nav.anatomy.coverage import View, WallPoints, look
from capsule_nav.anatomy.wall import Wall, clearance
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import Limits, floor_at
from capsule_nav.planning.scene import Scene
from capsule_nav.vectors import Array, Vec, add_scaled, clamp, heading_of, row, store, unit

SQUEEZE = 0.002  # in narrow places a viewpoint may use this much of the gap to the wall


@dataclass(frozen=True, eq=False)
class Viewpoints:
    poses: Array  # (n, 5): x, y, z, yaw, pitch
    sees: Array  # (n, wanted points), boolean


def find_viewpoints(scene: Scene, wanted: Array, count: int, rng: np.random.Generator) -> Viewpoints:
    """Up to `count` poses, each aimed at one of the wanted points, more or less squarely."""
    targets = rng.choice(np.flatnonzero(wanted), count)
    aims = scene.points.normals[targets] + rng.normal(size=(count, 3)) * rng.choice([0.15, 0.4, 0.9], (count, 1))
    poses, sees = _try_poses(scene.wall, scene.points, scene.view, scene.limits, wanted, targets, aims)
    useful = sees.any(axis=1)
    return Viewpoints(poses[useful], sees[useful])


@kernel
def _try_poses(
    wall: Wall, points: WallPoints, view: View, limits: Limits, wanted: Array, targets: Array, aims: Array
) -> tuple[Array, Array]:
    indices = np.flatnonzero(wanted)
    poses, sees = np.zeros((len(targets), 5)), np.zeros((len(targets), len(indices)), np.bool_)
    seen_at = np.where(wanted, np.inf, -1.0)
    standoff = view.lens_offset + view.range * max(math.cos(view.half_angle), 0.6)
    for index, target in enumerate(targets):
        aim = unit(row(aims, index))
        yaw, pitch = math.atan2(aim[1], aim[0]), clamp(math.asin(aim[2]), -limits.pitch, limits.pitch)
        heading = heading_of(yaw, pitch)
        centre, fits = make_room(
            wall, limits, add_scaled(row(points.positions, target), heading, -standoff), yaw, pitch
        )
        if fits:
            store(poses[index], 0, centre)
            poses[index, 3], poses[index, 4] = yaw, pitch
            look(wall, points, view, centre, heading, 0.0, seen_at)
            for column, point in enumerate(indices):
                sees[index, column], seen_at[point] = seen_at[point] == 0.0, np.inf
    return poses, sees


@kernel
def make_room(wall: Wall, limits: Limits, centre: Vec, yaw: float, pitch: float) -> tuple[Vec, bool]:
    """Shift a pose off the wall and above the hover floor. Also says whether it then fits."""
    heading, worst = heading_of(yaw, pitch), 0.0
    for _ in range(12):
        worst = floor_at(limits, centre, pitch) - centre[2]
        centre = (centre[0], centre[1], centre[2] + max(worst, 0.0))
        for along in (-limits.half_span, 0.0, limits.half_span):
            distance, inward = clearance(wall, add_scaled(centre, heading, along), 0.0)
            centre = add_scaled(centre, unit(inward), max(limits.clearance - distance, 0.0))
            worst = max(worst, limits.clearance - distance)
        if worst <= 0.0:
            break
    return centre, worst < SQUEEZE


@kernel
def choose_cover(sees: Array, preference: Array, least_gain: float) -> Array:
    """Greedy set cover, with each viewpoint's gain scaled by its preference. Stops at gains below `least_gain`."""
    gains, unseen = sees.sum(axis=1), np.ones(sees.shape[1], np.bool_)
    chosen: list[np.intp] = []
    while True:
        best = np.argmax(gains * preference)
        if gains[best] < least_gain:
            return np.array(chosen, np.int64)
        chosen.append(best)
        for point in np.flatnonzero(sees[best] & unseen):
            unseen[point] = False
            for other in range(len(gains)):
                gains[other] -= sees[other, point]
