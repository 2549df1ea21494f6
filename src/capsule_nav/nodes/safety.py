"""The last node before the arm: the safety supervisor, with the state of the operation and the operator's controls."""

import math
import time
from contextlib import suppress
from typing import Any

from capsule_nav.bags import readers, topics
from capsule_nav.nodes import messages
from capsule_nav.nodes.diagnostics import Diagnostics
from capsule_nav.nodes.drivers import HALTING
from capsule_nav.nodes.inputs import CapsuleFollower, PerceptFollower, arm_at
from capsule_nav.nodes.lifeline import INTERRUPTED, Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.nodes.services import Services
from capsule_nav.safety.arming import plan_arming
from capsule_nav.safety.joystick import Joystick
from capsule_nav.safety.move import Move
from capsule_nav.safety.operation import FLYING, Operation, Refused
from capsule_nav.signals import ArmState, CapsuleState, ScanStatus

POLL = 0.005
OVERDUE = 1.4  # periods without a command, after which the supervisor runs all the same
ARMING_PATIENCE = 5.0  # s for which a scan with no operator tries to arm
PLANNER_PATIENCE = 30  # time-outs: the reference flies on without it, but pause and abort would go unheard
WARM_UP = 5  # commands that the driver has sent, by when the arm's readings are fresh again


def run(port: Port, assignment: Assignment) -> None:
    node = _Live(port, assignment) if port.live else _Guard(port, assignment)
    port.connect()
    node.run(Services(port.node))


class _Guard:
    """In lockstep. The scan is armed and started from the beginning."""

    def __init__(self, port: Port, assignment: Assignment) -> None:
        self.port, self.assignment, job = port, assignment, assignment.job
        self.supervisor, self.operation = job.supervisor(), Operation()
        self.capsules, self.percepts = CapsuleFollower(port), PerceptFollower(port)
        self.capsule: CapsuleState | None = None
        self.status, self.status_time, self.warnings = ScanStatus("planning"), 0.0, list[str]()
        self._joystick, self._diagnostics, self._requests = (
            Joystick(job.rig, job.profile),
            Diagnostics(port),
            list[str](),
        )

    def run(self, services: Services) -> None:
        port, self.operation.state = self.port, "scanning"
        while True:
            message = port.next(topics.WANTED)
            stamp = readers.nanoseconds(message.header.stamp)
            arm = arm_at(port, stamp)
            self.take_in(stamp)
            command = self.supervisor.update(readers.read_command(message), arm, arm.time, self.capsule)
            port.publish(topics.COMMAND, messages.write_command(command))
            services.answer(self.request)
            self.announce(arm.time)

    def request(self, name: str) -> str:
        if name == "reset" and not self.assignment.operated:
            raise Refused("cannot reset: this scan has no operator, and ends after a fault")
        self.operation.request(name)
        self._requests.append(name)
        return f"{self.assignment.job.backend}: {self.operation.state}"

    def take_in(self, stamp: int) -> None:
        self.capsule = self.capsules.at(stamp)
        if percept := self.percepts.at(stamp):
            self.supervisor.register(percept.registration)
        if message := self.port.current(topics.STATUS, stamp):
            self.status, self.status_time = readers.read_status(message)[0], readers.time_of(message)

    def announce(self, now: float) -> None:
        operation, tripped = self.operation, self.supervisor.fault
        for joy in self.port.arrived(topics.JOY):
            # By its own stamp, on the system's clock, so that a recording steers nothing.
            age = (time.time_ns() - readers.nanoseconds(joy.header.stamp)) / 1e9
            self._joystick.update(time.monotonic() - age, joy.axes, joy.buttons)
        steering = self.capsule and self._joystick.steering(self.capsule.heading, time.monotonic())
        operation.dead_man(steering is not None)
        if tripped:
            operation.trip(operation.fault or self.status.fault or tripped)
        operation.follow(self.status)
        values: dict[str, Any] = {
            "state": operation.state,
            "fault": operation.fault,
            "retreat": tripped,
            "requests": self._requests,
        }
        values["steering"] = steering if operation.state == "manual" else None
        alerts = [*self.status.alerts, *self.warnings]
        level = messages.ERROR if operation.fault else messages.WARN if alerts else messages.OK
        self.port.publish(topics.OPERATION, messages.diagnostics(now, "safety", operation.state, level, values))
        text = "; ".join([operation.fault or operation.state, *alerts])
        self._diagnostics.say(now, level, text, state=operation.state, offered=operation.offered)


