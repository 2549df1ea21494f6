"""One step of the capsule's motion under the magnet, the fluid and the wall."""

import math
from typing import NamedTuple

from capsule_nav.anatomy.wall import Wall, clearance
from capsule_nav.arm.kinematics import ArmModel
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import dipole_force, dipole_torque
from capsule_nav.magnetics.flight import FlightModel, passive_force
from capsule_nav.settings.rig import GRAVITY
from capsule_nav.vectors import ZERO, Vec, add, add_scaled, cross, dot, mix, norm, scale, sub, unit

CONTACT_RATE = 280.0  # rad/s of the capsule on one contact's spring: 0.5 N presses it 0.8 mm in
CONTACT_DAMPING = 0.4  # share of critical: mucosa hardly bounces
FLAT_WITHIN = 0.0002  # the wall is taken as flat until the capsule has moved this far from where it was felt


class TwinModel(NamedTuple):
    flight: FlightModel
    arm: ArmModel
    mass: float
    moment: float
    mass_offset: float
    tumble_inertia: float
    roll_inertia: float
    tumble_damping: float  # torque over rate
    tumble_drag: float  # torque over rate squared
    roll_damping: float
    friction: float
    friction_spread: float


class Body(NamedTuple):
    """What changes from one step of the integration to the next."""

    position: Vec  # of the centre of mass
    velocity: Vec
    spin: Vec
    rate: Vec
    heading: Vec
    keel: Vec
    epm: Vec
    epm_moment: Vec


class Drive(NamedTuple):
    """What stays the same through a tick."""

    epm_change: Vec  # in one step
    moment_change: Vec
    extra_mass: float
    wrench_gain: float
    friction: float


class Touch(NamedTuple):
    """The wall as it was last felt from the tail, the middle and the nose."""

    centre: Vec  # of the capsule then
    reach: Vec  # from there to the nose
    distances: Vec
    tail_gradient: Vec
    middle_gradient: Vec
    nose_gradient: Vec


@kernel
def in_the_open() -> Touch:
    return Touch(ZERO, ZERO, (1.0, 1.0, 1.0), ZERO, ZERO, ZERO)


@kernel
def angular_velocity(model: TwinModel, spin: Vec, heading: Vec) -> Vec:
    along = dot(spin, heading) * (1.0 / model.roll_inertia - 1.0 / model.tumble_inertia)
    return mix(spin, 1.0 / model.tumble_inertia, heading, along)


@kernel
def _axis(model: TwinModel, body: Body) -> tuple[Vec, Vec]:
    return add_scaled(body.position, body.keel, -model.mass_offset), scale(body.heading, model.flight.half_span)


@kernel
def feel_wall(model: TwinModel, wall: Wall, body: Body, time: float, left: float) -> Touch:
    """Half way to where the capsule will be after the `left` seconds of its tick: a normal that lags feeds a swing."""
    centre, reach = _axis(model, body)
    travel, swing = scale(body.velocity, 0.5 * left), scale(cross(body.rate, reach), 0.5 * left)
    share = min(FLAT_WITHIN / math.sqrt(dot(travel, travel) + dot(swing, swing) + 1e-30), 1.0)
    centre, reach = add_scaled(centre, travel, share), add_scaled(reach, swing, share)
    tail, nose = clearance(wall, sub(centre, reach), time), clearance(wall, add(centre, reach), time)
    middle = clearance(wall, centre, time)
    return Touch(centre, reach, (tail[0], middle[0], nose[0]), tail[1], middle[1], nose[1])


@kernel
def is_stale(model: TwinModel, body: Body, touch: Touch) -> bool:
    centre, reach = _axis(model, body)
    moved, swung = sub(centre, touch.centre), sub(reach, touch.reach)
    return dot(moved, moved) + dot(swung, swung) > FLAT_WITHIN**2


