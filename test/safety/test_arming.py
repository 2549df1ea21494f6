import numpy as np
import pytest

from capsule_nav.arm.kinematics import inverse
from capsule_nav.magnetics.flight import flight_model, release_distance
from capsule_nav.safety.arming import plan_arming
from capsule_nav.safety.operation import Refused

CAPSULE = (-0.55, 0.03, 0.008)
TABLE = {"low": [-1.0, -1.0, -0.1], "high": [1.0, 1.0, -0.05]}
SCREEN = {"low": [-0.9, 0.3, -0.05], "high": [-0.35, 0.32, 0.5]}
STANDS = {
    "bent over backwards": np.radians([-52, -59, -136, 297, 126, 221]),
    "upright, where it is singular": np.radians([0, -90, 0, -90, 0, 0]),
    "behind a screen": np.radians([-95, -70, 90, -110, -90, 300]),
    "with the wrist flipped and wound": np.radians([200, -100, -70, 200, 90, -340]),
    "with the shoulder wound a whole turn": np.radians([20, 254, -115, -18, 59, 194]),
    "lower than the stomach's top": np.radians([80, -68, 110, -132, -90, 0]),
}


@pytest.fixture(scope="module")
def cluttered(rig):
    return rig.changed({"safety": {"obstacles": {"table": TABLE, "screen": SCREEN}}})


@pytest.mark.parametrize("angles", STANDS.values(), ids=STANDS)
def test_arming_reaches_the_start_slowly_and_untouched(supervised, capsule_at, cluttered, angles):
    arm, capsule, rig = supervised(cluttered, angles), capsule_at(CAPSULE, yaw=0.5), cluttered
    move = plan_arming(rig, arm.outline, arm.state, capsule)
    while not move.done and arm.time < move.duration + 1.0:
        arm.step(move.update(arm.state), capsule=capsule, transit=True)
    assert move.done and arm.supervisor.fault is None and arm.supervisor.brakings == 0
    assert arm.pose.epm == pytest.approx(np.add(CAPSULE, (0, 0, rig.bench.start_distance)), abs=0.002)
    assert np.dot(arm.pose.moment, capsule.heading) < -0.999  # under the EPM, the field runs against its moment
    assert abs(arm.angles[5]) <= np.pi + 0.01
    worst = arm.worst()
    assert worst["joint speed"] <= rig.safety.transit_speed and worst["speed"] <= rig.safety.transit_epm_speed
    assert worst["obstacle"] > 0.04
    assert np.linalg.norm(arm.epm_path - CAPSULE, axis=1).min() > release_distance(flight_model(rig)) / 1.2
    assert plan_arming(rig, arm.outline, arm.state, capsule).done


def test_arming_is_refused_with_the_cause(supervised, capsule_at, rig):
    def refusal(rig, capsule, speed=0.0, angles=STANDS["behind a screen"]):
        arm = supervised(rig, angles)
        arm.speeds += speed
        with pytest.raises(Refused) as refused:
            plan_arming(rig, arm.outline, arm.state, capsule)
        return str(refused.value)

    def among(**obstacles):
        return rig.changed({"safety": {"obstacles": obstacles}})

    capsule, lamp = capsule_at(CAPSULE), {"low": [-0.6, 0.0, 0.3], "high": [-0.5, 0.1, 0.35]}
    assert "does not see the capsule" in refusal(rig, None)
    assert "outside the stomach" in refusal(rig, capsule_at((-0.3, 0.0, 0.0)))
    assert "is moving" in refusal(rig, capsule, speed=0.2)
    assert "out of the arm's reach" in refusal(rig.changed({"arm": {"a2": -0.1}}), capsule)
    assert "too near 'lamp'" in refusal(among(lamp=lamp), capsule)
    wall = {"low": [-2.0, 0.2, -2.0], "high": [-0.02, 0.22, 2.0]}
    walls = among(
        front=wall,
        back={"low": [0.2, -2.0, -2.0], "high": [0.22, 2.0, 2.0]},
        lid={"low": [-2, -2, 0.62], "high": [2, 2, 0.7]},
    )
    assert "with the pendant" in refusal(
        walls, capsule, angles=inverse(supervised(rig).model, (-0.1, 0.6, 0.25), (1.0, 0.0, 0.0))
    )


def test_a_fault_on_the_way_stops_the_arm_where_it_is(supervised, capsule_at, rig):
    arm = supervised(rig, height=0.2)
    move = plan_arming(rig, arm.outline, arm.state, capsule_at(CAPSULE, yaw=2.0))
    for _ in range(25):
        arm.step(move.update(arm.state), transit=True)
    assert arm.speeds.any()
    for _ in range(8):
        arm.step(None, transit=True)
    assert arm.supervisor.fault == "command-stale" and not arm.speeds.any()
