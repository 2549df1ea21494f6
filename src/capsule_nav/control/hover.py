"""Hover by dipole inversion: the feed-forward and the latency prediction that every feedback law shares."""

import math
from typing import NamedTuple

from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.kinematics import ArmModel, ArmPose, arm_model, forward, upright_flange_axis
from capsule_nav.arm.motion import follow
from capsule_nav.arm.servo import HEIGHT_MARGIN
from capsule_nav.jit import kernel
from capsule_nav.localization.force_model import expected_acceleration, pull_and_heading
from capsule_nav.magnetics.flight import FlightModel, flight_model, force_for, hover_offset
from capsule_nav.magnetics.inversion import aligned_force, moment_direction, offset_for_force
from capsule_nav.reference import Setpoint
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import UP, ZERO, Array, Vec, add, add_scaled, clamp, clipped, cross, dot, mix, norm, scale, sub

# How fast (1/s) the EPM closes on the pose that gives the wanted force, and how hard (m/s²) it may then have to brake.
# Sideways is softer: each millimetre there also takes half a degree of the wrist.
SIDEWAYS_GAIN, SIDEWAYS_BRAKING = 16.0, 0.7
VERTICAL_GAIN, VERTICAL_BRAKING = 28.0, 3.0
TURN_GAIN = 12.0  # 1/s
UPRIGHT_GAIN = 4.0  # 1/s, on the spare rotation about the moment
TURN_BRAKING = 5.0  # rad/s²
# The force asked for, in capsule weights. The upper bound is what keeps the EPM away from a capsule that is stuck.
MIN_LIFT, MAX_LIFT, MAX_SIDEWAYS = 0.35, 2.0, 0.3
# Answering more would ask more of the joints than they have, and the lag would set off a swing.
MAX_ERROR, MAX_LEVEL_CORRECTION = 0.008, 0.45  # m, m/s²
MAX_LEAD = 0.04  # of the EPM over a capsule that it drags along the wall
BARELY_PARKED, FAR_PARKED = 0.03, 0.5
PREDICTION_STEP = 0.03


class HoverModel(NamedTuple):
    flight: FlightModel
    arm: ArmModel
    period: float
    latency: float
    parked_distance: float
    lowest_epm: float


def hover_model(rig: Rig, stomach_top: float) -> HoverModel:
    lowest = stomach_top + rig.epm.clearance
    loop = rig.loop
    latency = loop.latency
    return HoverModel(flight_model(rig), arm_model(rig), loop.period, latency, rig.bench.start_distance, lowest)


class Prediction(NamedTuple):
    """The capsule and the arm at the moment when the next command will act."""

    position: Vec
    velocity: Vec
    acceleration: Vec
    held: bool  # by the wall
    pose: ArmPose


@kernel
def predict(
    model: HoverModel,
    wall: Wall,
    time: float,
    position: Vec,
    velocity: Vec,
    disturbance: Vec,
    queue: Array,
    angles: Array,
    speeds: Array,
) -> Prediction:
    """Run the model over the latency with the commands already sent. Advances `angles` and `speeds`."""
    steps = max(math.ceil(model.latency / PREDICTION_STEP - 1e-6), 1)
    step = model.latency / steps
    pose = forward(model.arm, angles)
    first, held = expected_acceleration(model.flight, wall, position, velocity, disturbance, pose.epm, pose.moment)
    for index in range(steps):
        follow(model.arm, queue, time + index * step, time + (index + 1) * step, angles, speeds)
        pose = forward(model.arm, angles)
        position = add(position, mix(velocity, step, first, 0.5 * step * step))
        last, held = expected_acceleration(model.flight, wall, position, velocity, disturbance, pose.epm, pose.moment)
        velocity = add_scaled(velocity, add(first, last), 0.5 * step)
        first = last
    return Prediction(position, velocity, first, held, pose)


@kernel
def _needed_force(model: FlightModel, goal: Setpoint) -> Vec:
    """What to ask of the inversion, which takes the capsule to lie exactly along the field."""
    offset = hover_offset(model, goal.heading)
    pull = pull_and_heading(model, offset, moment_direction(offset, goal.heading))[0]
    return sub(force_for(model, goal.velocity, goal.acceleration), add_scaled(pull, UP, -model.weight))


@kernel
def _offset_for(model: HoverModel, goal: Setpoint, correction: Vec) -> Vec:
    weight, needed = model.flight.weight, _needed_force(model.flight, goal)
    correction = add_scaled(clipped((correction[0], correction[1], 0.0), MAX_LEVEL_CORRECTION), UP, correction[2])
    force = add_scaled(needed, correction, model.flight.inertia)
    lift = clamp(force[2], MIN_LIFT * weight, MAX_LIFT * weight)
    force = add_scaled(clipped((force[0], force[1], 0.0), MAX_SIDEWAYS * lift), UP, lift)
    hover = offset_for_force(force, goal.heading, model.flight.coupling)
    return mix(hover, 1.0 - goal.parked, UP, -model.parked_distance * goal.parked)


