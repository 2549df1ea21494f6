import numpy as np
import pytest

from capsule_nav.arm.kinematics import forward, manipulability
from capsule_nav.errors import InputError
from capsule_nav.safety.survey import check_room
from capsule_nav.signals import ArmState, JointCommand, Placement, Registration

TOP = 0.09  # of the stomach under the supervised arm
OBSTACLES = {
    "table": {"low": [-1.0, -1.0, -0.1], "high": [1.0, 1.0, -0.05]},
    "post": {"low": [-0.5, 0.25, -0.05], "high": [-0.45, 0.3, 0.9]},
}


@pytest.fixture(scope="module")
def cluttered(rig):
    return rig.changed({"safety": {"obstacles": OBSTACLES, "array_field": 2e-3}})


def arbitrary(rng, arm):
    """Joint speeds of every size, or a dash of the EPM in a straight line; now and then a number that is none."""
    speeds = rng.normal(size=6) * rng.choice([0.3, 3.0, 1e30]) * (rng.random(6) < 0.6)
    if rng.random() < 0.5:
        speeds = arm.moving(*rng.normal((0, 0, -0.4), 0.7)).speeds
    if rng.random() < 0.1:
        speeds[rng.integers(6)] = rng.choice([np.nan, np.inf, -np.inf])
    return speeds


@pytest.mark.parametrize("seed", range(6))
def test_whatever_it_is_sent_the_arm_stays_inside_every_limit(supervised, cluttered, seed):
    rng, arm, rig = np.random.default_rng(seed), supervised(cluttered), cluttered
    for _ in range(30):
        speeds, silent = arbitrary(rng, arm), rng.choice([0.0, 0.0, 0.4])
        for _ in range(rng.integers(1, 70)):
            sent = arm.step(None if rng.random() < silent else JointCommand(arm.time, speeds))
            assert np.abs(sent.speeds).max() <= rig.arm.joint_speed
        if rng.random() < 0.8:
            arm.supervisor.reset()
    worst = arm.worst()
    assert arm.supervisor.brakings > 20
    assert worst["epm"] >= rig.epm.clearance and worst["wrist"] >= rig.epm.wrist_clearance
    assert worst["obstacle"] >= 0.03 + rig.safety.clearance and worst["base"] > 0.12
    assert worst["field"] <= rig.safety.array_field
    assert worst["angle"] < rig.arm.joint_range and worst["speed"] <= rig.epm.max_speed
    assert min(manipulability(forward(arm.model, state.angles)) for state in arm.past) >= rig.arm.min_manipulability


def test_a_harmless_command_passes_unchanged(supervised, cluttered):
    arm = supervised(cluttered)
    for _ in range(20):
        command = arm.moving(0.02, -0.05, 0.03)
        sent = arm.step(command)
        assert sent.time == command.time and np.array_equal(sent.speeds, command.speeds)


def test_a_jump_in_speed_is_spread_out(supervised, rig):
    arm = supervised(rig)
    sent = arm.step(JointCommand(0.0, np.array([0, 0, 0, 0, 0, 3.0])))
    assert sent.speeds[5] == pytest.approx(rig.arm.joint_acceleration * rig.loop.period)


@pytest.mark.parametrize(
    ("changes", "velocity", "fault"),
    [
        ({}, (0, 0, -0.3), "keep-out"),
        ({"safety": {"array_field": 1e-3}}, (0, 0, -0.3), "array-keep-out"),
        ({"safety": {"obstacles": OBSTACLES}}, (0.05, 0.3, 0), "obstacle"),
        ({}, (-0.3, 0, 0), "manipulability"),
    ],
)
def test_pushing_on_at_a_limit_is_a_fault_of_its_name(supervised, rig, changes, velocity, fault):
    arm = supervised(rig.changed(changes))
    for _ in range(150):
        arm.step(arm.moving(*velocity))
    assert arm.supervisor.fault == fault


def test_the_epm_is_kept_from_a_capsule_on_the_ceiling_and_flees_one_that_comes(supervised, capsule_at, rig):
    arm, capsule = supervised(rig), capsule_at((-0.56, 0.0, TOP - 0.006))
    for _ in range(80):
        arm.step(arm.moving(0, 0, -0.3), capsule=capsule)
    assert arm.supervisor.fault == "pull-limit" and 0.0792 < arm.worst()["epm"] + 0.006 < 0.09

    arm = supervised(rig, height=0.16)
    assert arm.step(arm.moving(0, 0, 0), capsule=capsule).speeds.any() and arm.supervisor.fault == "pull-limit"


