"""Signals to standard ROS messages and back.

Every number goes through `_floats`: rclpy sends an int or a float32 in a float64 field as garbage.
"""

import array
import json
from dataclasses import asdict
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, TransformStamped, Twist, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState, PointCloud2, PointField, TimeReference
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from capsule_nav.reference import STEP, Reference
from capsule_nav.signals import ArmState, ArrayFrame, CapsuleState, EpmTwist, JointCommand, ScanStatus, TrueState
from capsule_nav.vectors import Array, normalized

# The ROS clock when the scan's reads zero. Readings begin before that, and to ROS a stamp of zero means "no time".
EPOCH = 10 * 10**9
BASE, CAPSULE_FRAME, ARRAY_FRAME = "base", "capsule", "array"
JOINT_NAMES = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]
REFERENCE_NAMES = ["x", "y", "z", "yaw", "pitch", "parked"]

_SENSOR = np.dtype([(name, "<f4") for name in "xyz"] + [(name, "<f8") for name in ("bx", "by", "bz", "age")], True)
_DATATYPES = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}
_FIELDS = [
    PointField(name=name, offset=offset, datatype=code, count=1)
    for name, (kind, offset, *_) in (_SENSOR.fields or {}).items()
    for code, letters in _DATATYPES.items()
    if kind == "<" + letters
]


def stamp_of(time: float) -> int:
    """Nanoseconds on the ROS clock."""
    return EPOCH + round(time * 1e9)


def nanoseconds(stamp: Time) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def time_of(message: Any) -> float:
    """A stamped message's time on the scan's clock."""
    return (nanoseconds(message.header.stamp) - EPOCH) / 1e9


def header(time: float, frame: str = BASE) -> Header:
    return Header(stamp=_split(Time, stamp_of(time)), frame_id=frame)


def xyz(kind: Any, values: Any) -> Any:
    """A Point or a Vector3."""
    x, y, z = _floats(values)
    return kind(x=x, y=y, z=z)


def pose(position: Array, rotation: Array) -> Pose:
    x, y, z, w = _floats(Rotation.from_matrix(rotation).as_quat())
    return Pose(position=xyz(Point, position), orientation=Quaternion(x=x, y=y, z=z, w=w))


def transform(time: float, frame: str, position: Array, rotation: Array) -> TransformStamped:
    message = TransformStamped(header=header(time), child_frame_id=frame)
    message.transform.translation = xyz(Vector3, position)
    message.transform.rotation = pose(position, rotation).orientation
    return message


def write_clock(time: float) -> Clock:
    return Clock(clock=header(time).stamp)


def write_cycle(time: float, newest_frame: int) -> TimeReference:
    """Begins a control cycle, and gives the stamp of the last array frame that belongs to it."""
    return TimeReference(header=header(time), time_ref=_split(Time, newest_frame), source=ARRAY_FRAME)


def write_arm(state: ArmState) -> JointState:
    angles, speeds = _floats(state.angles), _floats(state.speeds)
    return JointState(header=header(state.time), name=JOINT_NAMES, position=angles, velocity=speeds)


def read_arm(message: JointState) -> ArmState:
    angles, speeds = (_by_name(JOINT_NAMES, message.name, values) for values in (message.position, message.velocity))
    return ArmState(time_of(message), angles, speeds)


def write_command(command: JointCommand) -> JointTrajectory:
    point = JointTrajectoryPoint(velocities=_floats(command.speeds))
    return JointTrajectory(header=header(command.time), joint_names=JOINT_NAMES, points=[point])


def read_command(message: JointTrajectory) -> JointCommand:
    return JointCommand(time_of(message), _by_name(JOINT_NAMES, message.joint_names, message.points[0].velocities))


def write_frame(frame: ArrayFrame, sensors: Array) -> PointCloud2:
    """`sensors` are their places in the array's frame."""
    table = np.zeros(len(sensors), _SENSOR)
    for field, column in zip(_FIELDS, (*sensors.T, *frame.field.T, frame.age), strict=True):
        table[field.name] = column
    return PointCloud2(
        header=header(frame.time, ARRAY_FRAME),
        height=1,
        width=len(table),
        fields=_FIELDS,
        point_step=table.itemsize,
        row_step=table.nbytes,
        data=array.array("B", table.tobytes()),
    )


def read_frame(message: PointCloud2) -> ArrayFrame:
    fields, order = {field.name: field for field in message.fields}, ">" if message.is_bigendian else "<"
    shape, strides = (message.height, message.width), (message.row_step, message.point_step)

    def column(name: str) -> Array:
        kind = order + _DATATYPES[fields[name].datatype]
        return np.ndarray(shape, kind, message.data, fields[name].offset, strides).astype(float).ravel()

    return ArrayFrame(time_of(message), np.column_stack([column("bx"), column("by"), column("bz")]), column("age"))


