"""The nodes that every back end shares. Each waits for all the inputs of a cycle, and answers with its stamp."""

from capsule_nav.nodes import messages, table
from capsule_nav.nodes.inputs import PlanFollower, next_capsule
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port


def localization(port: Port, assignment: Assignment) -> None:
    localizer = assignment.job.localizer()
    port.connect()
    while True:
        cycle = port.next(table.CYCLE)
        joints = port.through(table.JOINTS, messages.nanoseconds(cycle.header.stamp))
        frames = port.through(table.FIELD, messages.nanoseconds(cycle.time_ref))
        capsule = localizer.update(list(map(messages.read_arm, joints)), list(map(messages.read_frame, frames)))
        if capsule is not None:
            port.publish(table.CAPSULE, messages.write_odometry(capsule))
        port.publish(table.TRACKING, messages.write_tracking(messages.time_of(cycle), capsule))


def planner(port: Port, assignment: Assignment) -> None:
    def report(share: float) -> None:
        port.lifeline.pulse.progress = "Planning", share

    planner, references = assignment.job.planner(report), 0
    port.connect()
    while True:
        stamp, capsule = next_capsule(port)
        arm = messages.read_arm(port.at(table.JOINTS, stamp))
        if (reference := planner.update(capsule, arm)) is not None:
            port.publish(table.REFERENCE, messages.write_reference(reference))
            references += 1
        port.publish(table.STATUS, messages.write_status(arm.time, planner.status, references))


def controller(port: Port, assignment: Assignment) -> None:
    controller, plan = assignment.job.controller(), PlanFollower(port)
    port.connect()
    while True:
        stamp, capsule = next_capsule(port)
        arm = messages.read_arm(port.at(table.JOINTS, stamp))
        reference, status = plan.at(stamp)
        if status.phase != "ended":
            port.publish(table.TWIST, messages.write_twist(controller.update(capsule, arm, reference, status)))
            controller.note_sent(messages.read_command(port.at(table.COMMAND, stamp)))


def arm(port: Port, assignment: Assignment) -> None:
    servo = assignment.job.servo()
    port.connect()
    while True:
        twist = messages.read_twist(port.next(table.TWIST))
        state = messages.read_arm(port.at(table.JOINTS, messages.stamp_of(twist.time)))
        port.publish(table.COMMAND, messages.write_command(servo.update(twist, state)))
