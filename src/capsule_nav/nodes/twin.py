"""A simulator behind the device topics. It owns the clock, and moves on only when its readings have been answered."""

import time
from contextlib import nullcontext

from capsule_nav.bags import readers, topics
from capsule_nav.magnetics.array_layout import sensor_points
from capsule_nav.nodes import messages
from capsule_nav.nodes.drivers import publish_image
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.runs.gazebo import gazebo_bench

# How many cycles the recorder may fall behind. Their messages must fit the topics' depth.
LEAD = 10


def run(port: Port, assignment: Assignment) -> None:
    job, rig = assignment.job, assignment.job.rig
    with gazebo_bench(job) if job.backend == "gazebo" else nullcontext(job.twin()) as bench:
        sensors, readings = sensor_points(rig), bench.at_rest()
        cycles, newest_frame, newest_image, due = 0, 0, 0, 0.0
        port.connect()
        while True:
            port.publish(topics.CLOCK, messages.write_clock(bench.time))
            for state in readings.arm:
                port.publish(topics.JOINTS, messages.write_arm(state))
            for frame in readings.frames:
                port.publish(topics.FIELD, messages.write_frame(frame, sensors))
                newest_frame = readers.stamp_of(frame.time)
            port.publish(topics.CYCLE, messages.write_cycle(bench.time, newest_frame))
            for image in readings.images:
                publish_image(port, rig, image)
                newest_image = readers.stamp_of(image.time)
            port.publish(topics.CAMERA_CYCLE, messages.write_cycle(bench.time, newest_image, readers.OPTICAL_FRAME))
            for truth in readings.truth:
                port.publish(topics.TRUTH, messages.write_truth(truth))

            cycles += 1
            if cycles > LEAD:
                port.next(topics.RECORDED)
            command = readers.read_command(port.at(topics.COMMAND, readers.stamp_of(bench.time)))
            if assignment.real_time:
                # Time that was lost is not made up.
                now = time.monotonic()
                due = max(due + rig.loop.period, now)
                time.sleep(due - now)
            readings = bench.step(command)
