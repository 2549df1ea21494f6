"""Calibration from a sweep of the arm.

Given the geometry (the array's pose and clock, the EPM's mount and the direction of its moment), each channel is linear
in the field. So only the geometry is searched for, and the channels are solved for at each trial.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from capsule_nav.arm.kinematics import ArmModel, arm_model
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.localization.capsule_fit import FADE_FROM, STRENGTH
from capsule_nav.localization.cold_start import MAX_MISFIT, search, starts_over
from capsule_nav.localization.epm_field import EPM_PARAMETERS, epm_readings
from capsule_nav.localization.frame_model import FrameModel
from capsule_nav.localization.sweep import Sweep
from capsule_nav.magnetics.calibration import Calibration, nominal_calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.vectors import Array

MIN_FRAMES, MAX_FRAMES, CAPSULE_FRAMES = 200, 1500, 50
MAX_CLOCK_OFFSET = 0.1
MAX_RESIDUAL = 8.0  # times the sensors' noise
# The geometry's unknowns, in the units that they are searched in. Each must be found to MAX_SPREAD of its unit.
UNITS = {"array's position": [1e-3] * 3, "array's rotation": [5e-3] * 3, "clock offset": [1e-3]}
UNITS |= {"EPM's mount": [1e-3] * 3, "direction of the EPM's moment": [5e-3] * 2}
MAX_SPREAD = 0.2
_SCALES = np.concatenate(list(UNITS.values()))


class SweepResult(NamedTuple):
    calibration: Calibration
    residual: float  # root mean square, in tesla
    dead_sensors: list[int]  # these keep their nominal values


def fit_sweep(rig: Rig, sweep: Sweep) -> SweepResult:
    channels = _Channels(rig, sweep, _spread_frames(sweep, ~sweep.with_capsule, MAX_FRAMES))
    solution = least_squares(lambda x: channels.fitted(x)[1], np.zeros(len(_SCALES)), diff_step=1e-5, max_nfev=20)
    calibration, residuals = channels.fitted(solution.x)
    residual = float(np.sqrt((residuals**2).sum() / channels.usable.sum()))
    if not residual < MAX_RESIDUAL:
        raise InputError(
            f"the sweep misses the model by {residual * rig.array.noise * 1e6:.1f} µT; check that no other magnet or "
            "steel was near, and the array's layout, pose and clock"
        )
    information = solution.jac.T @ solution.jac / residual**2 + 1e-6 * np.eye(len(_SCALES))
    spreads = np.sqrt(np.diag(np.linalg.inv(information)))
    if spreads.max() > MAX_SPREAD:
        name = [name for name, units in UNITS.items() for _ in units][spreads.argmax()]
        raise InputError(f"the sweep does not determine the {name}; move, turn and tilt the EPM further and faster")
    # The array cannot tell a stronger EPM from more sensitive sensors, so their mean gain is taken as exact.
    gain = calibration.gains[channels.live].mean()
    responses = np.where(channels.live[:, None, None], calibration.responses / gain, calibration.responses)
    calibration = replace(calibration, responses=responses, epm_moment=calibration.epm_moment * gain)
    calibration = replace(calibration, capsule_moment=_capsule_moment(rig, sweep, calibration))
    return SweepResult(calibration, residual * rig.array.noise, np.flatnonzero(~channels.live).tolist())


def _spread_frames(sweep: Sweep, wanted: Array, count: int) -> Array:
    """Up to `count` of the wanted frames, evenly spread, for which the arm's pose is known whatever the clock."""
    before, after = np.searchsorted(sweep.arm[:, 0], sweep.time + np.array([[-1.0], [1.0]]) * 2 * MAX_CLOCK_OFFSET)
    times = np.concatenate([[-np.inf], sweep.arm[:, 0], [np.inf]])
    gaps_so_far = np.concatenate([[0], np.cumsum(np.diff(times) > 0.05)])
    frames = np.flatnonzero(wanted & (gaps_so_far[after + 1] == gaps_so_far[before]))
    return frames[np.linspace(0, len(frames) - 1, min(count, len(frames))).astype(int)]


