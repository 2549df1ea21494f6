"""Where to hover to look at one spot of the wall, and the flight there."""

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.coverage import View, in_sight
from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.errors import InputError
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.planning.goals import Spot
from capsule_nav.planning.limits import WALL_GAP
from capsule_nav.planning.route import route
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PITCH, YAW
from capsule_nav.vectors import Array, Vec, add_scaled, as_vec, dot, heading_of, norm, sub, unit

YAWS, PITCHES, AIMINGS = 18, 9, 3
STANDOFFS = (0.65, 0.35)  # of the lens from the spot, as shares of the camera's range; the first is the best
# How far inside the view the spot must lie, and should. The capsule does not hover exactly where it is told to.
LEAST_MARGIN, GOOD_MARGIN = 0.0007, 0.004
TRIED, ALIKE = 3, 0.5  # viewpoints for which a route is sought, and the angle within which two are the same try


class Approach(NamedTuple):
    scene: Scene
    start: Array
    viewpoint: Array  # x, y, z, yaw and pitch
    rows: Array  # of a Reference, from rest at the start to rest at the viewpoint


class Sighting(NamedTuple):
    distance: float  # from the lens
    off_centre: float  # the angle from the camera axis
    incidence: float  # the angle from the wall's normal
    margin: float  # how far the spot could move and stay in view; negative if it is not in view


def sighting(wall: Wall, view: View, centre: Vec, heading: Vec, spot: Spot) -> Sighting:
    lens, position, normal = add_scaled(centre, heading, view.lens_offset), as_vec(spot.position), as_vec(spot.normal)
    ray = sub(position, lens)
    distance = norm(ray)
    off_centre, incidence = (math.acos(min(max(dot(unit(ray), axis), -1.0), 1.0)) for axis in (heading, normal))
    margin = min(view.range - distance, distance * math.sin(view.half_angle - off_centre), dot(ray, normal))
    if margin > 0 and not in_sight(wall, lens, position, normal, 0.0):
        margin = -distance
    return Sighting(distance, off_centre, incidence, margin)


def plan_approach(scene: Scene, start: Array, spot: Spot) -> Approach:
    """From the pose `start`. Raises InputError if there is no viewpoint, or no way to one."""
    for viewpoint in islice(_unlike(ranked_viewpoints(scene, spot, start[YAW])), TRIED):
        if (rows := route(scene, start, viewpoint)) is not None:
            return Approach(scene, start, viewpoint, rows)
    raise InputError("no route: the way to the point's viewpoints is too narrow or too low")


def ranked_viewpoints(scene: Scene, spot: Spot, yaw_now: float) -> list[Array]:
    """Poses within the limits that have the spot in view, the best first. Raises InputError if there is none.

    Each is on the turn of the wrist that is nearest to `yaw_now`.
    """
    model, view, found = flight_model(scene.rig), scene.view, []
    for pose in _aimed_poses(scene, spot, yaw_now):
        centre, heading = as_vec(pose), heading_of(pose[YAW], pose[PITCH])
        seen = sighting(scene.wall, view, centre, heading, spot)
        if seen.margin >= LEAST_MARGIN:
            squeeze = max(1 - wall_gap(scene.wall, model, centre, heading, 0.0)[0] / WALL_GAP, 0.0)
            cost = 8 * seen.off_centre**2 + seen.incidence**2 + 2 * (seen.distance / view.range - STANDOFFS[0]) ** 2
            found.append((cost + 4 * squeeze + 6 * max(1 - seen.margin / GOOD_MARGIN, 0.0), pose))
    if not found:
        tether = ", beyond the tether" if scene.leash else ""
        raise InputError(f"no viewpoint: the point is too low for the magnet{tether} or in too narrow a place")
    return [pose for _, pose in sorted(found, key=lambda each: each[0])]


def _aimed_poses(scene: Scene, spot: Spot, yaw_now: float) -> Iterator[Array]:
    """From all round. Where the wall or the hover floor pushes one aside, it is also turned back to the spot."""
    limits, view, target = scene.limits, scene.view, as_vec(spot.position)
    yaws = math.atan2(spot.normal[1], spot.normal[0]) + np.arange(YAWS) * math.tau / YAWS
    for yaw, pitch, standoff in product(yaws, np.linspace(-limits.pitch, limits.pitch, PITCHES), STANDOFFS):
        if dot(heading_of(yaw, pitch), as_vec(spot.normal)) < -0.3:
            continue
        centre = add_scaled(target, heading_of(yaw, pitch), -view.lens_offset - standoff * view.range)
        for _ in range(AIMINGS):
            yaw = _wound(scene, yaw, yaw_now)
            wanted, (centre, fits) = centre, make_room(scene.wall, limits, centre, yaw, pitch)
            if fits:
                yield np.array([*centre, yaw, pitch])
            if centre == wanted:
                break
            x, y, z = sub(target, centre)
            yaw, pitch = math.atan2(y, x), min(max(math.atan2(z, math.hypot(x, y)), -limits.pitch), limits.pitch)


def _wound(scene: Scene, yaw: float, yaw_now: float) -> float:
    """The same yaw on the nearest turn that the wrist allows, or else the nearest yaw that it does allow."""
    middle, reach = scene.limits.yaw_middle, scene.limits.yaw_range
    central = math.remainder(yaw - middle, math.tau)
    turns = [each for each in (central - math.tau, central, central + math.tau) if abs(each) <= reach]
    return middle + min(turns, key=lambda each: abs(middle + each - yaw_now), default=math.copysign(reach, central))


def _unlike(poses: list[Array]) -> Iterator[Array]:
    headings: list[Vec] = []
    for pose in poses:
        heading = heading_of(pose[YAW], pose[PITCH])
        if all(dot(heading, other) < math.cos(ALIKE) for other in headings):
            headings.append(heading)
            yield pose
