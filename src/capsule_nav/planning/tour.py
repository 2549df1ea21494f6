"""The order in which to visit viewpoints, the wrist's winding at each, and the way between them."""

import math
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import floyd_warshall

from capsule_nav.anatomy.wall import Wall, is_clear
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import Limits
from capsule_nav.planning.scene import Scene
from capsule_nav.vectors import Array, norm, row, sub

WAYPOINTS = 110
MOVES_PER_STOP = 4000
TURN_WEIGHT = 0.75  # a smoothed path cuts turns more than it cuts distance


def spread_waypoints(scene: Scene) -> Array:
    """Places to fly by, spread over the lumen so that its necks and corners get some."""
    grid, limits = scene.wall.distance, scene.limits
    room = grid.gain * grid.values[::2, ::2, ::2]
    places = grid.positions(2 * np.argwhere(room >= limits.clearance - 0.001))
    chosen, distance = [], np.full(len(places), np.inf)
    for _ in range(min(WAYPOINTS, len(places))):
        chosen.append(places[distance.argmax()])
        distance = np.minimum(distance, np.square(places - chosen[-1]) @ np.ones(3))
    return np.reshape(chosen, (-1, 3))


class Roadmap:
    """Shortest ways through the lumen between the first places given, by way of the others."""

    def __init__(self, scene: Scene, places: Array, waypoints: Array) -> None:
        self._places = np.vstack([places, waypoints])
        links = _straight_links(scene.wall, self._places, scene.rig.capsule.radius - 0.001)
        self.distances, self._previous = floyd_warshall(links, directed=False, return_predecessors=True)

    def way(self, start: int, end: int) -> Array:
        """The corners from start to end, both included."""
        corners = [end]
        while corners[-1] != start:
            corners.append(self._previous[start, corners[-1]])
        return self._places[corners[::-1]]


def tour(scene: Scene, start: Array, stops: Array, waypoints: Array, rng: np.random.Generator) -> Array:
    """Poses from `start` through every stop that can be reached, to be joined by straight lines."""
    poses = np.vstack([start, stops])
    roadmap = Roadmap(scene, poses[:, :3], waypoints)
    order = np.flatnonzero(np.isfinite(roadmap.distances[0, : len(poses)]))
    middle = scene.limits.yaw_middle
    poses[1:, 3] = (poses[1:, 3] - middle + math.pi) % (2 * math.pi) + middle - math.pi
    _anneal(scene.limits, roadmap.distances, poses, order, rng.random((MOVES_PER_STOP * (len(order) - 1), 4)))
    route = [poses[:1]]
    for leaving, arriving in pairwise(order.tolist()):
        corners = roadmap.way(leaving, arriving)
        travelled = np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1) + 1e-9)
        turn = np.outer(travelled / travelled[-1], poses[arriving, 3:] - poses[leaving, 3:])
        route.append(np.column_stack([corners[1:], poses[leaving, 3:] + turn]))
    return np.vstack(route)


@kernel
def _straight_links(wall: Wall, places: Array, radius: float) -> Array:
    """Lengths of the clear straight lines between places, and zero where there is none."""
    links = np.zeros((len(places), len(places)))
    for first in range(len(places)):
        for second in range(first):
            start, end = row(places, first), row(places, second)
            if is_clear(wall, start, end, radius, 0.0):
                links[first, second] = norm(sub(end, start)) + 1e-9
    return links


@kernel
def _leg(limits: Limits, distances: Array, poses: Array, first: int, second: int) -> float:
    """About how long it takes from one pose to another."""
    yaw = (poses[first, 3] - poses[second, 3]) / limits.yaw_rate
    pitch = (poses[first, 4] - poses[second, 4]) / limits.turn_rate
    return math.sqrt((distances[first, second] / limits.speed) ** 2 + TURN_WEIGHT * (yaw * yaw + pitch * pitch))


@kernel
def _anneal(limits: Limits, distances: Array, poses: Array, order: Array, draws: Array) -> None:
    """Reorder all but the first stop, and rewind yaws by whole turns, for the shortest open tour."""
    count = len(order)

    def leg(first: int, second: int) -> float:
        return _leg(limits, distances, poses, order[first], order[second]) if second < count else 0.0

    temperature = 0.03 / limits.speed
    cooling = 0.03 ** (1.0 / max(len(draws), 1))
    for draw in draws:
        temperature *= cooling
        allowance = -temperature * math.log(draw[0] + 1e-12)
        i, j = 1 + int(draw[1] * (count - 1)), 1 + int(draw[2] * (count - 1))
        if draw[3] < 0.4:  # reverse a stretch
            i, j = min(i, j), max(i, j)
            if leg(i - 1, j) + leg(i, j + 1) - leg(i - 1, i) - leg(j, j + 1) < allowance:
                order[i : j + 1] = order[i : j + 1][::-1].copy()
            continue
        # Move stop i to just after stop j, perhaps wound the other way.
        stop, j = order[i], (j - 1 if j == i or draw[3] > 0.97 else j)
        if j == i:
            continue
        following, yaw = (j + 1 if j + 1 != i else j + 2), poses[stop, 3]
        change = leg(i - 1, i + 1) - leg(i - 1, i) - leg(i, i + 1) - leg(j, following)
        rewound = yaw - math.copysign(2.0 * math.pi, yaw - limits.yaw_middle)
        if draw[3] > 0.7 and abs(rewound - limits.yaw_middle) < limits.yaw_range:
            poses[stop, 3] = rewound
        if change + leg(j, i) + leg(i, following) >= allowance:
            poses[stop, 3] = yaw
        elif j > i:
            order[i:j] = order[i + 1 : j + 1].copy()
            order[j] = stop
        else:
            order[j + 2 : i + 1] = order[j + 1 : i].copy()
            order[j + 1] = stop
