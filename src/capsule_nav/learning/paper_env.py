"""The paper's task (its Algorithm 1): move the EPM above one stomach, with or without the two landmarks."""

import math
from typing import NamedTuple

import numpy as np
from numba.typed import List

from capsule_nav.anatomy.coverage import View, WallPoints, camera_view, look, sample_wall
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall, build_wall, with_peristalsis
from capsule_nav.arm.kinematics import ArmPose, forward, joint_speeds_for, lowest_wrist, manipulability
from capsule_nav.arm.motion import enqueue
from capsule_nav.arm.servo import ServoModel, servo_model
from capsule_nav.jit import kernel
from capsule_nav.learning.environment import BatchEnv
from capsule_nav.planning.policy_file import Interface
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.dynamics import State, TwinModel, advance_all, angular_velocity, capsule_centre, twin_model
from capsule_nav.sim.start import start_states
from capsule_nav.vectors import Array, Vec, as_vec, clipped, cross, load, norm, scale, store, sub, unit

_BLIND = {"capsule_velocity": 3, "capsule_rotation": 6, "epm_offset": 3, "epm_rotation": 6}
_TWIST = ("epm_vx", "epm_vy", "epm_vz", "epm_wx", "epm_wy", "epm_wz")
VANILLA = Interface("vanilla", _BLIND, _TWIST)
PAPER = Interface("paper", _BLIND | {"target_landmark": 3, "other_landmark": 3}, _TWIST)

EPM_SPEED, EPM_TURN_RATE = 0.15, 1.5  # along each axis, at an action of 1
POINTS = 4000
STARTS = 128
FORESIGHT = 0.2  # s: the arm stands still rather than hold a command that would break a limit this soon
# Algorithm 1, whose distances are read as decimetres and whose coverage as percentage points.
DECIMETRE = 0.1
LONGEST_EPISODE = 10_000
LEAST_GAIN, GAIN_REWARD, IDLE_REWARD = 0.03, 20.0, -1.0
REACH, END_REWARD = 0.3, 3.0
BOUNDARY, BOUNDARY_REWARD = 4.0, -50.0

EPISODE = np.dtype(
    [
        ("steps", "i8"),
        ("arrivals", "i8"),  # the target is the antrum, then the fundus, and so on
        ("seen", "i8"),
        ("command", "f8", 6),
        ("foreseen", "f8", 6),
        ("seen_at", "f4", POINTS),
    ],
    align=True,
)


class _Bench(NamedTuple):
    twin: TwinModel
    servo: ServoModel
    wall: Wall
    points: WallPoints
    camera: View
    frame_rate: float
    sharp_speed: float
    sharp_turn_rate: float
    latency: float
    ends: tuple[Vec, Vec]
    landmarks: bool
    longest_episode: int


class PaperEnv(BatchEnv):
    """One step is one control period of the twin. Episodes start from a pool that `start_seed` fills."""

    def __init__(
        self,
        rig: Rig,
        stomach: Stomach,
        num_envs: int,
        landmarks: bool = True,
        discrete: bool = False,
        threads: int = 1,
        start_seed: int = 0,
    ) -> None:
        super().__init__(PAPER if landmarks else VANILLA, num_envs, discrete, threads)
        wall, camera = with_peristalsis(build_wall(stomach), rig.disturbances.peristalsis), rig.camera
        bench = _Bench(
            twin_model(rig),
            servo_model(rig, stomach.top),
            wall,
            sample_wall(stomach, POINTS),
            camera_view(rig),
            camera.frame_rate,
            camera.sharp_speed,
            camera.sharp_turn_rate,
            rig.loop.latency,
            (as_vec(stomach.antrum), as_vec(stomach.fundus)),
            landmarks,
            LONGEST_EPISODE,
        )
        self._starts = start_states(rig, bench.twin, wall, np.random.default_rng(start_seed), STARTS).view(np.ndarray)
        # Numba types a list at once, and a nested tuple anew on every call. With a list each, threads do not
        # contend for the arrays' reference counts.
        self._benches = {first: List([bench]) for first, _ in self._shares}
        self.states, self._episodes = np.zeros(num_envs, self._starts.dtype), np.zeros(num_envs, EPISODE)

    def _restart(self, index: int) -> None:
        self.states[index] = self._starts[self.np_random.integers(STARTS)]
        _begin(self._benches[0], self.states, self._episodes, index, self._observations)

    def _advance(self, actions: Array, first: int, end: int) -> None:
        bench = self._benches[first]
        _step(bench, self.states, self._episodes, actions, first, end, self._observations, self._outcomes)


