"""The twin's physics: a rigid capsule that moves only by forces, under a magnet on an arm."""

import math
from typing import Any

import numpy as np

from capsule_nav.anatomy.distance_field import sample
from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.arm.kinematics import arm_model, forward, in_base
from capsule_nav.arm.motion import QUEUE_SHAPE, follow
from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.settings.rig import VISCOSITY, Rig
from capsule_nav.sim.capsule_step import (
    Body,
    Drive,
    TwinModel,
    angular_velocity,
    feel_wall,
    in_the_open,
    is_stale,
    stepped,
)
from capsule_nav.sim.lanes import LANES, TABLE_SIZE, body_in, enter_lane, run_lanes
from capsule_nav.vectors import Array, Vec, add, add_scaled, load, norm, scale, store, sub

LONGEST_TICK = 0.01
CONTACT_STEP = 0.001
FLIGHT_STEP = 0.0025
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


def twin_model(rig: Rig) -> TwinModel:
    capsule, flight = rig.capsule, flight_model(rig)
    radius, length = capsule.radius, capsule.cylinder_length
    # Shear in the boundary layer of a cylinder that oscillates at its usual tumble (55) and roll (17 rad/s) rates.
    shear = rig.density * VISCOSITY[rig.medium]
    return TwinModel(
        flight=flight,
        arm=arm_model(rig),
        mass=capsule.mass,
        moment=load_calibration(rig).capsule_moment,
        mass_offset=capsule.mass_offset,
        tumble_inertia=capsule.tumble_inertia(flight.inertia),
        roll_inertia=capsule.mass * radius**2 / 2,
        tumble_damping=2 * math.pi * radius * math.sqrt(2 * shear * 55) * length**3 / 12,
        tumble_drag=flight.drag * capsule.length**3 / 32,
        roll_damping=2 * math.pi * radius**3 * length * math.sqrt(shear * 17 / 2),
        friction=rig.wall.friction,
        friction_spread=min(rig.wall.friction_spread, rig.wall.friction),
    )


@kernel
def capsule_centre(model: TwinModel, state: State) -> Vec:
    return add_scaled(load(state.mass_centre, 0), load(state.keel, 0), -model.mass_offset)


@kernel
def place_epm(model: TwinModel, state: State) -> None:
    pose = forward(model.arm, state.angles)
    store(state.epm, 0, add(pose.epm, in_base(pose, load(state.mount_error, 0))))
    store(state.epm_moment, 0, in_base(pose, load(state.mount_moment, 0)))
    store(state.flange_axis, 0, pose.z)


@kernel
def advance(model: TwinModel, wall: Wall, state: State, duration: float) -> None:
    """Advance one twin, in ticks over which the EPM moves in a straight line."""
    ticks = _tick_count(duration)
    for _ in range(ticks):
        body, drive, near_wall = _begin_tick(model, wall, state, duration / ticks)
        steps, touch = _step_count(duration / ticks, near_wall), in_the_open()
        for step in range(steps):
            if near_wall and (step == 0 or is_stale(model, body, touch)):
                touch = feel_wall(model, wall, body, state.time, (steps - 1 - step) * duration / ticks / steps)
            body = stepped(model, body, drive, touch, duration / ticks / steps)
        _end_tick(state, body, duration / ticks)


@kernel
def advance_all(model: TwinModel, wall: Wall, states: Array, duration: float) -> None:
    """Advance a batch of twins in one stomach, each as `advance` would."""
    ticks, table, owners = _tick_count(duration), np.empty(TABLE_SIZE), np.empty(LANES, np.int64)
    tick = duration / ticks
    for _ in range(ticks):
        count = 0
        for index in range(len(states)):
            body, drive, near_wall = _begin_tick(model, wall, states[index], tick)
            if near_wall:
                enter_lane(table, count, body, drive, states[index].time)
                owners[count] = index
                count += 1
            else:  # few steps, and short ones
                steps = _step_count(tick, False)
                for _ in range(steps):
                    body = stepped(model, body, drive, in_the_open(), tick / steps)
                _end_tick(states[index], body, tick)
            if count == LANES or index == len(states) - 1:
                run_lanes(model, wall, table, count, _step_count(tick, True), tick)
                for lane in range(count):
                    _end_tick(states[owners[lane]], body_in(table, lane), tick)
                count = 0


@kernel
def _tick_count(duration: float) -> int:
    return math.ceil(duration / LONGEST_TICK - 1e-6)


@kernel
def _step_count(tick: float, near_wall: bool) -> int:
    return math.ceil(tick / (CONTACT_STEP if near_wall else FLIGHT_STEP) - 1e-6)


@kernel
def _begin_tick(model: TwinModel, wall: Wall, state: State, tick: float) -> tuple[Body, Drive, bool]:
    """Moves the arm to the tick's end. Also says whether the capsule may meet the wall before then."""
    epm, moment = load(state.epm, 0), load(state.epm_moment, 0)
    follow(model.arm, state.queue, state.time, state.time + tick, state.angles, state.speeds)
    place_epm(model, state)
    velocity, spin, heading = load(state.velocity, 0), load(state.spin, 0), load(state.heading, 0)
    rate = angular_velocity(model, spin, heading)
    sweep = 0.001 + 1.5 * tick * (norm(velocity) + norm(rate) * model.flight.half_span)
    near_wall = wall_gap(wall, model.flight, capsule_centre(model, state), heading, state.time)[0] < sweep
    share = 1.0 / _step_count(tick, near_wall)
    body = Body(load(state.mass_centre, 0), velocity, spin, rate, heading, load(state.keel, 0), epm, moment)
    drive = Drive(
        scale(sub(load(state.epm, 0), epm), share),
        scale(sub(load(state.epm_moment, 0), moment), share),
        state.extra_mass,
        state.wrench_gain,
        wall_friction(model, wall, state) if near_wall else 0.0,
    )
    return body, drive, near_wall


@kernel
def _end_tick(state: State, body: Body, tick: float) -> None:
    store(state.mass_centre, 0, body.position)
    store(state.velocity, 0, body.velocity)
    store(state.spin, 0, body.spin)
    store(state.heading, 0, body.heading)
    store(state.keel, 0, body.keel)
    state.time += tick


@kernel
def wall_friction(model: TwinModel, wall: Wall, state: State) -> float:
    """Varies along the stomach, in a pattern that travels with the peristaltic wave if there is one."""
    along = sample(wall.along, load(state.mass_centre, 0))[0]
    along -= wall.wave_speed * state.time if wall.wave_depth > 0.0 else 0.0
    phase = 2.0 * math.pi * along / FRICTION_WAVELENGTH + state.friction_phase
    return model.friction + model.friction_spread * math.sin(phase)
