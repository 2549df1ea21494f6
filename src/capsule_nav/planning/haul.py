"""Off a floor too deep to lift from: the capsule stands on its tail, and is dragged up the wall until it flies.

An EPM that stands over a steep capsule carries more of it than one at the hovering offset, and also pulls it forwards.
"""

import math

import numpy as np

from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.arm.kinematics import arm_model, forward, inverse, lowest_wrist, manipulability
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.planning.limits import HAUL_PITCH, HOVER_MARGIN, MANIPULABILITY_SHARE, floor_at, hover_floor
from capsule_nav.planning.manoeuvres import FLOOR_PITCH, clear_of_wall
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import path_through
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import PITCH, YAW
from capsule_nav.vectors import Array, as_vec, heading_of

DIRECTIONS = 24
STEP, STEPS = 0.002, 100
SPEED, PACE = 0.025, 0.7  # m/s along the wall; share of the flight's limits
TRAILING = 0.003
LEAD = 0.008  # the furthest that the EPM is taken to get ahead of the capsule
TURN_WORTH = 0.003  # metres of hauling that are as bad as a radian of turning
EDGE_WORTH = 20.0  # and as bad as a metre of rise in the floor beyond the array's edge


def too_low_to_lift(scene: Scene, pose: Array) -> bool:
    """Even standing at the steepest pitch of a flight, with the EPM at its lowest and a little lift to spare."""
    limits = scene.limits
    rise = limits.half_span * (math.sin(limits.pitch) - abs(math.sin(pose[PITCH])))
    return bool(pose[2] + rise < hover_floor(limits, limits.pitch) - 0.5 * HOVER_MARGIN)


def haul(scene: Scene, start: Array, place: Array) -> Array:
    """Rows of a Reference from the pose `start`, for a capsule that lies at `place`.

    They take the shortest way up that suits the arm, and end in a hover at the steepest pitch of a flight.
    """
    # It turns while it lies low: a steep capsule can face only some ways.
    limits, pose = scene.limits, clear_of_wall(scene, np.array([*place[:YAW], start[YAW], FLOOR_PITCH]), 0.0)
    yaws = pose[YAW] + np.linspace(-math.pi, math.pi, DIRECTIONS, endpoint=False)
    ways = [_way_up(scene, pose, yaw) for yaw in yaws if abs(yaw - limits.yaw_middle) < limits.yaw_range]
    way = min(ways, key=lambda way: (not _suits_the_arm(scene, way), _effort(scene, pose, way)))
    turned = np.array([*pose[:YAW], way[0, YAW], FLOOR_PITCH])
    height = max(floor_at(limits, as_vec(way[-1]), limits.pitch), way[-1, 2])
    aloft = clear_of_wall(scene, np.array([*way[-1, :2], height, *way[-1, YAW:]]))
    tilted = clear_of_wall(scene, np.array([*aloft[:PITCH], limits.pitch]))
    slowly = min(SPEED / limits.speed, PACE)
    legs = ([start, pose, turned, way[0]], PACE), ([*way, aloft], slowly), ([aloft, tilted], slowly)
    return np.vstack([reference_rows(scene, path_through(limits, np.array(route), pace)) for route, pace in legs])


def _way_up(scene: Scene, pose: Array, yaw: float) -> Array:
    """Poses that follow the wall forwards and upwards, until the capsule would hover."""
    model, heading = flight_model(scene.rig), heading_of(yaw, HAUL_PITCH)
    place, ahead, height = pose[:3].copy(), np.array(heading_of(yaw, 0.0)), _hovering_height(scene)
    way: list[list[float]] = []
    while len(way) < STEPS and not (way and place[2] >= height):
        gap, gradient = wall_gap(scene.wall, model, as_vec(place), heading, 0.0)
        inward = np.array(gradient) / np.linalg.norm(gradient)
        touching = place - gap * inward
        way.append([*touching, yaw, HAUL_PITCH])
        place = touching + STEP * (ahead * inward[2] - np.array([0.0, 0.0, ahead @ inward]))
    return np.array(way)


def _hovering_height(scene: Scene) -> float:
    """The lowest that the capsule hovers at the hauling pitch, with a flight's margin, and more for trailing behind."""
    model = flight_model(scene.rig)
    gain = hover_offset(model, heading_of(0.0, 0.0))[2] - hover_offset(model, heading_of(0.0, HAUL_PITCH))[2]
    return scene.limits.level_floor - gain + TRAILING


def _effort(scene: Scene, pose: Array, way: Array) -> float:
    noisy = floor_at(scene.limits, as_vec(way[-1]), 0.0) - hover_floor(scene.limits, 0.0)
    return STEP * len(way) + TURN_WORTH * abs(way[0, YAW] - pose[YAW]) + EDGE_WORTH * noisy


def _suits_the_arm(scene: Scene, way: Array) -> bool:
    """Leading a steep capsule lays the flange nearly on its side, which the wrist can do only in some directions."""
    rig, arm, yaw = scene.rig, arm_model(scene.rig), way[0, YAW]
    hover = hover_offset(flight_model(rig), heading_of(0.0, 0.0))[2]
    epm = way[0, :3] + LEAD * np.array(heading_of(yaw, 0.0))
    epm[2] = scene.limits.level_floor - HOVER_MARGIN - hover
    moment = moment_direction(as_vec(way[0, :3] - epm), heading_of(yaw, HAUL_PITCH))
    pose = forward(arm, inverse(arm, as_vec(epm), moment))
    dexterous = manipulability(pose) >= MANIPULABILITY_SHARE * rig.arm.min_manipulability
    return dexterous and lowest_wrist(pose) - epm[2] >= rig.epm.wrist_clearance - rig.epm.clearance
