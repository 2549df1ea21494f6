"""A stomach as the policy's flights need it: wall points, viewpoints on them, and the ways in between."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_matrix
from scipy.spatial.distance import cdist

from capsule_nav.anatomy.coverage import View, WallPoints, sample_wall
from capsule_nav.anatomy.distance_field import sample
from capsule_nav.anatomy.wall import Wall, is_clear
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import Limits
from capsule_nav.planning.path import SPAN_LENGTH
from capsule_nav.planning.scene import Scene, Seen
from capsule_nav.planning.tour import Roadmap, spread_waypoints
from capsule_nav.planning.viewpoints import choose_cover, find_viewpoints
from capsule_nav.vectors import Array, Vec, as_vec, dot, row, sub

POINTS = 2000
VIEWPOINTS, TRIED_VIEWPOINTS = 600, 2500
VIEW_MARGIN = 0.0006  # a point counts only this far inside the view, which the flight's errors may take
PASSAGE = 0.004  # radius of a ball that has to pass for a line to count as a way


class Chart(NamedTuple):
    wall: Wall
    points: WallPoints
    camera: View
    limits: Limits
    span: float  # seconds from one decision to the next
    fundus: Vec
    antrum: Vec
    point_columns: Array  # (4, n): x, y, z, metres from the fundus. By column, so that loops over them vectorise
    viewpoints: Array  # (6, n): x, y, z, yaw, pitch, metres from the fundus
    gains: Array  # how many points each viewpoint sees
    watchers: Array  # the viewpoints that see each point, one point after another
    watcher_starts: Array
    waypoints: Array
    waypoint_of: Array  # for each viewpoint
    distances: Array  # between waypoints, through the lumen
    detours: Array  # how much longer that is than the straight line


def build_chart(scene: Scene, rng: np.random.Generator, seen: Seen | None = None) -> Chart:
    """What has been `seen` already is left out."""
    view = scene.view
    view = view._replace(range=view.range - VIEW_MARGIN, half_angle=view.half_angle - VIEW_MARGIN / view.range)
    scene = replace(scene, points=sample_wall(scene.stomach, POINTS, seed=3), view=view)
    tried = find_viewpoints(scene, np.ones(POINTS, bool), TRIED_VIEWPOINTS, rng)
    if seen:
        tried.sees[:, seen(scene.points)] = False
    # Those that it takes to see everything come first, so that no corner is lost with the rest.
    needed = choose_cover(tried.sees, np.ones(len(tried.poses)), 1.0) if len(tried.poses) else np.zeros(0, int)
    kept = np.concatenate([needed, np.setdiff1d(np.arange(len(tried.poses)), needed)])[:VIEWPOINTS]
    poses, sees = tried.poses[kept], csc_matrix(tried.sees[kept])
    waypoints = spread_waypoints(scene)
    distances = np.ascontiguousarray(Roadmap(scene, waypoints[:0], waypoints).distances)
    return Chart(
        wall=scene.wall,
        points=scene.points,
        camera=view,
        limits=scene.limits,
        span=SPAN_LENGTH / scene.limits.speed,
        fundus=as_vec(scene.stomach.fundus),
        antrum=as_vec(scene.stomach.antrum),
        point_columns=_columns(scene.wall, scene.points.positions),
        viewpoints=_columns(scene.wall, poses),
        gains=tried.sees[kept].sum(axis=1, dtype=np.int16),
        watchers=sees.indices.astype(np.int16),
        watcher_starts=sees.indptr.astype(np.int32),
        waypoints=waypoints,
        waypoint_of=_nearest_waypoints(scene.wall, waypoints, poses),
        distances=distances,
        detours=distances - cdist(waypoints, waypoints),
    )


@kernel
def column(table: Array, index: int) -> Vec:
    return table[0, index], table[1, index], table[2, index]


@kernel
def nearest_waypoint(wall: Wall, waypoints: Array, place: Vec) -> int:
    """The nearest that is not behind a wall."""
    beyond = -1.0
    for _ in range(6):
        nearest, least = 0, math.inf
        for index in range(len(waypoints)):
            offset = sub(row(waypoints, index), place)
            if beyond < dot(offset, offset) < least:
                nearest, least = index, dot(offset, offset)
        if is_clear(wall, place, row(waypoints, nearest), 0.0, 0.0):
            break
        beyond = least * (1.0 + 1e-9)
    return nearest


@kernel
def next_corner(chart: Chart, place: Vec, here: int, viewpoint: int) -> Vec:
    """Where to head for a viewpoint, from a place by the waypoint `here`."""
    goal, there = column(chart.viewpoints, viewpoint), chart.waypoint_of[viewpoint]
    if is_clear(chart.wall, place, goal, PASSAGE, 0.0):
        return goal
    best, whole = here, chart.distances[here, there]
    for corner in range(len(chart.waypoints)):
        left = chart.distances[there, corner]
        on_the_way = chart.distances[here, corner] + left < whole + 0.004 and left < chart.distances[there, best]
        if on_the_way and is_clear(chart.wall, place, row(chart.waypoints, corner), PASSAGE, 0.0):
            best = corner
    return row(chart.waypoints, best)


@kernel
def _nearest_waypoints(wall: Wall, waypoints: Array, places: Array) -> Array:
    nearest = np.empty(len(places), np.int16)
    for index in range(len(places)):
        nearest[index] = nearest_waypoint(wall, waypoints, row(places, index))
    return nearest


@kernel
def _columns(wall: Wall, places: Array) -> Array:
    """The places transposed, and under them how far along the stomach each is."""
    columns = np.empty((places.shape[1] + 1, len(places)))
    for index, axis in np.ndindex(places.shape):
        columns[axis, index] = places[index, axis]
    for index in range(len(places)):
        columns[-1, index] = sample(wall.along, row(places, index))[0]
    return columns
