"""The content of `run.json`: what a job and its status say, and the figures of its flight."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.perception.registration import doubting_the_camera
from capsule_nav.planning.course import REPLAN_DELAY
from capsule_nav.planning.reach import out_of_reach
from capsule_nav.planning.scene import build_scene
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.scoring import Score, coverage_at, estimated_coverage, score
from capsule_nav.runs.sight import blind_spans, frame_times, placement_of
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.changes import self_scored_because
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Placement, ScanStatus
from capsule_nav.vectors import as_vec

Summary = dict[str, Any]


def job_summary(job: ScanJob) -> Summary:
    rig = job.rig
    return {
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


def status_summary(status: ScanStatus) -> Summary:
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


def score_run(job: ScanJob, summary: Summary, flight: Trajectory) -> Score | None:
    """None if the capsule never flew."""
    if len(flight.time) < 3:
        return None
    on_truth = summary["capsule_columns"] == "truth"
    rig = job.rig if on_truth else _with_entry_moved(job.rig, placement_of(summary))
    counting, tolerance = (rig, None) if on_truth else (_counting_rig(rig, job, summary), _tolerance(job, summary))
    result = score(
        counting, job.scanned, job.scanned_wall, flight, blind_spans(summary), tolerance, frame_times(summary)
    )
    try:
        scene = replace(build_scene(rig, job.profile, job.scanned, job.scanned_wall), points=result.points)
    except InputError:  # the rig would have refused the wall that was really there
        return replace(result, figures=result.figures | {"unreachable_share": None, "reachable_coverage": None})
    seen = np.isfinite(result.seen_at)
    unreachable = out_of_reach(scene, result.missed, flight.position[0])
    figures = {
        "unreachable_share": float(unreachable.mean()),
        "reachable_coverage": float(seen.sum() / max((~unreachable).sum(), 1)),
    }
    return replace(result, unreachable=unreachable, figures=result.figures | figures)


def score_summary(job: ScanJob, summary: Summary, flight: Trajectory, result: Score | None) -> Summary:
    if result is None:
        return {}
    believed, doubted = result.figures["coverage"], result.figures["uncertain_share"]
    if summary["capsule_columns"] == "truth":
        placement = placement_of(summary) or Placement()
        twin = _counting_rig(job.rig, job, summary), job.stomach.moved(placement), job.wall.moved(placement)
        sight = blind_spans(summary), _tolerance(job, summary), frame_times(summary)
        believed, doubted = estimated_coverage(*twin, flight, *sight)
    found = (summary["landmarks"] or {}).items()
    errors = [math.dist(place, getattr(job.scanned, name)) for name, place in found if place]
    broken = [margin.name for margin in result.margins if not margin.kept]
    seconds = np.arange((result.figures["duration"] or 0.0) + 1)
    return {
        **result.figures,
        "estimated_coverage": believed,
        "estimated_uncertain_share": doubted,
        "landmark_error": max(errors, default=None),
        "region_coverage": result.region_coverage,
        "limits_broken": broken,
        "coverage_by_second": coverage_at(seconds, result.seen_at).round(5).tolist(),
    }


def _tolerance(job: ScanJob, summary: Summary) -> float:
    """No pose is certain on a wall that the camera has shown not to be the one that is there."""
    return -1.0 if "anatomy-mismatch" in summary.get("alerts", ()) else job.rig.camera.pose_tolerance


def _counting_rig(rig: Rig, job: ScanJob, summary: Summary) -> Rig:
    """For coverage that is counted on the registered wall."""
    return doubting_the_camera(rig, job.stomach, placement_of(summary) or Placement())


def _with_entry_moved(rig: Rig, placement: Placement | None) -> Rig:
    if placement is None or rig.tether.entry is None:
        return rig
    entry = as_vec(placement.apply(np.array(rig.tether.entry)))
    return rig.model_copy(update={"tether": rig.tether.model_copy(update={"entry": entry})})
