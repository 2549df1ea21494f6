"""Whole scans through the loop, with nothing but the array telling the controller where the capsule is."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from capsule_nav.anatomy.coverage import first_seen
from capsule_nav.anatomy.loading import load_stomach
from capsule_nav.magnetics.calibration import nominal_calibration, save_calibration
from capsule_nav.planning.optimizer import ROUGH_PASS, Optimizer
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.scoring import roll_errors
from capsule_nav.settings.scan import ScanOptions

PAPER_NOISE = {"field": 0.02, "position_noise": 0.003, "heading_noise": 0.0349}


@pytest.fixture
def scan(rig, stomach, tmp_path):
    def run(changes=None, stomach=stomach, meddle=lambda twin: twin, planner="optimizer", **options):
        job = ScanJob(
            rig.changed(changes or {}),
            stomach,
            ScanOptions(planner=planner, **options | {"perception": planner == "auto"}),
            "test",
        )
        folder.create(tmp_path, job, overwrite=True, with_report=False)
        writer = folder.RunWriter(tmp_path, job)
        for step in fly(job, meddle(job.twin())):
            writer.add(step)
        flight, _ = writer.finish()
        summary = folder.read_summary(tmp_path)
        assert summary["limits_broken"] == []
        return summary, flight

    return run


def test_a_scan_lifts_off_sees_the_wall_and_sets_the_capsule_down(scan):
    summary, flight = scan(planner="auto")
    assert summary["status"] == "finished"
    assert summary["coverage"] > 0.993
    assert summary["t97"] < 20
    assert summary["estimated_coverage"] == pytest.approx(summary["coverage"], abs=0.003)
    assert (summary["placement"], summary["alerts"], summary["blind_spans"]) == (None, [], [])
    assert all(summary["landmarks"].values())
    assert summary["landmark_error"] < 0.015
    assert summary["tracking_mse"] < 0.02e-4
    assert summary["localization_error"] < 0.0005
    assert summary["heading_error"] < np.radians(0.5)
    assert summary["roll_error"] < np.radians(5)
    assert np.mean(roll_errors(flight) < 3 * flight.roll_sigma) > 0.95
    assert flight.epm[-1, 2] - flight.position[-1, 2] > 0.28
    assert np.linalg.norm(flight.position[-1] - flight.position[-10]) < 0.002
    assert np.linalg.norm(np.diff(flight.reference, axis=0), axis=1).max() < 0.08 * 0.01


def test_a_seed_repeats_and_another_differs(scan, rig, stomach):
    first, again = (scan(seed=1)[1].position for _ in range(2))
    np.testing.assert_array_equal(first, again)
    other = ScanJob(rig, stomach, ScanOptions(seed=2, perception=False), "").twin().at_rest().truth[0]
    assert np.linalg.norm(first[0] - other.position) > 0.001


@pytest.mark.parametrize(
    "changes",
    [
        {"loop": {"latency": 0.06}},
        {"disturbances": {"peristalsis": {"depth": 0.007}}},
        {"disturbances": {"dead_sensors": [6, 12, 19], "dropped_frames": 0.1, "latency_jitter": 0.01}},
        {"medium": "air"},
    ],
)
def test_a_disturbed_scan_still_sees_the_wall(scan, changes):
    summary, _ = scan(changes)
    assert summary["status"] == "finished"
    assert summary["coverage"] > 0.97


def test_the_gentle_profile_keeps_its_speeds_and_tracks_under_the_papers_noise(scan):
    summary, flight = scan({"disturbances": PAPER_NOISE}, profile="gentle")
    assert np.linalg.norm(np.diff(flight.reference, axis=0), axis=1).max() < 0.025 * 0.01
    assert summary["tracking_mse"] < 0.04e-4
    assert summary["coverage"] > 0.98


def test_adp_tracks_best_when_mass_and_moment_are_off(scan):
    off = {"disturbances": {"capsule_mass": 0.1, "epm_moment": -0.1}}
    adp, pid, fuzzy = (scan(off, controller=name)[0] for name in ("adp", "pid", "fuzzy"))
    assert adp["tracking_mse"] < min(pid["tracking_mse"], fuzzy["tracking_mse"])
    assert min(each["coverage"] for each in (adp, pid, fuzzy)) > 0.98


def test_wall_that_the_first_pass_missed_is_flown_to_again(rig, stomach):
    job = ScanJob(rig, stomach, ScanOptions(perception=False), "test")
    scene, rng = job.scene, np.random.default_rng(0)
    near_fundus = np.linalg.norm(scene.points.positions - stomach.fundus, axis=1) < 0.06
    planner = ScanPlanner(scene, lambda start: Optimizer(scene, rng).plan(start, ~near_fundus, ROUGH_PASS), rng)
    steps = list(fly(job, planner=planner))
    truth = [state for step in steps for state in step.truth]
    flown = (np.array([getattr(state, name) for state in truth]) for name in ("time", "position", "heading"))
    seen_at = first_seen(rig, job.wall, scene.points, *flown)[near_fundus]
    replanned = next(step.arm[-1].time for step in steps if step.status.replans)
    assert np.mean(seen_at < replanned) < 0.8 < 0.98 < np.isfinite(seen_at).mean()


def test_when_the_array_falls_silent_the_epm_retreats_and_the_fault_is_named(scan):
    def silent_after_five_seconds(twin):
        step = twin.step
        twin.step = lambda command: step(command) if twin.time < 5 else replace(step(command), frames=[])
        return twin

    summary, flight = scan(meddle=silent_after_five_seconds)
    assert (summary["status"], summary["fault"]) == ("fault", "capsule-lost")
    assert flight.epm[-1, 2] - flight.position[-1, 2] > 0.25


def test_a_capsule_too_heavy_to_lift_is_a_named_fault(scan, ball):
    summary, _ = scan({"disturbances": {"capsule_mass": 0.3, "epm_moment": -0.3}}, ball(0.058))
    assert summary["fault"] == "lift-off-failed"


def test_a_calibrated_bench_is_simulated_as_calibrated_and_its_run_stands_alone(scan, rig, tmp_path_factory, tmp_path):
    nominal, file = nominal_calibration(rig), tmp_path_factory.mktemp("bench") / "calibration.yaml"
    askew = {"epm_position": np.array([0.002, -0.001, 0.102]), "epm_moment": np.array([112.0, 2.0, -2.0])}
    shifted = {
        "array_position": nominal.array_position + 0.004,
        "offsets": nominal.offsets + 1e-4,
        "clock_offset": 0.008,
    }
    save_calibration(replace(nominal, **askew, **shifted), file)
    summary, _ = scan({"array": {"calibration": file}})
    assert summary["coverage"] > 0.99
    assert summary["localization_error"] < 0.0005
    file.unlink()
    assert folder.rebuild(tmp_path)["coverage"] == summary["coverage"]


def test_the_referee_passes_a_patients_scan(scan, rig, shared, tmp_path):
    summary, _ = scan(stomach=load_stomach(shared / "stomachs" / "btcv_0002.stl", rig).stomach)
    referee = [sys.executable, shared / "referee" / "score_run.py", tmp_path, "--json"]
    verdict = json.loads(subprocess.run(referee, capture_output=True, check=False).stdout)
    assert verdict["broken"] == []
    assert verdict["coverage"] == pytest.approx(summary["coverage"], abs=0.005)
    assert verdict["coverage"] > 0.98
