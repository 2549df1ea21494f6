"""The tether's hold on the twin's capsule: a pull at its tail once it is taut, and torques against its turning."""

import math

import numpy as np

from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.tether import NO_WAY, SLACK, paid_out, tether_lengths
from capsule_nav.anatomy.wall import Wall
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.settings.rig import Rig, Tether
from capsule_nav.sim.capsule_step import TwinModel, angular_velocity
from capsule_nav.sim.dynamics import capsule_centre
from capsule_nav.sim.start import start_states
from capsule_nav.vectors import UP, Array, add, add_scaled, as_vec, cross, dot, load, mix, store, unit

START_DRAWS = 200
TAUT_STEP = 0.002
NEARLY_TAUT = 0.01
RELAXATION = 0.005  # s: the damping over the stiffness
STEEP = 0.2  # the level part of a heading below which its yaw means little


class SimulatedTether:
    """Acts by impulses between the twin's ticks, so that a twin without one does no work for it."""

    def __init__(self, tether: Tether, length: float, lengths: Grid, states: Array) -> None:
        self._settings = length, tether.stiffness / length, tether.twist_stiffness, tether.damping
        self._lengths, self._slack = lengths, 0.0
        self._untwisted = self._yaw = math.atan2(states["heading"][0, 1], states["heading"][0, 0])

    def steps(self, duration: float) -> int:
        """Into how many parts to cut a tick."""
        return 1 if self._slack > NEARLY_TAUT else max(math.ceil(duration / TAUT_STEP - 1e-6), 1)

    def act(self, model: TwinModel, states: Array, duration: float) -> None:
        self._slack, self._yaw = _act(
            model, self._lengths, states, *self._settings, self._untwisted, self._yaw, duration
        )


def start_with_tether(
    rig: Rig, model: TwinModel, wall: Wall, rng: np.random.Generator
) -> tuple[Array, SimulatedTether | None]:
    """One twin at time zero, and its tether if it has one. Starts are drawn until one leaves it room to turn."""
    tether = rig.tether
    if tether.length is None:
        return start_states(rig, model, wall, rng).view(np.ndarray), None
    lengths, least = tether_lengths(wall, tether), math.inf
    for _ in range(START_DRAWS):
        states = start_states(rig, model, wall, rng).view(np.ndarray)
        least = min(least, sample(lengths, as_vec(states["mass_centre"][0]))[0] + rig.capsule.half_length + SLACK)
        if least <= tether.length:
            return states, SimulatedTether(tether, tether.length, lengths, states)
    needed = f"; it takes about {least:.3f}" if least < NO_WAY else ""
    raise InputError(f"tether.length is too short for the capsule to lie down in this stomach{needed}")


@kernel
def _act(
    model: TwinModel,
    lengths: Grid,
    states: Array,
    length: float,
    stiffness: float,
    twist_stiffness: float,
    turn_damping: float,
    untwisted: float,
    yaw: float,
    step: float,
) -> tuple[float, float]:
    """Returns the slack, and the yaw on the turn of the last one."""
    state, flight = states[0], model.flight
    heading, velocity, spin = load(state.heading, 0), load(state.velocity, 0), load(state.spin, 0)
    level = 1.0 - heading[2] ** 2
    if level > STEEP**2:
        yaw += (math.atan2(heading[1], heading[0]) - yaw + math.pi) % math.tau - math.pi
    spin = add_scaled(spin, angular_velocity(model, spin, heading), -step * turn_damping)
    # The torque of a spring in the yaw alone, which does no work on the pitch or the roll.
    axis = add_scaled(UP, heading, -heading[2])
    spin = add_scaled(spin, axis, -step * twist_stiffness * (yaw - untwisted) / max(level, STEEP**2))

    drawn, slope = paid_out(lengths, capsule_centre(model, state), heading, flight.half_span, flight.radius)
    if drawn > length:
        outward, lightness = unit(slope), 1.0 / (flight.inertia + state.extra_mass)
        lever = mix(heading, -flight.half_span - flight.radius, load(state.keel, 0), -model.mass_offset)
        turn = cross(lever, outward)
        leaving = dot(add(velocity, cross(angular_velocity(model, spin, heading), lever)), outward)
        mobility = lightness + dot(turn, angular_velocity(model, turn, heading))
        # Solved for the speed after the impulse, which is stable however stiff the tether.
        damping = step * stiffness * RELAXATION
        impulse = max(step * stiffness * (drawn - length) + damping * leaving, 0.0) / (1.0 + damping * mobility)
        store(state.velocity, 0, add_scaled(velocity, outward, -impulse * lightness))
        spin = add_scaled(spin, turn, -impulse)
    store(state.spin, 0, spin)
    return length - drawn, yaw
