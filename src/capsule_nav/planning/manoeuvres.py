"""The fixed parts of a scan, as rows of a Reference: picking the capsule up, looking round, and setting it down."""

import math

import numpy as np

from capsule_nav.anatomy.wall import Wall, clearance, wall_gap
from capsule_nav.jit import kernel
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.planning.limits import WALL_GAP
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import path_through
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.vectors import Array, Vec, add, add_scaled, as_vec, clamp, heading_of, scale, sub, unit

EPM_TRAVEL = 0.045  # the EPM comes and goes in the time that the capsule takes to fly this far
SLOW_SHARE = 0.24
FIRST_GAP = 0.002
SINKING_STEP, MAX_SINKING_STEPS, SETTLING = 0.001, 2000, 40
SIDESTEPS, MAX_SIDESTEPS = 0.007 * np.vstack([np.eye(2, 5), -np.eye(2, 5)]), 8
SURVEY_RISE, SWING_PACE = 0.012, 0.7
CUT_CORNER = 0.3  # rad, that smoothing takes off a swing
FLOOR_PITCH, FLOOR_PARKED = 0.45, 0.55
RESTING_SLOPE = 0.05  # on more it would roll away


def eased(seconds: float) -> Array:
    """From just above 0 to 1 with the least jerk, a column with one row a step."""
    steps = math.ceil(seconds / STEP)
    u = np.arange(1, steps + 1)[:, None] / steps
    return u**3 * (10 - 15 * u + 6 * u * u)


def pick_up(scene: Scene, pose: Array, pitch: float, start: float, gap: float = FIRST_GAP) -> Reference:
    """The EPM comes down, rears the capsule up to this pitch, and takes it this far clear of the wall."""
    travel = EPM_TRAVEL / scene.limits.speed
    # The last of the way is slow, as a capsule lighter than configured takes off before the EPM has arrived.
    quick, slow, rise = eased(travel), eased(2.6 * travel), eased(0.7 * travel)
    arrived = SLOW_SHARE * slow + (1 - SLOW_SHARE) * np.pad(quick, ((0, len(slow) - len(quick)), (0, 0)), "edge")
    reared = clear_of_wall(scene, np.array([*pose[:4], pitch]), 0.0)
    rearing = eased(1.9 * travel)
    poses = pose + (reared - pose) * np.pad(rearing, ((0, len(arrived) - len(rearing)), (0, 0)), "edge")
    poses += (clear_of_wall(scene, reared, gap) - reared) * np.pad(rise, ((len(arrived) - len(rise), 0), (0, 0)))
    rows = np.hstack([poses, np.maximum(1 - arrived, 0.0)])
    return Reference(start, np.vstack([np.tile([*pose, 1.0], (3, 1)), rows]))


def climb(scene: Scene, pose: Array, height: float) -> Array:
    """Up from below the hover floor. The capsule stands on end for it, where the EPM pulls hardest."""
    limits, route = scene.limits, [pose]
    steep = math.copysign(limits.pitch, pose[4])
    for pitch in np.linspace(pose[4], steep, 12)[1:]:
        route.append(clear_of_wall(scene, np.array([*route[-1][:4], pitch])))
    for z in np.linspace(route[-1][2], max(height, route[-1][2]), 6)[1:]:
        route.append(clear_of_wall(scene, np.array([*route[-1][:2], z, pose[3], steep])))
    for pitch in np.linspace(steep, pose[4], 6)[1:]:
        route.append(clear_of_wall(scene, np.array([*route[-1][:4], pitch])))
    return reference_rows(scene, path_through(limits, np.array(route), pace=0.5))


def clear_of_wall(scene: Scene, pose: Array, gap: float = WALL_GAP) -> Array:
    at_any_depth = scene.limits._replace(level_floor=-1e3, clearance=scene.rig.capsule.radius + gap)
    return np.array([*make_room(scene.wall, at_any_depth, as_vec(pose), pose[3], pose[4])[0], *pose[3:]])


def look_round_on_the_floor(scene: Scene, pose: Array, start: float) -> Reference:
    """The EPM comes only near enough to turn the capsule where it lies, and leaves again."""
    limits = scene.limits
    aloft = np.array([*pose[:4], min(FLOOR_PITCH, limits.pitch)])
    turn = reference_rows(scene, path_through(limits, _swing(scene, aloft), pace=SWING_PACE))
    turn[:, PARKED] = FLOOR_PARKED
    weight = eased(1.5 * EPM_TRAVEL / limits.speed)
    parked = np.array([*pose, 1.0])
    coming, going = parked + weight * (turn[0] - parked), turn[-1] + weight * (parked - turn[-1])
    return Reference(start, np.vstack([[parked] * 3, coming, turn, going, [parked] * 25]))