@kernel
def stepped(model: TwinModel, body: Body, drive: Drive, touch: Touch, step: float) -> Body:
    """One step of the integration. It reads no memory, so that a loop over many twins vectorises."""
    heading, keel = body.heading, body.keel
    lightness, gravity = 1.0 / (model.flight.inertia + drive.extra_mass), (model.mass + drive.extra_mass) * GRAVITY
    offset = sub(add_scaled(body.position, keel, -model.mass_offset), body.epm)
    moment = scale(heading, model.moment * drive.wrench_gain)
    force = add(dipole_force(offset, body.epm_moment, moment), passive_force(model.flight, body.velocity))
    force = (force[0], force[1], force[2] - drive.extra_mass * GRAVITY)
    # Everything but gravity acts on the axis, beside the centre of mass.
    lean = cross((force[0], force[1], force[2] + gravity), scale(keel, model.mass_offset))
    torque = add(add(dipole_torque(offset, body.epm_moment, moment), lean), fluid_torque(model, body.rate, heading))
    motion = add_scaled(body.velocity, force, step * lightness), add_scaled(body.spin, torque, step)
    motion = _bounced(model, body, drive, motion, touch, -1, touch.tail_gradient, step)
    motion = _bounced(model, body, drive, motion, touch, 0, touch.middle_gradient, step)
    velocity, spin = _bounced(model, body, drive, motion, touch, 1, touch.nose_gradient, step)
    rate = angular_velocity(model, spin, heading)
    heading = _renormalized(add_scaled(heading, cross(rate, heading), step))
    keel = add_scaled(keel, cross(rate, keel), step)
    keel = _renormalized(add_scaled(keel, heading, -dot(keel, heading)))
    epm, epm_moment = add(body.epm, drive.epm_change), add(body.epm_moment, drive.moment_change)
    return Body(add_scaled(body.position, velocity, step), velocity, spin, rate, heading, keel, epm, epm_moment)


@kernel
def _bounced(
    model: TwinModel, body: Body, drive: Drive, motion: tuple[Vec, Vec], touch: Touch, end: int, slope: Vec, step: float
) -> tuple[Vec, Vec]:
    """Velocity and spin after the wall has acted on the ball at the tail (-1), the middle (0) or the nose (1)."""
    (centre, reach), (tail, middle, nose) = _axis(model, body), touch.distances
    moved = add_scaled(sub(centre, touch.centre), sub(reach, touch.reach), end)
    depth = model.flight.radius - (tail if end < 0 else nose if end > 0 else middle) - dot(slope, moved)
    if depth <= 0.0:
        return motion
    (velocity, spin), inward = motion, unit(slope)
    lever = add_scaled(mix(reach, end, body.keel, -model.mass_offset), inward, -model.flight.radius)
    slip = add(velocity, cross(angular_velocity(model, spin, body.heading), lever))
    impulse = _contact_impulse(model, body.heading, lever, inward, depth, slip, drive.friction, step)
    return add_scaled(velocity, impulse, 1.0 / (model.flight.inertia + drive.extra_mass)), add(
        spin, cross(lever, impulse)
    )


@kernel
def _renormalized(a: Vec) -> Vec:
    """One Newton step towards unit length, which spares the square root in all but the fastest tumbles."""
    squared = dot(a, a)
    return scale(a, 1.5 - 0.5 * squared) if squared < 1.01 else unit(a)


@kernel
def fluid_torque(model: TwinModel, rate: Vec, heading: Vec) -> Vec:
    roll = dot(rate, heading)
    tumble = add_scaled(rate, heading, -roll)
    return mix(tumble, -model.tumble_damping - model.tumble_drag * norm(tumble), heading, -model.roll_damping * roll)


@kernel
def _contact_impulse(
    model: TwinModel, heading: Vec, lever: Vec, inward: Vec, depth: float, slip: Vec, friction: float, step: float
) -> Vec:
    """A damped spring along the normal, and the Coulomb friction that at most stops the slip."""
    leaving = dot(slip, inward)
    push = step * model.flight.inertia * CONTACT_RATE * (CONTACT_RATE * depth - 2.0 * CONTACT_DAMPING * leaving)
    if push <= 0.0:
        return ZERO
    sliding = add_scaled(slip, inward, -leaving)
    direction = unit(sliding)
    turn = cross(lever, direction)
    mobility = 1.0 / model.flight.inertia + dot(turn, angular_velocity(model, turn, heading))
    return mix(inward, push, direction, -min(norm(sliding) / mobility, friction * push))
