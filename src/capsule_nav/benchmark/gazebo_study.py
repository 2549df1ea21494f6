"""The same scans in the twin and in Gazebo: what they achieve, what perception makes of the frames, and their speed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import interp1d

from capsule_nav.benchmark.depth_study import PERIOD, DepthErrors, Shot, at_depth_pixels, score_depth
from capsule_nav.benchmark.perception_study import ScanResult, study_flight
from capsule_nav.optics import View, square_image
from capsule_nav.runs import folder
from capsule_nav.runs.gazebo import gazebo_bench
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.signals import CameraFrame, JointCommand, TrueState
from capsule_nav.sim.dynamics import advance, advance_all
from capsule_nav.sim.film import true_lens
from capsule_nav.sim.twin import Readings, Twin
from capsule_nav.vectors import Array, normalized

SIMULATORS = ("twin", "gazebo")
PHYSICS_SECONDS = 1.0  # of CPU for each timing of the twin's kernels


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]  # run.json
    cpu_seconds: float  # of the simulator, for each simulated second
    depth: DepthErrors
    landmarks: ScanResult


@dataclass(frozen=True)
class Speeds:
    """Control periods for each second of CPU time, cameras off."""

    gazebo_bench: float
    twin_bench: float
    gazebo_physics: float  # its own process alone
    twin_physics: float
    twin_batch: float


class _Timed:
    """A bench, and the CPU time that its steps have taken."""

    def __init__(self, bench: Twin, child_seconds: Callable[[], float]) -> None:
        self._bench, self._child, self._child_at_start = bench, child_seconds, child_seconds()
        self.at_rest, self.steps, self.own_seconds = bench.at_rest, 0, 0.0

    @property
    def time(self) -> float:
        return self._bench.time

    @property
    def child_seconds(self) -> float:
        return self._child() - self._child_at_start

    @property
    def seconds(self) -> float:
        return self.own_seconds + self.child_seconds

    def step(self, command: JointCommand | None) -> Readings:
        start = time.thread_time()
        readings = self._bench.step(command)
        # The first may compile kernels.
        self.own_seconds += (time.thread_time() - start) * (self.steps > 0)
        self.steps += 1
        return readings


@contextmanager
def _timed_bench(job: ScanJob) -> Iterator[_Timed]:
    if job.backend == "gazebo":
        with gazebo_bench(job) as bench:
            yield _Timed(bench, lambda: bench.gazebo.cpu_seconds)
    else:
        yield _Timed(job.twin(), lambda: 0.0)


def scan(job: ScanJob, place: Path) -> Outcome:
    """A whole scan in one process, on the job's back end, into a run folder that has been created."""
    writer, frames, due = folder.RunWriter(place, job), [], 0.0
    with _timed_bench(job) as bench:
        try:
            for step in fly(job, bench):
                writer.add(step)
                if step.images and step.images[-1].time >= due:
                    frames.append(step.images[-1])
                    due = frames[-1].time + 0.9 * PERIOD
        finally:
            writer.finish()
        cpu_seconds = bench.seconds / max(bench.time, job.rig.loop.period)
    flight = _resampled(Trajectory.read(place / folder.TRAJECTORY), np.array([frame.time for frame in frames]))
    shots = list(_shots(job, flight, frames))
    depth = score_depth(job.rig, [view for view, _ in shots], [truth for _, truth in shots])
    return Outcome(folder.read_summary(place), cpu_seconds, depth, study_flight(job.rig, job.scanned, flight, shots))


def _resampled(flight: Trajectory, times: Array) -> Trajectory:
    columns = (interp1d(flight.time, column, axis=0, fill_value="extrapolate")(times) for column in astuple(flight))
    return replace(Trajectory(*columns), time=times)


def _shots(job: ScanJob, flight: Trajectory, frames: list[CameraFrame]) -> Iterator[Shot]:
    """With the estimated poses. The true depth is that of the twin's rays from the true pose."""
    camera = job.camera()

    def lens(row: int, position: Array, heading: Array, up: Array) -> Any:
        axes = normalized(heading[row]), normalized(up[row])
        return true_lens(
            job.rig, TrueState(flight.time[row], position[row], *axes, flight.epm[row], flight.epm_axis[row])
        )

    for row, frame in enumerate(frames):
        if np.isfinite(flight.estimate[row]).all():
            depth = camera.render(lens(row, flight.position, flight.heading, flight.up), frame.time)[1]
            estimated = lens(row, flight.estimate, flight.estimated_heading, flight.estimated_up)
            view = View(frame.time, square_image(frame.image), estimated, float(flight.roll_sigma[row]))
            yield view, at_depth_pixels(depth)


class _NotingTwin(Twin):
    """Keeps the state that each control period began with, to time the physics alone on the same flight."""

    def __init__(self, job: ScanJob) -> None:
        super().__init__(job.rig, job.scanned_wall, job.options.seed)
        self._began: list[Array] = []

    def step(self, command: JointCommand | None) -> Readings:
        self._began.append(self._states.copy())
        return super().step(command)

    def physics_rates(self) -> tuple[float, float]:
        """One twin at a time, and all as one batch."""
        began, scene, period = np.concatenate(self._began), (self._model, self._wall), self._rig.loop.period

        def rate(run: Callable[[Array], object]) -> float:
            run(began.copy())
            count, start = 0, time.thread_time()
            while (spent := time.thread_time() - start) < PHYSICS_SECONDS:
                run(began.copy())
                count += len(began)
            return count / spent

        singly = rate(lambda states: [advance(*scene, state, period) for state in states])
        return singly, rate(lambda states: advance_all(*scene, states, period))


def speeds(job: ScanJob) -> Speeds:
    """Over a whole scan in each."""
    job = replace(job, options=replace(job.options, perception=False))
    noting = _NotingTwin(job)
    twin = _Timed(noting, lambda: 0.0)
    for _ in fly(job, twin):
        pass
    with _timed_bench(replace(job, backend="gazebo")) as gazebo:
        for _ in fly(job, gazebo):
            pass
        whole, alone = gazebo.steps / gazebo.seconds, gazebo.steps / gazebo.child_seconds
    return Speeds(whole, twin.steps / twin.seconds, alone, *noting.physics_rates())
