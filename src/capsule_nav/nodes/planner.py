"""The planner's node. On the wall clock it begins the scan's clock, once it has a plan and the operator's start."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from capsule_nav.bags import readers, topics
from capsule_nav.nodes import messages
from capsule_nav.nodes.goals import GoalDesk
from capsule_nav.nodes.inputs import PerceptFollower, arm_at, next_capsule
from capsule_nav.nodes.lifeline import INTERRUPTED, Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.reference import Reference
from capsule_nav.safety.operation import FLYING, goal_hindrance
from capsule_nav.signals import ArmState, CapsuleState, Percept

STARTED = (*FLYING, "landing")
SETTLING = 0.2  # s between the arm's arrival and the readings that are planned on
MOVED = 0.003  # a capsule that has moved this far while the scan waited needs a new plan


def run(port: Port, assignment: Assignment) -> None:
    node = _PlannerNode(port, assignment)
    port.connect()
    if not port.live:
        node.fly(node.new_planner())
    planner, zero = node.get_ready()
    port.lifeline.note(zero=readers.time_at(zero))
    with readers.counting_from(zero):
        port.publish(topics.ZERO, messages.header(0.0))
        node.fly(planner)


class _PlannerNode:
    def __init__(self, port: Port, assignment: Assignment) -> None:
        self._port, self._assignment, self._percepts = port, assignment, PerceptFollower(port)
        self._operation: dict[str, Any] = dict.fromkeys(("fault", "retreat", "steering"))
        self._operation |= {"state": "idle" if port.live else "scanning", "requests": []}
        self._goals, self._obeyed, self._references = GoalDesk(port, assignment.job), 0, 0

    def new_planner(self) -> ScanPlanner:
        def report(share: float) -> None:
            self._port.lifeline.pulse.progress = "Planning", share

        return self._assignment.job.planner(report, self._assignment.first_pass)

    def get_ready(self) -> tuple[ScanPlanner, int]:
        """Plans while the arm is armed and still, as if that were at time zero. Returns the stamp that then is."""
        self._wait_for("armed", *STARTED)
        self._port.idle(SETTLING)
        while True:
            _, capsule, arm, percept = self._next_cycle()
            planner, now = self.new_planner(), arm.time
            percept = percept and replace(percept, time=min(percept.time - now, 0.0))
            planner.update(capsule and replace(capsule, time=0.0), replace(arm, time=0.0), percept)
            self._port.lifeline.note(planned=True)
            stamp, later, _, _ = self._next_cycle() if planner.status.fault else self._wait_for(*STARTED)
            if not (capsule and later) or planner.status.fault or math.dist(capsule.position, later.position) < MOVED:
                self._percepts = PerceptFollower(self._port)  # its percept is on the old clock
                return planner, stamp

    def fly(self, planner: ScanPlanner) -> None:
        port, published = self._port, None
        while True:
            stamp, capsule, arm, percept = self._next_cycle()
            if self._operation["retreat"] == INTERRUPTED:
                port.idle()  # Ctrl-C is no fault, and the planner would soon find one
            self._goals.pass_on(planner, stamp, self._hindrance())  # first, so that a pause cancels them
            self._obey(planner)
            planner.update(capsule, arm, percept)
            self._goals.answer(planner.status)
            reference: Reference | None = None if planner.reference is published else planner.reference
            if reference is not None:
                published, self._references = reference, self._references + 1
                port.publish(topics.SAMPLES, messages.write_samples(reference))
            port.publish(topics.STATUS, messages.write_status(arm.time, planner.status, self._references))
            if reference is not None:
                port.publish(topics.REFERENCE, messages.write_reference(reference))
            if not port.live:
                self._operation = readers.read_values(port.at(topics.OPERATION, stamp))

    def _next_cycle(self) -> tuple[int, CapsuleState | None, ArmState, Percept | None]:
        port = self._port
        stamp, capsule = next_capsule(port)
        if port.live and (message := port.newest(topics.OPERATION)):
            self._operation = readers.read_values(message)
        return stamp, capsule, arm_at(port, stamp), self._percepts.at(stamp)

    def _wait_for(self, *states: str) -> tuple[int, CapsuleState | None, ArmState, Percept | None]:
        while True:
            cycle = self._next_cycle()
            self._goals.turn_away(self._hindrance() or "the scan is still being planned")
            if self._operation["state"] in states:
                return cycle

    def _hindrance(self) -> str | None:
        return goal_hindrance(self._operation["state"], self._operation["fault"])

    def _obey(self, planner: ScanPlanner) -> None:
        operation = self._operation
        actions = {"pause": planner.pause, "resume": planner.resume, "abort": planner.abort}
        for request in operation["requests"][self._obeyed :]:
            actions.get(request, lambda: None)()
        self._obeyed = len(operation["requests"])
        if steering := operation["steering"]:
            planner.steer(np.array(steering[0]), *steering[1:])
        if operation["retreat"]:
            planner.stop(operation["retreat"])