@kernel
def tracking_errors(model: HoverModel, ahead: Prediction, goal: Setpoint) -> tuple[Vec, Vec, Vec]:
    """Errors of position and velocity, and the EPM's offset from its nominal place as the acceleration it gives."""
    if goal.parked > FAR_PARKED:
        return ZERO, ZERO, ZERO
    unparked = add_scaled(sub(ahead.position, ahead.pose.epm), UP, model.parked_distance * goal.parked)
    pull = aligned_force(scale(unparked, 1.0 / (1.0 - goal.parked)), goal.heading, model.flight.coupling)
    excess = scale(sub(pull, _needed_force(model.flight, goal)), 1.0 / model.flight.inertia)
    if ahead.held and goal.parked > BARELY_PARKED:
        return ZERO, ZERO, excess  # it is meant to lie on the wall, wherever that is
    return clipped(sub(ahead.position, goal.position), MAX_ERROR), sub(ahead.velocity, goal.velocity), excess


@kernel
def disturbance_to_answer(ahead: Prediction, goal: Setpoint, excess: Vec, estimated: Vec) -> Vec:
    """The filter's disturbance, except while the EPM is coming or going."""
    if goal.parked < 1e-6:
        return estimated
    if ahead.held or goal.parked > FAR_PARKED:
        return 0.0, 0.0, max(estimated[2], 0.0)  # a light capsule must not be lifted again
    return sub(sub(ahead.acceleration, goal.acceleration), excess)  # in flight the EPM's absence counts too


@kernel
def _closing(gap: Vec, gain: float, braking: float) -> Vec:
    """In proportion to the gap, but never too fast to stop at its end."""
    return clipped(scale(gap, gain), math.sqrt(2.0 * braking * norm(gap)))


@kernel
def _rests(model: HoverModel, ahead: Prediction, goal: Setpoint) -> bool:
    """Whether the wall has to carry the capsule: the EPM is away, or cannot come low enough."""
    hovering_epm = ahead.position[2] - hover_offset(model.flight, goal.heading)[2]
    return ahead.held and (goal.parked > BARELY_PARKED or hovering_epm < model.lowest_epm + HEIGHT_MARGIN)


@kernel
def _shifted(model: FlightModel, offset: Vec, heading: Vec, sideways: Vec) -> Vec:
    """The offset moved sideways, and then up or down to where it gives the same lift."""
    lift, (x, y, z) = aligned_force(offset, heading, model.coupling)[2], add(offset, sideways)
    for _ in range(3):
        z *= (aligned_force((x, y, z), heading, model.coupling)[2] / lift) ** 0.25
    return x, y, z


@kernel
def steer(
    model: HoverModel, ahead: Prediction, goal: Setpoint, next_goal: Setpoint, correction: Vec
) -> tuple[Vec, Vec]:
    """The EPM twist that, over one period, adds `correction` to the reference's acceleration."""
    period, pose = model.period, ahead.pose
    rests = _rests(model, ahead, goal)
    correction = (0.0, 0.0, correction[2]) if rests else correction
    offset, wanted = sub(ahead.position, pose.epm), _offset_for(model, goal, correction)
    drift = scale(sub(_offset_for(model, next_goal, correction), wanted), 1.0 / period)
    if rests:
        # The EPM then goes with the reference, not with the capsule, which it so drags as if on a spring.
        lag, slip = sub(ahead.position, goal.position), sub(ahead.velocity, goal.velocity)
        wanted = _shifted(model.flight, wanted, goal.heading, clipped((lag[0], lag[1], 0.0), MAX_LEAD))
        drift = add(drift, (slip[0], slip[1], 0.0))
    # Below its lowest height the EPM cannot go, and asking for it would only crowd out the sideways pull.
    rise = min(wanted[2], ahead.position[2] - model.lowest_epm) - offset[2]
    sideways = _closing((wanted[0] - offset[0], wanted[1] - offset[1], 0.0), SIDEWAYS_GAIN, SIDEWAYS_BRAKING)
    opening = add(add(drift, sideways), _closing((0.0, 0.0, rise), VERTICAL_GAIN, VERTICAL_BRAKING))
    linear = sub(add_scaled(ahead.velocity, ahead.acceleration, 0.5 * period), opening)

    moment = moment_direction(offset, goal.heading)
    next_moment = moment_direction(add_scaled(offset, opening, period), next_goal.heading)
    angular = scale(cross(moment, next_moment), 1.0 / period)
    angular = add(angular, _closing(cross(pose.moment, moment), TURN_GAIN, TURN_BRAKING))
    upright = upright_flange_axis(moment)
    spare = mix(cross(upright, upright_flange_axis(next_moment)), 1.0 / period, cross(pose.z, upright), UPRIGHT_GAIN)
    return linear, add_scaled(angular, pose.moment, dot(sub(spare, angular), pose.moment))