@kernel
def _begin(benches: list[_Bench], states: Array, episodes: Array, index: int, observations: Array) -> None:
    episode = episodes[index]
    episode.steps = episode.arrivals = episode.seen = 0
    episode.seen_at[:] = math.inf
    _observe(benches[0], states[index], 0, observations[index])


@kernel
def _step(
    benches: list[_Bench],
    states: Array,
    episodes: Array,
    actions: Array,
    first: int,
    end: int,
    observations: Array,
    outcomes: Array,
) -> None:
    bench = benches[0]
    for index in range(first, end):
        state, episode = states[index], episodes[index]
        _joint_speeds(bench.servo, state.angles, actions[index], episode.foreseen, episode.command)
        enqueue(state.queue, state.time, state.time + bench.latency, episode.command)
    advance_all(bench.twin, bench.wall, states[first:end], bench.servo.period)
    for index in range(first, end):
        state, episode = states[index], episodes[index]
        centre, new = capsule_centre(bench.twin, state), _film(bench, state, episode.seen_at)
        episode.steps += 1
        episode.seen += new

        gain = 100.0 * new / POINTS
        reward = GAIN_REWARD * gain if gain > LEAST_GAIN else IDLE_REWARD
        if bench.landmarks:
            episode.arrivals += norm(sub(centre, bench.ends[episode.arrivals % 2])) <= REACH * DECIMETRE
            # As printed, the end reward is set on the first arrival and never cleared.
            reward += END_REWARD * (episode.arrivals > 0)
            reward -= norm(sub(centre, bench.ends[episode.arrivals % 2])) / DECIMETRE
        left = norm(sub(centre, load(state.epm, 0))) > BOUNDARY * DECIMETRE
        outcomes[index, 0], outcomes[index, 1] = reward + BOUNDARY_REWARD * left, left
        outcomes[index, 2] = episode.steps >= bench.longest_episode
        outcomes[index, 3], outcomes[index, 4] = episode.seen / POINTS, state.time
        _observe(bench, state, episode.arrivals, observations[index])


@kernel
def _joint_speeds(servo: ServoModel, angles: Array, action: Array, foreseen: Array, command: Array) -> None:
    """A blunter guard than the servo's, whose projection would take most of the time under random actions."""
    pose, (x, y, z) = forward(servo.arm, angles), scale(load(action, 0), EPM_SPEED)
    z = max(z, (servo.lowest_epm - pose.epm[2]) / FORESIGHT)
    joint_speeds_for(pose, (x, y, z), scale(load(action, 3), EPM_TURN_RATE), command)
    excess = 1.0
    for joint in range(6):
        excess = max(excess, abs(command[joint]) / servo.arm.joint_speed)
    for joint in range(6):
        command[joint] /= excess
        foreseen[joint] = angles[joint] + FORESIGHT * command[joint]
    if not _room(servo, forward(servo.arm, foreseen)) >= min(_room(servo, pose), 0.0):
        command[:] = 0.0


@kernel
def _room(servo: ServoModel, pose: ArmPose) -> float:
    return min(lowest_wrist(pose) - servo.lowest_wrist, manipulability(pose) - 1.1 * servo.arm.min_manipulability)


@kernel
def _film(bench: _Bench, state: State, seen_at: Array) -> int:
    """Take a frame if one fell due in the last period, and return how many points it newly saw."""
    if int(state.time * bench.frame_rate) == int((state.time - bench.servo.period) * bench.frame_rate):
        return 0
    heading = load(state.heading, 0)
    turn = cross(angular_velocity(bench.twin, load(state.spin, 0), heading), heading)
    if norm(load(state.velocity, 0)) > bench.sharp_speed or norm(turn) > bench.sharp_turn_rate:
        return 0
    return look(bench.wall, bench.points, bench.camera, capsule_centre(bench.twin, state), heading, state.time, seen_at)


@kernel
def _observe(bench: _Bench, state: State, arrivals: int, out: Array) -> None:
    """Along the base's axes, in decimetres and seconds."""
    centre = capsule_centre(bench.twin, state)
    store(out, 0, clipped(scale(load(state.velocity, 0), 1.0 / DECIMETRE), 9.0))
    store(out, 3, load(state.heading, 0))
    store(out, 6, load(state.keel, 0))
    store(out, 9, scale(sub(load(state.epm, 0), centre), 1.0 / DECIMETRE))
    store(out, 12, unit(load(state.epm_moment, 0)))
    store(out, 15, load(state.flange_axis, 0))
    if bench.landmarks:
        for end in range(2):
            store(out, 18 + 3 * end, scale(sub(bench.ends[(arrivals + end) % 2], centre), 1.0 / DECIMETRE))
