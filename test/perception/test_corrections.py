"""What a scan does when the stomach, the camera or the operator departs from the plan."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.benchmark.variants import Displacement
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.sight import placement_of
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import as_vec

SLOW_CAMERA = {"camera": {"frame_rate": 10}}


@pytest.fixture
def scan(rig, stomach, tmp_path):
    def run(changes=None, actual=None, perception=True, bench=ScanJob.twin, operate=None, until=math.inf, job=ScanJob):
        options = ScanOptions(planner="optimizer", perception=perception)
        job = job(rig.changed(SLOW_CAMERA if perception else {}).changed(changes or {}), stomach, options, "", actual)
        folder.create(tmp_path, job, overwrite=True, with_report=False)
        writer, steps = folder.RunWriter(tmp_path, job), []
        planner = job.planner(first_pass=partial(job.first_pass, effort=ROUGH_PASS))
        for step in fly(job, bench(job), planner):
            writer.add(step)
            steps.append(replace(step, images=[]))
            if operate:
                operate(planner, step.arm[-1].time)
            if step.arm[-1].time >= until:
                break
        flight, result = writer.finish()
        summary = folder.read_summary(tmp_path)
        assert summary["limits_broken"] == []
        return summary, flight, result, steps

    return run


def travel(flight, start, end):
    during = flight.position[(start <= flight.time) & (flight.time <= end)]
    return np.linalg.norm(during - during[0], axis=1).max()


def turned(flight, start, end):
    heading = flight.heading[(start <= flight.time) & (flight.time <= end)]
    return np.ptp(np.unwrap(np.arctan2(heading[:, 1], heading[:, 0])))


def is_set_down(flight):
    return flight.epm[-1, 2] - flight.position[-1, 2] > 0.28 and travel(flight, flight.time[-10], math.inf) < 0.002


def test_a_displaced_stomach_is_found_and_scanned_with_the_twins_landmarks_withheld(scan, stomach, tmp_path):
    class Withheld(ScanJob):
        def perceiver(self):
            return Perceiver(self.rig, self.stomach, self.wall, {})

    actual = Displacement(shift=0.01, turn=math.radians(5), scale=0.05).applied(stomach, 0)
    summary, *_ = scan(actual=actual, job=Withheld)
    assert summary["status"] == "finished"
    assert 0.97 < summary["coverage"] > summary["estimated_coverage"] - 0.01
    assert np.linalg.norm(placement_of(summary).apply(stomach.vertices) - actual.vertices, axis=1).mean() < 0.003
    for name in ("fundus", "antrum"):
        assert math.dist(summary["landmarks"][name], getattr(actual, name)) < 0.01
    assert folder.read_job(tmp_path).scanned.volume == pytest.approx(actual.volume, rel=1e-4)


def test_another_persons_stomach_raises_the_alert_and_is_not_scanned(scan, rig):
    summary, *_ = scan(actual=generate_stomach(5, rig))
    assert (summary["fault"], summary["alerts"]) == ("anatomy-mismatch", ["anatomy-mismatch"])
    assert summary["coverage"] < 0.5


def test_with_black_frames_no_landmark_is_found_nothing_counts_and_the_capsule_stays_down(scan):
    def black(job):
        twin = Twin(job.rig, job.wall, 0, job.twin()._film)
        twin._film._render = lambda lens, time: (np.zeros((144, 256, 3), np.uint8), None)
        return twin

    summary, flight, *_ = scan(bench=black)
    assert summary["landmarks"] == {"fundus": None, "antrum": None}
    assert (summary["fault"], summary["frame_troubles"], summary["coverage"]) == ("camera-lost", ["dark"], 0.0)
    assert turned(flight, 0, math.inf) > 3
    assert np.ptp(flight.position[:, 2]) < 0.01


def test_a_short_occlusion_is_flown_through_a_longer_one_held_and_a_lasting_one_searched_and_alerted(scan):
    summary, flight, result, _ = scan({"disturbances": {"occlusions": [[4, 0.3], [6, 1.7], [11, 100]]}})
    assert (
        np.linalg.norm(np.diff(flight.reference[(flight.time > 4) & (flight.time < 5.5)], axis=0), axis=1).min() > 1e-4
    )
    assert travel(flight, 7.55, 7.85) < 0.002 < 0.02 < travel(flight, 8.5, 10)
    assert turned(flight, 12.6, 13) < 0.05 < 4 < turned(flight, 13, 19)
    assert (summary["fault"], summary["frame_troubles"]) == ("camera-lost", ["occluded"])
    seen_at = result.seen_at[np.isfinite(result.seen_at)]
    assert not ((seen_at > 6) & (seen_at < 7.7)).any()
    assert 10 < seen_at.max() <= 11
    assert is_set_down(flight)


def test_a_landmark_that_never_shows_is_searched_for_and_alerted(scan, stomach):
    class NoPylorus(ScanJob):
        def perceiver(self):
            perceiver = super().perceiver()
            update = perceiver.update
            hidden = lambda percept: {k: v for k, v in percept.landmarks.items() if k != "antrum"}  # noqa: E731
            perceiver.update = lambda frame: replace(percept := update(frame), landmarks=hidden(percept))
            return perceiver

    summary, flight, _, steps = scan(job=NoPylorus)
    assert (summary["status"], summary["alerts"]) == ("finished", ["antrum-not-found"])
    alerted = next(step for step in steps if step.status.alerts)
    assert math.dist(alerted.capsule.position, stomach.antrum) < 0.08
    assert turned(flight, alerted.capsule.time - 7, alerted.capsule.time) > 4


def test_off_the_path_it_makes_for_the_nearest_landmark_and_then_resumes(scan, stomach):
    def snagged(job):
        twin = job.twin()
        step = twin.step

        def held_for_a_while(command):
            if 5 <= twin.time < 6.5 and not twin._jig:
                twin._jig = {"mass_centre": twin._states["mass_centre"][0].copy()}
            elif twin.time >= 6.5:
                twin._jig = {}
            return step(command)

        twin.step = held_for_a_while
        return twin

    summary, flight, _, steps = scan(perception=False, bench=snagged)
    caught, resumed = flight.position[flight.time >= 6][0], next(step for step in steps if step.status.replans)
    nearest = min((stomach.fundus, stomach.antrum), key=partial(math.dist, caught))
    ray = nearest - resumed.truth[-1].position
    assert np.linalg.norm(ray) < 0.07
    assert ray @ resumed.truth[-1].heading > 0.9 * np.linalg.norm(ray)
    assert summary["status"] == "finished"
    assert summary["coverage"] > 0.98


def test_the_operator_pauses_steers_hands_back_and_aborts(scan, rig, wall):
    def operate(planner, now):
        if 4 <= now < 6:
            planner.pause()
        elif 8 <= now < 14:
            planner.steer(np.array([0.5, 0.0, 0.0]), 0.5, 0.0)
        elif now >= 22:
            planner.abort()
        elif now < 8 or now >= 16:
            planner.resume()

    summary, flight, result, steps = scan(perception=False, operate=operate)
    phases = [steps[round(time * 50)].status.phase for time in (3, 5, 7, 10, 15, 20)]
    assert phases == ["scanning", "paused", "scanning", "manual", "manual", "scanning"]
    assert travel(flight, 5.2, 6) < 0.002 < 0.02 < travel(flight, 6.5, 8)
    steered = [step.truth[-1] for step in steps[9 * 50 : 16 * 50]]
    gaps = [wall_gap(wall, flight_model(rig), as_vec(each.position), as_vec(each.heading), 0.0)[0] for each in steered]
    assert 0 < min(gaps) < 0.005
    assert steered[-1].position[0] > steered[0].position[0]
    assert np.mean((result.seen_at > 9) & (result.seen_at < 16)) > 0.005
    assert travel(flight, 15, 16) < 0.002 < 0.02 < travel(flight, 19, 22)
    assert np.linalg.norm(np.diff(flight.reference, axis=0), axis=1).max() < 0.08 * 0.01
    assert summary["fault"] == "aborted"
    assert is_set_down(flight)


def test_a_capsule_in_water_that_was_configured_for_air_is_not_flown(scan, rig):
    summary, flight, *_ = scan({"medium": "air"}, perception=False, bench=lambda job: Twin(rig, job.wall, 0))
    assert summary["fault"] == "weight-mismatch"
    assert flight.epm[-1, 2] - flight.position[-1, 2] > 0.2
