import json
import os
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import trimesh
from plotly.offline import get_plotlyjs

from capsule_nav.anatomy.coverage import sample_wall
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.report.page import Plot, Section, Table, line, write_page
from capsule_nav.report.patches import missed_patches
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.changes import self_scored_because
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import Percept, Placement, Registration, ScanStatus

MARKUP = '</script><img src=x onerror="alert(1)"> & {{ 7 * 7 }} é'


class Page(HTMLParser):
    """What a browser makes of a page: its tags, their attributes, and the text on show."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes, self.text = path.read_text("utf-8"), [], set(), ""
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        if self.tags and self.tags[-1] not in ("script", "style"):
            self.text += data


@pytest.fixture(scope="module")
def job(rig):
    return ScanJob(rig, generate_stomach(3, rig), ScanOptions(seed=3, perception=False), MARKUP)


@pytest.fixture(scope="module")
def steps(job):
    return list(fly(job))


def recorded(path, job, steps):
    folder.create(path, job)
    writer = folder.RunWriter(path, job)
    for step in steps:
        writer.add(step)
    return writer


@pytest.fixture(scope="module")
def finished(tmp_path_factory, job, steps):
    path = tmp_path_factory.mktemp("finished")
    recorded(path, job, steps).finish()
    return path


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_the_report_gives_the_figures_of_run_json(finished):
    summary, text = folder.read_summary(finished), Page(finished / "report.html").text
    assert summary["status"] == "finished" and "The scan finished" in text
    for share in (summary["coverage"], *summary["region_coverage"].values()):
        assert f"{100 * share:.2f} %" in text


def test_the_page_references_no_url(finished):
    page = Page(finished / "report.html")
    assert not page.attributes & {"src", "href", "action", "data"}
    assert not re.search(r"://|url\(|@import", page.source.replace(get_plotlyjs(), ""))
    assert "default-src 'none'" in page.source  # which also binds plotly.js, whose maps have addresses


def test_text_stays_text(finished, tmp_path):
    blocks = (
        Table(MARKUP, [{MARKUP: MARKUP}], MARKUP),
        Plot(MARKUP, [line(MARKUP, [0], [0])], {"meta": "</script><img>"}),
    )
    write_page(tmp_path / "page.html", MARKUP, MARKUP, [Section(MARKUP, blocks)])
    for page in Page(finished / "report.html"), Page(tmp_path / "page.html"):
        assert MARKUP in page.text and "img" not in page.tags
    assert "<" not in blocks[1].traces[0]["name"]


def test_a_run_is_never_overwritten_unasked(run, job):
    before = contents(run)
    with pytest.raises(InputError, match="--overwrite"):
        folder.create(run, job)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_someone_elses_folder_is_refused_even_with_overwrite(tmp_path, job, name):
    (tmp_path / name).write_text('{"format_version": 1}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no run folder"):
        folder.create(tmp_path, job, overwrite=True)
    assert contents(tmp_path) == before


def test_overwrite_touches_only_our_files(run, job):
    (run / "notes.txt").write_text("mine")
    (run / "bag").mkdir()
    (run / "stomach.stl").unlink()
    (run / "stomach.stl").symlink_to(run / "notes.txt")
    folder.create(run, job, overwrite=True)
    assert {file.name for file in run.iterdir()} == {"notes.txt", "run.json", "stomach.stl", "trajectory.csv"}
    assert (run / "notes.txt").read_text() == "mine"
    assert folder.read_summary(run)["coverage"] is None


def test_an_interrupted_or_killed_scan_keeps_what_it_had(tmp_path, job, steps):
    writer = recorded(tmp_path / "stopped", job, steps[:400])
    killed = shutil.copytree(tmp_path / "stopped", tmp_path / "killed")
    with (killed / "trajectory.csv").open("a") as file:
        file.write("8.0,-0.5")
    writer.finish()
    folder.rebuild(killed)
    stopped, rebuilt = folder.read_summary(tmp_path / "stopped"), folder.read_summary(killed)
    assert stopped["status"] == rebuilt["status"] == "interrupted"
    assert stopped["duration"] == rebuilt["duration"] == pytest.approx(steps[399].arm[-1].time)
    assert stopped["planning_seconds"] == rebuilt["planning_seconds"] > 0
    assert 0.1 < stopped["coverage"] == pytest.approx(rebuilt["coverage"], abs=0.002)
    text = Page(killed / "report.html").text
    assert "was interrupted" in text and "never reached 97 %" in text


def test_a_scan_killed_before_its_flight_has_a_report_too(tmp_path, job):
    folder.create(tmp_path, job)
    assert folder.rebuild(tmp_path)["coverage"] is None
    assert "never flew" in Page(tmp_path / "report.html").text


def test_rebuilding_leaves_a_finished_run_as_it_was(run):
    before = (run / "run.json").read_bytes()
    (run / "report.html").unlink()
    folder.rebuild(run)
    assert (run / "run.json").read_bytes() == before
    assert "The scan finished" in Page(run / "report.html").text


@pytest.mark.parametrize("name", ["run.json", "stomach.stl", "trajectory.csv"])
@pytest.mark.parametrize("size", [None, 0, 1000])
def test_a_lost_or_cut_file_is_named(run, name, size):
    data = (run / name).read_bytes()
    (run / name).unlink()
    if size is not None:
        (run / name).write_bytes(data[:size])
    with pytest.raises(InputError, match=name):
        folder.rebuild(run)


def test_the_report_says_what_went_wrong(tmp_path, job, steps):
    strict = replace(job, rig=job.rig.changed({"epm": {"clearance": 0.4}}))
    fault = ScanStatus("ended", "capsule-lost", ("antrum-not-found",), 1.0, 1, 99.0, 1)
    recorded(tmp_path, strict, [*steps[:99], replace(steps[99], status=fault)]).finish()
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "fault"
    text = Page(tmp_path / "report.html").text
    for words in (
        "fault capsule-lost",
        "broken: EPM above the stomach",
        "come late",
        "antrum-not-found",
        "changes epm.clearance",
    ):
        assert words in text
    assert "kept every limit" not in text


def test_only_changes_that_an_outside_check_cannot_follow_are_flagged(rig):
    assert not self_scored_because(rig.changed({"medium": "air", "camera": {"frame_rate": 3}}))
    assert self_scored_because(rig.changed({"disturbances": {"peristalsis": {"depth": 0.007}}}))


def test_missed_caps_of_a_sphere_have_their_known_areas_and_places():
    radius, ball = 0.06, trimesh.creation.icosphere(4, 0.06)
    stomach = Stomach.from_mesh(ball.vertices, ball.faces)
    points = sample_wall(stomach, 60_000)
    height = points.positions[:, 2]
    large, small = missed_patches(stomach, points, (height > radius - 0.002) | (height < 0.01 - radius))
    assert [large.area, small.area] == pytest.approx(2 * np.pi * radius * np.array([0.01, 0.002]), rel=0.05)
    assert large.position == pytest.approx([0, 0, -radius], abs=0.004)
    assert missed_patches(stomach, points, np.zeros(len(height), bool)) == []


def on_the_bench(step, sigma=0.0, **more):
    """A step without the truth, whose estimate has this much more uncertainty."""
    covariance = step.capsule.covariance + sigma**2 * np.diag([1, 0, 0, 0, 0, 0])
    return replace(step, truth=[], capsule=replace(step.capsule, covariance=covariance), **more)


def test_wall_from_uncertain_poses_is_uncertain_and_not_seen(tmp_path, job, steps):
    bench, flown = replace(job, backend="hardware"), steps[:600]
    recorded(tmp_path / "sure", bench, map(on_the_bench, flown)).finish()
    recorded(tmp_path / "half", bench, map(on_the_bench, flown[:300])).finish()
    doubted = [on_the_bench(step, 0.002 * (index >= 300)) for index, step in enumerate(flown)]
    recorded(tmp_path / "doubted", bench, doubted).finish()
    sure, half, summary = (folder.read_summary(tmp_path / name) for name in ("sure", "half", "doubted"))
    assert sure["uncertain_share"] == 0 and summary["uncertain_share"] > 0.2
    assert summary["coverage"] == pytest.approx(half["coverage"], abs=0.002)
    assert summary["coverage"] + summary["uncertain_share"] == pytest.approx(sure["coverage"])
    page = Page(tmp_path / "doubted" / "report.html")
    assert f"{100 * summary['uncertain_share']:.2f} % of the wall is uncertain" in page.text
    assert '"Uncertain wall"' in page.source


def test_poses_that_the_array_locates_poorly_are_uncertain_however_sure_the_filter_is(tmp_path, job, steps):
    aside = job.rig.changed({"array": {"position": [-0.56, 0.3, -0.04]}})
    recorded(tmp_path, replace(job, rig=aside, backend="hardware"), map(on_the_bench, steps[:300])).finish()
    summary = folder.read_summary(tmp_path)
    assert summary["coverage"] == 0 and summary["uncertain_share"] > 0.1


def test_nothing_counts_as_seen_on_a_planned_wall_that_is_not_there(tmp_path, job, steps):
    alerted = ScanStatus("ended", "anatomy-mismatch", ("anatomy-mismatch",))
    flown = [*map(on_the_bench, steps[:400]), on_the_bench(steps[400], status=alerted)]
    recorded(tmp_path, replace(job, backend="hardware"), flown).finish()
    summary = folder.read_summary(tmp_path)
    assert summary["coverage"] == 0 and summary["uncertain_share"] > 0.1


@pytest.mark.parametrize("killed", [False, True])
def test_a_registered_wall_is_stored_once(tmp_path, job, steps, killed):
    found = Percept(0.0, None, {}, Registration(1, Placement(shift=np.array([0.004, 0, 0])), job.stomach.top))
    flown = [on_the_bench(step, percept=found) for step in steps[:200]]
    writer = recorded(tmp_path, replace(job, backend="hardware"), flown)
    folder.rebuild(tmp_path) if killed else writer.finish()
    stored = folder.read_job(tmp_path)
    assert stored.actual.mesh.bounds - job.stomach.mesh.bounds == pytest.approx(
        np.tile([0.004, 0, 0], (2, 1)), abs=1e-6
    )
    for file in tmp_path.glob("*.stl"):
        os.utime(file, (0, 0))
    folder.rebuild(tmp_path)
    assert [file.stat().st_mtime for file in tmp_path.glob("*.stl")] == [0, 0]


def test_a_folder_of_format_1_opens_whole(run):
    summary = folder.read_summary(run) | {"format_version": 1}
    for name in ("unreachable_share", "reachable_coverage", "uncertain_share", "estimated_uncertain_share"):
        del summary[name]
    del summary["configuration"]["tether"], summary["configuration"]["camera"]["pose_tolerance"]
    (run / "run.json").write_text(json.dumps(summary))
    rows = (run / "trajectory.csv").read_text().splitlines()
    (run / "trajectory.csv").write_text("".join(row.rpartition(",")[0] + "\n" for row in rows))
    assert folder.rebuild(run) == summary
    assert f"Wall seen{100 * summary['coverage']:.2f} %" in Page(run / "report.html").text


def test_a_cameras_password_is_not_stored(tmp_path, job):
    rig = job.rig.changed({"devices": {"camera_source": "rtsp://me:secret@camera.example/live?key=secret"}})
    folder.create(tmp_path, replace(job, rig=rig))
    folder.rebuild(tmp_path)
    for name in ("run.json", "report.html"):
        text = (tmp_path / name).read_text().replace(get_plotlyjs(), "")
        assert "rtsp://camera.example/live" in text and "secret" not in text