def survey(scene: Scene, pose: Array, floor_rise: float) -> Array:
    """Well away from the wall, and a look round from there. Moving is what gives the camera's depths their scale."""
    above = np.array([*pose[:2], max(pose[2], scene.limits.level_floor + floor_rise) + SURVEY_RISE, pose[3], 0.0])
    aloft = clear_of_wall(scene, above, scene.limits.half_span + WALL_GAP)
    way = np.linspace(pose, aloft, 8)
    way[:, 4] = np.interp(np.arange(8), [3, 7], [pose[4], 0.0])  # level only once above the hover floor
    return np.vstack([reference_rows(scene, path_through(scene.limits, way, pace=0.5)), look_round(scene, aloft)])


def look_round(scene: Scene, pose: Array) -> Array:
    """Turn in place, with no more sidestepping than the wall asks for, and back to the pose."""
    route = [pose]
    for turned in _swing(scene, pose)[1:-1]:
        route.append(clear_of_wall(scene, np.array([*(route[-1][:3] + pose[:3]) / 2, *turned[3:]])))
    return reference_rows(scene, path_through(scene.limits, np.array([*route, pose]), pace=SWING_PACE))


def _swing(scene: Scene, pose: Array) -> Array:
    """Poses that turn to each side, far enough to see all round, and back."""
    limits, reach = scene.limits, math.pi - scene.view.half_angle + CUT_CORNER
    middle = np.clip(
        pose[3], limits.yaw_middle - limits.yaw_range + reach, limits.yaw_middle + limits.yaw_range - reach
    )
    corners = np.array([pose[3], middle + reach, middle - reach, pose[3]])
    travelled = np.cumsum([0.0, *np.abs(np.diff(corners)) + 1e-6])
    poses = np.tile(pose, (40, 1))
    poses[:, 3] = np.interp(np.linspace(0, travelled[-1], len(poses)), travelled, corners)
    return poses


def set_down(scene: Scene, pose: Array) -> Array:
    """Down along the wall to a place where the capsule will lie still, and the EPM away."""
    limits = scene.limits
    route = _way_to_rest(scene, pose)
    descent = reference_rows(scene, path_through(limits, route, pace=0.6))
    leaving = np.tile(descent[-1], (len(parked := eased(2 * EPM_TRAVEL / limits.speed)), 1))
    leaving[:, PARKED] = parked[:, 0]
    return np.vstack([descent, leaving, np.tile(leaving[-1], (10, 1))])


def _way_to_rest(scene: Scene, pose: Array) -> Array:
    """Poses that follow the wall downhill at a safe gap, and finally touch it."""
    model = flight_model(scene.rig)

    def sink(start: Array, gap: float) -> Array:
        return _sink(scene.wall, model, as_vec(start), start[3], start[4], gap)

    route = sink(pose, WALL_GAP)
    # Sinking also ends on a bump or a saddle, from which the capsule would roll. A step aside shows those.
    for _ in range(MAX_SIDESTEPS):
        onward = min((sink(route[-1] + step, WALL_GAP) for step in SIDESTEPS), key=lambda way: way[-1, 2])
        if onward[-1, 2] > route[-1, 2] - SINKING_STEP:
            break
        route = np.vstack([route, onward])
    return np.vstack([route, sink(route[-1], 0.0)])


@kernel
def _sink(wall: Wall, capsule: FlightModel, centre: Vec, yaw: float, pitch: float, wanted_gap: float) -> Array:
    route = [(*centre, yaw, pitch)]
    for step in range(MAX_SINKING_STEPS):
        reach = scale(heading_of(yaw, 0.0), capsule.half_span)
        # Towards the pitch at which both ends would touch together.
        drop = clearance(wall, add(centre, reach), 0.0)[0] - clearance(wall, sub(centre, reach), 0.0)[0]
        pitch += clamp(clamp(-drop / (2.0 * capsule.half_span), -0.35, 0.35) - pitch, -0.025, 0.025)
        centre = (centre[0], centre[1], centre[2] - SINKING_STEP)
        for _ in range(3):
            gap, inward = wall_gap(wall, capsule, centre, heading_of(yaw, pitch), 0.0)
            centre = add_scaled(centre, unit(inward), clamp(wanted_gap - gap, 0.0, SINKING_STEP))
        route.append((*centre, yaw, pitch))
        # On a slope s, a step down that is pushed back out of the wall gains s² of its length.
        if step > SETTLING and route[-SETTLING][2] - centre[2] < SETTLING * RESTING_SLOPE**2 * SINKING_STEP:
            break
    return np.array(route[:-1:4] + route[-1:])
