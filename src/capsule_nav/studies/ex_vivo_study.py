"""The paper's ex vivo protocol in the twin: a tethered capsule looks for markers in a pig's stomach full of air."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from capsule_nav.anatomy.stomach import REGIONS
from capsule_nav.report.page import Table
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

MARKERS, TETHER_LENGTH = 12, 0.4
TIME_LIMIT = 70.0  # half of the paper's time


class MarkedScan(NamedTuple):
    summary: folder.Summary
    regions: Array  # of each marker, as an index into REGIONS
    seen_at: Array  # when its centre was first in a sharp frame; inf if never


def ex_vivo_rig(rig: Rig) -> Rig:
    """A tether or markers that the rig has already stay as they are."""
    markers, length = rig.disturbances.tissue_markers or MARKERS, rig.tether.length or TETHER_LENGTH
    return rig.changed({"medium": "air", "tether": {"length": length}, "disturbances": {"tissue_markers": markers}})


def marked_scan(job: ScanJob, run: Path) -> MarkedScan:
    """Of a finished run. The markers are where the twin's camera drew them, which the planner never knew."""
    summary, stomach, lumps = folder.read_summary(run), job.scanned, job.camera().lumps
    seen_at, score = np.full(len(lumps), np.inf), folder.scored(run, job, summary)[1]
    if score is not None:
        seen_at = score.seen_at[KDTree(score.points.positions).query(stomach.vertices[stomach.faces[lumps, 0]])[1]]
    return MarkedScan(summary, stomach.face_regions[lumps], seen_at)


def marker_table(scans: list[MarkedScan]) -> Table:
    times = np.concatenate([scan.seen_at for scan in scans])
    in_time, ever = int((times <= TIME_LIMIT).sum()), int(np.isfinite(times).sum())
    note = (
        f"{in_time} of {len(times)} markers ({in_time / len(times):.1%}) within {TIME_LIMIT:.0f} s, and {ever} in all. "
        "The paper: 87 % in 139.8 s."
    )
    return Table("Ex vivo protocol", [_row(scan) for scan in scans], note)


def _row(scan: MarkedScan) -> dict[str, object]:
    summary, seen = scan.summary, np.isfinite(scan.seen_at)
    found = {name: seen[scan.regions == index] for index, name in enumerate(REGIONS)}
    troubles = [*filter(None, [summary["fault"]]), *summary.get("limits_broken", ()), *summary.get("alerts", ())]
    return {
        "Seed": summary["seed"],
        **{name.capitalize(): f"{each.sum()} of {len(each)}" for name, each in found.items()},
        "Last marker, s": float(scan.seen_at[seen].max()) if seen.any() else None,
        "Wall, %": None if summary["coverage"] is None else 100 * summary["coverage"],
        "T97, s": summary["t97"],
        "Landed, s": summary.get("duration"),
        "Troubles": ", ".join(troubles) or "none",
    }
