"""The same scans in the twin and in Gazebo: what they achieve, what perception makes of the frames, and their speed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import interp1d

from capsule_nav.runs import folder
from capsule_nav.runs.gazebo import gazebo_bench
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.signals import CameraFrame, JointCommand
from capsule_nav.sim.binding import bound
from capsule_nav.sim.dynamics import advance, advance_all
from capsule_nav.sim.twin import Readings, Twin
from capsule_nav.studies.depth_study import (
    PERIOD,
    DepthErrors,
    Shot,
    at_depth_pixels,
    estimated_view,
    score_depth,
    true_lens_at,
)
from capsule_nav.studies.perception_study import ScanResult, study_flight
from capsule_nav.vectors import Array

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

    in_loop: float  # with the array and the readings, between the control loop's other work
    alone: float  # the same, given that scan's commands again with nothing in between
    physics: float  # one at a time; for Gazebo, its own process
    batch: float  # Gazebo has none, and gives the same again


class _Timed:
    """A bench, the commands that it was given, and the CPU time that its steps have taken."""

    def __init__(self, bench: Twin, child_seconds: Callable[[], float]) -> None:
        self._bench, self._child, self._child_at_start = bench, child_seconds, child_seconds()
        self.at_rest, self.own_seconds = bench.at_rest, 0.0
        self.commands: list[JointCommand | None] = []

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
        self.own_seconds += (time.thread_time() - start) * bool(self.commands)  # the first may load kernels
        self.commands.append(command)
        return readings

    def repeat(self, flown: "_Timed") -> None:
        """The capsule is unstable, so it flies as before only if the simulator repeats to the last digit."""
        self.at_rest()
        start, step = time.thread_time(), self._bench.step
        for command in flown.commands:
            step(command)
        self.own_seconds += time.thread_time() - start
        self.commands = flown.commands
        if not np.array_equal(self._bench.truth().position, flown._bench.truth().position):
            raise RuntimeError("the simulator did not repeat its flight")

    @property
    def rate(self) -> float:
        return len(self.commands) / self.seconds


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
    for row, frame in enumerate(frames):
        if np.isfinite(flight.estimate[row]).all():
            depth = camera.render(true_lens_at(job.rig, flight, row), frame.time)[1]
            yield estimated_view(job.rig, flight, row, frame.image), at_depth_pixels(depth)


class _PhysicsTimer(Twin):
    """Times the physics alone, from the state that each control period of a flight began with."""

    def rates(self, commands: list[JointCommand | None]) -> tuple[float, float]:
        """One twin at a time, and all as one batch."""
        began, period = np.repeat(self._states, len(commands)), self._rig.loop.period
        for index, command in enumerate(commands):
            began[index] = self._states[0]
            self.step(command)

        def rate(run: Callable[[Array], object]) -> float:
            run(began.copy())
            count, start = 0, time.thread_time()
            while (spent := time.thread_time() - start) < PHYSICS_SECONDS:
                run(began.copy())
                count += len(began)
            return count / spent

        one = bound(advance, (self._model, self._wall), began[0], period)
        singly = rate(lambda states: [one(state, period) for state in states])
        return singly, rate(lambda states: advance_all(self._model, self._wall, states, period))


def speeds(job: ScanJob) -> Speeds:
    """Over a whole scan on the job's back end."""
    with _timed_bench(job) as flown:
        for _ in fly(job, flown):
            pass
        in_loop = flown.rate
    with _timed_bench(job) as again:
        again.repeat(flown)
        if job.backend == "gazebo":
            physics = len(again.commands) / again.child_seconds
            return Speeds(in_loop, again.rate, physics, physics)
    timer = _PhysicsTimer(job.rig, job.scanned_wall, job.options.seed)
    return Speeds(in_loop, again.rate, *timer.rates(flown.commands))
