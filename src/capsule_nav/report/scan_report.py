"""`report.html`: what a person reads after a scan."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.report.changed_settings import changed_settings
from capsule_nav.report.page import UNKNOWN, Block, Notice, Pictures, Section, Table, Tiles, cell, write_page
from capsule_nav.report.patches import Patch, missed_patches
from capsule_nav.report.plots import coverage_plot, error_plot, stomach_plot
from capsule_nav.runs import album
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.scoring import Margin, Score
from capsule_nav.runs.sight import blind_spans, placement_of
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.signals import Placement

LISTED_PATCHES = 10
DEGREES = math.degrees(1.0)
_SHOWN_IN = {"m": ("mm", 1e3), "rad": ("°", DEGREES), "rad/s": ("°/s", DEGREES)}

Summary = dict[str, Any]  # the content of run.json


def write_report(path: Path, job: ScanJob, summary: Summary, flight: Trajectory, result: Score | None) -> None:
    """`result` is None if the capsule never flew."""
    notices = _notices(summary, flew=result is not None)
    if result is None:
        sections = [Section("", notices)]
    else:
        stomach = job.scanned
        patches = missed_patches(stomach, result.points, np.isinf(result.seen_at))
        view = stomach_plot(stomach, flight, result, patches[:LISTED_PATCHES])
        coverage = coverage_plot(stomach, flight, result), _patch_table(patches), _region_table(stomach, summary)
        errors = [error_plot("Tracking error", flight, flight.reference, "From the capsule to its reference.")]
        if summary["localization_error"] is not None:
            errors.append(
                error_plot("Localisation error", flight, flight.estimate, "From the capsule to its estimate.")
            )
        sections = [
            Section("", [*notices, _headline(summary), view]),
            Section("Coverage", coverage),
            *_camera_sections(path.parent, job, summary),
            Section("Control and localisation", [_error_tiles(summary), *errors]),
            Section("Limits and timing", [_margin_table(result.margins), _timing_table(summary)]),
        ]
    changes = changed_settings(job.rig)
    if rows := [
        {"Setting": name, "This run": str(ours), "Default": str(usual)} for name, (ours, usual) in changes.items()
    ]:
        sections.append(Section("Rig", [Table("Settings that differ from the default rig", rows)]))
    chosen = {"backend": job.backend, **vars(job.options), "medium": job.rig.medium}
    chosen |= {role: f"the user's {name}" for role, name in summary.get("user_parts", {}).items()}
    choices = ", ".join(f"{name} {value}" for name, value in chosen.items())
    write_page(path, "Stomach scan", f"{job.description}. Run with {choices}.", sections)


def _camera_sections(folder: Path, job: ScanJob, summary: Summary) -> list[Section]:
    if not job.options.perception:
        return []

    def pictures(pattern: str, names: Iterable[str]) -> dict[str, bytes]:
        files = {name: folder / album.FOLDER / pattern.format(name) for name in names}
        return {name: file.read_bytes() for name, file in files.items() if file.exists()}

    found, sigmas = summary["landmarks"] or dict.fromkeys(("fundus", "antrum")), summary.get("landmark_sigmas", {})
    rows = [
        {"Landmark": name, "Found": "yes" if place else "no", "Uncertainty": _amount(sigmas.get(name), "mm", 1e3)}
        | {f"{axis} (mm)": round(1e3 * value) for axis, value in zip("xyz", place or (), strict=False)}
        for name, place in sorted(found.items(), key=lambda item: item[1] is None)
    ]
    placement = placement_of(summary) or Placement()
    centre = job.stomach.mesh.center_mass
    blind = sum(min(end, summary["duration"]) - start for start, end in blind_spans(summary))
    tiles = {
        "Stomach shifted by": _amount(math.dist(placement.apply(centre), centre), "mm", 1e3),
        "Turned by": _amount(Rotation.from_matrix(placement.rotation).magnitude(), "°", DEGREES),
        "Scaled by": _amount(placement.scale - 1, "%", 100),
        "Camera blind for": _amount(blind, "s"),
        "Wall seen, by the estimates": _percent(summary["estimated_coverage"]),
    }
    blocks: list[Block] = [
        Tiles(tiles),
        Pictures("Landmarks", pictures(album.LANDMARK_FRAME, found), "The ring is where the landmark was located."),
        Pictures("Best view of each region", pictures(album.REGION_FRAME, REGIONS)),
        Table("Landmarks as the camera located them", rows, "Positions are in the arm's base frame.", wide=True),
    ]
    return [Section("Camera", blocks)]


def _notices(summary: Summary, flew: bool) -> list[Block]:
    rest = "The figures cover only what was flown." if flew else "The capsule never flew, so nothing was seen."
    notices: list[Block] = []
    if summary["status"] == "fault":
        notices.append(Notice(f"The scan was stopped by the fault {summary['fault']}. {rest}", "bad"))
    elif summary["status"] != "finished":
        notices.append(Notice(f"The scan was interrupted. {rest}", "bad"))
    if alerts := summary.get("alerts"):
        notices.append(Notice(f"Alerts for the operator: {', '.join(alerts)}.", "bad"))
    if summary.get("limits_broken"):
        notices.append(Notice(f"Limits broken: {', '.join(summary['limits_broken'])}.", "bad"))
    if flew and summary["t97"] is None:
        notices.append(Notice("Coverage never reached 97 %: the examination is incomplete.", "bad"))
    if not notices:
        notices.append(Notice("The scan finished, and kept every limit.", "good"))
    if troubles := summary.get("frame_troubles"):
        notices.append(Notice(f"Some frames were {', '.join(troubles)}, and do not count as coverage.", "warning"))
    if summary["capsule_columns"] != "truth":
        notices.append(Notice("The figures rest on the estimated poses, as the true ones are not known.", "warning"))
    notices += [Notice(note, "warning") for note in summary.get("notes", ())]
    if _replans_fitted(summary) is False:
        late = "A replan took longer to compute than its simulated delay: on this computer it would have come late."
        notices.append(Notice(late, "warning"))
    if reasons := summary["self_scored_because"]:
        alone = "Scored by capsule_nav alone: an outside referee, which assumes the default rig and a rigid wall,"
        notices.append(Notice(f"{alone} cannot judge a run that changes {', '.join(reasons)}.", "warning"))
    return notices


def _headline(summary: Summary) -> Tiles:
    return Tiles(
        {
            "Wall seen": _percent(summary["coverage"]),
            "Time to 97 %": _amount(summary["t97"], "s", missing="never"),
            "Time to 99 %": _amount(summary["t99"], "s", missing="never"),
            "Scan time": _amount(summary["duration"], "s"),
            "Planning before it": _amount(summary.get("planning_seconds"), "s"),
            "Limits broken": str(len(summary["limits_broken"])),
        }
    )


def _error_tiles(summary: Summary) -> Tiles:
    return Tiles(
        {
            "Tracking MSE": _amount(summary["tracking_mse"], "cm²", 1e4),
            "Mean position error": _amount(summary["localization_error"], "mm", 1e3),
            "Mean heading error": _amount(summary["heading_error"], "°", DEGREES),
            "Mean roll error in hover": _amount(summary["roll_error"], "°", DEGREES),
            "Time on the wall": _amount(summary["time_on_wall"], "%", 100),
        }
    )


def _region_table(stomach: Stomach, summary: Summary) -> Table:
    areas, shares = np.bincount(stomach.face_regions, stomach.mesh.area_faces), summary["region_coverage"]
    rows = [
        {
            "Region": name,
            "Seen": _percent(shares[name]),
            "Area": _amount(area, "cm²", 1e4),
            "Missed": f"{1e4 * area * (1 - shares[name]):.2f} cm²",
        }
        for name, area in zip(REGIONS, areas, strict=True)
    ]
    return Table("Coverage by region", rows, wide=True)


def _patch_table(patches: list[Patch]) -> Table:
    rows = [
        {"Patch": number, "Area (mm²)": f"{patch.area * 1e6:.0f}", "Region": patch.region}
        | {f"{axis} (mm)": round(1e3 * value) for axis, value in zip("xyz", patch.position, strict=True)}
        for number, patch in enumerate(patches[:LISTED_PATCHES], 1)
    ]
    note = "Positions are in the arm's base frame." if patches else "No wall was missed."
    if rest := patches[LISTED_PATCHES:]:
        note += f" Not listed: {len(rest)} more, {sum(patch.area for patch in rest) * 1e6:.0f} mm² in all."
    return Table("Missed patches", rows, note)


def _margin_table(margins: list[Margin]) -> Table:
    rows = []
    for margin in margins:
        unit, scale = _SHOWN_IN.get(margin.unit, (margin.unit, 1.0))
        spare = _amount(abs(margin.limit - margin.worst), unit, scale)
        rows.append(
            {
                "Quantity": margin.name,
                "Worst": _amount(margin.worst, unit, scale),
                "Limit": f"{'≥' if margin.is_floor else '≤'} {_amount(margin.limit, unit, scale)}",
                "Margin": spare if margin.kept else f"broken by {spare}",
            }
        )
    return Table("Margin to each limit", rows, flagged=[index for index, each in enumerate(margins) if not each.kept])


def _timing_table(summary: Summary) -> Table:
    fitted = _replans_fitted(summary)
    figures = {
        "Scan, on the scan's clock": _amount(summary["duration"], "s"),
        "Planning before the scan": _amount(summary.get("planning_seconds"), "s"),
        "Replans in flight": summary.get("replans"),
        "Longest replan": None if fitted is None else _amount(summary["longest_replan_seconds"], "s"),
        "Simulated delay of a replan": _amount(summary.get("replan_delay"), "s"),
        "Every replan fitted its delay": None if fitted is None else "yes" if fitted else "no",
    }
    note = "Planning is timed on the wall clock. On a first run that includes compiling."
    return Table("Timing", [{"What": name, "Value": value} for name, value in figures.items()], note)


def _replans_fitted(summary: Summary) -> bool | None:
    longest = summary.get("longest_replan_seconds")
    return not summary.get("late_replans", longest > summary["replan_delay"]) if longest else None


def _amount(value: float | None, unit: str, scale: float = 1.0, missing: str = UNKNOWN) -> str:
    return missing if value is None else f"{cell(float(value * scale))} {unit}".replace(" °", "°").strip()


def _percent(share: float) -> str:
    return f"{100 * share:.2f} %"
