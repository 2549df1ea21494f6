"""The run folder: made before a scan, filled while it runs, and scored when it ends."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from pydantic import TypeAdapter
from trimesh.exchange.stl import HeaderError, load_stl_binary

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.report.scan_report import write_report
from capsule_nav.runs import album
from capsule_nav.runs.goal_log import GoalLog
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scoring import Score
from capsule_nav.runs.sight import SightLog, placement_of
from capsule_nav.runs.summary import Summary, job_summary, score_run, score_summary, status_summary
from capsule_nav.runs.trajectory import HEADER, Outline, RowMaker, Trajectory
from capsule_nav.settings.rig import Rig, load_rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import ScanStatus

FORMAT_VERSION, READ_VERSIONS = 2, (1, 2)
STL_ROUNDING = 1e-6
SUMMARY, STOMACH, TRAJECTORY, REPORT, BAG = "run.json", "stomach.stl", "trajectory.csv", "report.html", "bag"
CALIBRATION, PLANNED = "run_calibration.yaml", "planned.stl"
ATTEMPT = "attempt-"  # and a number: what the folder held before a reset
_DRAFT = f".{SUMMARY}"


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless it is a run folder and may be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if folder.is_dir() and any(path.name != _DRAFT for path in folder.iterdir()):
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} is not empty and is no run folder; choose another")
        if not overwrite:
            raise InputError(f"{folder} already holds a run; choose another folder, or pass --overwrite")
        read_summary(folder)  # another program's run.json does not make its folder ours


def create(
    folder: Path, job: ScanJob, overwrite: bool = False, with_report: bool = True, extra: Summary | None = None
) -> None:
    """Store the job, with `extra` entries in `run.json`. Its status is "interrupted" until a RunWriter ends it."""
    check_free(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Read first, as the rig may name this folder's own copy.
        calibration = job.rig.array.calibration and job.rig.array.calibration.read_bytes()
        for name in (REPORT, TRAJECTORY, STOMACH, PLANNED, CALIBRATION):
            (folder / name).unlink(missing_ok=True)
        for name in (BAG, album.FOLDER):
            shutil.rmtree(folder / name, ignore_errors=True)
        summary = {"format_version": FORMAT_VERSION, **job_summary(job), "with_report": with_report}
        _write_summary(folder, summary | (extra or {}))
        _write_stomachs(folder, job)
        if calibration:
            (folder / CALIBRATION).write_bytes(calibration)
        (folder / TRAJECTORY).write_text(HEADER)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def read_summary(folder: Path) -> Summary:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is no run folder: cannot read {SUMMARY}") from error
    if not isinstance(summary, dict) or summary.get("format_version") not in READ_VERSIONS:
        raise InputError(f"{folder / SUMMARY}: this release reads format_version 1 to {FORMAT_VERSION} only")
    if not {"status", "coverage", "stomach", "configuration"} <= summary.keys():
        raise InputError(f"{folder} is no run folder: its {SUMMARY} does not describe a scan")
    return summary


def recorded_settings(summary: Summary, source: object) -> tuple[Rig, ScanOptions]:
    """Laid over the defaults, so that a run still opens when later releases have more settings."""
    rig = load_rig().changed(summary["configuration"], source)
    ours = {name: value for name, value in summary.items() if name not in summary.get("user_parts", ())}
    try:
        return rig, TypeAdapter(ScanOptions).validate_python({"perception": False} | ours)
    except ValueError as error:
        raise InputError(f"{source}: names a scan option that this release does not have") from error


def read_job(folder: Path) -> ScanJob:
    summary = read_summary(folder)
    rig, options = recorded_settings(summary, folder / SUMMARY)
    if rig.array.calibration:
        rig = rig.changed({"array": {"calibration": folder / CALIBRATION}})
    scanned = _read_stomach(folder / STOMACH)
    planned, actual = (_read_stomach(folder / PLANNED), scanned) if (folder / PLANNED).exists() else (scanned, None)
    return ScanJob(rig, planned, options, summary["stomach"], actual, summary["backend"])


def _read_stomach(path: Path) -> Stomach:
    try:
        with path.open("rb") as file:
            mesh = trimesh.Trimesh(**load_stl_binary(file))
    except (OSError, HeaderError) as error:
        raise InputError(f"{path}: is missing or damaged") from error
    return Stomach.from_mesh(mesh.vertices, mesh.faces)


def _write_stomachs(folder: Path, job: ScanJob) -> None:
    if job.actual:
        job.stomach.mesh.export(folder / PLANNED)
    job.scanned.mesh.export(folder / STOMACH)


class RunWriter:
    """Records steps into a folder that `create` has made."""

    def __init__(self, folder: Path, job: ScanJob) -> None:
        self._folder, self._job, self._rows = folder, job, RowMaker(job.rig)
        self._file = (folder / TRAJECTORY).open("a", buffering=1)
        self._summary, self._status = read_summary(folder), ScanStatus("planning")
        self._sight, self._album = SightLog(job.rig, job.options.perception), album.Album(job)
        self._goals = GoalLog(job)
        self._stored: object = None

    def add(self, step: Step) -> None:
        self._file.write(self._rows.lines(step))
        self._sight.add(step)
        self._album.add(step)
        self._goals.add(step)
        # The trajectory does not hold these, and a scan that is killed never finishes.
        if (state := (step.status, self._sight.state)) != self._stored:
            self._stored, self._status = state, step.status
            self._summary |= status_summary(step.status) | self._sight.summary() | self._goals.summary()
            _write_summary(self._folder, self._summary)

    def finish(self, fault: str | None = None, extra: Summary | None = None) -> tuple[Trajectory, Score | None]:
        """Score what was flown, however the scan ended, complete `run.json` and write the report.

        `fault` is one that the planner could not know of. The first fault is the one that is kept.
        """
        self._file.close()
        self._album.save(self._folder)
        # A writer that takes over from a killed one has had no steps, and keeps what that one stored.
        summary: Summary = (
            self._summary | (self._sight.summary() if self._stored else {}) | self._goals.summary() | (extra or {})
        )
        if fault := summary["fault"] or fault:
            summary |= {"status": "fault", "fault": fault}
        elif self._status.phase == "ended":
            summary["status"] = "finished"
        job = _as_registered(self._folder, self._job, summary)
        flight, result = scored(self._folder, job, summary)
        summary |= score_summary(job, summary, flight, result)
        _write_summary(self._folder, summary)
        if summary["with_report"]:
            write_report(self._folder / REPORT, job, summary, flight, result)
        return flight, result


def rebuild(folder: Path) -> Summary:
    """Write the report from the folder's files, and return the summary. That of a finished run stays as it is."""
    summary = read_summary(folder)
    job = _as_registered(folder, read_job(folder), summary)
    try:
        flight, result = scored(folder, job, summary)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{folder / TRAJECTORY}: is missing or damaged") from error
    if summary["status"] == "finished" and (result is None or flight.time[-1] != summary["duration"]):
        raise InputError(f"{folder / TRAJECTORY}: does not hold the whole flight that {SUMMARY} describes")
    try:
        if summary["status"] != "finished":
            summary |= score_summary(job, summary, flight, result)
            _write_summary(folder, summary)
        write_report(folder / REPORT, job, summary, flight, result)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return summary


def _as_registered(folder: Path, job: ScanJob, summary: Summary) -> ScanJob:
    """With no simulator to know better, the wall that was scanned lies where perception found it. It is stored once."""
    placement = placement_of(summary)
    if summary["capsule_columns"] == "truth" or placement is None:
        return job
    registered = job.stomach.moved(placement)
    if job.actual and np.allclose(job.actual.mesh.bounds, registered.mesh.bounds, rtol=0, atol=STL_ROUNDING):
        return job
    job = replace(job, actual=registered)
    _write_stomachs(folder, job)
    return job


def scored(folder: Path, job: ScanJob, summary: Summary) -> tuple[Trajectory, Score | None]:
    flight = Outline.read(folder / TRAJECTORY)
    return flight, score_run(job, summary, flight)


def _write_summary(folder: Path, summary: Summary) -> None:
    draft = folder / _DRAFT
    draft.write_text(json.dumps(summary, indent=2) + "\n")
    draft.replace(folder / SUMMARY)
