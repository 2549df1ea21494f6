"""The control chain up to the supervisor. Each node waits for the inputs of a cycle, and answers with its stamp."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from capsule_nav.bags import readers, topics
from capsule_nav.devices.robot_link import HOST_LATENCY
from capsule_nav.nodes import messages
from capsule_nav.nodes.inputs import PerceptFollower, PlanFollower, arm_at, lull, next_capsule
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.signals import EpmTwist, JointCommand

OVERDUE = 1.5  # periods, after which a cycle runs without the array

Cycle = tuple[list[Any], list[Any]]  # its joint states and array frames


def localization(port: Port, assignment: Assignment) -> None:
    localizer, percepts = assignment.job.localizer(), PerceptFollower(port)
    port.connect()
    for joints, frames in _live_cycles(port, assignment.job.rig.loop.period) if port.live else _simulated_cycles(port):
        arm = list(map(readers.read_arm, joints))
        capsule = localizer.update(arm, list(map(readers.read_frame, frames)))
        if capsule is not None:
            port.publish(topics.CAPSULE, messages.write_odometry(capsule))
        port.publish(topics.TRACKING, messages.write_tracking(arm[-1].time, capsule))
        if percept := percepts.at(readers.stamp_of(arm[-1].time)):
            localizer.register(percept.registration)


def _simulated_cycles(port: Port) -> Iterator[Cycle]:
    while True:
        cycle = port.next(topics.CYCLE)
        joints = port.through(topics.JOINTS, readers.nanoseconds(cycle.header.stamp))
        yield joints, port.through(topics.FIELD, readers.nanoseconds(cycle.time_ref))


def _live_cycles(port: Port, period: float) -> Iterator[Cycle]:
    newest_frame = 0
    while True:
        if port.wait(topics.ARRIVAL, OVERDUE * period):
            frames = port.through(topics.FIELD, readers.nanoseconds(port.newest(topics.ARRIVAL).time_ref))
        else:
            frames = port.arrived(topics.FIELD)
        port.wait(topics.JOINTS)
        joints = port.arrived(topics.JOINTS)
        yield joints, frames
        newest_frame = readers.nanoseconds(frames[-1].header.stamp) if frames else newest_frame
        port.publish(topics.CYCLE, messages.write_cycle(readers.time_of(joints[-1]), newest_frame))


def controller(port: Port, assignment: Assignment) -> None:
    controller, plan, percepts = assignment.job.controller(), PlanFollower(port), PerceptFollower(port)

    def note_sent() -> None:
        for sent in map(readers.read_command, port.arrived(topics.SENT)):
            controller.note_sent(JointCommand(sent.time - HOST_LATENCY, sent.speeds))

    port.connect()
    while True:
        stamp, capsule = next_capsule(port)
        arm, (reference, status) = arm_at(port, stamp), plan.at(stamp)
        if percept := percepts.at(stamp):
            controller.register(percept.registration)
        if port.live:
            note_sent()
            still = EpmTwist(arm.time, np.zeros(3), np.zeros(3))
            twist = still if reference is None else controller.update(capsule, arm, reference, status)
            port.publish(topics.TWIST, messages.write_twist(twist))
            controller.learn()
            if now := lull(port, topics.TRACKING):
                plan.at(now)
                percepts.at(now)
                note_sent()
        elif status.phase != "ended":
            port.publish(topics.TWIST, messages.write_twist(controller.update(capsule, arm, reference, status)))
            controller.learn()
            controller.note_sent(readers.read_command(port.at(topics.COMMAND, stamp)))


def arm(port: Port, assignment: Assignment) -> None:
    servo, percepts = assignment.job.servo(), PerceptFollower(port)
    port.connect()
    while True:
        message = port.upcoming(topics.TWIST)
        stamp = readers.nanoseconds(message.header.stamp)
        if percept := percepts.at(stamp):
            servo.register(percept.registration)
        wanted = servo.update(readers.read_twist(message), arm_at(port, stamp))
        port.publish(topics.WANTED, messages.write_command(wanted))
        if now := lull(port, topics.TWIST):
            percepts.at(now)
