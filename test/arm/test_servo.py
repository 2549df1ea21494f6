import numpy as np
import pytest

from capsule_nav.arm.kinematics import arm_model, epm_twist, forward, inverse
from capsule_nav.arm.motion import empty_queue, enqueue, follow
from capsule_nav.arm.servo import Servo
from capsule_nav.signals import ArmState, EpmTwist, Placement, Registration

TOP = 0.09


def drive(rig, twists, registration=None):
    """Yields the arm's angles and speeds every 10 ms under these twists, one a period."""
    arm, servo, queue = arm_model(rig), Servo(rig, TOP), empty_queue()
    angles, speeds = inverse(arm, (-0.56, 0.0, 0.25), (1.0, 0.0, 0.0)), np.zeros(6)
    if registration:
        servo.register(registration)
    for step, twist in enumerate(twists):
        now, state = step * 0.02, ArmState(step * 0.02, angles.copy(), speeds.copy())
        command = servo.update(EpmTwist(now, np.array(twist[:3]), np.array(twist[3:])), state)
        enqueue(queue, now, now + rig.loop.latency, command.speeds)
        for start in (now, now + 0.01):
            follow(arm, queue, start, start + 0.01, angles, speeds)
            yield angles, speeds


def test_a_twist_within_the_limits_is_carried_out(rig):
    twist = [0.05, -0.08, 0.03, 0.2, -0.1, 1.0]
    *_, (angles, speeds) = drive(rig, [twist] * 15)
    np.testing.assert_allclose(np.concatenate(epm_twist(forward(arm_model(rig), angles), speeds)), twist, atol=0.01)


def test_at_the_keep_out_the_epm_slides_along_it(rig):
    *_, (angles, speeds) = drive(rig, [[0.0, 0.05, -0.3, 0, 0, 0]] * 60)
    pose = forward(arm_model(rig), angles)
    assert 0 < pose.epm[2] - TOP - rig.epm.clearance < 0.004
    assert epm_twist(pose, speeds)[0] == pytest.approx((0, 0.05, 0), abs=0.003)


def test_a_keep_out_that_rises_lifts_the_epm_out_of_it(rig):
    risen = Registration(1, Placement(), TOP + 0.11)
    *_, (angles, _) = drive(rig, [[0.0, 0.0, -0.1, 0, 0, 0]] * 40, risen)
    assert 0 < forward(arm_model(rig), angles).epm[2] - risen.top - rig.epm.clearance < 0.004
