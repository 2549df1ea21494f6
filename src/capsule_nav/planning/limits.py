"""What a path may ask of the capsule and the arm, on this rig and above this stomach."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, inverse, manipulability
from capsule_nav.arm.servo import HEIGHT_MARGIN
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.flight import FlightModel, flight_model, hover_offset, release_distance
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.magnetics.keep_out import flown_rig
from capsule_nav.settings.rig import Profile, Rig
from capsule_nav.vectors import Array, Vec, heading_of, row, sub

# Shares of the hard limits that a plan uses. The rest is the controller's.
SPEED_SHARE, TURN_SHARE, WRIST_SHARE = 0.94, 0.88, 0.9
MANIPULABILITY_SHARE = 1.1
GREATEST_PULL = 2.1  # in capsule weights: the most that the controller asks for
WALL_GAP = 0.003
HOVER_MARGIN = 0.008
WINDING_MARGIN = 0.25
PITCHES = np.radians([66.0, 60.0, 52.0, 44.0, 35.0])
# Standing this steeply on the floor, a capsule can be hauled up the wall from this multiple of its hovering distance.
# In water that lies where the field is too weak to hold it quite so steep.
HAUL_PITCH, HAUL_REACH = math.radians(75.0), {"air": 1.1, "water": 1.035}
# A capsule that sinks faster than this (m/s²), as in air, leaves the arm less time: it flies slower and flatter,
# and keeps further from the wall, and from its floor where the estimate is noisy.
TWITCHY, TWITCHY_PACE, TWITCHY_PITCH = 6.0, 0.75, math.radians(58.0)
TWITCHY_GAP, TWITCHY_EDGE_RISE = 0.001, 0.12
ARRAY_RIM = 0.01  # this far inside its edge, the noise begins to grow
TIME_TO_SPEED = 0.22  # s, from rest to full speed or turn rate
TILT_LOAD = 0.2  # per rad² of pitch: how much faster than the yaw the wrist turns when it is tilted


class Limits(NamedTuple):
    speed: float
    turn_rate: float
    yaw_rate: float  # of a level capsule: wrist 3 does it all
    acceleration: float
    angular_acceleration: float
    pitch: float
    yaw_middle: float  # the yaw at which wrist 3 is in the middle of its range
    yaw_range: float  # either side of that
    clearance: float  # from the capsule's axis to the wall
    half_span: float
    level_floor: float  # the lowest that a level capsule can hover
    floor_drop: float  # how much lower it can, per rad² of pitch
    array_middle: tuple[float, float]  # x and y
    array_radius: float
    edge_rise: float  # of that floor, per metre beyond the array's edge, where the estimate is noisy


@kernel
def hover_floor(limits: Limits, pitch: float) -> float:
    """Over the array."""
    return limits.level_floor - limits.floor_drop * pitch * pitch


@kernel
def floor_at(limits: Limits, centre: Vec, pitch: float) -> float:
    from_middle = math.hypot(centre[0] - limits.array_middle[0], centre[1] - limits.array_middle[1])
    return hover_floor(limits, pitch) + limits.edge_rise * max(from_middle - limits.array_radius, 0.0)


def flight_limits(rig: Rig, profile: Profile, stomach: Stomach, top: float | None = None) -> Limits:
    """Raises InputError if the arm cannot work above the stomach. `top` is the most that its highest point can be."""
    bound = "; the profile's bounded_pull keeps the EPM higher" if profile.bounded_pull else ""
    rig, top = flown_rig(rig, profile), stomach.top if top is None else top
    model, camera = flight_model(rig), rig.camera
    level_height = -hover_offset(model, heading_of(0.0, 0.0))[2]
    level_floor = top + rig.epm.clearance + HOVER_MARGIN - level_height
    if level_floor > stomach.top - rig.capsule.diameter - 2 * WALL_GAP:
        raise InputError(
            f"the capsule hovers only {level_height * 1e3:.0f} mm under this EPM in {rig.medium}, "
            f"which must stay {rig.epm.clearance * 1e3:.0f} mm above the stomach{bound}"
        )
    if (pull := GREATEST_PULL * model.weight) > rig.wall.max_pull:
        raise InputError(f"flying this capsule takes up to {pull:.3f} N, more than wall.max_pull")
    if rig.bench.start_distance < (needed := release_distance(model)):
        raise InputError(
            f"bench.start_distance must be at least {needed:.3f}, or the parked EPM would lift the capsule"
        )

    outline = stomach.vertices[:: max(len(stomach.vertices) // 150, 1)]
    places = outline + (outline.mean(0) - outline) * 0.1
    places[:, 2] = np.maximum(places[:, 2], level_floor)
    twitchy = model.weight / model.inertia > TWITCHY
    for pitch in np.minimum(PITCHES, TWITCHY_PITCH) if twitchy else PITCHES:
        dexterity, winding = _survey(arm_model(rig), model, places, pitch)
        if dexterity.min() >= MANIPULABILITY_SHARE * rig.arm.min_manipulability:
            break
    else:
        cause = "reach" if np.isnan(dexterity).any() else "keep arm.min_manipulability"
        raise InputError(f"the arm cannot {cause} above all of this stomach; check bench.stomach_position")

    middle = float(np.angle(np.exp(1j * winding).mean()))
    spread = np.abs(np.angle(np.exp(1j * (winding - middle)))).max()
    pace = TWITCHY_PACE if twitchy else 1.0
    speed = SPEED_SHARE * min(profile.speed, pace * camera.sharp_speed)
    turn_rate = TURN_SHARE * min(profile.turn_rate, pace * camera.sharp_turn_rate)
    steep_height = -hover_offset(model, heading_of(0.0, pitch))[2]
    hauled_from = -HAUL_REACH[rig.medium] * hover_offset(model, heading_of(0.0, HAUL_PITCH))[2]
    deepest = hauled_from - rig.epm.clearance - HEIGHT_MARGIN + model.radius + model.half_span * math.sin(HAUL_PITCH)
    if top - stomach.bottom > deepest:
        raise InputError(
            f"this stomach is {(top - stomach.bottom) * 1e3:.0f} mm deep, and in {rig.medium} "
            f"the EPM can lift the capsule from at most {deepest * 1e3:.0f} mm{bound}"
        )
    sensors = load_calibration(rig).sensor_positions[:, :2]
    return Limits(
        speed=speed,
        turn_rate=turn_rate,
        yaw_rate=min(WRIST_SHARE * rig.arm.joint_speed, 1.5 * turn_rate),
        acceleration=speed / TIME_TO_SPEED,
        angular_acceleration=min(turn_rate / TIME_TO_SPEED, 0.5 * rig.arm.joint_acceleration),
        pitch=float(pitch),
        yaw_middle=middle,
        yaw_range=float(rig.arm.joint_range - spread - WINDING_MARGIN),
        clearance=model.radius + WALL_GAP + (TWITCHY_GAP if twitchy else 0.0),
        half_span=model.half_span,
        level_floor=level_floor,
        floor_drop=float((steep_height - level_height) / pitch**2),
        array_middle=tuple(sensors.mean(axis=0).tolist()),
        array_radius=float(np.ptp(sensors, axis=0).min() / 2) - ARRAY_RIM,
        edge_rise=TWITCHY_EDGE_RISE if twitchy else 0.0,
    )


@kernel
def _survey(arm: ArmModel, model: FlightModel, places: Array, pitch: float) -> tuple[Array, Array]:
    """Manipulability, and wrist 3's angle plus the yaw, for a capsule that hovers at each place with many headings."""
    dexterity, winding = np.empty((len(places), 12, 3)), np.empty((len(places), 12, 3))
    for place, turn, tilt in np.ndindex(dexterity.shape):
        yaw = turn * math.pi / 6.0
        heading = heading_of(yaw, (tilt - 1) * pitch)
        offset = hover_offset(model, heading)
        angles = inverse(arm, sub(row(places, place), offset), moment_direction(offset, heading))
        dexterity[place, turn, tilt] = manipulability(forward(arm, angles))
        winding[place, turn, tilt] = angles[5] + yaw
    return dexterity, winding
