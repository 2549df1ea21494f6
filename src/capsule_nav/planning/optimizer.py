"""The coverage optimizer: many rough tours, of which fewer and fewer are refined further."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from capsule_nav.planning.frame_lock import frame_stride, locked, locked_aims
from capsule_nav.planning.necks import same_chamber
from capsule_nav.planning.path import Path, evenly_paced, path_through
from capsule_nav.planning.refinement import Fall, refine
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.tour import spread_waypoints, tour
from capsule_nav.planning.viewpoints import choose_cover, find_viewpoints
from capsule_nav.planning.wall_pull import Targets
from capsule_nav.vectors import Array

THREADS = 2


class Round(NamedTuple):
    paths: int
    iterations: int
    reach: Fall
    step: Fall


class Effort(NamedTuple):
    """A budget in iterations, so that a seed repeats on any machine."""

    viewpoints: int
    rounds: tuple[Round, ...]
    wall_worth: float  # the flight, in metres at full speed, that seeing the whole wall is worth
    margin: float
    least_gain: float  # wall points that make a viewpoint worth a first visit


FIRST_PASS = Effort(
    viewpoints=2500,
    rounds=(
        Round(8, 500, (0.03, 0.015), (0.005, 0.0035)),
        Round(4, 1400, (0.024, 0.008), (0.005, 0.001)),
        Round(2, 1500, (0.012, 0.004), (0.002, 0.0005)),
        Round(2, 700, (0.004, 0.003), (0.0005, 0.00005)),
    ),
    wall_worth=50.0,
    margin=0.001,
    least_gain=16.0,
)
ROUGH_PASS = Effort(
    viewpoints=1000,
    rounds=(Round(1, 600, (0.015, 0.004), (0.002, 0.0001)),),
    wall_worth=35.0,
    margin=0.0012,
    least_gain=8.0,
)
SECOND_LOOK = Effort(
    viewpoints=400,
    rounds=(Round(2, 300, (0.015, 0.008), (0.002, 0.001)), Round(2, 500, (0.008, 0.004), (0.001, 0.00005))),
    wall_worth=120.0,
    margin=0.0025,
    least_gain=2.0,
)


class Optimizer:
    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self._scene, self._rng, self._waypoints = scene, rng, spread_waypoints(scene)

    def plan(
        self,
        start: Array,
        wanted: Array,
        effort: Effort,
        proposals: Sequence[Path] = (),
        progress: Callable[[float], None] = lambda share: None,
    ) -> Path | None:
        """A path from the pose `start` that sees the wanted points, or None if none is worth a visit.

        Proposals take the place of as many of the optimizer's own tours.
        """
        scene, limits = self._scene, self._scene.limits
        wanted = wanted & same_chamber(scene, start[:3])(scene.points.positions)
        if not wanted.any():
            return None
        viewpoints = find_viewpoints(scene, wanted, effort.viewpoints, self._rng)
        if not viewpoints.sees.size:
            return None
        targets = wall_targets(scene, wanted, effort)

        def rough_path(rng: np.random.Generator) -> Path | None:
            preference = rng.uniform(0.85, 1.0, len(viewpoints.poses))
            stops = viewpoints.poses[choose_cover(viewpoints.sees, preference, effort.least_gain)]
            poses = tour(scene, start, stops, self._waypoints, rng)
            return path_through(limits, poses) if len(poses) > 1 else None

        def improve(path: Path, stage: Round) -> tuple[Path, float]:
            budget = stage.iterations, stage.reach, stage.step
            if path.frame_interval:
                gentler, at_frames = locked_aims(scene, targets)
                return refine(scene.wall, gentler, at_frames, path, *budget)
            return refine(scene.wall, limits, targets, evenly_paced(limits, path), *budget)

        with ThreadPoolExecutor(THREADS) as pool:
            tours = pool.map(rough_path, self._rng.spawn(effort.rounds[0].paths - len(proposals)))
            paths = [*proposals, *filter(None, tours)]
            for number, stage in enumerate(effort.rounds):
                if frame_stride(scene) > 1 and number == len(effort.rounds) // 2:
                    views = len(choose_cover(viewpoints.sees, np.ones(len(viewpoints.poses)), effort.least_gain))
                    paths = [locked(scene, path, views) for path in paths[: stage.paths]]
                results = pool.map(improve, paths[: stage.paths], [stage] * stage.paths)
                paths = [path for path, _ in sorted(results, key=lambda result: result[1])]
                progress((number + 1) / len(effort.rounds))
        return paths[0] if paths else None


def wall_targets(scene: Scene, wanted: Array, effort: Effort) -> Targets:
    view, points, wanted = scene.view, scene.points, scene.not_beyond_sight(wanted)
    worth = effort.wall_worth / scene.limits.speed / len(wanted)
    sine, cosine = math.sin(view.half_angle), math.cos(view.half_angle)
    return Targets(
        points.positions[wanted],
        points.normals[wanted],
        view.range,
        sine,
        cosine,
        view.lens_offset,
        effort.margin,
        worth,
    )
