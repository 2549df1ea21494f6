"""`report.html`: what a person reads after a scan."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.report.amounts import DEGREES, amount, percent
from capsule_nav.report.goals import goal_sections
from capsule_nav.report.notices import replans_fitted, scan_notices
from capsule_nav.report.page import Block, Pictures, Section, Table, Tiles, write_page
from capsule_nav.report.patches import Patch, missed_patches
from capsule_nav.report.plots import coverage_plot, error_plot, stomach_plot
from capsule_nav.runs import album
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.margins import Margin
from capsule_nav.runs.scoring import Score
from capsule_nav.runs.sight import blind_spans, placement_of
from capsule_nav.runs.summary import Summary
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.changes import changed_settings
from capsule_nav.signals import Placement

LISTED_PATCHES = 10
_SHOWN_IN = {"m": ("mm", 1e3), "rad": ("°", DEGREES), "rad/s": ("°/s", DEGREES)}


def write_report(path: Path, job: ScanJob, summary: Summary, flight: Trajectory, result: Score | None) -> None:
    """`result` is None if the capsule never flew."""
    summary = (result.figures if result else {}) | summary  # a run of an older release has fewer figures
    notices = scan_notices(summary, flew=result is not None)
    if result is None:
        sections = [Section("", notices)]
    else:
        stomach = job.scanned
        patches = missed_patches(stomach, result.points, result.missed)
        view = stomach_plot(stomach, flight, result, patches[:LISTED_PATCHES])
        coverage: list[Block] = [
            coverage_plot(stomach, flight, result),
            _patch_table(patches),
            _region_table(stomach, summary, result),
            *_forecast_tables(summary),
        ]
        errors = [error_plot("Tracking error", flight, flight.reference, "From the capsule to its reference.")]
        if summary["localization_error"] is not None:
            errors.append(
                error_plot("Localisation error", flight, flight.estimate, "From the capsule to its estimate.")
            )
        sections = [
            Section("", notices if "goals_asked" in summary else [*notices, _headline(summary), view]),
            Section("Coverage", coverage),
            *_camera_sections(path.parent, job, summary),
            Section("Control and localisation", [_error_tiles(summary), *errors]),
            Section("Limits and timing", [_margin_table(result.margins), _timing_table(summary)]),
        ]
    sections[1:1] = goal_sections(summary)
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
        {"Landmark": name, "Found": "yes" if place else "no", "Uncertainty": amount(sigmas.get(name), "mm", 1e3)}
        | {f"{axis} (mm)": round(1e3 * value) for axis, value in zip("xyz", place or (), strict=False)}
        for name, place in sorted(found.items(), key=lambda item: item[1] is None)
    ]
    placement = placement_of(summary) or Placement()
    centre = job.stomach.mesh.center_mass
    blind = sum(min(end, summary["duration"]) - start for start, end in blind_spans(summary))
    tiles = {
        "Stomach shifted by": amount(math.dist(placement.apply(centre), centre), "mm", 1e3),
        "Turned by": amount(Rotation.from_matrix(placement.rotation).magnitude(), "°", DEGREES),
        "Scaled by": amount(placement.scale - 1, "%", 100),
        "Camera blind for": amount(blind, "s"),
        "Wall seen, by the estimates": percent(summary["estimated_coverage"]),
    }
    blocks: list[Block] = [
        Tiles(tiles),
        Pictures("Landmarks", pictures(album.LANDMARK_FRAME, found), "The ring is where the landmark was located."),
        Pictures("Best view of each region", pictures(album.REGION_FRAME, REGIONS)),
        Table("Landmarks as the camera located them", rows, "Positions are in the arm's base frame.", wide=True),
    ]
    return [Section("Camera", blocks)]


def _headline(summary: Summary) -> Tiles:
    return Tiles(
        {
            "Wall seen": percent(summary["coverage"]),
            **(
                {"Wall uncertain": percent(summary["uncertain_share"])} if summary["capsule_columns"] != "truth" else {}
            ),
            "Wall out of reach": percent(summary["unreachable_share"]),
            "Of the rest, seen": percent(summary["reachable_coverage"]),
            "Time to 97 %": amount(summary["t97"], "s", missing="never"),
            "Time to 99 %": amount(summary["t99"], "s", missing="never"),
            "Scan time": amount(summary["duration"], "s"),
            "Limits broken": str(len(summary["limits_broken"])),
        }
    )


def _error_tiles(summary: Summary) -> Tiles:
    return Tiles(
        {
            "Tracking MSE": amount(summary["tracking_mse"], "cm²", 1e4),
            "Mean position error": amount(summary["localization_error"], "mm", 1e3),
            "Mean heading error": amount(summary["heading_error"], "°", DEGREES),
            "Mean roll error in hover": amount(summary["roll_error"], "°", DEGREES),
            "Time on the wall": amount(summary["time_on_wall"], "%", 100),
        }
    )


def _region_table(stomach: Stomach, summary: Summary, result: Score) -> Table:
    areas, regions = (
        np.bincount(stomach.face_regions, stomach.mesh.area_faces),
        stomach.face_regions[result.points.faces],
    )
    unseen = {"Uncertain": result.uncertain, "Out of reach": result.unreachable, "Missed": result.missed}
    rows = [
        {"Region": name, "Area": amount(area, "cm²", 1e4), "Seen": percent(summary["region_coverage"][name])}
        | {title: percent(points[regions == index].mean()) for title, points in unseen.items()}
        for index, (name, area) in enumerate(zip(REGIONS, areas, strict=True))
    ]
    return Table("Coverage by region", rows, wide=True)


def _forecast_tables(summary: Summary) -> list[Block]:
    if not (expected := summary.get("forecast")):
        return []
    kinds = {
        "Out of reach": expected["out_of_reach"],
        "Seen only from poorly located poses": expected["poorly_located"],
    }
    rows = [
        {"Wall": title, "Whole": percent(shares["share"])}
        | {name.capitalize(): percent(shares["by_region"][name]) for name in REGIONS}
        for title, shares in kinds.items()
    ]
    note = f"Of the stomach as planned. Typical error of the view's place: {amount(expected['view_sigma'], 'mm', 1e3)}."
    return [Table("Forecast before the scan", rows, note, wide=True)]


def _patch_table(patches: list[Patch]) -> Table:
    rows = [
        {"Patch": number, "Area (mm²)": f"{patch.area * 1e6:.0f}", "Region": patch.region}
        | {f"{axis} (mm)": round(1e3 * value) for axis, value in zip("xyz", patch.position, strict=True)}
        for number, patch in enumerate(patches[:LISTED_PATCHES], 1)
    ]
    note = "Positions are in the arm's base frame." if patches else "No wall within reach was missed."
    if rest := patches[LISTED_PATCHES:]:
        note += f" Not listed: {len(rest)} more, {sum(patch.area for patch in rest) * 1e6:.0f} mm² in all."
    return Table("Missed patches", rows, note)


def _margin_table(margins: list[Margin]) -> Table:
    rows = []
    for margin in margins:
        unit, scale = _SHOWN_IN.get(margin.unit, (margin.unit, 1.0))
        spare = amount(abs(margin.limit - margin.worst), unit, scale)
        rows.append(
            {
                "Quantity": margin.name,
                "Worst": amount(margin.worst, unit, scale),
                "Limit": f"{'≥' if margin.is_floor else '≤'} {amount(margin.limit, unit, scale)}",
                "Margin": spare if margin.kept else f"broken by {spare}",
            }
        )
    return Table("Margin to each limit", rows, flagged=[index for index, each in enumerate(margins) if not each.kept])


def _timing_table(summary: Summary) -> Table:
    fitted = replans_fitted(summary)
    figures = {
        "Scan, on the scan's clock": amount(summary["duration"], "s"),
        "Planning before the scan": amount(summary.get("planning_seconds"), "s"),
        "Replans in flight": summary.get("replans"),
        "Longest replan": None if fitted is None else amount(summary["longest_replan_seconds"], "s"),
        "Simulated delay of a replan": amount(summary.get("replan_delay"), "s"),
        "Every replan fitted its delay": None if fitted is None else "yes" if fitted else "no",
    }
    note = "Planning is timed on the wall clock. On a first run that includes compiling."
    return Table("Timing", [{"What": name, "Value": value} for name, value in figures.items()], note)
