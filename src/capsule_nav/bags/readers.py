"""Standard ROS messages to signals. A message is rclpy's or the rosbags library's, which have the same fields."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
from transforms3d.quaternions import quat2mat

from capsule_nav.arm import kinematics
from capsule_nav.reference import Reference
from capsule_nav.signals import (
    ArmState,
    ArrayFrame,
    CameraFrame,
    CapsuleState,
    EpmTwist,
    GoalStatus,
    JointCommand,
    Landmark,
    Percept,
    Placement,
    Registration,
    ScanStatus,
    TrueState,
)
from capsule_nav.vectors import Array

# Simulated ROS time when the scan's clock reads zero. Readings begin before that, and a stamp of zero means "no time".
EPOCH = 10 * 10**9
BASE, CAPSULE_FRAME, ARRAY_FRAME, OPTICAL_FRAME = "base", "capsule", "array", "camera_optical"
JOINT_NAMES = list(kinematics.JOINT_NAMES)
REFERENCE_NAMES = ["x", "y", "z", "yaw", "pitch", "parked"]
DATATYPES = {7: "f4", 8: "f8"}  # PointField.FLOAT32 and FLOAT64


_zero = EPOCH


@contextmanager
def counting_from(stamp: int) -> Iterator[None]:
    """Within it, this process's times count from that stamp. A scan in real time has its zero on the system's clock."""
    global _zero
    before, _zero = _zero, stamp
    try:
        yield
    finally:
        _zero = before


def stamp_of(time: float) -> int:
    """Nanoseconds on the ROS clock."""
    return _zero + round(time * 1e9)


def time_at(stamp: int) -> float:
    return (stamp - _zero) / 1e9


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def time_of(message: Any) -> float:
    """A stamped message's time on the scan's clock."""
    return time_at(nanoseconds(message.header.stamp))


def read_arm(message: Any) -> ArmState:
    angles, speeds = (_by_name(JOINT_NAMES, message.name, values) for values in (message.position, message.velocity))
    return ArmState(time_of(message), angles, speeds)


def read_command(message: Any) -> JointCommand:
    return JointCommand(time_of(message), _by_name(JOINT_NAMES, message.joint_names, message.points[0].velocities))


def read_frame(message: Any) -> ArrayFrame:
    table = _columns(message, ["bx", "by", "bz", "age"])
    return ArrayFrame(time_of(message), table[:, :3].copy(), table[:, 3].copy())


def read_image(message: Any) -> CameraFrame:
    """What does not decode gives an empty image."""
    data = np.frombuffer(message.data, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if len(data) else None
    return CameraFrame(time_of(message), np.empty((0, 0, 3), np.uint8) if image is None else image)


def read_percept(message: Any) -> Percept:
    values, now = read_values(message), time_of(message)
    landmarks = {
        name: Landmark(np.array(mark["position"]), np.array(mark["covariance"]), now - mark["age"])
        for name, mark in values["landmarks"].items()
    }
    placement = Placement(np.array(values["rotation"]), values["scale"], np.array(values["shift"]))
    fits = values["matches"], values.get("same_shape", True)
    registration = Registration(values["revision"], placement, values["top"], *fits)
    return Percept(now, values["trouble"], landmarks, registration)


def is_found(tracking: Any) -> bool:
    return tracking.status[0].message != "searching"


def read_capsule(odometry: Any, tracking: Any) -> CapsuleState:
    position, rotation = _read_pose(odometry.pose.pose)
    velocity, covariance = rotation @ _read_xyz(odometry.twist.twist.linear), odometry.pose.covariance.reshape(6, 6)
    disturbance, lost = np.array(read_values(tracking)["disturbance"]), tracking.status[0].message == "lost"
    return CapsuleState(time_of(odometry), position, rotation, velocity, disturbance, covariance, lost)


def read_reference(message: Any) -> Reference:
    rows = [_by_name(REFERENCE_NAMES, message.joint_names, point.positions) for point in message.points]
    return Reference(time_of(message), np.array(rows))


def read_samples(message: Any) -> Reference:
    return Reference(time_of(message), _columns(message, REFERENCE_NAMES))


def read_status(message: Any) -> tuple[ScanStatus, int]:
    values = read_values(message)
    references = values.pop("references")
    goals = tuple(GoalStatus(**_with_tuples(goal)) for goal in values.pop("goals", ()))
    return ScanStatus(**_with_tuples(values), goals=goals), references


def read_twist(message: Any) -> EpmTwist:
    return EpmTwist(time_of(message), _read_xyz(message.twist.linear), _read_xyz(message.twist.angular))


def read_truth(message: Any, epm_moment: float) -> TrueState:
    """The message holds the moment's direction; `epm_moment` is its size."""
    (position, capsule), (epm, magnet) = map(_read_pose, message.poses)
    return TrueState(time_of(message), position, capsule[:, 0], capsule[:, 2], epm, epm_moment * magnet[:, 0])


def read_values(diagnostics: Any) -> dict[str, Any]:
    return {pair.key: json.loads(pair.value) for pair in diagnostics.status[0].values}


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _read_xyz(message: Any) -> Array:
    return np.array([message.x, message.y, message.z])


def _read_pose(message: Any) -> tuple[Array, Array]:
    turn = message.orientation
    return _read_xyz(message.position), quat2mat([turn.w, turn.x, turn.y, turn.z])


def _by_name(wanted: list[str], names: list[str], values: Any) -> Array:
    """Drivers send joints in any order, and may send others with them."""
    named = dict(zip(names, values, strict=False))
    if missing := [name for name in wanted if name not in named]:
        raise ValueError(f"the message has no value for {', '.join(missing)}")
    return np.array([named[name] for name in wanted])


def _columns(cloud: Any, names: list[str]) -> Array:
    fields, order = {field.name: field for field in cloud.fields}, ">" if cloud.is_bigendian else "<"
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    table = np.empty((*shape, len(names)))
    for index, field in enumerate(fields[name] for name in names):
        table[..., index] = np.ndarray(shape, order + DATATYPES[field.datatype], cloud.data, field.offset, strides)
    return table.reshape(-1, len(names))
