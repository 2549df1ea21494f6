"""Signals survive the wire, and messages as other drivers send them are understood."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

pytest.importorskip("rclpy")

from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointField

from capsule_nav.bags import readers
from capsule_nav.nodes import messages
from capsule_nav.reference import Reference
from capsule_nav.signals import (
    ArmState,
    ArrayFrame,
    CameraFrame,
    CapsuleState,
    EpmTwist,
    JointCommand,
    Landmark,
    Percept,
    Placement,
    Registration,
    ScanStatus,
    TrueState,
)

TURN = Rotation.from_rotvec([0.3, -1.1, 2.0]).as_matrix()


def wire(message):
    return deserialize_message(serialize_message(message), type(message))


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_same(received, sent):
    for found, wanted in zip(astuple(received), astuple(sent), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("signal", "write", "read"),
    [
        (ArmState(-0.19, numbers(6), numbers(6, seed=1)), messages.write_arm, readers.read_arm),
        (JointCommand(0.0, numbers(6).astype(np.float32)), messages.write_command, readers.read_command),
        (EpmTwist(1.5, np.array([1, 0, 2]), numbers(3)), messages.write_twist, readers.read_twist),
        (Reference(2.02, numbers(40, 6)), messages.write_reference, readers.read_reference),
        (Reference(2.02, numbers(40, 6)), messages.write_samples, readers.read_samples),
        (
            ArrayFrame(3.0, numbers(25, 3), numbers(25)),
            lambda frame: messages.write_frame(frame, numbers(25, 3, seed=1)),
            readers.read_frame,
        ),
        (
            TrueState(0.01, numbers(3), TURN[:, 0], TURN[:, 2], numbers(3, seed=1), 2 * TURN[:, 1]),
            messages.write_truth,
            lambda message: readers.read_truth(message, 2.0),
        ),
    ],
)
def test_a_signal_arrives_as_it_was_sent(signal, write, read):
    assert_same(read(wire(write(signal))), signal)


@pytest.mark.parametrize("lost", [False, True])
def test_the_estimate_arrives_with_its_velocity_in_the_capsules_frame(lost):
    capsule = CapsuleState(1.0, numbers(3), TURN, 0.05 * TURN[:, 0], numbers(3, seed=1), numbers(6, 6), lost)
    odometry, tracking = wire(messages.write_odometry(capsule)), wire(messages.write_tracking(1.0, capsule))
    assert odometry.twist.twist.linear.x == pytest.approx(0.05)
    assert readers.is_found(tracking)
    assert not readers.is_found(wire(messages.write_tracking(1.0, None)))
    assert_same(readers.read_capsule(odometry, tracking), capsule)


def test_the_status_keeps_its_fault():
    status = ScanStatus("retreating", "capsule-lost", ("camera-lost",), 1.25, 2, 0.5)
    assert readers.read_status(wire(messages.write_status(4.0, status, 3))) == (status, 3)


def test_joints_are_found_by_name_among_others():
    state = ArmState(1.0, numbers(6), numbers(6, seed=1))
    message = messages.write_arm(state)
    rows = sorted([*zip(message.name, message.position, message.velocity, strict=True), ("finger_joint", 9.0, 9.0)])
    message.name, message.position, message.velocity = map(list, zip(*rows, strict=True))
    assert_same(readers.read_arm(wire(message)), state)
    message.name = message.name[:-1]
    with pytest.raises(ValueError, match="wrist_3_joint"):
        readers.read_arm(message)


def test_a_cloud_is_read_by_its_own_layout():
    message, table = messages.write_frame(ArrayFrame(1.0, numbers(4, 3), numbers(4)), numbers(4, 3)), numbers(4, 4)
    message.fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate(["age", "bz", "by", "bx"])
    ]
    message.height, message.width, message.point_step, message.row_step = 2, 2, 16, 32
    message.data, message.is_bigendian = table.astype(">f4").tobytes(), True
    frame = readers.read_frame(wire(message))
    np.testing.assert_allclose(np.column_stack([frame.age, frame.field[:, ::-1]]), table, rtol=1e-6)


def test_a_command_is_read_by_its_joints_names():
    message = messages.write_command(JointCommand(1.0, np.arange(6.0)))
    message.joint_names, message.points[0].velocities = message.joint_names[::-1], message.points[0].velocities[::-1]
    np.testing.assert_array_equal(readers.read_command(wire(message)).speeds, np.arange(6.0))


def test_a_percept_arrives_whole_on_another_processs_clock():
    mark = Landmark(numbers(3), np.diag([4.0, 1.0, 9.0]), 1.5)
    percept = Percept(2.0, "dark", {"fundus": mark}, Registration(2, Placement(TURN, 1.05, numbers(3)), 0.1, False))
    message = wire(messages.write_percept(percept))
    with readers.counting_from(readers.stamp_of(0.5)):
        found = readers.read_percept(message)
    assert (found.time, found.trouble, found.landmarks["fundus"].seen_at) == (1.5, "dark", 1.0)
    assert (found.registration.revision, found.registration.top, found.registration.matches) == (2, 0.1, False)
    assert_same(found.registration.placement, percept.registration.placement)
    np.testing.assert_array_equal(found.landmarks["fundus"].covariance, mark.covariance)


def test_an_image_keeps_its_colours_and_a_damaged_one_is_empty():
    image = np.full((48, 64, 3), (20, 90, 200), np.uint8)
    message = wire(messages.write_image(CameraFrame(1.0, image)))
    np.testing.assert_allclose(readers.read_image(message).image.astype(int), image, atol=2)
    for length in (40, 0):
        message.data = message.data[:length]
        assert readers.read_image(message).image.size == 0
