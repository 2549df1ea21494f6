"""The twin behind the device topics. It owns the clock, and moves on only when its readings have been answered."""

import time

from capsule_nav.magnetics.array_layout import sensor_points
from capsule_nav.nodes import messages, table
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port

# How many cycles the recorder may fall behind. Their messages must fit the topics' depth.
LEAD = 10


def run(port: Port, assignment: Assignment) -> None:
    rig, twin = assignment.job.rig, assignment.job.twin()
    sensors, readings = sensor_points(rig), twin.at_rest()
    cycles, newest_frame, due = 0, 0, 0.0
    port.connect()
    while True:
        port.publish(table.CLOCK, messages.write_clock(twin.time))
        for state in readings.arm:
            port.publish(table.JOINTS, messages.write_arm(state))
        for frame in readings.frames:
            port.publish(table.FIELD, messages.write_frame(frame, sensors))
            newest_frame = messages.stamp_of(frame.time)
        port.publish(table.CYCLE, messages.write_cycle(twin.time, newest_frame))
        for truth in readings.truth:
            port.publish(table.TRUTH, messages.write_truth(truth))

        cycles += 1
        if cycles > LEAD:
            port.next(table.RECORDED)
        command = messages.read_command(port.at(table.COMMAND, messages.stamp_of(twin.time)))
        if assignment.real_time:
            # Time that was lost is not made up.
            now = time.monotonic()
            due = max(due + rig.loop.period, now)
            time.sleep(due - now)
        readings = twin.step(command)
