"""The localisation tables of `capsule-nav benchmark`. Rows are plain dicts, whose keys name their units."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.errors import InputError
from capsule_nav.localization.capsule_fit import empty_problem
from capsule_nav.localization.cold_start import search, spread_starts, starts_over
from capsule_nav.localization.frame_model import FrameModel
from capsule_nav.localization.pose_network import SHIPPED_NETWORK, PoseNetwork
from capsule_nav.localization.pose_tracker import PoseTracker
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, PoseFix
from capsule_nav.sim.scripted_bench import ScriptedBench, hover_angles, random_poses, wandering_flight
from capsule_nav.vectors import Array

Row = dict[str, Any]

FOUND_WITHIN_MM, FOUND_WITHIN_DEG = 10.0, 10.0
SETTLING_FRAMES = 15
RECORDING_NOISE = 10e-6  # about what a dipole leaves unexplained in the real recordings


def cold_start_rows(rig: Rig, count: int = 1000, seed: int = 0) -> list[Row]:
    """Random hover poses, each with hidden errors of its own and a tracker that has seen nothing."""
    rng, calibration = np.random.default_rng(seed), load_calibration(rig)
    network, starts = PoseNetwork(rig.array.network or SHIPPED_NETWORK, calibration), starts_over(calibration)
    poses = random_poses(rig, rng, count)
    found: dict[str, list[Array]] = defaultdict(list)
    for pose, angles in zip(poses, hover_angles(rig, poses), strict=True):
        bench, model = ScriptedBench(rig, rng), FrameModel(rig, calibration)
        events: list[ArmState | ArrayFrame] = []
        for index in range(SETTLING_FRAMES):
            states, frame = bench.still(index / rig.array.rate, angles, pose)
            events += [*states, frame]
            if index == 0:
                for state in states:
                    model.add_arm(state)
                model.prepare(frame)
        if network.suits_layout:
            found["network alone"].append(network.guess(model.problem))
        plain = model.problem._replace(rig_information=model.problem.rig_information * 1e12)  # no errors are fitted
        fit = search(plain, calibration.capsule_moment, rig.array.full_scale, starts)
        found["plain subtraction"].append(fit.unknowns[:6] if np.isfinite(fit.misfit) else _pose(None))
        fixes = track(PoseTracker(rig), events)
        found["full estimator, first frame"].append(_pose(fixes[0]))
        found[f"full estimator, frame {SETTLING_FRAMES}"].append(_pose(fixes[-1]))
    return [{"method": method, **_scores(np.array(estimates), poses)} for method, estimates in found.items()]


def flight_rows(rig: Rig, flights: int = 10, duration: float = 20.0, seed: int = 0) -> list[Row]:
    """Unfiltered fixes of a capsule on scripted paths, and the CPU time of the arm's readings and one frame."""
    rng = np.random.default_rng(seed)
    estimates: list[Array] = []
    truths, seconds = [], 0.0
    for _ in range(flights):
        angles, poses = wandering_flight(rig, rng, duration)
        events = list(ScriptedBench(rig, rng).play(angles, poses))
        track(PoseTracker(rig), events[:20])  # compiling is not part of an update
        tracker, start = PoseTracker(rig), time.thread_time()
        fixes = track(tracker, events)
        seconds += time.thread_time() - start
        estimates += map(_pose, fixes)
        truths += list(poses([fix.time if fix else 0.0 for fix in fixes]))
    scores = _scores(np.array(estimates), np.array(truths))
    return [{"method": "full estimator, in flight", **scores, "update_ms": 1e3 * seconds / len(truths)}]


def recording_rows(folder: Path) -> list[Row]:
    """Each pose from a cold start, in the recordings of github.com/xpy-zju/Dual-stage-magnetic-localization."""
    recordings = sorted(path for path in folder.glob("*.csv") if path.with_stem(f"{path.stem}_calib").is_file())
    if not recordings:
        raise InputError(f"{folder}: holds no pair of NAME.csv and NAME_calib.csv")
    return [{"recording": path.stem, **_scores(*_recorded_poses(path))} for path in recordings]


def track(tracker: PoseTracker, events: Iterable[ArmState | ArrayFrame]) -> list[PoseFix | None]:
    fixes = []
    for event in events:
        if isinstance(event, ArmState):
            tracker.add_arm(event)
        else:
            fixes.append(tracker.locate(event))
    return fixes


def _recorded_poses(path: Path) -> tuple[Array, Array]:
    """Estimates and references. The files are in mm and µT, with one row for each sensor at each pose."""
    try:
        sensors = np.loadtxt(path.with_stem(f"{path.stem}_calib"), delimiter=",", skiprows=1, usecols=range(1, 5))
        table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 22)).reshape(-1, len(sensors), 21)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a magnetometer recording: {error}") from error
    moments = sensors[:, 3] * 250 * np.pi * 1e-15  # what each sensor makes of the magnet, in A·m²
    estimates = []
    for rows in table:
        positions = rows[:, 3:6] * 1e-3
        axes = Rotation.from_rotvec(rows[:, 6:9]).inv().as_matrix() * (moments / moments.mean())[:, None, None]
        problem = empty_problem(positions, np.ascontiguousarray(axes).reshape(-1, 3))
        problem.signal[:] = (rows[:, :3] - sensors[:, :3]).ravel() * 1e-6
        problem.weights[:] = 1.0 / RECORDING_NOISE
        problem.rig_information[-1, -1] = (0.01 * moments.mean()) ** -2
        normal = np.linalg.svd(positions - positions.mean(axis=0))[2][2]
        starts = np.vstack([spread_starts(positions, side * normal) for side in (1.0, -1.0)])
        estimates.append(search(problem, moments.mean(), 1.0, starts).unknowns[:6])
    headings = Rotation.from_rotvec(table[:, 0, 18:21]).apply((0.0, 0.0, 1.0))
    return np.array(estimates), np.hstack([table[:, 0, 15:18] * 1e-3, headings])


def _pose(fix: PoseFix | None) -> Array:
    return np.full(6, np.nan) if fix is None else np.concatenate([fix.position, fix.heading])


def _scores(estimates: Array, truths: Array) -> Row:
    """The mean errors cover every estimate, however wrong; only where there is none (`lost`) is there no error."""
    distances = 1e3 * np.linalg.norm(estimates[:, :3] - truths[:, :3], axis=1)
    angles = np.degrees(np.arccos(np.clip((estimates[:, 3:] * truths[:, 3:]).sum(axis=1), -1.0, 1.0)))
    return {
        "poses": len(truths),
        "lost": int(np.isnan(distances).sum()),
        "found_percent": 100.0 * float(np.mean((distances < FOUND_WITHIN_MM) & (angles < FOUND_WITHIN_DEG))),
        "position_mm": float(np.nanmean(distances)),
        "heading_deg": float(np.nanmean(angles)),
    }
