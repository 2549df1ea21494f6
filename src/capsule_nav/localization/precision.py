"""How well the array locates a capsule: as forecast for a pose, and as an estimate says of itself."""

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
from capsule_nav.vectors import Array, as_vec, heading_of

UNLOCATED = 1.0  # m: the view's sigma of a capsule that is lost
AVERAGING = 0.1  # s: about the span of frames over which the filter evens out their errors


def view_sigma(rig: Rig, heading: Array, covariance: Array) -> float:
    """The root-mean-square error of where the middle of the view ends, from that of position and heading."""
    turning = covariance[3:, 3:]
    swing = max(turning.trace() - heading @ turning @ heading, 0.0)  # rolling moves no part of a round view
    return math.sqrt(covariance[:3, :3].trace() + (rig.capsule.half_length + rig.camera.range) ** 2 * swing)


def estimated_view_sigma(rig: Rig, capsule: CapsuleState) -> float:
    sigma = view_sigma(rig, capsule.heading, capsule.covariance)
    return sigma if sigma < UNLOCATED and not capsule.lost else UNLOCATED


def is_certain(rig: Rig, capsule: CapsuleState) -> bool:
    """Whether wall that is in view from this estimate counts as seen."""
    return estimated_view_sigma(rig, capsule) <= rig.camera.pose_tolerance


class PrecisionForecast:
    """Runs the tracker's own fit on noiseless frames, so that layout, saturation and noise count as in flight."""

    def __init__(self, rig: Rig, lowest_epm: float) -> None:
        calibration = load_calibration(rig)
        self._rig, self._lowest_epm, self._moment = rig, lowest_epm, calibration.capsule_moment
        self._arm, self._flight, self._frames = arm_model(rig), flight_model(rig), FrameModel(rig, calibration)
        self._time = 0.0

    def view_sigma(self, pose: Array) -> float:
        """Of a capsule that is held at x, y, z, yaw and pitch."""
        heading = heading_of(pose[3], pose[4])
        offset = hover_offset(self._flight, heading)
        epm = np.maximum(pose[:3] - offset, (-math.inf, -math.inf, self._lowest_epm))
        angles = inverse(self._arm, as_vec(epm), moment_direction(as_vec(pose[:3] - epm), heading))
        problem, full_scale = self._frames.problem, self._rig.array.full_scale
        unknowns = np.pad([*pose[:3], *heading], (0, UNKNOWNS - 6))
        # Any frame gives the background, and its residual then gives the readings that the capsule would cause.
        readings = np.ones_like(problem.signal)
        if not self._prepare(angles, readings):
            return UNLOCATED
        linearize(problem, self._moment, full_scale, unknowns)
        self._prepare(angles, readings - problem.slopes[UNKNOWNS])
        fit = fit_capsule(problem, self._moment, full_scale, unknowns[:6])
        if not fit.spread < MAX_POSITION_SPREAD or math.isinf(fit.misfit):
            return UNLOCATED
        return view_sigma(self._rig, unknowns[3:6], fit.covariance / (AVERAGING * self._rig.array.rate))

    def _prepare(self, angles: Array, readings: Array) -> bool:
        self._time += 1.0
        self._frames.add_arm(ArmState(self._time, angles, np.zeros(6)))
        return self._frames.prepare(ArrayFrame(self._time, readings.reshape(-1, 3), np.zeros(len(readings) // 3)))
