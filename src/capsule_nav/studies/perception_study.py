"""How well landmarks are identified on the frames of scans: by the paper's method alone, and fused."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.optics import camera_model, in_cone, pixel_rays, square_image
from capsule_nav.perception.depth import DepthEstimator
from capsule_nav.perception.identification import identify_by_shape
from capsule_nav.perception.landmarks import LandmarkFinder
from capsule_nav.perception.templates import NAMES, load_templates
from capsule_nav.runs.template_making import pixel_showing
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.studies.depth_study import Shot, as_720p, true_lens_at
from capsule_nav.vectors import Array

METHODS = ("paper", "fused")
NEAR = 0.06  # a landmark is to be detected when its centre is in view and this near
_REACH = {"fundus": 0.015, "antrum": 0.008}  # wall this close to a landmark's centre is part of it


@dataclass(frozen=True)
class FrameResult:
    due: set[str]  # the landmarks that are to be detected
    is_empty: bool  # no part of either is in view
    hits: dict[str, set[str]]  # by method: the landmarks named with an outline that is centred on them
    claims: dict[str, int]  # by method: how many it named, right or wrong
    seconds: dict[str, float]  # of CPU from a 720p frame: by method, and "with depth"


@dataclass(frozen=True)
class ScanResult:
    frames: list[FrameResult]
    errors: dict[str, float]  # of the landmarks that were found by the end


def study_flight(rig: Rig, stomach: Stomach, flight: Trajectory, shots: Iterable[Shot]) -> ScanResult:
    """Perception gets the images and the estimated poses. The truth only judges."""
    finder, estimator, templates = LandmarkFinder(rig), DepthEstimator(rig), load_templates(rig.camera.templates)
    ends = dict(zip(NAMES, (stomach.fundus, stomach.antrum), strict=True))
    frames = []
    for small, true_depth in shots:
        large, laps = as_720p(small), _laps()
        next(laps)
        view, shrinking = replace(small, image=square_image(large)), next(laps)
        depth, estimating = estimator.estimate(view), next(laps)
        sightings, fusing = finder.update(view, depth), next(laps)
        match, matching = identify_by_shape(view.image, templates), next(laps)
        seconds = {"paper": matching, "fused": fusing, "with depth": estimating + fusing}

        lens = true_lens_at(rig, flight, int(np.searchsorted(flight.time, view.time)))
        model = camera_model(rig).square(len(true_depth))
        wall = lens.to_base(pixel_rays(model) * true_depth[..., None])
        shows = {name: in_cone(model) & (np.linalg.norm(wall - ends[name], axis=-1) < _REACH[name]) for name in NAMES}
        near = [name for name in NAMES if np.linalg.norm(ends[name] - lens.position) <= NEAR]
        named = {
            "paper": [(match.name, match.outline)] if match else [],
            "fused": [(sighting.name, sighting.outline) for sighting in sightings],
        }
        frames.append(
            FrameResult(
                {name for name in near if pixel_showing(ends[name], lens, true_depth, rig) is not None},
                not any(mask.any() for mask in shows.values()),
                {
                    method: {name for name, outline in claims if _is_on(outline / len(view.image), shows[name])}
                    for method, claims in named.items()
                },
                {method: len(claims) for method, claims in named.items()},
                {stage: shrinking + spent for stage, spent in seconds.items()},
            )
        )
    errors = {name: float(np.linalg.norm(found.position - ends[name])) for name, found in finder.landmarks.items()}
    return ScanResult(frames, errors)


def summary(scans: list[ScanResult]) -> str:
    frames = [frame for scan in scans for frame in scan.frames]
    lines = [f"{len(scans)} scans, {len(frames)} frames"]
    for method, title in zip(METHODS, ("The paper's method alone", "Fused"), strict=True):
        lines.append(title)
        for name in NAMES:
            detected = [name in frame.hits[method] for frame in frames if name in frame.due]
            lines.append(f"  {name} detected, when within {NEAR * 1000:.0f} mm: {_share(detected)}")
        false = [frame.claims[method] > 0 for frame in frames if frame.is_empty]
        lines.append(f"  false detections, with no landmark in view: {_share(false)}")
        lines.append(f"  CPU time from a 720p frame: {_cost(frames, method)}")
    lines.append(f"  the same with depth estimation: {_cost(frames, 'with depth')}")
    for name in NAMES:
        errors = [1000 * scan.errors[name] for scan in scans if name in scan.errors]
        spread = f"; error: median {np.median(errors):.1f} mm, worst {max(errors):.1f} mm" if errors else ""
        lines.append(f"  {name} found in {len(errors)} of {len(scans)} scans{spread}")
    return "\n".join(lines)


def _laps() -> Iterator[float]:
    """The CPU time since the last was asked for."""
    last = time.process_time()
    while True:
        now = time.process_time()
        yield now - last
        last = now


def _is_on(outline: Array, mask: Array) -> bool:
    """`outline` is in shares of the frame's side."""
    column, row = (outline.mean(axis=0) * len(mask)).astype(int)
    return bool(mask[row, column])


def _share(outcomes: list[bool]) -> str:
    return f"{100 * np.mean(outcomes):.2f} % ({sum(outcomes)} of {len(outcomes)} frames)" if outcomes else "no frame"


def _cost(frames: list[FrameResult], stage: str) -> str:
    if not frames:
        return "no frame"
    median, slow = 1000 * np.percentile([frame.seconds[stage] for frame in frames], [50, 99])
    return f"median {median:.1f} ms, 99th percentile {slow:.1f} ms"
