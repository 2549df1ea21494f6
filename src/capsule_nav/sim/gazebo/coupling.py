"""What we add to Gazebo's physics, by the twin's own functions: the drives' ramps, the magnet and the fluid."""

from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.motion import follow
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import dipole_force, dipole_torque
from capsule_nav.magnetics.flight import passive_force
from capsule_nav.settings.rig import GRAVITY
from capsule_nav.sim.capsule_step import TwinModel, fluid_torque
from capsule_nav.sim.dynamics import wall_friction
from capsule_nav.sim.gazebo.process import CAPSULE, FLANGE, FORCE, RATE, TORQUE, VELOCITY
from capsule_nav.vectors import UP, Array, Vec, add, add_scaled, cross, load, row, scale, store, sub


@kernel
def write_order(model: TwinModel, states: Array, reading: Array, step: float, order: Array) -> None:
    """For the step that follows Gazebo's `reading`, which `absorb` has put into the twin's state."""
    state = states[0]
    wanted = state.angles.copy()
    follow(model.arm, state.queue, state.time, state.time + step, wanted, state.speeds)
    for joint in range(6):
        order[joint] = (wanted[joint] - state.angles[joint]) / step
    state.time += step

    heading, epm_moment = load(state.heading, 0), load(state.epm_moment, 0)
    offset, moment = sub(load(reading, CAPSULE), load(state.epm, 0)), scale(heading, model.moment * state.wrench_gain)
    force = add(dipole_force(offset, epm_moment, moment), passive_force(model.flight, load(state.velocity, 0)))
    torque = add(dipole_torque(offset, epm_moment, moment), fluid_torque(model, load(reading, RATE), heading))
    # Gazebo brings the weight. Its body includes the fluid's added mass, whose weight is taken off again where it acts.
    added_weight = scale(UP, (model.flight.inertia - model.mass) * GRAVITY)
    store(order, FORCE, add(add_scaled(force, UP, model.mass * GRAVITY), added_weight))
    store(order, TORQUE, add(torque, cross(scale(load(state.keel, 0), model.mass_offset), added_weight)))


@kernel
def absorb(mount: Vec, mass_offset: float, states: Array, reading: Array) -> None:
    """The magnet sits on Gazebo's flange, off by the twin's hidden errors."""
    state = states[0]
    for joint in range(6):
        state.angles[joint] = reading[joint]
    store(state.epm, 0, add(load(reading, FLANGE), _turned(reading, FLANGE, add(mount, load(state.mount_error, 0)))))
    store(state.epm_moment, 0, _turned(reading, FLANGE, load(state.mount_moment, 0)))
    store(state.flange_axis, 0, _turned(reading, FLANGE, UP))
    keel = _turned(reading, CAPSULE, (0.0, 0.0, -1.0))
    store(state.heading, 0, _turned(reading, CAPSULE, (1.0, 0.0, 0.0)))
    store(state.keel, 0, keel)
    store(state.mass_centre, 0, add_scaled(load(reading, CAPSULE), keel, mass_offset))
    store(state.velocity, 0, add_scaled(load(reading, VELOCITY), cross(load(reading, RATE), keel), mass_offset))


@kernel
def frictions_at(model: TwinModel, wall: Wall, states: Array, points: Array, frictions: Array) -> None:
    """Spoils `states`."""
    for index in range(len(points)):
        store(states[0].mass_centre, 0, row(points, index))
        frictions[index] = wall_friction(model, wall, states[0])


@kernel
def _turned(reading: Array, pose: int, vector: Vec) -> Vec:
    axis = load(reading, pose + 3)
    twice = scale(cross(axis, vector), 2.0)
    return add(add_scaled(vector, twice, reading[pose + 6]), cross(axis, twice))