def write_odometry(capsule: CapsuleState) -> Odometry:
    message = Odometry(header=header(capsule.time), child_frame_id=CAPSULE_FRAME)
    message.pose.pose = pose(capsule.position, capsule.rotation)
    message.pose.covariance = _floats(capsule.covariance.ravel())
    message.twist.twist.linear = xyz(Vector3, capsule.velocity @ capsule.rotation)  # in the child frame, by convention
    return message


def write_tracking(time: float, capsule: CapsuleState | None) -> DiagnosticArray:
    """What Odometry has no room for. While it says "searching" there is no Odometry."""
    if capsule is None:
        return _diagnostics(time, "localization", "searching", True, {})
    state = "lost" if capsule.lost else "tracking"
    return _diagnostics(time, "localization", state, capsule.lost, {"disturbance": _floats(capsule.disturbance)})


def is_found(tracking: DiagnosticArray) -> bool:
    return tracking.status[0].message != "searching"


def read_capsule(odometry: Odometry, tracking: DiagnosticArray) -> CapsuleState:
    position, rotation = _read_pose(odometry.pose.pose)
    velocity, covariance = rotation @ _read_xyz(odometry.twist.twist.linear), odometry.pose.covariance.reshape(6, 6)
    disturbance, lost = np.array(_values(tracking)["disturbance"]), tracking.status[0].message == "lost"
    return CapsuleState(time_of(odometry), position, rotation, velocity, disturbance, covariance, lost)


def write_reference(reference: Reference) -> JointTrajectory:
    points = [
        JointTrajectoryPoint(positions=row, time_from_start=_split(Duration, round(index * STEP * 1e9)))
        for index, row in enumerate(_floats(reference.samples))
    ]
    return JointTrajectory(header=header(reference.start), joint_names=REFERENCE_NAMES, points=points)


def read_reference(message: JointTrajectory) -> Reference:
    rows = [_by_name(REFERENCE_NAMES, message.joint_names, point.positions) for point in message.points]
    return Reference(time_of(message), np.array(rows))


def write_status(time: float, status: ScanStatus, references: int) -> DiagnosticArray:
    """`references` counts those published so far; the last of them is in force."""
    values = asdict(status) | {"references": references}
    return _diagnostics(time, "planner", status.fault or status.phase, status.fault is not None, values)


def read_status(message: DiagnosticArray) -> tuple[ScanStatus, int]:
    values = _values(message)
    references = values.pop("references")
    return ScanStatus(**values), references


def write_twist(twist: EpmTwist) -> TwistStamped:
    motion = Twist(linear=xyz(Vector3, twist.linear), angular=xyz(Vector3, twist.angular))
    return TwistStamped(header=header(twist.time), twist=motion)


def read_twist(message: TwistStamped) -> EpmTwist:
    return EpmTwist(time_of(message), _read_xyz(message.twist.linear), _read_xyz(message.twist.angular))


def write_truth(truth: TrueState) -> PoseArray:
    """The capsule, then the EPM with its x axis along its moment."""
    axis = normalized(truth.epm_moment)
    epm = pose(truth.epm, _frame(axis, np.eye(3)[np.abs(axis).argmin()]))
    return PoseArray(header=header(truth.time), poses=[pose(truth.position, _frame(truth.heading, truth.up)), epm])


def read_truth(message: PoseArray, epm_moment: float) -> TrueState:
    """The message holds the moment's direction; `epm_moment` is its size."""
    (position, capsule), (epm, magnet) = map(_read_pose, message.poses)
    return TrueState(time_of(message), position, capsule[:, 0], capsule[:, 2], epm, epm_moment * magnet[:, 0])


def _floats(values: Any) -> Any:
    return np.asarray(values, float).tolist()


def _split(kind: Any, nanoseconds: int) -> Any:
    return kind(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)


def _read_xyz(message: Point | Vector3) -> Array:
    return np.array([message.x, message.y, message.z])


def _read_pose(message: Pose) -> tuple[Array, Array]:
    turn = message.orientation
    return _read_xyz(message.position), Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()


def _frame(x: Array, towards_z: Array) -> Array:
    z = normalized(towards_z - (towards_z @ x) * x)
    return np.column_stack([x, np.cross(z, x), z])


def _by_name(wanted: list[str], names: list[str], values: Any) -> Array:
    """Drivers send joints in any order, and may send others with them."""
    named = dict(zip(names, values, strict=False))
    if missing := [name for name in wanted if name not in named]:
        raise ValueError(f"the message has no value for {', '.join(missing)}")
    return np.array([named[name] for name in wanted])


def _diagnostics(time: float, name: str, text: str, failed: bool, values: dict[str, Any]) -> DiagnosticArray:
    level = DiagnosticStatus.ERROR if failed else DiagnosticStatus.OK
    pairs = [KeyValue(key=key, value=json.dumps(value)) for key, value in values.items()]
    status = DiagnosticStatus(level=level, name=name, message=text, values=pairs)
    return DiagnosticArray(header=header(time), status=[status])


def _values(message: DiagnosticArray) -> dict[str, Any]:
    return {pair.key: json.loads(pair.value) for pair in message.status[0].values}
