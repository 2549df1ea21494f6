"""The state that a simulated scan starts from: hidden errors drawn, the capsule at rest, the EPM high above it."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.motion import empty_queue
from capsule_nav.arm.start_pose import hanging_over
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.dynamics import LONGEST_TICK, STATE, State, TwinModel, advance, capsule_centre, place_epm
from capsule_nav.vectors import ZERO, Array, heading_of, load, norm, store, sub

SETTLING_TICKS = 150
FREE_STAGES, DAMPED_STAGES = 8, 8


def start_states(rig: Rig, model: TwinModel, wall: Wall, rng: np.random.Generator, count: int = 1) -> Array:
    """A record array of twins at time zero."""
    states = np.zeros(count, STATE).view(np.recarray)
    hidden, forced = rig.hidden_errors, rig.disturbances
    states.queue = empty_queue()
    states.mount_error = rng.normal(0, hidden.epm_position, (count, 3))
    strength = (1 + forced.epm_moment) * rng.normal(1, hidden.epm_moment, (count, 1))
    askew = Rotation.from_rotvec(rng.normal(0, hidden.epm_angle, (count, 3)))
    states.mount_moment = strength * askew.apply(load_calibration(rig).epm_moment)
    states.extra_mass = rig.capsule.mass * (forced.capsule_mass + rng.normal(0, hidden.capsule_mass, count))
    states.friction_phase = rng.uniform(0, 2 * math.pi, count)

    grid = wall.distance
    roomy = np.flatnonzero(grid.values >= min(rig.capsule.half_length + wall.wave_depth, 0.9 * grid.values.max()))
    nodes = np.column_stack(np.unravel_index(rng.choice(roomy, count), grid.values.shape))
    states.mass_centre = grid.positions(nodes)
    states.heading = [heading_of(yaw, 0.0) for yaw in rng.uniform(-math.pi, math.pi, count)]
    states.keel = 0, 0, -1
    for state in states:
        if not _settle(model, wall, state, rig.bench.start_distance, rig.medium == "air"):
            raise InputError("the arm cannot reach its start; check bench.start_distance and bench.stomach_position")
    return states


@kernel
def _settle(model: TwinModel, wall: Wall, state: State, distance: float, in_air: bool) -> bool:
    """Let the capsule sink and come to rest, first with no magnet and then with the EPM in place."""
    for stage in range(FREE_STAGES + DAMPED_STAGES * in_air):
        state.wrench_gain = min(stage, 1.0)
        if not _hang_epm_above(model, state, distance, stage < 2):
            return False
        for _ in range(SETTLING_TICKS):
            advance(model, wall, state, LONGEST_TICK)
            state.time = 0.0
            # In air it would roll to and fro for minutes, so it is stopped at the bottom of each swing.
            if stage >= FREE_STAGES and state.velocity[2] > 0.0:
                store(state.velocity, 0, ZERO)
                store(state.spin, 0, ZERO)
        drift = norm(sub(capsule_centre(model, state), (state.epm[0], state.epm[1], state.epm[2] - distance)))
        if stage > 1 and drift < 0.002 and norm(load(state.velocity, 0)) < 2e-4:
            break
    store(state.spin, 0, ZERO)
    if in_air:
        store(state.velocity, 0, ZERO)
    return True


@kernel
def _hang_epm_above(model: TwinModel, state: State, distance: float, turn: bool) -> bool:
    centre = capsule_centre(model, state)
    moment = moment_direction((0.0, 0.0, -distance), load(state.heading, 0)) if turn else load(state.epm_moment, 0)
    angles = hanging_over(model.arm, centre, moment, distance)
    for joint in range(6):
        state.angles[joint] = angles[joint]
    place_epm(model, state)
    return not math.isnan(angles.sum())
