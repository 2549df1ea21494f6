"""Signals to standard ROS messages. `bags/readers.py` goes the other way.

Every number goes through `_floats`: rclpy sends an int or a float32 in a float64 field as garbage.
"""

import array
import json
from dataclasses import asdict
from functools import cache
from typing import Any

import cv2
import numpy as np
from builtin_interfaces.msg import Duration, Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, TransformStamped, Twist, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState, PointCloud2, PointField, TimeReference
from std_msgs.msg import ColorRGBA, Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from transforms3d.quaternions import mat2quat
from visualization_msgs.msg import Marker, MarkerArray

from capsule_nav.bags.readers import (
    ARRAY_FRAME,
    BASE,
    CAPSULE_FRAME,
    DATATYPES,
    JOINT_NAMES,
    OPTICAL_FRAME,
    REFERENCE_NAMES,
    stamp_of,
)
from capsule_nav.optics import Pinhole
from capsule_nav.reference import STEP, Reference
from capsule_nav.signals import (
    ArmState,
    ArrayFrame,
    CameraFrame,
    CapsuleState,
    EpmTwist,
    JointCommand,
    Percept,
    ScanStatus,
    TrueState,
)
from capsule_nav.vectors import Array, as_vec, cross, unit

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
JPEG_QUALITY = 95
LANDMARK_COLOUR = ColorRGBA(r=1.0, g=0.8, b=0.0, a=0.8)

_SENSOR = np.dtype([(name, "<f4") for name in "xyz"] + [(name, "<f8") for name in ("bx", "by", "bz", "age")], True)
_COLOURED = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb")])
_SAMPLE = np.dtype([(name, "<f8") for name in REFERENCE_NAMES])


def header(time: float, frame: str = BASE) -> Header:
    return Header(stamp=_split(Time, stamp_of(time)), frame_id=frame)


def xyz(kind: Any, values: Any) -> Any:
    """A Point or a Vector3."""
    x, y, z = _floats(values)
    return kind(x=x, y=y, z=z)


def pose(position: Array, rotation: Array) -> Pose:
    w, x, y, z = _floats(mat2quat(rotation))
    return Pose(position=xyz(Point, position), orientation=Quaternion(x=x, y=y, z=z, w=w))


def transform(time: float, frame: str, position: Array, rotation: Array) -> TransformStamped:
    message = TransformStamped(header=header(time), child_frame_id=frame)
    message.transform.translation = xyz(Vector3, position)
    message.transform.rotation = pose(position, rotation).orientation
    return message


def write_clock(time: float) -> Clock:
    return Clock(clock=header(time).stamp)


def write_cycle(time: float, newest: int, source: str = ARRAY_FRAME) -> TimeReference:
    """Gives the stamp of the source's last message that belongs to this time."""
    return TimeReference(header=header(time), time_ref=_split(Time, newest), source=source)


def write_arm(state: ArmState) -> JointState:
    angles, speeds = _floats(state.angles), _floats(state.speeds)
    return JointState(header=header(state.time), name=JOINT_NAMES, position=angles, velocity=speeds)


def write_command(command: JointCommand, label: str = BASE, now: float | None = None) -> JointTrajectory:
    """With `now` it has that stamp, and `time_from_start` is the age of the measurements that it answers."""
    now = command.time if now is None else now
    age = _split(Duration, stamp_of(now) - stamp_of(command.time))
    point = JointTrajectoryPoint(velocities=_floats(command.speeds), time_from_start=age)
    return JointTrajectory(header=header(now, label), joint_names=JOINT_NAMES, points=[point])


def write_frame(frame: ArrayFrame, sensors: Array) -> PointCloud2:
    """`sensors` are their places in the array's frame."""
    return _cloud(header(frame.time, ARRAY_FRAME), _SENSOR, np.column_stack([sensors, frame.field, frame.age]))


def write_coloured(time: float, positions: Array, colours: Array) -> PointCloud2:
    """`colours` are 0xRRGGBB. By PCL's convention, their bytes are declared as a float."""
    rows = np.column_stack([positions.astype("<f4"), colours.astype("<u4").view("<f4")])
    return _cloud(header(time), _COLOURED, rows)


def write_image(frame: CameraFrame) -> CompressedImage:
    data = array.array("B", cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())
    return CompressedImage(header=header(frame.time, OPTICAL_FRAME), format="bgr8; jpeg compressed bgr8", data=data)


def write_camera_info(time: float, model: Pinhole) -> CameraInfo:
    """The images are already free of distortion."""
    info = CameraInfo(header=header(time, OPTICAL_FRAME), width=model.width, height=model.height)
    info.distortion_model, info.d = "plumb_bob", _floats(np.zeros(5))
    info.k, info.r, info.p = (_floats(m.ravel()) for m in (model.matrix, np.eye(3), model.matrix @ np.eye(3, 4)))
    return info


