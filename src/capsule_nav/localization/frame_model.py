"""From a raw frame and the arm's readings to the problem that the fit solves: subtracted, weighted and masked."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.arm.kinematics import ArmModel, arm_model
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.localization.capsule_fit import EPM, FADE_TO, RIG_CONSTANTS, STRENGTH, Problem, empty_problem
from capsule_nav.localization.epm_field import CLOCK, MOUNT, epm_readings
from capsule_nav.localization.rig_errors import ARM_REACH, RigErrors
from capsule_nav.magnetics.calibration import Calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.vectors import Array, dot, load, norm, row, store

ARM_READINGS = 64
MAX_EXTRAPOLATION = 0.03
MAX_AGE = 3.0  # sensor periods
# What the model leaves out, as standard deviations.
AGE_ERROR = 1e-4
JOINT_ERROR = 3e-5
CAPSULE_FIELD_ERROR = 0.001  # relative


class _Limits(NamedTuple):
    edge: float
    full_scale: float
    noise_variance: float
    sensor_period: float


class FrameModel:
    """After `prepare`, `problem` describes the frame at `time`, on the arm's clock."""

    def __init__(self, rig: Rig, calibration: Calibration) -> None:
        array = rig.array
        self.errors = RigErrors(calibration)
        self.problem = empty_problem(calibration.sensor_positions, calibration.channel_axes)
        self.time = self._joint_error = math.nan
        self._arm = arm_model(rig)
        variance = array.noise**2 + array.resolution**2 / 12
        self._limits = _Limits(rig.epm.edge, array.full_scale, variance, 1 / array.sensor_rate)
        self._offsets = calibration.offsets.ravel()
        self._noise_weights = np.zeros(3 * array.count)
        self._last_samples = np.zeros((array.count, 4))  # three readings, and when they first appeared
        self._joints, self._joint_count = np.zeros((2 * ARM_READINGS, 13)), 0

    def add_arm(self, state: ArmState) -> None:
        """A reading that is not finite, or no newer than the last, is passed over."""
        joints, count = self._joints, self._joint_count
        if count == len(joints):
            joints[:ARM_READINGS], count = joints[ARM_READINGS:], ARM_READINGS
        reading = joints[count]
        reading[0], reading[1:7], reading[7:] = state.time, state.angles, state.speeds
        usable = math.isfinite(reading.sum()) and (count == 0 or state.time > joints[count - 1, 0])
        self._joint_count = count + int(usable)

    def prepare(self, frame: ArrayFrame) -> bool:
        """False for a frame that is not finite, or for whose time the arm's pose is unknown."""
        count = len(self._last_samples)
        if frame.field.shape != (count, 3) or frame.age.shape != (count,):
            raise InputError(f"the array sent {len(frame.field)} sensors, but the rig has {count}")
        if self._joint_count == 0:
            return False
        self.time, self._joint_error = _prepare(
            self._arm,
            self._limits,
            self._joints[: self._joint_count],
            self._offsets,
            self.errors.values,
            self.errors.channel_covariance,
            float(frame.time),
            frame.field.ravel(),
            frame.age,
            self._last_samples,
            self.problem,
            self._noise_weights,
        )
        if math.isnan(self.time):
            return False
        self.errors.set_prior(self.problem, self._joint_error)
        return True

    def learn(self, unknowns: Array) -> None:
        self.errors.learn(self.problem, unknowns, self._noise_weights, self._joint_error)


@kernel
def _prepare(
    arm: ArmModel,
    limits: _Limits,
    joints: Array,
    offsets: Array,
    constants: Array,
    channel_covariance: Array,
    stamp: float,
    field: Array,
    age: Array,
    last_samples: Array,
    problem: Problem,
    noise_weights: Array,
) -> tuple[float, float]:
    """Returns the mean sample time on the arm's clock, or NaN, and how well the joints are known then."""
    if not math.isfinite(stamp + field.sum() + age.sum()):
        return math.nan, math.nan
    times = stamp - age
    live = _live_sensors(field, times, limits.sensor_period, last_samples) & (age < MAX_AGE * limits.sensor_period)
    if not live.any():
        return math.nan, math.nan
    # At the mean sample time, not knowing the capsule's speed costs least.
    middle = times[live].mean()
    time = middle - constants[CLOCK]
    if _beyond(joints, time) > MAX_EXTRAPOLATION:
        return math.nan, math.nan
    positions, axes, lags, signal, background, weights, _, slopes, _ = problem
    epm_readings(arm, limits.edge, joints, constants, times, positions, axes, background, slopes[EPM:STRENGTH])
    for sensor in range(len(age)):
        lags[sensor] = times[sensor] - middle
        drift = _unseen_turn(arm, joints, time + lags[sensor])
        for channel in range(3 * sensor, 3 * sensor + 3):
            gain = RIG_CONSTANTS + 2 * channel
            background[channel] += offsets[channel]
            reading = (field[channel] - constants[gain + 1]) / (1.0 + constants[gain])
            signal[channel] = reading - background[channel]
            variance = (
                limits.noise_variance
                + (AGE_ERROR * slopes[EPM + CLOCK, channel]) ** 2
                + (drift * ARM_REACH * norm(load(slopes[EPM:, channel], MOUNT))) ** 2
                + (CAPSULE_FIELD_ERROR * signal[channel]) ** 2
            )
            powers = (reading * reading, 2.0 * reading, 1.0)
            usable = live[sensor] and abs(field[channel]) < FADE_TO * limits.full_scale
            noise_weights[channel] = usable / math.sqrt(variance)
            weights[channel] = usable / math.sqrt(variance + dot(row(channel_covariance, channel), powers))
    return time, JOINT_ERROR + _unseen_turn(arm, joints, time)


@kernel
def _live_sensors(field: Array, times: Array, period: float, last_samples: Array) -> Array:
    """A working sensor is noisy: it does not read zero on every axis, nor the same in two samples."""
    live = np.empty(len(times), np.bool_)
    for sensor in range(len(times)):
        last, reading = last_samples[sensor], load(field, 3 * sensor)
        if reading != load(last, 0):
            store(last, 0, reading)
            last[3] = times[sensor]
        live[sensor] = times[sensor] - last[3] < 0.5 * period and norm(reading) > 0.0
    return live


@kernel
def _beyond(joints: Array, time: float) -> float:
    return max(joints[0, 0] - time, time - joints[-1, 0], 0.0)


@kernel
def _unseen_turn(arm: ArmModel, joints: Array, time: float) -> float:
    """How far a joint typically strays from constant speed past its last reading: at a third of its acceleration."""
    return arm.joint_acceleration / 6.0 * _beyond(joints, time) ** 2
