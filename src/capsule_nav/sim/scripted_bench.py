"""The arm, the magnets and the array on scripted paths, with no dynamics: for calibration, training and studies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, in_base, inverse
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.dipole import MU0_OVER_4PI
from capsule_nav.magnetics.inversion import moment_direction, offset_for_force
from capsule_nav.settings.rig import GRAVITY, Rig
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.sim.magnetometers import ArrayErrors, SimulatedArray
from capsule_nav.vectors import Array, Vec, add, as_vec, normalized, row, store, sub

ARM_PERIOD = 0.01
STOMACH_SIZE = np.array([0.17, 0.26, 0.11])  # the box that the largest stomachs fill
MAX_PITCH = math.radians(65)


@dataclass(frozen=True)
class Magnets:
    """The true magnets; the EPM's vectors are in the flange's frame."""

    epm_position: Array
    epm_moment: Array
    capsule_moment: float

    @classmethod
    def drawn(cls, rig: Rig, rng: np.random.Generator) -> "Magnets":
        hidden, known = rig.hidden_errors, load_calibration(rig)
        size = math.hypot(*known.epm_moment)
        strength = size * (1.0 + rig.disturbances.epm_moment) * rng.normal(1.0, hidden.epm_moment)
        direction = normalized(known.epm_moment / size + (0.0, *rng.normal(0.0, hidden.epm_angle, 2)))
        return cls(rng.normal(known.epm_position, hidden.epm_position), strength * direction, known.capsule_moment)


class ScriptedBench:
    """Hidden errors that are not given are drawn by the rig's settings."""

    def __init__(
        self, rig: Rig, rng: np.random.Generator, magnets: Magnets | None = None, errors: ArrayErrors | None = None
    ) -> None:
        self.magnets = magnets or Magnets.drawn(rig, rng)
        self._array, self._arm, self._rate = SimulatedArray(rig, rng, errors), arm_model(rig), rig.array.rate

    def still(self, time: float, angles: Array, pose: Array) -> tuple[list[ArmState], ArrayFrame]:
        """Arm readings around one frame in which nothing moves. A `pose` is the capsule's position and heading."""
        history = self._history(np.array([time]), angles[None], pose[None])
        states = [ArmState(time + lead, angles, np.zeros(6)) for lead in (-0.2, ARM_PERIOD)]
        return states, self._array.read(time, history)

    def play(self, angles: CubicSpline, poses: CubicSpline) -> Iterator[ArmState | ArrayFrame]:
        """Arm readings and frames along two paths in time; a zero heading takes the capsule away."""
        times = np.arange(angles.x[0], angles.x[-1], ARM_PERIOD)
        joints, speeds = angles(times), angles(times, 1)
        history = self._history(times, joints, poses(times))
        due = times[0] + ARM_PERIOD
        for index, time in enumerate(times):
            yield ArmState(time, joints[index], speeds[index])
            while due <= time:
                yield self._array.read(due, history[max(0, index - 7) : index + 1])
                due += 1.0 / self._rate

    def _history(self, times: Array, angles: Array, poses: Array) -> Array:
        history, magnets = np.empty((len(times), 16)), self.magnets
        lengths = np.maximum(np.linalg.norm(poses[:, 3:], axis=1, keepdims=True), 1e-9)
        history[:, 0], history[:, 1:4] = times, poses[:, :3]
        history[:, 4:7] = magnets.capsule_moment * poses[:, 3:] / lengths
        _place_epm(self._arm, angles, as_vec(magnets.epm_position), as_vec(magnets.epm_moment), history)
        return history


def pose_of(positions: Array, yaws: Array, pitches: Array) -> Array:
    level = np.cos(pitches)
    return np.column_stack([positions, level * np.cos(yaws), level * np.sin(yaws), np.sin(pitches)])


def random_poses(rig: Rig, rng: np.random.Generator, count: int) -> Array:
    """(count, 6) capsule poses, uniform in the box of the largest stomachs."""
    places = rng.uniform((-0.5, -0.5, 0.0), (0.5, 0.5, 1.0), (count, 3)) * (STOMACH_SIZE - rig.capsule.diameter)
    positions = places + rig.bench.stomach_position + (0.0, 0.0, rig.capsule.radius)
    return pose_of(positions, rng.uniform(-math.pi, math.pi, count), rng.uniform(-MAX_PITCH, MAX_PITCH, count))


def wandering_flight(rig: Rig, rng: np.random.Generator, duration: float) -> tuple[CubicSpline, CubicSpline]:
    """Joint angles and capsule poses for `play`: through that whole box, at up to 80 mm/s and 180°/s."""
    times = np.linspace(0.0, duration, round(50 * duration) + 2)
    waves = np.sin(np.outer(times, (0.6, 0.45, 0.7, 0.9, 1.3)) + rng.uniform(0.0, math.tau, 5))
    middle = np.add(rig.bench.stomach_position, (0.0, 0.0, STOMACH_SIZE[2] / 2))
    positions = middle + waves[:, :3] * (STOMACH_SIZE - rig.capsule.diameter) / 2
    poses = pose_of(positions, 3.0 * waves[:, 3], MAX_PITCH * waves[:, 4])
    return CubicSpline(times, np.unwrap(hover_angles(rig, poses), axis=0)), CubicSpline(times, poses)


def hover_angles(rig: Rig, poses: Array) -> Array:
    """The joint angles that hold a capsule still at each pose."""
    weight = (rig.capsule.mass - rig.density * rig.capsule.volume) * GRAVITY
    coupling = MU0_OVER_4PI * rig.epm.moment * rig.capsule.moment
    return angles_for(rig, _hover_epm(poses, weight, coupling))


def waiting_angles(rig: Rig, poses: Array) -> Array:
    """The joint angles that hold the EPM level at its starting height over each pose, with the same yaw of field."""
    centres = np.add(poses[:, :3], (0.0, 0.0, rig.bench.start_distance))
    return angles_for(rig, np.hstack([centres, normalized(poses[:, 3:] * (-1.0, -1.0, 0.0))]))


def angles_for(rig: Rig, epm_poses: Array) -> Array:
    """The joint angles for rows of the EPM's centre and moment direction."""
    arm = arm_model(rig)
    angles = np.array([inverse(arm, as_vec(pose[:3]), as_vec(pose[3:])) for pose in epm_poses]).reshape(-1, 6)
    if np.isnan(angles).any():
        raise InputError("the arm cannot reach the whole space over the array; check bench.stomach_position and array")
    return angles


@kernel
def _hover_epm(poses: Array, weight: float, coupling: float) -> Array:
    epm = np.empty_like(poses)
    for index in range(len(poses)):
        heading = row(poses[:, 3:], index)
        offset = offset_for_force((0.0, 0.0, weight), heading, coupling)
        store(epm[index], 0, sub(row(poses, index), offset))
        store(epm[index], 3, moment_direction(offset, heading))
    return epm


@kernel
def _place_epm(arm: ArmModel, angles: Array, position: Vec, moment: Vec, history: Array) -> None:
    for index in range(len(angles)):
        pose = forward(arm, angles[index])
        store(history[index], 7, add(pose.flange, in_base(pose, position)))
        store(history[index], 10, in_base(pose, moment))
        store(history[index], 13, pose.z)
