"""Scans with a camera that sends a few frames a second."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.nodes.live_coverage import LiveCoverage
from capsule_nav.planning.course import Course
from capsule_nav.planning.frame_lock import frame_stride, frames_in_step, slowed_for_frames
from capsule_nav.planning.lookout import Lookout
from capsule_nav.planning.optimizer import FIRST_PASS, Optimizer
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import Path
from capsule_nav.planning.scene import build_scene
from capsule_nav.planning.tour import spread_waypoints
from capsule_nav.reference import STEP, Reference
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.summary import score_run
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import Percept
from capsule_nav.sim.film import Film
from capsule_nav.sim.twin import Twin

ONE_TOUR = FIRST_PASS._replace(rounds=tuple(stage._replace(paths=1) for stage in FIRST_PASS.rounds))


def at_rate(rig, rate):
    return rig.changed({"camera": {"frame_rate": rate}})


def test_a_paused_scan_keeps_in_step_with_a_camera_that_runs_fast_and_counts_its_real_frames(rig, stomach, tmp_path):
    job = ScanJob(at_rate(rig, 3), stomach, ScanOptions(planner="optimizer"), "")
    twin = Twin(job.rig, job.wall, 0, Film(at_rate(rig, 3.04), job.camera().render))
    planner = job.planner(first_pass=partial(job.first_pass, effort=ONE_TOUR))
    folder.create(tmp_path, job, with_report=False)
    writer, live, taken = folder.RunWriter(tmp_path, job), LiveCoverage(job), []
    for count, step in enumerate(fly(job, twin, planner)):
        writer.add(step)
        live.add(step)
        taken += [image.time for image in step.images]
        if count % 10 == 0:
            live.update()
        if count in (250, 330):
            (planner.pause if count == 250 else planner.resume)()
        if count in (450, 900):
            assert abs(math.remainder(planner.reference.end - taken[-1], 1 / 3)) < 0.045
        if step.status.replans:
            break
    flight, _ = writer.finish()
    summary = folder.read_summary(tmp_path)
    assert (summary["alerts"], summary["blind_spans"], summary["limits_broken"]) == ([], [], [])
    assert summary["frame_times"] == taken[1 : len(summary["frame_times"]) + 1]
    assert summary["coverage"] > 0.98 and summary["t97"] < 35
    for believed in (summary["estimated_coverage"], live.seen.mean()):
        assert believed == pytest.approx(summary["coverage"], abs=0.005)

    fewer = summary | {"frame_times": summary["frame_times"][::3]}
    assert 0.3 < score_run(job, fewer, flight).figures["coverage"] < 0.9


def test_a_locked_path_sees_the_wall_at_its_frames_and_not_between_them(rig, stomach, wall):
    scene = build_scene(at_rate(rig, 1), rig.profiles.fast, stomach, wall)
    start = np.array([*spread_waypoints(scene)[0][:3], scene.limits.yaw_middle, 0.0])
    path = Optimizer(scene, np.random.default_rng(0)).plan(start, np.ones(len(scene.points.faces), bool), ONE_TOUR)
    flight = Reference(0.0, reference_rows(scene, path))
    poses, frames = (flight.times, flight.samples[:, :3], flight.headings), frames_in_step(scene, flight)
    at, between = (np.isfinite(first_seen(rig, wall, scene.points, *poses, (), frames + late)) for late in (0, 0.5))
    assert at.mean() > 0.98 and between.mean() < at.mean() - 0.02


def test_only_frames_that_were_taken_count(rig, ball):
    stomach, times = ball(0.04), np.array([0.0, 10.0])
    wall, points = build_wall(stomach), sample_wall(stomach, 500)
    poses = times, np.tile(stomach.mesh.centroid, (2, 1)), np.tile([0.0, 0.0, 1.0], (2, 1))
    assert set(first_seen(rig, wall, points, *poses, taken=np.array([-1.0, 4.2, 7.0]))) == {4.2, np.inf}
    assert np.isinf(first_seen(rig, wall, points, *poses, taken=np.array([10.5]))).all()


@pytest.mark.parametrize("drift", [-0.015, 0.015])
def test_a_reference_follows_drifting_frames_smoothly(rig, stomach, wall, drift):
    course = Course(build_scene(at_rate(rig, 2), rig.profiles.fast, stomach, wall), real_time=False)
    course.reference, course.frame_phase = Reference(0.0, np.zeros((1, 6))), 0.17
    course.extend_in_step(np.outer(np.arange(1000), np.ones(6)))
    assert course.reference.end % 0.5 == pytest.approx(0.17, abs=0.51 * STEP)
    end, places = course.reference.end, []
    for course.now in np.arange(1.0, 15.0, STEP):
        course.frame_phase += drift * STEP
        course.keep_in_step()
        places.append(course.reference.at(course.now).position[0])
    assert course.reference.end == pytest.approx(end + 14 * drift, abs=1.5 * STEP)
    assert np.diff(places) == pytest.approx(1.0, abs=0.05)


def test_only_a_slow_camera_slows_a_path_that_is_not_locked(rig, stomach, wall):
    scene, path = build_scene(rig, rig.profiles.fast, stomach, wall), Path(np.zeros((9, 5)), 0.25)
    assert frame_stride(scene) == 1 and slowed_for_frames(scene, path) is path
    assert slowed_for_frames(replace(scene, rig=at_rate(rig, 3)), path).duration == pytest.approx(2 * path.duration)


@pytest.mark.parametrize("rate", [1, 2, 3])
def test_one_lost_frame_does_not_hold_a_scan_but_two_do(rig, rate):
    lookout = Lookout(at_rate(rig, rate), watching=True)
    lookout.blindness.add(Percept(5.0, None, {}, None))
    assert [lookout.advice(5.1 + frames / rate) for frames in (2, 3)] == ["fly", "hold"]
    assert lookout.advice(9.0) == "search"
