"""The run folder: made before a scan, filled while it runs, and scored when it ends."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import trimesh

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.planning.scan_planner import REPLAN_DELAY
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scoring import Score, score
from capsule_nav.runs.trajectory import HEADER, RowMaker, Trajectory
from capsule_nav.settings.files import validated
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ControllerName, PlannerName, ProfileName, ScanOptions
from capsule_nav.signals import ScanStatus

FORMAT_VERSION = 1
SUMMARY, STOMACH, TRAJECTORY, REPORT, BAG = "run.json", "stomach.stl", "trajectory.csv", "report.html", "bag"


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless it is a run folder and may be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if folder.is_dir() and any(folder.iterdir()):
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} is not empty and is no run folder; choose another")
        if not overwrite:
            raise InputError(f"{folder} already holds a run; choose another folder, or pass --overwrite")


def create(folder: Path, job: ScanJob, overwrite: bool = False) -> None:
    """Store the job. Its status is "interrupted" until a RunWriter says otherwise."""
    check_free(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / REPORT).unlink(missing_ok=True)
        shutil.rmtree(folder / BAG, ignore_errors=True)
        _write_summary(folder, _job_summary(job))
        job.stomach.mesh.export(folder / STOMACH)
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
    return summary


def read_job(folder: Path) -> ScanJob:
    summary, mesh = read_summary(folder), trimesh.load_mesh(folder / STOMACH)
    names = PlannerName(summary["planner"]), ControllerName(summary["controller"]), ProfileName(summary["profile"])
    rig = validated(Rig, summary["configuration"], folder / SUMMARY)
    stomach = Stomach.from_mesh(mesh.vertices, mesh.faces)
    return ScanJob(rig, stomach, ScanOptions(summary["seed"], *names), summary["stomach"])


class RunWriter:
    """Records steps into a folder that `create` has made."""

    def __init__(self, folder: Path, job: ScanJob) -> None:
        self._folder, self._job, self._rows = folder, job, RowMaker()
        self._file = (folder / TRAJECTORY).open("a", buffering=1)
        self._status = ScanStatus("planning")

    def add(self, step: Step) -> None:
        self._file.write(self._rows.lines(step))
        self._status = step.status

    def finish(self) -> tuple[Trajectory, Score | None]:
        """Score what was flown, however the scan ended, and complete `run.json`."""
        self._file.close()
        job, status, flight = self._job, self._status, Trajectory.read(self._folder / TRAJECTORY)
        summary = _job_summary(job) | {
            "status": "fault" if status.fault else "finished" if status.phase == "ended" else "interrupted",
            "fault": status.fault,
            "planning_seconds": status.planning_seconds,
            "replans": status.replans,
            "replan_delay": REPLAN_DELAY,
            "longest_replan_seconds": status.longest_replan_seconds,
        }
        result = score(job.rig, job.stomach, job.wall, flight) if len(flight.time) >= 3 else None
        if result is not None:
            summary |= result.figures | {"region_coverage": result.region_coverage}
            summary["limits_broken"] = [margin.name for margin in result.margins if not margin.kept]
        _write_summary(self._folder, summary)
        return flight, result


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
        "configuration": rig.model_dump(mode="json"),
    }


def _write_summary(folder: Path, summary: dict[str, Any]) -> None:
    draft = folder / f".{SUMMARY}"
    draft.write_text(json.dumps(summary, indent=2) + "\n")
    draft.replace(folder / SUMMARY)