class _Channels:
    """The readings with no capsule near."""

    def __init__(self, rig: Rig, sweep: Sweep, frames: Array) -> None:
        if len(frames) < MIN_FRAMES:
            raise InputError(
                f"the sweep has {len(frames)} frames with no capsule and with arm readings around their time, and "
                f"needs {MIN_FRAMES}; the two clocks may differ by at most {MAX_CLOCK_OFFSET} s"
            )
        self._rig, self._nominal, self._joints = rig, nominal_calibration(rig), sweep.arm
        self._times = sweep.time[frames, None] - sweep.age[frames]
        self._readings = sweep.field[frames].transpose(1, 2, 0)  # sensor, axis, frame
        self.live = np.ptp(self._readings, axis=2).max(axis=1) > 0.0
        if self.live.sum() < 6:
            raise InputError(f"only {self.live.sum()} sensors change their readings in the sweep, and 6 are needed")
        level = np.maximum(np.abs(self._readings), np.abs(self._fields(self._nominal)))
        self.usable = (level < FADE_FROM * rig.array.full_scale) & self.live[:, None, None]
        if (self.usable[self.live].mean(axis=2) < 0.25).any():
            raise InputError("some sensors are saturated for most of the sweep; keep the EPM further from the array")

    def fitted(self, geometry: Array) -> tuple[Calibration, Array]:
        """The best calibration with this geometry, and its residuals in units of the noise."""
        nominal, change = self._nominal, geometry * _SCALES
        trial = replace(
            nominal,
            array_position=nominal.array_position + change[0:3],
            array_rotation=nominal.array_rotation + change[3:6],
            clock_offset=float(change[6]),
            epm_position=nominal.epm_position + change[7:10],
            epm_moment=self._rig.epm.moment * np.array([1.0, *change[10:12]]),
        )
        full_scale = self._rig.array.full_scale
        fields = self._fields(trial)
        terms = np.concatenate([fields, np.full_like(fields[:, :1], full_scale)], axis=1)
        masked = terms[:, None] * self.usable[:, :, None]
        normal = masked @ terms[:, None].swapaxes(2, 3)
        rows = (np.linalg.pinv(normal, hermitian=True) @ (masked @ self._readings[..., None]))[..., 0]
        residuals = (self._readings - rows @ terms) * self.usable / self._rig.array.noise
        responses = np.where(self.live[:, None, None], rows[..., :3], nominal.responses)
        offsets = np.where(self.live[:, None], rows[..., 3] * full_scale, nominal.offsets)
        return replace(trial, responses=responses, offsets=offsets), residuals.ravel()

    def _fields(self, trial: Calibration) -> Array:
        """(sensors, 3, frames) in the array's frame, for a trial that has nominal responses."""
        arm, edge = arm_model(self._rig), self._rig.epm.edge
        fields = _epm_fields(
            arm, edge, self._joints, trial.epm_parameters, self._times, trial.sensor_positions, trial.channel_axes
        )
        return np.ascontiguousarray(fields.T).reshape(self._readings.shape)


@kernel
def _epm_fields(
    arm: ArmModel, edge: float, joints: Array, epm: Array, times: Array, positions: Array, axes: Array
) -> Array:
    fields, slopes = np.empty((len(times), len(axes))), np.empty((EPM_PARAMETERS, len(axes)))
    for frame in range(len(times)):
        epm_readings(arm, edge, joints, epm, times[frame], positions, axes, fields[frame], slopes)
    return fields


def _capsule_moment(rig: Rig, sweep: Sweep, calibration: Calibration) -> float:
    frames = _spread_frames(sweep, sweep.with_capsule, CAPSULE_FRAMES)
    model, starts, moments = FrameModel(rig, calibration), starts_over(calibration), []
    for frame in frames:
        now = np.searchsorted(sweep.arm[:, 0], sweep.time[frame] - calibration.clock_offset)
        for reading in sweep.arm[max(0, now - 30) : now + 1]:
            model.add_arm(ArmState(reading[0], reading[1:7], reading[7:]))
        if model.prepare(ArrayFrame(sweep.time[frame], sweep.field[frame], sweep.age[frame])):
            model.problem.rig_information[-1, -1] = (0.3 * rig.capsule.moment) ** -2
            fit = search(model.problem, rig.capsule.moment, rig.array.full_scale, starts)
            if fit.misfit < MAX_MISFIT and fit.spread < 0.001:
                moments.append(abs(rig.capsule.moment + fit.unknowns[STRENGTH]))
    if len(moments) <= len(frames) / 2:
        raise InputError("the sweep does not show the capsule; record a second of it lying about 60 mm over the array")
    return float(np.median(moments))
