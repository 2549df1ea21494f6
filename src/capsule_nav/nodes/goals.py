"""Takes goals off their topic, checks their stamps and frames, and answers each."""

import time

import numpy as np
from std_msgs.msg import Header

from capsule_nav.bags import readers
from capsule_nav.bags.topics import GOAL, GOAL_ANSWER
from capsule_nav.errors import InputError
from capsule_nav.nodes import messages
from capsule_nav.nodes.port import Port
from capsule_nav.planning.goals import Goal, described, goal_at, goal_frames
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.runs.job import ScanJob
from capsule_nav.signals import ScanStatus
from capsule_nav.vectors import Array

FRESH = 2.0  # s either side of the clock within which a goal's stamp must lie


class GoalDesk:
    """In the planner's node. Every goal gets one answer, which has the goal's own header."""

    def __init__(self, port: Port, job: ScanJob) -> None:
        self._port, self._backend, self._frames = port, job.backend, goal_frames(job.rig, job.from_file)
        self._unanswered: dict[int, Header] = {}
        self._last_stamp = 0

    def turn_away(self, cause: str) -> None:
        """While there is no planner to take them."""
        for message in self._port.arrived(GOAL):
            self._answer(message.header, cause)

    def pass_on(self, planner: ScanPlanner, stamp: int, hindrance: str | None) -> None:
        """`stamp` is the cycle's. With a `hindrance` every goal is refused."""
        for message in self._port.arrived(GOAL):
            point = np.array([message.point.x, message.point.y, message.point.z])
            goal = hindrance or self._checked(point, message.header, stamp)
            if isinstance(goal, str):
                number = planner.refuse_goal(described(point, message.header.frame_id), goal)
            else:
                number = planner.go_to(goal)
            self._unanswered[number] = message.header

    def answer(self, status: ScanStatus) -> None:
        for goal in status.goals:
            if goal.state != "planning" and (header := self._unanswered.pop(goal.number, None)):
                self._answer(header, goal.cause, goal.number)

    def _checked(self, point: Array, header: Header, cycle: int) -> Goal | str:
        """The goal, or why it is refused. Viewers of a lockstep scan may stamp with either clock."""
        stamp = readers.nanoseconds(header.stamp)
        age = min((time.time_ns() - stamp, *([] if self._port.live else [cycle - stamp])), key=abs) / 1e9
        if not stamp:
            return "it has no stamp; give it the present time"
        if abs(age) > FRESH:
            return f"its stamp is {abs(age):.1f} s {'old' if age > 0 else 'ahead'}, and at most {FRESH:.0f} will do"
        if stamp == self._last_stamp:
            return "it repeats the last goal's stamp"
        self._last_stamp = stamp
        try:
            return goal_at(point, header.frame_id, self._frames)
        except InputError as refusal:
            return str(refusal)

    def _answer(self, header: Header, refusal: str | None, number: int | None = None) -> None:
        text = f"the goal is refused: {refusal}" if refusal else f"{self._backend}: flying to goal {number}"
        answer = messages.diagnostics(0.0, "goal", text, messages.ERROR if refusal else messages.OK, {"number": number})
        answer.header = header
        self._port.publish(GOAL_ANSWER, answer)
        if refusal:
            self._port.node.get_logger().warning(text)
