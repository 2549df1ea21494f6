"""A flight between two poses: rough ways through the lumen, refined with both ends fixed, and checked."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from capsule_nav.anatomy.wall import clearance, wall_gap
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.planning.limits import HOVER_MARGIN, WALL_GAP, WINDING_MARGIN
from capsule_nav.planning.optimizer import SECOND_LOOK, wall_targets
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import SPAN_LENGTH, TIED, Path, load_shares, path_along
from capsule_nav.planning.refinement import LEVER, path_cost
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.tour import Roadmap, spread_waypoints
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PITCH, YAW, Reference
from capsule_nav.vectors import Array, Vec, as_vec

ITERATIONS, LEAST_SPANS, POSES = 80, 7, 40
PACE = 0.6  # of a rough way, which gives it enough control points to bend
SHORTEST_SPAN, LONGEST_SPAN = 0.08, 60.0
UNIT, STRETCH = 0.01 * np.array([1, 1, 1, 1 / LEVER, 1 / LEVER]), 0.1  # of the search: for a pose, and for log(span)
# What a route may use of the plan's margins: to the wall and above the keep-out, of the winding, and of the pitch.
LEAST_GAP, BELOW_FLOOR, PAST_YAW, PAST_PITCH = 0.0007, 0.35 * HOVER_MARGIN, 0.3 * WINDING_MARGIN, 0.03


def route(scene: Scene, start: Array, end: Array) -> Array | None:
    """Rows of a Reference from rest at one pose to rest at another, or None if no way keeps the limits."""
    for poses in _rough_ways(scene, start, end):
        rows = reference_rows(scene, _refined(scene, _rough_path(scene, poses)))
        if _keeps_limits(scene, rows):
            return rows
    return None


def turning_places(scene: Scene, waypoints: Array) -> list[Vec]:
    """Each waypoint, moved towards where the capsule has room to turn."""
    roomy = scene.limits._replace(clearance=scene.rig.capsule.half_length + WALL_GAP, half_span=0.0)
    return [make_room(scene.wall, roomy, as_vec(place), 0.0, 0.0)[0] for place in waypoints]


def _rough_ways(scene: Scene, start: Array, end: Array) -> Iterator[Array]:
    """The shortest, turning all along it. Then by way of the nearest place with room to turn, turning only there."""
    waypoints, room = spread_waypoints(scene), scene.rig.capsule.half_length
    places = [place for place in turning_places(scene, waypoints[::2]) if clearance(scene.wall, place, 0.0)[0] > room]
    roadmap = Roadmap(scene, np.array([start[:3], end[:3], *places]), waypoints)
    if not np.isfinite(roadmap.distances[0, 1]):
        return
    yield _along(roadmap.way(0, 1), start, end)
    detours = roadmap.distances[:2, 2 : 2 + len(places)].sum(axis=0)
    if np.isfinite(detours).any():
        place = 2 + int(detours.argmin())
        there, onward = _along(roadmap.way(0, place), start, start), _along(roadmap.way(place, 1), end, end)
        yield np.vstack([there, np.linspace(there[-1], onward[0], POSES), onward])


def _along(corners: Array, first: Array, last: Array) -> Array:
    """Evenly spaced poses that turn from the heading of `first` to that of `last`."""
    travelled = np.cumsum([0.0, *np.linalg.norm(np.diff(corners, axis=0), axis=1) + 1e-9])
    poses = np.linspace(first, last, POSES)
    poses[:, :3] = np.array([np.interp(np.linspace(0, travelled[-1], POSES), travelled, axis) for axis in corners.T]).T
    return poses


def _rough_path(scene: Scene, poses: Array) -> Path:
    limits = scene.limits
    for pose in poses[1:-1]:
        pose[:3] = make_room(scene.wall, limits, as_vec(pose), pose[YAW], pose[PITCH])[0]
    times = np.cumsum([0.0, *load_shares(limits, poses[1:], np.diff(poses, axis=0)) / PACE + 1e-6])
    return path_along(limits, times * max(LEAST_SPANS * SPAN_LENGTH / limits.speed / times[-1], 1.0), poses)


def _refined(scene: Scene, path: Path) -> Path:
    """For the optimizer's cost, with no wall to see."""
    nothing = wall_targets(scene, np.zeros(len(scene.points.positions), bool), SECOND_LOOK)

    def changed(steps: Array) -> Path:
        controls = path.controls.copy()
        controls[TIED:-TIED] += UNIT * steps[1:].reshape(-1, len(UNIT))
        return Path(controls, path.span * float(np.exp(STRETCH * steps[0])))

    def cost(steps: Array) -> tuple[float, Array]:
        tried, gradient, nearest = changed(steps), np.zeros_like(path.controls), np.zeros(0, np.int64)
        seconds, by_span = path_cost(
            scene.wall, scene.limits, nothing, tried.controls, tried.span, 1.0, 0, nearest, gradient
        )
        return seconds, np.append(STRETCH * by_span, UNIT * gradient[TIED:-TIED])

    steps = np.zeros(1 + path.controls[TIED:-TIED].size)
    # A path that goes nowhere would otherwise shrink to no time at all.
    bounds = [(np.log(SHORTEST_SPAN / path.span) / STRETCH, np.log(LONGEST_SPAN / path.span) / STRETCH)]
    bounds += [(-np.inf, np.inf)] * (len(steps) - 1)
    return changed(minimize(cost, steps, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": ITERATIONS}).x)


def _keeps_limits(scene: Scene, rows: Array) -> bool:
    """A route that starts past a limit may come no further past it."""
    limits, model, tried = scene.limits, flight_model(scene.rig), Reference(0.0, rows[::2])
    poses = zip(tried.samples, tried.headings, strict=True)
    gaps = np.array([wall_gap(scene.wall, model, as_vec(row), as_vec(heading), 0.0)[0] for row, heading in poses])
    height, yaw, pitch = tried.samples[:, 2], tried.samples[:, YAW], tried.samples[:, PITCH]
    rooms = (
        gaps - LEAST_GAP,
        height - limits.level_floor + limits.floor_drop * pitch**2 + BELOW_FLOOR,
        limits.yaw_range + PAST_YAW - np.abs(yaw - limits.yaw_middle),
        limits.pitch + PAST_PITCH - np.abs(pitch),
    )
    return all(room.min() >= min(room[0] - LEAST_GAP, 0.0) for room in rooms)
