"""What a viewer such as rviz2 draws: the wall, the planned path, the capsule as estimated, and its frames."""

import math
from typing import Any

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.nodes import messages, table
from capsule_nav.nodes.port import Port
from capsule_nav.reference import Reference
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import CapsuleState

INTERVAL = 0.039  # between poses of the capsule: up to 25 a second
WALL_COLOUR = ColorRGBA(r=0.9, g=0.55, b=0.5, a=0.35)
PATH_COLOUR = ColorRGBA(r=0.2, g=0.5, b=0.9, a=1.0)
CAPSULE_COLOUR = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)


class View:
    def __init__(self, port: Port, job: ScanJob) -> None:
        self._port, self._rig, self._shown_at = port, job.rig, -math.inf
        self._reference: Reference | None = None
        wall, vertices = _marker(0.0, Marker.TRIANGLE_LIST, WALL_COLOUR, (1, 1, 1)), _points(job.stomach.vertices)
        wall.points = [vertices[index] for index in job.stomach.faces.ravel()]
        port.publish(table.STOMACH, wall)

    def show(self, step: Step) -> None:
        now = step.arm[-1].time
        if step.reference is not None and step.reference is not self._reference:
            self._reference = step.reference
            path = _marker(now, Marker.LINE_STRIP, PATH_COLOUR, (0.001, 0, 0))
            path.points = _points(step.reference.samples[:, :3])
            self._port.publish(table.PATH_MARKER, path)
        if step.capsule is not None and now - self._shown_at >= INTERVAL:
            self._shown_at = now
            self._show_capsule(step.capsule)

    def _show_capsule(self, capsule: CapsuleState) -> None:
        size = self._rig.capsule
        body = _marker(capsule.time, Marker.SPHERE, CAPSULE_COLOUR, (size.length, size.diameter, size.diameter))
        body.pose = messages.pose(capsule.position, capsule.rotation)
        self._port.publish(table.CAPSULE_MARKER, body)
        if table.HAS_TF:
            from tf2_msgs.msg import TFMessage

            rotation, origin = array_pose(self._rig)
            transforms = [
                messages.transform(capsule.time, messages.CAPSULE_FRAME, capsule.position, capsule.rotation),
                messages.transform(capsule.time, messages.ARRAY_FRAME, origin, rotation),
            ]
            self._port.publish(table.TF, TFMessage(transforms=transforms))


def _marker(time: float, kind: int, colour: ColorRGBA, scale: tuple[float, float, float]) -> Marker:
    return Marker(header=messages.header(time), type=kind, color=colour, scale=messages.xyz(Vector3, scale))


def _points(rows: Any) -> list[Point]:
    return [messages.xyz(Point, row) for row in rows]
