"""The run folder: made before a scan, filled while it runs, and scored when it ends."""

import json
import math
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from pydantic import TypeAdapter
from trimesh.exchange.stl import HeaderError, load_stl_binary

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.perception.registration import doubting_the_camera
from capsule_nav.planning.course import REPLAN_DELAY
from capsule_nav.report.changed_settings import self_scored_because
from capsule_nav.report.plots import coverage_at
from capsule_nav.report.scan_report import write_report
from capsule_nav.runs import album
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scoring import Score, estimated_coverage, score
from capsule_nav.runs.sight import SightLog, blind_spans, placement_of
from capsule_nav.runs.trajectory import HEADER, Outline, RowMaker, Trajectory
from capsule_nav.settings.rig import Rig, load_rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import Placement, ScanStatus

FORMAT_VERSION = 1
SUMMARY, STOMACH, TRAJECTORY, REPORT, BAG = "run.json", "stomach.stl", "trajectory.csv", "report.html", "bag"
CALIBRATION, PLANNED = "run_calibration.yaml", "planned.stl"
_DRAFT = f".{SUMMARY}"

Summary = dict[str, Any]  # the content of run.json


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
        for name in (REPORT, TRAJECTORY, STOMACH, PLANNED):
            (folder / name).unlink(missing_ok=True)
        for name in (BAG, album.FOLDER):
            shutil.rmtree(folder / name, ignore_errors=True)
        _write_summary(folder, _job_summary(job) | {"with_report": with_report} | (extra or {}))
        _write_stomachs(folder, job)
        if calibration := job.rig.array.calibration:
            (folder / CALIBRATION).write_bytes(calibration.read_bytes())
        (folder / TRAJECTORY).write_text(HEADER)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is no run folder: cannot read {SUMMARY}") from error
    if not isinstance(summary, dict) or summary.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{folder / SUMMARY}: this release reads format_version {FORMAT_VERSION} only")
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
        self._stored: object = None

    def add(self, step: Step) -> None:
        self._file.write(self._rows.lines(step))
        self._sight.add(step)
        self._album.add(step)
        # The trajectory does not hold these, and a scan that is killed never finishes.
        if (state := (step.status, self._sight.state)) != self._stored:
            self._stored, self._status = state, step.status
            self._summary |= _status_summary(step.status) | self._sight.summary()
            _write_summary(self._folder, self._summary)

    def finish(self, fault: str | None = None, extra: Summary | None = None) -> tuple[Trajectory, Score | None]:
        """Score what was flown, however the scan ended, complete `run.json` and write the report.

        `fault` is one that the planner could not know of. The first fault is the one that is kept.
        """
        self._file.close()
        self._album.save(self._folder)
        # A writer that takes over from a killed one has had no steps, and keeps what that one stored.
        summary = self._summary | (self._sight.summary() if self._stored else {}) | (extra or {})
        if fault := summary["fault"] or fault:
            summary |= {"status": "fault", "fault": fault}
        elif self._status.phase == "ended":
            summary["status"] = "finished"
        job = _as_registered(self._folder, self._job, summary)
        flight, result = scored(self._folder, job, summary)
        summary |= _score_summary(job, summary, flight, result)
        _write_summary(self._folder, summary)
        if summary["with_report"]:
            write_report(self._folder / REPORT, job, summary, flight, result)
        return flight, result


def rebuild(folder: Path) -> dict[str, Any]:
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
            summary |= _score_summary(job, summary, flight, result)
            _write_summary(folder, summary)
        write_report(folder / REPORT, job, summary, flight, result)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return summary


def _as_registered(folder: Path, job: ScanJob, summary: Summary) -> ScanJob:
    """With no simulator to know better, the wall that was scanned lies where perception found it."""
    placement = placement_of(summary)
    if summary["capsule_columns"] == "truth" or placement is None:
        return job
    job = replace(job, actual=job.stomach.moved(placement))
    _write_stomachs(folder, job)
    return job


def scored(folder: Path, job: ScanJob, summary: Summary) -> tuple[Trajectory, Score | None]:
    flight = Outline.read(folder / TRAJECTORY)
    if len(flight.time) < 3:
        return flight, None
    rig = job.rig if summary["capsule_columns"] == "truth" else _counting_rig(job, summary)
    return flight, score(rig, job.scanned, job.scanned_wall, flight, blind_spans(summary))


def _counting_rig(job: ScanJob, summary: Summary) -> Rig:
    """For coverage that is counted on the registered wall."""
    return doubting_the_camera(job.rig, job.stomach, placement_of(summary) or Placement())


def _status_summary(status: ScanStatus) -> dict[str, Any]:
    return {
        "status": "fault" if status.fault else "interrupted",
        "fault": status.fault,
        "alerts": status.alerts,
        "late_replans": status.late_replans,
        "planning_seconds": status.planning_seconds,
        "replans": status.replans,
        "replan_delay": REPLAN_DELAY,
        "longest_replan_seconds": status.longest_replan_seconds,
    }


def _score_summary(job: ScanJob, summary: Summary, flight: Trajectory, result: Score | None) -> dict[str, Any]:
    if result is None:
        return {}
    believed = result.figures["coverage"]
    if summary["capsule_columns"] == "truth":
        placement = placement_of(summary) or Placement()
        twin = _counting_rig(job, summary), job.stomach.moved(placement), job.wall.moved(placement)
        believed = estimated_coverage(*twin, flight, blind_spans(summary))
    found = (summary["landmarks"] or {}).items()
    errors = [math.dist(place, getattr(job.scanned, name)) for name, place in found if place]
    broken = [margin.name for margin in result.margins if not margin.kept]
    seconds = np.arange((result.figures["duration"] or 0.0) + 1)
    return {
        **result.figures,
        "estimated_coverage": believed,
        "landmark_error": max(errors, default=None),
        "region_coverage": result.region_coverage,
        "limits_broken": broken,
        "coverage_by_second": coverage_at(seconds, result.seen_at).round(5).tolist(),
    }


def _job_summary(job: ScanJob) -> dict[str, Any]:
    rig = job.rig
    return {
        "format_version": FORMAT_VERSION,
        "status": "interrupted",
        "fault": None,
        "alerts": [],
        "coverage": None,
        "t97": None,
        "stomach": job.description,
        "backend": job.backend,
        **asdict(job.options),
        "medium": rig.medium,
        "frame_rate": rig.camera.frame_rate,
        "landmarks": None,
        "capsule_columns": "estimate" if job.backend == "hardware" else "truth",
        "self_scored_because": self_scored_because(rig),
        "configuration": rig.model_dump(mode="json"),
    }


def _write_summary(folder: Path, summary: dict[str, Any]) -> None:
    draft = folder / _DRAFT
    draft.write_text(json.dumps(summary, indent=2) + "\n")
    draft.replace(folder / SUMMARY)
