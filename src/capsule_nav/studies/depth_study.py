"""How far estimated depth is from the renderer's, on the frames of scans. No frame is rescaled against the truth."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import isotonic_regression

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.optics import LensPose, View, camera_model, in_cone, lens_facing, square_image
from capsule_nav.perception.depth import DepthEstimator
from capsule_nav.perception.depth_network import DEPTH_SIZE
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.scan import run_scan
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.vectors import Array

RANGE = 0.06  # pixels count where the true depth is at most this
PERIOD = 0.1  # between the frames that a scan estimates depth from

Shot = tuple[View, Array]  # with its true depth


@dataclass(frozen=True)
class DepthErrors:
    """Sums over pixels, so that errors add up."""

    pixels: int = 0
    total: float = 0.0
    squares: float = 0.0

    def __add__(self, other: "DepthErrors") -> "DepthErrors":
        return DepthErrors(self.pixels + other.pixels, self.total + other.total, self.squares + other.squares)

    @property
    def rmse(self) -> float:
        return math.sqrt(self.squares / self.pixels) if self.pixels else math.nan

    @property
    def bias(self) -> float:
        return self.total / self.pixels if self.pixels else math.nan


def at_depth_pixels(frame: Array) -> Array:
    """A frame of any size, at the centres of the estimate's pixels. Nothing is averaged across an edge."""
    side = min(frame.shape)
    centres = ((np.arange(DEPTH_SIZE) + 0.5) * side / DEPTH_SIZE).astype(int)
    return frame[np.ix_(*(centres + (length - side) // 2 for length in frame.shape))]


def _counted(rig: Rig, truth: Array) -> Array:
    return in_cone(camera_model(rig).square(DEPTH_SIZE)) & (truth > 0) & (truth <= RANGE)


def errors_of(rig: Rig, estimate: Callable[[View], Array], shots: Iterable[Shot]) -> DepthErrors:
    errors = DepthErrors()
    for view, depth in shots:
        truth = at_depth_pixels(depth)
        misses = (estimate(view) - truth)[_counted(rig, truth)].astype(float)
        errors += DepthErrors(len(misses), float(misses.sum()), float(misses @ misses))
    return errors


def score_depth(rig: Rig, views: Iterable[View], true_depths: Iterable[Array]) -> DepthErrors:
    """Of the whole estimator, on one flight's views in order. The true depths may be whole frames."""
    return errors_of(rig, DepthEstimator(rig).estimate, zip(views, true_depths, strict=True))


def _brightness(view: View) -> Array:
    return square_image(cv2.cvtColor(view.image, cv2.COLOR_BGR2GRAY), DEPTH_SIZE)


def brightness_baseline(rig: Rig, shots: list[Shot]) -> Callable[[View], Array]:
    """The falling map from a pixel's grey level to its depth that has the least squared error on these shots."""
    truths = np.array([at_depth_pixels(depth) for _, depth in shots])
    counted = _counted(rig, truths)
    levels = np.array([_brightness(view) for view, _ in shots])[counted]
    counts, sums = np.bincount(levels), np.bincount(levels, truths[counted])
    met = np.flatnonzero(counts)
    depths = isotonic_regression(sums[met] / counts[met], weights=counts[met], increasing=False).x
    return lambda view: np.interp(_brightness(view), met, depths)


def fly_blind(rig: Rig, stomach: Stomach, seed: int) -> Trajectory:
    """A whole scan without perception, so that the flight does not depend on what is measured."""
    job = ScanJob(rig, stomach, ScanOptions(seed, perception=False), "")
    with tempfile.TemporaryDirectory() as place:
        folder.create(Path(place), job, with_report=False)
        run_scan(job, Path(place))
        if folder.read_summary(Path(place))["status"] == "interrupted":
            raise KeyboardInterrupt  # the scan took it for itself
        return Trajectory.read(Path(place) / folder.TRAJECTORY)


def true_lens_at(rig: Rig, flight: Trajectory, row: int) -> LensPose:
    return lens_facing(rig, flight.position[row], flight.heading[row], flight.up[row])


def estimated_view(rig: Rig, flight: Trajectory, row: int, image: Array) -> View:
    lens = lens_facing(rig, flight.estimate[row], flight.estimated_heading[row], flight.estimated_up[row])
    return View(float(flight.time[row]), square_image(image), lens, float(flight.roll_sigma[row]))


def filmed(rig: Rig, stomach: Stomach, flight: Trajectory, rng: np.random.Generator) -> Iterator[Shot]:
    """Rendered from the true poses, and labelled with the poses that localisation estimated."""
    camera = SimulatedCamera(rig, stomach, rng)
    for row in np.searchsorted(flight.time, np.arange(0, flight.time[-1], PERIOD) - 1e-6):
        if np.isfinite(flight.estimate[row]).all():
            image, depth = camera.render(true_lens_at(rig, flight, row), float(flight.time[row]))
            yield estimated_view(rig, flight, row, image), at_depth_pixels(depth)


def scan_shots(rig: Rig, stomach: Stomach, seed: int, rng: np.random.Generator) -> list[Shot]:
    """`rng` draws the stomach's look."""
    return list(filmed(rig, stomach, fly_blind(rig, stomach, seed), rng))


def after_jpeg(image: Array, quality: int) -> Array:
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))


def through_jpeg(shots: Iterable[Shot], quality: int) -> list[Shot]:
    return [(replace(view, image=after_jpeg(view.image, quality)), depth) for view, depth in shots]


def as_720p(view: View) -> Array:
    """Enlarged by a whole factor, so that the view comes back unchanged, at the cost of a real frame."""
    return np.pad(
        cv2.resize(view.image, (720, 720), interpolation=cv2.INTER_NEAREST_EXACT), ((0, 0), (280, 280), (0, 0))
    )


def seconds_from_720p(rig: Rig, shots: list[Shot]) -> Array:
    """The CPU time from each frame to its depth."""
    estimator, seconds = DepthEstimator(rig), []
    for view, _ in shots:
        frame = as_720p(view)
        start = time.process_time()
        estimator.estimate(replace(view, image=square_image(frame)))
        seconds.append(time.process_time() - start)
    return np.array(seconds)
