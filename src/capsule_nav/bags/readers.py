"""Standard ROS messages to signals. A message is rclpy's or the rosbags library's, which have the same fields."""

import json
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.reference import Reference
from capsule_nav.signals import ArmState, ArrayFrame, CapsuleState, EpmTwist, JointCommand, ScanStatus, TrueState
from capsule_nav.vectors import Array

# The ROS clock when the scan's reads zero. Readings begin before that, and to ROS a stamp of zero means "no time".
EPOCH = 10 * 10**9
BASE, CAPSULE_FRAME, ARRAY_FRAME = "base", "capsule", "array"
JOINT_NAMES = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]
REFERENCE_NAMES = ["x", "y", "z", "yaw", "pitch", "parked"]
DATATYPES = {7: "f4", 8: "f8"}  # PointField.FLOAT32 and FLOAT64


def stamp_of(time: float) -> int:
    """Nanoseconds on the ROS clock."""
    return EPOCH + round(time * 1e9)


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def time_of(message: Any) -> float:
    """A stamped message's time on the scan's clock."""
    return (nanoseconds(message.header.stamp) - EPOCH) / 1e9


def read_arm(message: Any) -> ArmState:
    angles, speeds = (_by_name(JOINT_NAMES, message.name, values) for values in (message.position, message.velocity))
    return ArmState(time_of(message), angles, speeds)


def read_command(message: Any) -> JointCommand:
    return JointCommand(time_of(message), _by_name(JOINT_NAMES, message.joint_names, message.points[0].velocities))


def read_frame(message: Any) -> ArrayFrame:
    fields, order = {field.name: field for field in message.fields}, ">" if message.is_bigendian else "<"
    shape, strides = (message.height, message.width), (message.row_step, message.point_step)

    def column(name: str) -> Array:
        kind = order + DATATYPES[fields[name].datatype]
        return np.ndarray(shape, kind, message.data, fields[name].offset, strides).astype(float).ravel()

    return ArrayFrame(time_of(message), np.column_stack([column("bx"), column("by"), column("bz")]), column("age"))


def is_found(tracking: Any) -> bool:
    return tracking.status[0].message != "searching"


def read_capsule(odometry: Any, tracking: Any) -> CapsuleState:
    position, rotation = _read_pose(odometry.pose.pose)
    velocity, covariance = rotation @ _read_xyz(odometry.twist.twist.linear), odometry.pose.covariance.reshape(6, 6)
    disturbance, lost = np.array(_values(tracking)["disturbance"]), tracking.status[0].message == "lost"
    return CapsuleState(time_of(odometry), position, rotation, velocity, disturbance, covariance, lost)


def read_reference(message: Any) -> Reference:
    rows = [_by_name(REFERENCE_NAMES, message.joint_names, point.positions) for point in message.points]
    return Reference(time_of(message), np.array(rows))


def read_status(message: Any) -> tuple[ScanStatus, int]:
    values = _values(message)
    references = values.pop("references")
    return ScanStatus(**values), references


def read_twist(message: Any) -> EpmTwist:
    return EpmTwist(time_of(message), _read_xyz(message.twist.linear), _read_xyz(message.twist.angular))


def read_truth(message: Any, epm_moment: float) -> TrueState:
    """The message holds the moment's direction; `epm_moment` is its size."""
    (position, capsule), (epm, magnet) = map(_read_pose, message.poses)
    return TrueState(time_of(message), position, capsule[:, 0], capsule[:, 2], epm, epm_moment * magnet[:, 0])


def _read_xyz(message: Any) -> Array:
    return np.array([message.x, message.y, message.z])


def _read_pose(message: Any) -> tuple[Array, Array]:
    turn = message.orientation
    return _read_xyz(message.position), Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()


def _by_name(wanted: list[str], names: list[str], values: Any) -> Array:
    """Drivers send joints in any order, and may send others with them."""
    named = dict(zip(names, values, strict=False))
    if missing := [name for name in wanted if name not in named]:
        raise ValueError(f"the message has no value for {', '.join(missing)}")
    return np.array([named[name] for name in wanted])


def _values(message: Any) -> dict[str, Any]:
    return {pair.key: json.loads(pair.value) for pair in message.status[0].values}
