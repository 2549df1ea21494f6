"""The twin's physics: a rigid capsule that moves only by forces, under a magnet on an arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from capsule_nav.anatomy.distance_field import sample
from capsule_nav.anatomy.wall import Wall, clearance, wall_gap
from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, in_base
from capsule_nav.arm.motion import QUEUE_SHAPE, follow
from capsule_nav.jit import inlined, kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.dipole import dipole_force, dipole_torque
from capsule_nav.magnetics.flight import FlightModel, flight_model, passive_force
from capsule_nav.settings.rig import GRAVITY, VISCOSITY, Rig
from capsule_nav.vectors import (
    ZERO,
    Array,
    Vec,
    add,
    add_scaled,
    cross,
    dot,
    load,
    mix,
    norm,
    scale,
    store,
    sub,
    unit,
)

LONGEST_TICK = 0.01
CONTACT_STEP = 0.001
FLIGHT_STEP = 0.0025
CONTACT_RATE = 280.0  # rad/s of the capsule on one contact's spring: 0.5 N presses it 0.8 mm in
CONTACT_DAMPING = 0.4  # share of critical: mucosa hardly bounces
FRICTION_WAVELENGTH = 0.13

# One twin. Vectors are in the base frame unless they say otherwise.
STATE = np.dtype(
    [
        ("time", "f8"),
        ("mass_centre", "f8", 3),
        ("velocity", "f8", 3),  # of the centre of mass
        ("heading", "f8", 3),
        ("keel", "f8", 3),  # unit, from the axis towards the centre of mass
        ("spin", "f8", 3),  # angular momentum
        ("angles", "f8", 6),
        ("speeds", "f8", 6),
        ("queue", "f8", QUEUE_SHAPE),
        ("epm", "f8", 3),
        ("epm_moment", "f8", 3),
        ("flange_axis", "f8", 3),
        ("mount_error", "f8", 3),  # flange frame
        ("mount_moment", "f8", 3),  # flange frame
        ("extra_mass", "f8"),
        ("friction_phase", "f8"),
        ("wrench_gain", "f8"),
    ],
    align=True,
)
State = Any  # one record of STATE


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


def twin_model(rig: Rig) -> TwinModel:
    capsule, flight = rig.capsule, flight_model(rig)
    radius, length = capsule.radius, capsule.length - 2 * capsule.radius / 3  # the cylinder of equal volume
    # Shear in the boundary layer of a cylinder that oscillates at its usual tumble (55) and roll (17 rad/s) rates.
    shear = rig.density * VISCOSITY[rig.medium]
    return TwinModel(
        flight=flight,
        arm=arm_model(rig),
        mass=capsule.mass,
        moment=load_calibration(rig).capsule_moment,
        mass_offset=capsule.mass_offset,
        tumble_inertia=flight.inertia * (3 * radius**2 + length**2) / 12,
        roll_inertia=capsule.mass * radius**2 / 2,
        tumble_damping=2 * math.pi * radius * math.sqrt(2 * shear * 55) * length**3 / 12,
        tumble_drag=flight.drag * capsule.length**3 / 32,
        roll_damping=2 * math.pi * radius**3 * length * math.sqrt(shear * 17 / 2),
        friction=rig.wall.friction,
        friction_spread=min(rig.wall.friction_spread, rig.wall.friction),
    )


@inlined
def capsule_centre(model: TwinModel, state: State) -> Vec:
    return add_scaled(load(state.mass_centre, 0), load(state.keel, 0), -model.mass_offset)


@inlined
def angular_velocity(model: TwinModel, spin: Vec, heading: Vec) -> Vec:
    along = dot(spin, heading) * (1.0 / model.roll_inertia - 1.0 / model.tumble_inertia)
    return mix(spin, 1.0 / model.tumble_inertia, heading, along)


@inlined
def place_epm(model: TwinModel, state: State) -> None:
    pose = forward(model.arm, state.angles)
    store(state.epm, 0, add(pose.epm, in_base(pose, load(state.mount_error, 0))))
    store(state.epm_moment, 0, in_base(pose, load(state.mount_moment, 0)))
    store(state.flange_axis, 0, pose.z)


@kernel
def advance(model: TwinModel, wall: Wall, state: State, duration: float) -> None:
    """Advance one twin, in ticks over which the EPM moves in a straight line."""
    ticks = math.ceil(duration / LONGEST_TICK - 1e-6)
    for _ in range(ticks):
        epm, moment = load(state.epm, 0), load(state.epm_moment, 0)
        follow(model.arm, state.queue, state.time, state.time + duration / ticks, state.angles, state.speeds)
        place_epm(model, state)
        _fly(model, wall, state, epm, moment, duration / ticks)
        state.time += duration / ticks


@kernel
def advance_all(model: TwinModel, wall: Wall, states: Array, duration: float) -> None:
    """Advance a batch of twins in one stomach."""
    for index in range(len(states)):
        advance(model, wall, states[index], duration)


@inlined
def _fly(model: TwinModel, wall: Wall, state: State, epm: Vec, epm_moment: Vec, duration: float) -> None:
    position, velocity, spin = load(state.mass_centre, 0), load(state.velocity, 0), load(state.spin, 0)
    heading, keel = load(state.heading, 0), load(state.keel, 0)
    inertia, gravity = model.flight.inertia + state.extra_mass, (model.mass + state.extra_mass) * GRAVITY
    rate = angular_velocity(model, spin, heading)
    sweep = 0.001 + 1.5 * duration * (norm(velocity) + norm(rate) * model.flight.half_span)
    near_wall = wall_gap(wall, model.flight, capsule_centre(model, state), heading, state.time)[0] < sweep
    steps = math.ceil(duration / (CONTACT_STEP if near_wall else FLIGHT_STEP) - 1e-6)
    step = duration / steps
    epm_step = scale(sub(load(state.epm, 0), epm), 1.0 / steps)
    moment_step = scale(sub(load(state.epm_moment, 0), epm_moment), 1.0 / steps)
    friction = _friction(model, wall, state) if near_wall else 0.0
    for _ in range(steps):
        centre = add_scaled(position, keel, -model.mass_offset)
        offset, moment = sub(centre, epm), scale(heading, model.moment * state.wrench_gain)
        force = add(dipole_force(offset, epm_moment, moment), passive_force(model.flight, velocity))
        force = (force[0], force[1], force[2] - state.extra_mass * GRAVITY)
        # Everything but gravity acts on the axis, beside the centre of mass.
        lean = cross((force[0], force[1], force[2] + gravity), scale(keel, model.mass_offset))
        torque = add(add(dipole_torque(offset, epm_moment, moment), lean), _fluid_torque(model, rate, heading))
        velocity, spin = add_scaled(velocity, force, step / inertia), add_scaled(spin, torque, step)
        if near_wall:
            for along in (-model.flight.half_span, 0.0, model.flight.half_span):
                lever = mix(heading, along, keel, -model.mass_offset)
                distance, inward = clearance(wall, add(position, lever), state.time)
                if distance < model.flight.radius:
                    inward = unit(inward)
                    lever = add_scaled(lever, inward, -model.flight.radius)
                    slip = add(velocity, cross(angular_velocity(model, spin, heading), lever))
                    depth = model.flight.radius - distance
                    impulse = _contact_impulse(model, heading, lever, inward, depth, slip, friction, step)
                    velocity, spin = add_scaled(velocity, impulse, 1.0 / inertia), add(spin, cross(lever, impulse))
        rate = angular_velocity(model, spin, heading)
        position = add_scaled(position, velocity, step)
        heading = _renormalized(add_scaled(heading, cross(rate, heading), step))
        keel = add_scaled(keel, cross(rate, keel), step)
        keel = _renormalized(add_scaled(keel, heading, -dot(keel, heading)))
        epm, epm_moment = add(epm, epm_step), add(epm_moment, moment_step)
    store(state.mass_centre, 0, position)
    store(state.velocity, 0, velocity)
    store(state.spin, 0, spin)
    store(state.heading, 0, heading)
    store(state.keel, 0, keel)


@inlined
def _renormalized(a: Vec) -> Vec:
    """One Newton step towards unit length, which spares the square root in all but the fastest tumbles."""
    squared = dot(a, a)
    return scale(a, 1.5 - 0.5 * squared) if squared < 1.01 else unit(a)


@inlined
def _fluid_torque(model: TwinModel, rate: Vec, heading: Vec) -> Vec:
    roll = dot(rate, heading)
    tumble = add_scaled(rate, heading, -roll)
    return mix(tumble, -model.tumble_damping - model.tumble_drag * norm(tumble), heading, -model.roll_damping * roll)


@inlined
def _friction(model: TwinModel, wall: Wall, state: State) -> float:
    """Varies along the stomach, in a pattern that travels with the peristaltic wave if there is one."""
    along = sample(wall.along, load(state.mass_centre, 0))[0]
    along -= wall.wave_speed * state.time if wall.wave_depth > 0.0 else 0.0
    phase = 2.0 * math.pi * along / FRICTION_WAVELENGTH + state.friction_phase
    return model.friction + model.friction_spread * math.sin(phase)


@inlined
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
