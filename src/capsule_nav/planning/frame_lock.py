"""Plans for a slow camera: each view is placed where the capsule will be when a frame is taken.

A locked path has a view at each multiple of the frame interval. Its rows end a whole number of intervals after those
views, so that a flight is in step with the camera whenever its end falls on a frame.
"""

import math
from dataclasses import replace

import numpy as np

from capsule_nav.planning.limits import Limits
from capsule_nav.planning.path import SPAN_LENGTH, Path, evenly_paced
from capsule_nav.planning.refinement import FRAMES_PER_SPAN
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.wall_pull import Targets
from capsule_nav.reference import Reference
from capsule_nav.vectors import Array

# Pacing would put the views out of step, so a locked path leaves it nothing to do: it has more time and gentler bends.
SPARE_TIME, ACCELERATION_SHARE = 1.15, 0.6
VIEW_SHARE = 0.9  # of the viewpoints in a greedy cover: refined views see more
MARGIN = 0.002  # inside the view, as a frame comes up to a row early or late
UNLOCKED_FRAMES_PER_SPAN = 1.5


def frame_stride(scene: Scene) -> int:
    """The optimizer's samples from one frame to the next. 1 for a camera that is fast enough to need no lock."""
    return max(round(FRAMES_PER_SPAN * scene.limits.speed / SPAN_LENGTH / scene.rig.camera.frame_rate), 1)


def locked(scene: Scene, path: Path, views: int) -> Path:
    """The same curve, with time for this many views and for the way between them."""
    interval, stride = 1 / scene.rig.camera.frame_rate, frame_stride(scene)
    span = FRAMES_PER_SPAN * interval / stride
    duration = max(math.hypot(SPARE_TIME * path.duration, VIEW_SHARE * views * interval), (views + 1) * interval)
    return Path(evenly_paced(scene.limits, path, math.ceil(duration / span)).controls, span, interval)


def locked_aims(scene: Scene, targets: Targets) -> tuple[Limits, Targets]:
    """What a locked path is refined for."""
    limits = scene.limits._replace(
        acceleration=ACCELERATION_SHARE * scene.limits.acceleration,
        angular_acceleration=ACCELERATION_SHARE * scene.limits.angular_acceleration,
    )
    return limits, targets._replace(stride=frame_stride(scene), margin=max(targets.margin, MARGIN))


def slowed_for_frames(scene: Scene, path: Path | None) -> Path | None:
    """For a path that is not locked: slow enough that its views overlap, whenever they are taken."""
    if path is None or frame_stride(scene) == 1:
        return path
    return replace(path, span=max(path.span, UNLOCKED_FRAMES_PER_SPAN / scene.rig.camera.frame_rate))


def frames_in_step(scene: Scene, flight: Reference) -> Array | None:
    """When frames will be taken in a flight that is kept in step. None for a camera that needs no lock."""
    if frame_stride(scene) == 1:
        return None
    return np.arange(flight.end, flight.start, -1 / scene.rig.camera.frame_rate)[::-1]
