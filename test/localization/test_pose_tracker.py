from dataclasses import replace

import numpy as np
import pytest

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.errors import InputError
from capsule_nav.localization.epm_field import EPM_PARAMETERS, epm_readings
from capsule_nav.localization.pose_tracker import RELEARN_AFTER, PoseTracker
from capsule_nav.magnetics.calibration import nominal_calibration
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.sim.scripted_bench import ScriptedBench, hover_angles, random_poses, waiting_angles, wandering_flight
from capsule_nav.studies.localization_study import cold_start_rows, flight_rows, recording_rows, track

POSE = np.array([-0.54, 0.03, 0.03, 0.6, 0.8, 0.0])


def hovering(rig, frames, pose=POSE, start=0.0, seed=0, angles=None):
    bench = ScriptedBench(rig, np.random.default_rng(seed))
    angles = hover_angles(rig, POSE[None])[0] if angles is None else angles
    stills = [bench.still(start + index / 150, angles, pose) for index in range(frames)]
    return [event for states, frame in stills for event in (*states, frame)]


def with_field(events, change):
    return [replace(e, field=change(e.field.copy())) if isinstance(e, ArrayFrame) else e for e in events]


def error(fix, pose=POSE):
    return np.linalg.norm(fix.position - pose[:3])


def test_epm_slopes_match_finite_differences(rig):
    calibration, rng = nominal_calibration(rig), np.random.default_rng(0)
    angles, _ = wandering_flight(rig, rng, 1.0)
    times = np.arange(0, 1, 0.01)
    joints = np.column_stack([times, angles(times), angles(times, 1)])
    layout = rng.uniform(0.49, 0.5, 25), calibration.sensor_positions, calibration.channel_axes

    def evaluate(epm):
        readings, slopes = np.empty(75), np.empty((EPM_PARAMETERS, 75))
        epm_readings(arm_model(rig), rig.epm.edge, joints, epm, *layout, readings, slopes)
        return readings, slopes

    readings, slopes = evaluate(calibration.epm_parameters)
    for step, slope in zip(1e-6 * np.eye(EPM_PARAMETERS), slopes, strict=True):
        numeric = (evaluate(calibration.epm_parameters + step)[0] - readings) / 1e-6
        np.testing.assert_allclose(slope, numeric, atol=0.01 * np.abs(numeric).max())


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({}, 0.9),
        ({"medium": "air"}, 1.0),
        ({"disturbances": {"epm_moment": 0.1}}, 0.9),
        ({"disturbances": {"dead_sensors": [3, 12, 20]}}, 1.2),
    ],
)
def test_follows_a_flying_capsule(rig, changes, limit):
    (row,) = flight_rows(rig.changed(changes), flights=3, duration=10.0)
    assert row["lost"] == 0
    assert row["position_mm"] < limit
    assert row["heading_deg"] < limit


def test_covariance_is_honest_when_the_arm_must_be_extrapolated(rig):
    rng = np.random.default_rng(1)
    angles, poses = wandering_flight(rig, rng, 10.0)
    fixes = track(PoseTracker(rig), sorted(ScriptedBench(rig, rng).play(angles, poses), key=lambda event: event.time))
    errors = [np.concatenate([fix.position, fix.heading]) - poses(fix.time) for fix in fixes]
    squares = [e @ np.linalg.solve(fix.covariance, e) for e, fix in zip(errors, fixes, strict=True)]
    assert 0.5 < np.mean(squares) / 5 < 1.5


def test_fitting_the_epm_beats_subtracting_it_from_a_cold_start(rig):
    network, plain, first, settled = cold_start_rows(rig, count=100)
    assert settled["found_percent"] >= 98
    assert first["position_mm"] < 0.5 * min(plain["position_mm"], network["position_mm"])
    assert network["position_mm"] < 10


