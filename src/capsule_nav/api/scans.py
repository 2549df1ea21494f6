"""Plan, scan and score in the twin, in this process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from capsule_nav.anatomy.coverage import first_seen, sample_wall, time_to_cover
from capsule_nav.api.plug_ins import Controller, Planner, PluggedJob, Policy
from capsule_nav.api.stomachs import FileName, PlacedStomach
from capsule_nav.errors import InputError
from capsule_nav.planning import path as paths
from capsule_nav.planning.frame_lock import frames_in_step
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.reference import PARKED, Reference
from capsule_nav.runs import folder
from capsule_nav.runs.interrupts import interrupt_safely, noted_interrupts
from capsule_nav.runs.loop import fly
from capsule_nav.runs.preparation import plan_notes, prepare
from capsule_nav.runs.scan import run_scan
from capsule_nav.runs.scoring import SCORING_POINTS, Score
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.files import validated
from capsule_nav.settings.scan import PlannerName, ScanOptions
from capsule_nav.vectors import Array

METHODS = {"planner": "plan", "controller": "correction", "policy": "act"}
USER = "user"


class Options(TypedDict, total=False):
    """As those of `capsule-nav scan`, with the same defaults."""

    seed: int
    planner: Literal["auto", "policy", "optimizer"] | Planner
    controller: Literal["adp", "pid", "paper-pid", "fuzzy"] | Controller
    policy: FileName | Policy
    profile: Literal["fast", "gentle"]
    perception: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """The first pass, without the pick-up, the second looks and the landing."""

    time: Array  # from the start of the pass
    poses: Array  # (n, 5): x, y, z, yaw and pitch in the base frame
    coverage: float  # were the capsule to follow exactly
    t97: float | None
    notes: list[str]  # on what the scan will not be able to do


@dataclass(frozen=True)
class Run:
    """A scan that has ended."""

    folder: Path
    status: Literal["finished", "fault"]
    fault: str | None
    coverage: float | None  # None if the capsule never flew
    t97: float | None
    limits_broken: list[str]
    summary: dict[str, Any]  # the whole of run.json

    def trajectory(self) -> Trajectory:
        return Trajectory.read(self.folder / folder.TRAJECTORY)


def plan(stomach: PlacedStomach, **options: Unpack[Options]) -> Plan:
    """The first pass that `scan` would fly with these options. Writes nothing."""
    job, found = _job(stomach, options), list[paths.Path | None]()
    job.check()

    def first_pass(start: Array) -> paths.Path | None:
        found.append(job.first_pass(start))
        return found[0]

    # The pass starts from the capsule's estimated pose, which takes the loop's first step.
    with _interruptible():
        status = next(fly(job, planner=job.planner(first_pass=first_pass))).status
    if not found or found[0] is None:
        raise InputError(f"no scan can be planned: {status.fault}")
    flight = Reference(0.0, reference_rows(job.scene, found[0]))
    points = sample_wall(job.stomach, SCORING_POINTS)
    poses = flight.times, flight.samples[:, :3], flight.headings
    seen_at = first_seen(job.rig, job.wall, points, *poses, taken=frames_in_step(job.scene, flight))
    coverage = float(np.isfinite(seen_at).mean())
    return Plan(flight.times, flight.samples[:, :PARKED], coverage, time_to_cover(seen_at, 0.97), plan_notes(job))


def scan(stomach: PlacedStomach, out: FileName, *, overwrite: bool = False, **options: Unpack[Options]) -> Run:
    """Flies a scan, and writes its run folder. A fault is in the result; only a plug-in's is also raised."""
    job, out = _job(stomach, options), Path(out)
    names = {role: type(part).__name__ for role, part in job.parts.items()}
    prepare(job, out, overwrite, lambda note: None, dict.fromkeys(names, USER) | {"user_parts": names})
    with _interruptible():
        run_scan(job, out)
    summary = folder.read_summary(out)
    if summary["status"] == "interrupted":
        raise KeyboardInterrupt
    figures = {name: summary[name] for name in ("status", "fault", "coverage", "t97")}
    return Run(out, **figures, limits_broken=summary.get("limits_broken", []), summary=summary)


def score(run: Run | FileName) -> Score:
    """Scores a run folder afresh from its files, point by point of the wall. Writes nothing."""
    path = run.folder if isinstance(run, Run) else Path(run)
    result = folder.scored(path, folder.read_job(path), folder.read_summary(path))[1]
    if result is None:
        raise InputError(f"{path}: the capsule never flew")
    return result


@contextmanager
def _interruptible() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(noted_interrupts())  # which puts the caller's handlers back
            stack.callback(signal.signal, signal.SIGALRM, signal.getsignal(signal.SIGALRM))
            interrupt_safely()
        yield


def _job(stomach: PlacedStomach, options: Options) -> PluggedJob:
    given: dict[str, Any] = dict(options)
    for name in given.keys() - Options.__annotations__.keys():
        raise InputError(f"unknown option '{name}'; choose from {', '.join(Options.__annotations__)}")
    parts = {role: given.pop(role) for role in METHODS if not isinstance(given.get(role, ""), str | PathLike)}
    for role, part in parts.items():
        if isinstance(part, type) or not callable(getattr(part, METHODS[role], None)):
            raise InputError(f"{role} must be a name or an object with a method '{METHODS[role]}', not {part!r}")
    if "planner" in parts:
        given["planner"] = PlannerName.OPTIMIZER  # which plans the rest after a recovery
    if given.get("planner") == PlannerName.OPTIMIZER and "policy" in options:
        raise InputError("only the planners 'auto' and 'policy' use a policy")
    if "policy" in given:
        given["policy"] = str(Path(given["policy"]).resolve())
    chosen = validated(ScanOptions, given, "options")
    if chosen.seed < 0:
        raise InputError(f"the seed must be 0 or more, not {chosen.seed}")
    return PluggedJob(stomach.rig, stomach.shape, chosen, stomach.summary, stomach.actual, parts=parts)
