"""What a viewer such as rviz2 draws. config/view.rviz has a display for each of these topics."""

import array
import math
from collections import deque
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import Point, Vector3
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from capsule_nav.bags import readers, topics
from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.nodes import messages, table
from capsule_nav.nodes.live_coverage import LiveCoverage
from capsule_nav.nodes.port import Port
from capsule_nav.reference import Reference
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import CameraFrame, CapsuleState, Landmark, ScanStatus

# The least time between two messages.
INTERVALS = {topics.CAPSULE_MARKER: 0.039, topics.PREVIEW: 0.09, topics.COVERAGE: 0.49}
PREVIEW_HEIGHT = 240  # at most
TEXT_HEIGHT = 0.012
FLOWN_SPACING, FLOWN_POINTS = 0.002, 3000
PLANNED_POINTS = 1500  # at most
WALL_COLOUR = ColorRGBA(r=0.9, g=0.55, b=0.5, a=0.35)
PATH_COLOUR = ColorRGBA(r=0.2, g=0.5, b=0.9, a=1.0)
FLOWN_COLOUR = ColorRGBA(r=1.0, g=0.8, b=0.1, a=1.0)
FAULT_COLOUR = ColorRGBA(r=1.0, g=0.25, b=0.2, a=1.0)
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
SEEN_RGB, UNSEEN_RGB = 0x30B8A0, 0xE06040


class View:
    def __init__(self, port: Port, job: ScanJob) -> None:
        self._port, self._rig, self._coverage = port, job.rig, LiveCoverage(job)
        self._shown_at = dict.fromkeys(INTERVALS, -math.inf)
        self._reference: Reference | None = None
        self._state: list[str] = []
        self._landmarks: dict[str, Landmark] = {}
        self._flown: deque[Point] = deque(maxlen=FLOWN_POINTS)
        self._last_flown = np.full(3, np.inf)
        wall, vertices = _marker(0.0, Marker.TRIANGLE_LIST, WALL_COLOUR, (1, 1, 1)), _points(job.stomach.vertices)
        wall.points = [vertices[index] for index in job.stomach.faces.ravel()]
        port.publish(topics.STOMACH, wall)
        self._show_progress(0.0, ScanStatus("planning"))

    def show(self, step: Step) -> None:
        now = step.arm[-1].time
        self._coverage.add(step)
        self._landmarks = step.percept.landmarks if step.percept else self._landmarks
        if step.reference is not None and step.reference is not self._reference:
            self._reference, samples = step.reference, step.reference.samples
            path = _marker(now, Marker.LINE_STRIP, PATH_COLOUR, (0.001, 0, 0))
            path.points = _points(samples[:: math.ceil(len(samples) / PLANNED_POINTS), :3])
            self._port.publish(topics.PATH_MARKER, path)
        if step.capsule is not None and self._is_due(topics.CAPSULE_MARKER, now):
            self._show_capsule(step.capsule)
        if step.images and step.images[-1].image.size and self._is_due(topics.PREVIEW, now):
            self._port.publish(topics.PREVIEW, _preview(step.images[-1]))
        if self._is_due(topics.COVERAGE, now) or _state(step.status) != self._state:
            self._show_progress(now, step.status)

    def _is_due(self, topic: topics.Topic, now: float) -> bool:
        due = now - self._shown_at[topic] >= INTERVALS[topic]
        if due:
            self._shown_at[topic] = now
        return due

    def _show_capsule(self, capsule: CapsuleState) -> None:
        size = self._rig.capsule
        body = _marker(capsule.time, Marker.SPHERE, WHITE, (size.length, size.diameter, size.diameter))
        body.pose = messages.pose(capsule.position, capsule.rotation)
        self._port.publish(topics.CAPSULE_MARKER, body)
        if not capsule.lost and math.dist(capsule.position, self._last_flown) >= FLOWN_SPACING:
            self._last_flown = capsule.position
            self._flown.append(messages.xyz(Point, capsule.position))
        if table.HAS_TF:
            from tf2_msgs.msg import TFMessage

            rotation, origin = array_pose(self._rig)
            transforms = [
                messages.transform(capsule.time, readers.CAPSULE_FRAME, capsule.position, capsule.rotation),
                messages.transform(capsule.time, readers.ARRAY_FRAME, origin, rotation),
            ]
            self._port.publish(topics.TF, TFMessage(transforms=transforms))

    def _show_progress(self, now: float, status: ScanStatus) -> None:
        self._coverage.update()
        positions, seen, self._state = self._coverage.points.positions, self._coverage.seen, _state(status)
        colours = np.where(seen, SEEN_RGB, UNSEEN_RGB)
        self._port.publish(topics.COVERAGE, messages.write_coloured(now, positions, colours))
        if len(self._flown) > 1:
            flown = _marker(now, Marker.LINE_STRIP, FLOWN_COLOUR, (0.001, 0, 0))
            flown.points = list(self._flown)
            self._port.publish(topics.FLOWN, flown)
        text = "\n".join([*self._state, f"{seen.mean():.1%} seen"])
        notes = [_note(now, "state", text, positions.max(axis=0), FAULT_COLOUR if status.fault else WHITE)]
        notes += (_note(now, name, name, mark.position, WHITE) for name, mark in self._landmarks.items())
        for goal in (goal for goal in status.goals if goal.point):
            notes.append(_note(now, f"goal {goal.number}", f"goal {goal.number}", goal.point, FLOWN_COLOUR))
            notes[-1].action = Marker.DELETE if goal.is_over else Marker.ADD
        self._port.publish(topics.NOTES, MarkerArray(markers=notes))


def _note(time: float, name: str, text: str, position: Any, colour: ColorRGBA) -> Marker:
    note = _marker(time, Marker.TEXT_VIEW_FACING, colour, (0, 0, TEXT_HEIGHT))
    note.ns, note.text, note.pose.position = name, text, messages.xyz(Point, np.add(position, (0, 0, TEXT_HEIGHT)))
    return note


def _state(status: ScanStatus) -> list[str]:
    goals = (": ".join(filter(None, [f"goal {goal.number} {goal.state}", goal.cause])) for goal in status.goals)
    return [status.phase, *filter(None, [status.fault]), *status.alerts, *goals]


def _preview(frame: CameraFrame) -> Image:
    """Raw, as rviz2 needs a plugin for the compressed frames."""
    shrink = min(PREVIEW_HEIGHT / len(frame.image), 1.0)
    image = cv2.resize(frame.image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    (height, width, _), header = image.shape, messages.header(frame.time, readers.OPTICAL_FRAME)
    data = array.array("B", image.tobytes())
    return Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width, data=data)


def _marker(time: float, kind: int, colour: ColorRGBA, scale: tuple[float, float, float]) -> Marker:
    return Marker(header=messages.header(time), type=kind, color=colour, scale=messages.xyz(Vector3, scale))


def _points(rows: Any) -> list[Point]:
    return [messages.xyz(Point, row) for row in rows]
