"""Flight in air, and the paper's ex vivo protocol."""

from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from capsule_nav.anatomy.pig_stomach import pig_stomach
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.sim.tissue_markers import marker_faces
from capsule_nav.studies.ex_vivo_study import MarkedScan, ex_vivo_rig, marker_table


@pytest.fixture(scope="module")
def pig(rig):
    return pig_stomach(rig, 0.11)


def test_the_stomach_has_the_papers_size(pig):
    assert pig.mesh.is_volume
    assert pig.mesh.extents == pytest.approx([0.14, 0.312, 0.11], abs=0.004)


def test_markers_lie_in_facing_pairs_four_six_and_two(pig):
    faces = marker_faces(pig, 12, np.random.default_rng(0))
    assert np.bincount(pig.face_regions[faces]).tolist() == [4, 6, 2]
    upper, lower = pig.mesh.triangles_center[faces[::2]], pig.mesh.triangles_center[faces[1::2]]
    assert np.abs(upper - lower)[:, :2].max() < 0.01
    assert (upper[:, 2] > lower[:, 2]).all()


def test_a_marker_seen_late_or_never_is_a_miss():
    summary = {"seed": 0, "fault": None, "coverage": 0.9, "t97": None}
    table = marker_table([MarkedScan(summary, np.array([0, 1, 1, 2]), np.array([5.0, 71.0, np.inf, 70.0]))])
    assert table.note.startswith("2 of 4 markers (50.0%) within 70 s, and 3 in all")
    assert table.rows[0]["Body"] == "1 of 2"


def test_a_stomach_too_deep_for_the_magnet_is_refused_before_the_scan(rig):
    job = ScanJob(ex_vivo_rig(rig), pig_stomach(rig, 0.14), ScanOptions(perception=False), "")
    with pytest.raises(InputError, match=r"140 mm deep.*at most 11\d mm"):
        job.check()


def test_a_capsule_hauled_off_the_floor_finds_the_markers(tmp_path):
    arguments = ["study", "ex-vivo", "--out", str(tmp_path), "--scans", "1", "--depth", "105", "--no-perception"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    summary = folder.read_summary(tmp_path / "1")
    assert (summary["fault"], summary["limits_broken"]) == (None, [])
    assert summary["coverage"] > 0.98
    assert "11 in all" in result.output or "12 in all" in result.output


def test_a_still_hover_in_air_does_not_pump_up_the_swing(rig, ball):
    job = ScanJob(rig.changed({"medium": "air"}), ball(0.035), ScanOptions(planner="optimizer", perception=False), "")
    planner = job.planner(first_pass=partial(job.first_pass, effort=ROUGH_PASS))
    headings = []
    for step in fly(job, planner=planner):
        if (time := step.arm[-1].time) > 16:
            break
        if time > 4:
            planner.pause()
        if time > 15:
            headings.append(step.truth[-1].heading)
    assert step.status.phase == "paused"
    assert np.degrees(np.linalg.norm(np.std(headings, axis=0))) < 2
