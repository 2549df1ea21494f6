"""A flight from rest to rest: a uniform cubic B-spline in x, y, z, yaw and pitch."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, make_lsq_spline
from scipy.ndimage import gaussian_filter1d

from capsule_nav.planning.limits import TILT_LOAD, Limits
from capsule_nav.vectors import Array

SPAN_LENGTH = 0.019  # flown in one span at full speed
TIED = 3  # this many control points coincide at each end, which holds the path at rest there


@dataclass(frozen=True, eq=False)
class Path:
    controls: Array  # (n, 5)
    span: float  # seconds between knots
    frame_interval: float = 0.0  # if not zero, the path counts on a frame at each multiple of this from its start

    @property
    def duration(self) -> float:
        return (len(self.controls) - 3) * self.span

    @property
    def curve(self) -> BSpline:
        return BSpline(np.arange(-3, len(self.controls) + 1) * self.span, self.controls, 3)


def load_shares(limits: Limits, poses: Array, rates: Array) -> Array:
    """For each pose and its rate of change, the largest share of a speed limit in use."""
    pitch, yaw_rate = poses[:, 4], np.abs(rates[:, 3])
    travel = np.linalg.norm(rates[:, :3], axis=1) / limits.speed
    turn = np.hypot(yaw_rate * np.cos(pitch), rates[:, 4]) / limits.turn_rate
    return np.maximum.reduce([travel, turn, yaw_rate * (1 + TILT_LOAD * pitch**2) / limits.yaw_rate])


def _loads(limits: Limits, path: Path, times: Array) -> Array:
    """By what factor time would have to stretch, at each of these times, to meet the limits exactly."""
    curve = path.curve
    bends = curve(times, 2)
    bending = np.maximum(
        np.linalg.norm(bends[:, :3], axis=1) / limits.acceleration,
        np.linalg.norm(bends[:, 3:], axis=1) / limits.angular_acceleration,
    )
    return np.maximum(load_shares(limits, curve(times), curve(times, 1)), np.sqrt(bending))


def path_through(limits: Limits, poses: Array, pace: float = 1.0) -> Path:
    """A path near these poses, joined by straight lines and flown at `pace` times the limits."""
    seconds = load_shares(limits, poses[1:], np.diff(poses, axis=0)) / pace
    return path_along(limits, np.cumsum([0.0, *seconds + 1e-6]), poses)


def path_along(limits: Limits, times: Array, poses: Array) -> Path:
    """A path near these timed poses, starting exactly at the first."""
    spans = max(round(times[-1] * limits.speed / SPAN_LENGTH), 3)
    inner = np.column_stack([np.interp(np.linspace(0, times[-1], spans + 1), times, column) for column in poses.T])
    ends = TIED - 1
    return Path(np.pad(inner, ((ends, ends), (0, 0)), mode="edge"), max(times[-1], 0.3) / spans)


def evenly_paced(limits: Limits, path: Path, spans: int = 0) -> Path:
    """The same curve with its knots moved so that every span is about as near the limits as the next."""
    times = np.linspace(0, path.duration, 8 * (len(path.controls) - 3) + 1)
    load = gaussian_filter1d(np.maximum(_loads(limits, path, times), 0.3), 8.0)
    paced = np.cumsum([0.0, *(load[1:] * times[1])])
    spans = max(spans or round(paced[-1] * limits.speed / SPAN_LENGTH), 5)
    span = paced[-1] / spans
    dense = np.linspace(0, spans, 4 * spans + 1)
    targets = path.curve(np.interp(dense * span, paced, times))
    controls = np.array(make_lsq_spline(dense, targets, np.arange(-3.0, spans + 4)).c)
    controls[:TIED], controls[-TIED:] = path.controls[0], path.controls[-1]
    return Path(controls, span)