class _Live(_Guard):
    """On the wall clock. It has its own timer, and publishes no command until it is asked to arm."""

    def __init__(self, port: Port, assignment: Assignment) -> None:
        super().__init__(port, assignment)
        self._arm: ArmState | None = None
        self._move: Move | None = None
        self._sent, self._released = 0, False

    def run(self, services: Services) -> None:
        port, period, began = self.port, self.assignment.job.rig.loop.period, time.monotonic()
        ran_at = -math.inf
        while True:
            due = ran_at + (period if self.supervisor.retreating else OVERDUE * period)
            if not (port.wait(topics.WANTED, POLL) or port.lifeline.orders or time.monotonic() >= due):
                self.take_in(readers.stamp_of(time.monotonic()))  # so that the next cycle has less to read
                continue
            self._follow_orders()
            ran_at = self._cycle()
            self.announce(ran_at)
            self._tell_the_command()
            services.answer(self.request)
            if not self.assignment.operated:
                self._operate(patient=ran_at < began + ARMING_PATIENCE)

    def request(self, name: str) -> str:
        job = self.assignment.job
        if self._released:
            raise Refused(f"cannot {name}: the nodes are starting anew")
        self.operation.check(name)
        if name == "arm":
            if self._arm is None:
                raise Refused("cannot arm: the robot has sent no state yet")
            self._move = plan_arming(job.flown_rig, job.stomach.vertices, self._arm, self.capsule)
        answer = super().request(name)
        if self.operation.state == "idle":
            self._released = True
            self.supervisor.rest()
        return answer

    def _follow_orders(self) -> None:
        orders = self.port.lifeline.orders
        while orders:
            order = orders.popleft()
            if order.verb == "trip":
                self.supervisor.trip(order.name)
            elif order.verb == "warn":
                self.warnings.append(order.name)
            else:
                with suppress(Refused):
                    self.request(order.name)

    def _cycle(self) -> float:
        port, supervisor, state = self.port, self.supervisor, self.operation.state
        wanted, joints = port.newest(topics.WANTED), port.newest(topics.JOINTS)
        self._arm = readers.read_arm(joints) if joints else self._arm
        self.take_in(readers.stamp_of(time.monotonic()))
        self._sent += port.wait(topics.SENT, 0.0)
        port.discard([topics.SENT])
        now, command, flying = time.monotonic(), None, False
        if state == "arming" and self._move and self._arm and self._sent >= WARM_UP and not supervisor.fault:
            command = self._move.update(self._arm)
            if self._move.done:
                command = None
                supervisor.rest()
                self.operation.arrived()
        elif self.status.phase == "ended":
            supervisor.rest()
        elif self.status.phase == "retreating":
            supervisor.trip(self.status.fault or "retreating")
        elif flying := self.status.phase != "planning" and state in (*FLYING, "landing", "faulted"):
            command = readers.read_command(wanted) if wanted else None
        if flying and self.capsule and self.capsule.lost:
            supervisor.trip("capsule-lost")
        if flying and now > self.status_time + PLANNER_PATIENCE * self.assignment.job.rig.safety.stale_after:
            supervisor.trip("planner-silent")
        sent = supervisor.update(command, self._arm, now, self.capsule, transit=state == "arming")
        if self._move is not None:
            label = self.assignment.token + (HALTING if supervisor.fault else "")
            port.publish(topics.COMMAND, messages.write_command(sent, label, now))
        return now

    def _operate(self, patient: bool) -> None:
        try:
            if self.operation.state == "idle" and not self._released:
                self.request("arm")
            elif self.operation.state == "armed":
                self.request("start")
        except Refused as refusal:
            if not patient:
                self.port.lifeline.report("arming-refused", str(refusal))

    def _tell_the_command(self) -> None:
        lifeline, supervisor, operation = self.port.lifeline, self.supervisor, self.operation
        settled = self._released or (not supervisor.retreating if supervisor.fault else self.status.phase == "ended")
        operation.retreating = not settled
        notes: dict[str, Any] = {"state": operation.state, "settled": settled, "released": self._released}
        notes["landing_for"] = None if supervisor.fault else self.status.fault
        if not notes.items() <= lifeline.pulse.notes.items():
            lifeline.note(**notes)
        for fault in (self.status.fault, supervisor.fault):
            if fault and fault != INTERRUPTED:
                lifeline.report(fault)