def write_percept(percept: Percept) -> DiagnosticArray:
    registration, placement = percept.registration, percept.registration.placement
    landmarks = {
        name: {"position": mark.position, "covariance": mark.covariance, "age": percept.time - mark.seen_at}
        for name, mark in percept.landmarks.items()
    }
    values = {"trouble": percept.trouble, "landmarks": landmarks, **asdict(placement)}
    values |= {"revision": registration.revision, "top": registration.top, "matches": registration.matches}
    values["same_shape"] = registration.same_shape
    return diagnostics(percept.time, "perception", percept.trouble or "seeing", WARN if percept.trouble else OK, values)


def write_landmarks(percept: Percept) -> MarkerArray:
    """Each is its ellipsoid of one standard deviation, under its name."""
    markers = []
    for name, mark in percept.landmarks.items():
        variances, axes = np.linalg.eigh(mark.covariance)
        marker = Marker(header=header(mark.seen_at), ns=name, type=Marker.SPHERE, color=LANDMARK_COLOUR)
        marker.pose = pose(mark.position, axes * np.linalg.det(axes))
        marker.scale = xyz(Vector3, 2 * np.sqrt(variances))
        markers.append(marker)
    return MarkerArray(markers=markers)


def write_odometry(capsule: CapsuleState) -> Odometry:
    message = Odometry(header=header(capsule.time), child_frame_id=CAPSULE_FRAME)
    message.pose.pose = pose(capsule.position, capsule.rotation)
    message.pose.covariance = _floats(capsule.covariance.ravel())
    message.twist.twist.linear = xyz(Vector3, capsule.velocity @ capsule.rotation)  # in the child frame, by convention
    return message


def write_tracking(time: float, capsule: CapsuleState | None) -> DiagnosticArray:
    """What Odometry has no room for. While it says "searching" there is no Odometry."""
    if capsule is None:
        return diagnostics(time, "localization", "searching", ERROR, {})
    state = "lost" if capsule.lost else "tracking"
    return diagnostics(time, "localization", state, ERROR if capsule.lost else OK, {"disturbance": capsule.disturbance})


def write_reference(reference: Reference) -> JointTrajectory:
    points = [
        JointTrajectoryPoint(positions=row, time_from_start=_split(Duration, round(index * STEP * 1e9)))
        for index, row in enumerate(_floats(reference.samples))
    ]
    return JointTrajectory(header=header(reference.start), joint_names=REFERENCE_NAMES, points=points)


def write_samples(reference: Reference) -> PointCloud2:
    """The same in one block. A minute of `write_reference` takes longer than a control cycle to unpack."""
    return _cloud(header(reference.start), _SAMPLE, reference.samples)


def write_status(time: float, status: ScanStatus, references: int) -> DiagnosticArray:
    """`references` counts those published so far; the last of them is in force."""
    values = asdict(status) | {"references": references}
    return diagnostics(time, "planner", status.fault or status.phase, ERROR if status.fault else OK, values)


def write_twist(twist: EpmTwist) -> TwistStamped:
    motion = Twist(linear=xyz(Vector3, twist.linear), angular=xyz(Vector3, twist.angular))
    return TwistStamped(header=header(twist.time), twist=motion)


def write_truth(truth: TrueState) -> PoseArray:
    """The capsule, then the EPM with its x axis along its moment."""
    epm = pose(truth.epm, _frame(truth.epm_moment, np.eye(3)[np.abs(truth.epm_moment).argmin()]))
    return PoseArray(header=header(truth.time), poses=[pose(truth.position, _frame(truth.heading, truth.up)), epm])


def diagnostics(time: float, name: str, text: str, level: bytes, values: dict[str, Any]) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value=_json(value)) for key, value in values.items()]
    status = DiagnosticStatus(level=level, name=name, message=text, values=pairs)
    return DiagnosticArray(header=header(time), status=[status])


_json = json.JSONEncoder(default=lambda value: value.tolist()).encode


def _floats(values: Any) -> Any:
    return np.asarray(values, float).tolist()


def _split(kind: Any, nanoseconds: int) -> Any:
    return kind(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)


def _frame(towards_x: Array, towards_z: Array) -> Array:
    x = unit(as_vec(towards_x))
    y = unit(cross(as_vec(towards_z), x))
    return np.array([x, y, cross(x, y)]).T


def _cloud(head: Header, layout: np.dtype, rows: Array) -> PointCloud2:
    table, fields = np.zeros(len(rows), layout), _fields(layout)
    for field, column in zip(fields, rows.T, strict=True):
        table[field.name] = column
    sizes = {"height": 1, "width": len(table), "point_step": table.itemsize, "row_step": table.nbytes}
    return PointCloud2(header=head, fields=fields, data=array.array("B", table.tobytes()), **sizes)


@cache
def _fields(layout: np.dtype) -> list[PointField]:
    return [
        PointField(name=name, offset=offset, datatype=code, count=1)
        for name, (kind, offset, *_) in (layout.fields or {}).items()
        for code, letters in DATATYPES.items()
        if kind == "<" + letters
    ]
