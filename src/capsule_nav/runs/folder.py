"""The run folder: made before a scan, filled while it runs, and scored when it ends."""

import json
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
from capsule_nav.planning.scan_planner import REPLAN_DELAY
from capsule_nav.report.changed_settings import self_scored_because
from capsule_nav.report.plots import coverage_at
from capsule_nav.report.scan_report import write_report
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scoring import Score, score
from capsule_nav.runs.trajectory import HEADER, RowMaker, Trajectory
from capsule_nav.settings.rig import load_rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import ScanStatus

FORMAT_VERSION = 1
SUMMARY, STOMACH, TRAJECTORY, REPORT, BAG = "run.json", "stomach.stl", "trajectory.csv", "report.html", "bag"
CALIBRATION = "run_calibration.yaml"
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


def create(folder: Path, job: ScanJob, overwrite: bool = False, with_report: bool = True) -> None:
    """Store the job. Its status is "interrupted" until a RunWriter says otherwise."""
    check_free(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (REPORT, TRAJECTORY, STOMACH):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / BAG, ignore_errors=True)
        _write_summary(folder, _job_summary(job) | {"with_report": with_report})
        job.stomach.mesh.export(folder / STOMACH)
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


def read_job(folder: Path) -> ScanJob:
    summary = read_summary(folder)
    # Laid over the defaults, so that a folder still opens when later releases have more settings.
    rig = load_rig().changed(summary["configuration"], folder / SUMMARY)
    if rig.array.calibration:
        rig = rig.changed({"array": {"calibration": folder / CALIBRATION}})
    try:
        options = TypeAdapter(ScanOptions).validate_python(summary)
    except ValueError as error:
        raise InputError(f"{folder / SUMMARY}: names a scan option that this release does not have") from error
    try:
        with (folder / STOMACH).open("rb") as file:
            mesh = trimesh.Trimesh(**load_stl_binary(file))
    except (OSError, HeaderError) as error:
        raise InputError(f"{folder / STOMACH}: is missing or damaged") from error
    return ScanJob(rig, Stomach.from_mesh(mesh.vertices, mesh.faces), options, summary["stomach"])


class RunWriter:
    """Records steps into a folder that `create` has made."""

    def __init__(self, folder: Path, job: ScanJob) -> None:
        self._folder, self._job, self._rows = folder, job, RowMaker()
        self._file = (folder / TRAJECTORY).open("a", buffering=1)
        self._summary, self._status = read_summary(folder), ScanStatus("planning")

    def add(self, step: Step) -> None:
        self._file.write(self._rows.lines(step))
        if step.status != self._status:
            # The trajectory does not hold these, and a scan that is killed never finishes.
            self._status = step.status
            _write_summary(self._folder, self._summary | _status_summary(step.status))

    def finish(self, fault: str | None = None) -> tuple[Trajectory, Score | None]:
        """Score what was flown, however the scan ended, complete `run.json` and write the report.

        `fault` is one that the planner could not know of. The first fault is the one that is kept.
        """
        self._status = replace(self._status, fault=self._status.fault or fault)
        self._file.close()
        flight, result = _scored(self._folder, self._job)
        summary = self._summary | _status_summary(self._status) | _score_summary(result)
        if self._status.phase == "ended" and not self._status.fault:
            summary["status"] = "finished"
        _write_summary(self._folder, summary)
        if summary["with_report"]:
            write_report(self._folder / REPORT, self._job, summary, flight, result)
        return flight, result


def rebuild(folder: Path) -> dict[str, Any]:
    """Write the report from the folder's files, and return the summary. That of a finished run stays as it is."""
    job, summary = read_job(folder), read_summary(folder)
    try:
        flight, result = _scored(folder, job)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{folder / TRAJECTORY}: is missing or damaged") from error
    if summary["status"] == "finished" and (result is None or flight.time[-1] != summary["duration"]):
        raise InputError(f"{folder / TRAJECTORY}: does not hold the whole flight that {SUMMARY} describes")
    try:
        if summary["status"] != "finished":
            summary |= _score_summary(result)
            _write_summary(folder, summary)
        write_report(folder / REPORT, job, summary, flight, result)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return summary


def _scored(folder: Path, job: ScanJob) -> tuple[Trajectory, Score | None]:
    flight = Trajectory.read(folder / TRAJECTORY)
    return flight, score(job.rig, job.stomach, job.wall, flight) if len(flight.time) >= 3 else None


def _status_summary(status: ScanStatus) -> dict[str, Any]:
    return {
        "status": "fault" if status.fault else "interrupted",
        "fault": status.fault,
        "planning_seconds": status.planning_seconds,
        "replans": status.replans,
        "replan_delay": REPLAN_DELAY,
        "longest_replan_seconds": status.longest_replan_seconds,
    }


def _score_summary(result: Score | None) -> dict[str, Any]:
    if result is None:
        return {}
    broken = [margin.name for margin in result.margins if not margin.kept]
    seconds = np.arange((result.figures["duration"] or 0.0) + 1)
    return {
        **result.figures,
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
        "coverage": None,
        "t97": None,
        "stomach": job.description,
        "backend": "twin",
        **asdict(job.options),
        "medium": rig.medium,
        "frame_rate": rig.camera.frame_rate,
        "landmarks": None,
        "capsule_columns": "truth",
        "self_scored_because": self_scored_because(rig),
        "configuration": rig.model_dump(mode="json"),
    }


def _write_summary(folder: Path, summary: dict[str, Any]) -> None:
    draft = folder / _DRAFT
    draft.write_text(json.dumps(summary, indent=2) + "\n")
    draft.replace(folder / SUMMARY)