def test_finds_a_resting_capsule_under_the_waiting_epm(rig):
    poses = random_poses(rig, np.random.default_rng(0), 20)
    poses[:, 2] = rig.capsule.radius
    for pose, angles in zip(poses, waiting_angles(rig, poses), strict=True):
        (fix,) = track(PoseTracker(rig), hovering(rig, 1, pose, angles=angles))
        assert error(fix, pose) < 0.002


@pytest.mark.parametrize(
    "array",
    [
        {"sensors": [[r * np.cos(a), r * np.sin(a), -0.1 * r] for r in (0.04, 0.1) for a in np.arange(7) * 0.9]},
        {"rows": 8, "columns": 8, "pitch": 0.03},
        {"rotation": [3.0, 0.4, 0.0]},
        {"sensor_rate": 50.0},
    ],
)
def test_works_with_other_arrays(rig, array):
    rig = rig.changed({"array": array})
    assert all(error(fix) < 0.002 for fix in track(PoseTracker(rig), hovering(rig, 10)))


@pytest.mark.parametrize("reading", [lambda rng: (3e-4, -2e-4, 1e-4), lambda rng: rng.normal(0, 1e-4, 3)])
def test_leaves_out_a_stuck_or_wild_sensor(rig, reading):
    rng = np.random.default_rng(0)

    def spoil(field):
        field[13] = reading(rng)
        return field

    events = hovering(rig, 40)
    fixes = track(PoseTracker(rig), events[:30] + with_field(events[30:], spoil))
    assert all(error(fix) < 0.001 for fix in fixes)


def test_masks_sensors_that_fold_over_past_full_scale(rig):
    rig = rig.changed({"medium": "air"})
    low = np.array([-0.56, 0.0, 0.006, 1.0, 0.0, 0.0])
    events = hovering(rig, 10, low, angles=hover_angles(rig, low[None])[0])
    assert np.abs(events[-1].field).max() > 0.999 * rig.array.full_scale
    folded = with_field(events, lambda field: np.where(np.abs(field) > 0.999 * rig.array.full_scale, 0.7, 1) * field)
    assert all(error(fix, low) < 0.001 for fix in track(PoseTracker(rig), folded))


def test_is_lost_without_a_capsule_and_recovers_elsewhere(rig):
    tracker, elsewhere = PoseTracker(rig), np.array([-0.6, -0.08, 0.02, 0.0, -0.6, 0.8])
    assert all(track(tracker, hovering(rig, 5)))
    assert not any(track(tracker, hovering(rig, 2 * RELEARN_AFTER, POSE * (1, 1, 1, 0, 0, 0), start=1.0)))
    assert error(track(tracker, hovering(rig, 1, elsewhere, start=2.0))[0], elsewhere) < 0.002


@pytest.mark.parametrize(
    "spoil",
    [
        lambda field: field * np.r_[np.nan, np.ones(24)][:, None],
        lambda field: field * (np.arange(25) < 3)[:, None],
        lambda field: field[::-1].copy(),
        lambda field: field * 0,
    ],
)
def test_gives_no_fix_from_a_bad_frame_and_carries_on(rig, spoil):
    events = hovering(rig, 3)
    before, bad, after = track(PoseTracker(rig), events[:3] + with_field(events[3:6], spoil) + events[6:])
    assert bad is None
    assert max(error(before), error(after)) < 0.001


def test_gives_no_fix_without_the_arms_pose(rig):
    earlier, later, frame = hovering(rig, 1)
    broken = ArmState(later.time, later.angles * np.nan, later.speeds)
    assert track(PoseTracker(rig), [frame, earlier, broken, frame]) == [None, None]


def test_refuses_a_frame_of_another_array(rig):
    with pytest.raises(InputError, match="16 sensors"):
        PoseTracker(rig).locate(ArrayFrame(0.0, np.ones((16, 3)), np.zeros(16)))


def test_real_recordings_from_a_cold_start(shared):
    rows = recording_rows(shared / "magnetometer")
    assert [row["poses"] for row in rows] == [63, 63]
    assert all(row["position_mm"] <= 0.3 and row["heading_deg"] <= 0.6 for row in rows)