BAD_COMMANDS = {
    "silence": (lambda arm: None, "command-stale"),
    "old": (lambda arm: JointCommand(arm.time - 5.0, np.zeros(6)), "command-stale"),
    "future": (lambda arm: JointCommand(arm.time + 5.0, np.zeros(6)), "command-stale"),
    "timeless": (lambda arm: JointCommand(np.nan, np.zeros(6)), "command-stale"),
    "nan": (lambda arm: JointCommand(arm.time, np.full(6, np.nan)), "command-invalid"),
    "short": (lambda arm: JointCommand(arm.time, np.zeros(5)), "command-invalid"),
}


@pytest.mark.parametrize(("bad", "fault"), BAD_COMMANDS.values(), ids=BAD_COMMANDS)
def test_a_bad_command_lifts_the_epm_within_100_ms_and_latches(supervised, rig, bad, fault):
    arm = supervised(rig, height=0.18)
    arm.step(arm.moving(0, 0, 0))
    for _ in range(4):
        arm.step(bad(arm))
    assert arm.time == pytest.approx(0.1) and arm.pose.epm[2] > 0.18001
    for _ in range(110):
        arm.step(arm.moving(0.1, 0, -0.1))
    assert arm.supervisor.fault == fault and not arm.supervisor.retreating and not arm.speeds.any()
    assert arm.pose.epm[2] > TOP + 0.21 and arm.pose.epm[:2] == pytest.approx((-0.56, 0), abs=0.01)
    arm.supervisor.reset()
    assert not arm.step(None).speeds.any() and arm.step(arm.moving(0.05, 0, 0)).speeds.any()


BAD_READINGS = {
    "arm-stale": lambda arm: None,
    "arm-invalid": lambda arm: ArmState(arm.time, np.full(6, np.nan), arm.speeds),
    "arm-stalled": lambda arm: ArmState(arm.time, arm.past[0].angles, np.zeros(6)),
}


@pytest.mark.parametrize("fault", BAD_READINGS)
def test_an_arm_that_cannot_be_trusted_is_stopped_for_good(supervised, rig, fault):
    arm = supervised(rig, height=0.18)
    arm.step(arm.moving(0.05, 0, 0))
    for _ in range(12 if fault == "arm-stalled" else 3):
        sent = arm.step(arm.moving(0.05, 0, 0), BAD_READINGS[fault](arm))
    assert arm.supervisor.fault == fault and not sent.speeds.any()
    assert not any(arm.step(arm.moving(0.05, 0, 0)).speeds.any() for _ in range(10))


def test_an_idle_arm_never_moves_by_itself(supervised, rig):
    arm = supervised(rig, height=0.18)
    assert not any(arm.step(None).speeds.any() for _ in range(10)) and arm.supervisor.fault is None
    arm.supervisor.trip("serial-loss")
    arm.supervisor.trip("camera-loss")
    assert not any(arm.step(None).speeds.any() for _ in range(10)) and arm.supervisor.fault == "serial-loss"


def test_a_keep_out_that_rises_lifts_the_arm_whatever_it_is_sent(supervised, rig):
    arm = supervised(rig, height=0.16)
    arm.supervisor.register(Registration(1, Placement(), TOP + 0.03))
    for _ in range(30):
        arm.step(arm.moving(0, 0, 0))
    assert arm.pose.epm[2] > TOP + 0.03 + rig.epm.clearance and arm.supervisor.fault is None


def test_the_elbow_cannot_fold_the_hand_into_the_arm(supervised, rig):
    arm = supervised(rig, angles=[0, -2.6, 1.8, 0.0, -1.5, 0])
    for _ in range(150):
        arm.step(JointCommand(arm.time, np.array([0, 0, 0.3, 0, 0, 0])), transit=True)
    assert arm.supervisor.fault == "self-collision" and 2.0 < arm.angles[2] < 2.9


def test_what_would_block_a_scan_is_refused_before_it(rig, stomach):
    low, high = stomach.mesh.bounds
    tank = {"low": (low - 0.02).tolist(), "high": (high + 0.005).tolist()}
    check_room(rig.changed({"safety": {"obstacles": {"table": OBSTACLES["table"], "tank": tank}}}), stomach, 1.15)
    tank["high"][2] += 0.04
    with pytest.raises(InputError, match="EPM is too near 'tank' by"):
        check_room(rig.changed({"safety": {"obstacles": {"tank": tank}}}), stomach, 1.15)
    with pytest.raises(InputError, match="array_field"):
        check_room(rig.changed({"safety": {"array_field": 1e-3}}), stomach, 1.15)
