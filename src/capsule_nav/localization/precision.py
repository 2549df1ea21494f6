"""How well the array locates a capsule: as forecast for a pose, and for each estimate of a flight."""

import math

import numpy as np

from capsule_nav.arm.kinematics import arm_model, inverse
from capsule_nav.localization.capsule_fit import UNKNOWNS, fit_capsule, linearize
from capsule_nav.localization.frame_model import FrameModel
from capsule_nav.localization.pose_tracker import MAX_POSITION_SPREAD
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, CapsuleState
from capsule_nav.vectors import UP, Array, as_vec, heading_of

UNLOCATED = 1.0  # m: the view's sigma of a capsule that is lost
AVERAGING = 0.1  # s: about the span of frames over which the filter evens out their errors
FORECAST_EVERY = 0.2  # s


def _view_sigma(rig: Rig, heading: Array, covariance: Array) -> float:
    """The root-mean-square error of where the middle of the view ends, from that of position and heading."""
    turning = covariance[3:, 3:]
    swing = max(turning.trace() - heading @ turning @ heading, 0.0)  # rolling moves no part of a round view
    return math.sqrt(covariance[:3, :3].trace() + (rig.capsule.half_length + rig.camera.range) ** 2 * swing)


class PrecisionForecast:
    """Runs the tracker's own fit on noiseless frames, so that layout, saturation and noise count as in flight."""

    def __init__(self, rig: Rig) -> None:
        calibration = load_calibration(rig)
        self._rig, self._moment, self._time = rig, calibration.capsule_moment, 0.0
        self._arm, self._flight, self._frames = arm_model(rig), flight_model(rig), FrameModel(rig, calibration)

    def hovering(self, pose: Array, lowest_epm: float) -> float:
        """The view's sigma for a capsule that is held at x, y, z, yaw and pitch."""
        heading = heading_of(pose[3], pose[4])
        epm = np.maximum(pose[:3] - hover_offset(self._flight, heading), (-math.inf, -math.inf, lowest_epm))
        angles = inverse(self._arm, as_vec(epm), moment_direction(as_vec(pose[:3] - epm), heading))
        return self.under(angles, pose[:3], np.array(heading))

    def under(self, angles: Array, position: Array, heading: Array) -> float:
        """The same under an arm with these joint angles."""
        problem, array = self._frames.problem, self._rig.array
        unknowns, readings = np.zeros(UNKNOWNS), np.ones_like(problem.signal)
        unknowns[:6] = *position, *heading
        # Any frame gives the background, and its residual then gives the readings that the capsule would cause.
        if not self._prepare(angles, readings):
            return UNLOCATED
        linearize(problem, self._moment, array.full_scale, unknowns)
        self._prepare(angles, readings - problem.slopes[UNKNOWNS])
        fit = fit_capsule(problem, self._moment, array.full_scale, unknowns[:6])
        if not fit.spread < MAX_POSITION_SPREAD or math.isinf(fit.misfit):
            return UNLOCATED
        return _view_sigma(self._rig, heading, fit.covariance / (AVERAGING * array.rate))

    def _prepare(self, angles: Array, readings: Array) -> bool:
        self._time += 1.0
        self._frames.add_arm(ArmState(self._time, angles, np.zeros(6)))
        return self._frames.prepare(ArrayFrame(self._time, readings.reshape(-1, 3), np.zeros(len(readings) // 3)))


class Uncertainty:
    """The worse of what an estimate says of itself and the forecast for its pose.

    Far from the array the filter is too sure, as it takes errors that last for noise.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig, self._forecast = rig, PrecisionForecast(rig)
        self._due, self._expected = -math.inf, 0.0
        self._forecast.under(np.ones(6), np.zeros(3), np.array(UP))  # loads the kernels before the flight

    def view_sigma(self, capsule: CapsuleState, arm: ArmState) -> float:
        own = _view_sigma(self._rig, capsule.heading, capsule.covariance)
        if capsule.lost or not own < UNLOCATED:
            return UNLOCATED
        if capsule.time >= self._due:
            self._due = capsule.time + FORECAST_EVERY
            self._expected = self._forecast.under(arm.angles, capsule.position, capsule.heading)
        return max(own, self._expected)
