"""The fixed parts of a scan, as rows of a Reference: picking the capsule up, stopping, and setting it down."""

import math

import numpy as np

from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.jit import kernel
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.planning.limits import WALL_GAP, Limits
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import path_through
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.vectors import Array, Vec, add_scaled, as_vec, heading_of, unit

EPM_TRAVEL = 0.045  # the EPM comes and goes in the time that the capsule takes to fly this far
SINKING_STEP = 0.001
RESTING_SLOPE = 0.12  # less than friction holds


def _eased(seconds: float) -> Array:
    """From just above 0 to 1 with the least jerk, a column with one row a step."""
    steps = math.ceil(seconds / STEP)
    u = np.arange(1, steps + 1)[:, None] / steps
    return u**3 * (10 - 15 * u + 6 * u * u)


def pick_up(limits: Limits, pose: Array, start: float) -> Reference:
    """The EPM comes down until it carries the capsule."""
    parked = np.vstack([[1.0], [1.0], [1.0], 1 - _eased(EPM_TRAVEL / limits.speed)])
    return Reference(start, np.hstack([np.tile(pose, (len(parked), 1)), parked]))


def glide_to(reference: Reference, start: float, seconds: float, position: Array) -> Reference:
    """The reference up to `start`, and from there smoothly to rest at a position."""
    before = reference.between(reference.start, start)
    weight = _eased(seconds)
    leaving = reference.between(before.end + STEP, before.end + STEP * len(weight)).samples
    rest = np.concatenate([position, before.samples[-1, 3:]])
    return before.then((1 - weight) * leaving + weight * rest)


def set_down(scene: Scene, pose: Array) -> Array:
    """Down along the wall to a place where the capsule will lie still, and the EPM away."""
    limits = scene.limits
    route = _sink(scene.wall, flight_model(scene.rig), as_vec(pose), pose[3], pose[4])
    descent = reference_rows(scene, path_through(limits, route, pace=0.6))
    leaving = np.tile(descent[-1], (len(parked := _eased(2 * EPM_TRAVEL / limits.speed)), 1))
    leaving[:, PARKED] = parked[:, 0]
    return np.vstack([descent, leaving, np.tile(leaving[-1], (10, 1))])


@kernel
def _sink(wall: Wall, capsule: FlightModel, centre: Vec, yaw: float, pitch: float) -> Array:
    """Poses that follow the wall downhill at a safe gap, levelling out, and finally touch it."""
    route = [(*centre, yaw, pitch)]
    for _ in range(1500):
        height = centre[2]
        pitch -= math.copysign(min(abs(pitch), 0.025), pitch)
        centre = (centre[0], centre[1], centre[2] - SINKING_STEP)
        for _ in range(3):
            gap, inward = wall_gap(wall, capsule, centre, heading_of(yaw, pitch), 0.0)
            centre = add_scaled(centre, unit(inward), min(max(WALL_GAP - gap, 0.0), SINKING_STEP))
        route.append((*centre, yaw, pitch))
        # On a slope s, a step down that is pushed back out of the wall gains s² of its length.
        if pitch == 0.0 and height - centre[2] < RESTING_SLOPE**2 * SINKING_STEP:
            break
    gap = wall_gap(wall, capsule, centre, heading_of(yaw, pitch), 0.0)[0]
    route.append((centre[0], centre[1], centre[2] - max(gap, 0.0), yaw, pitch))
    return np.array(route)
