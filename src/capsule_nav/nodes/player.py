"""A bag behind the device topics, with the plan that it recorded. Its graph has no node that could command an arm."""

import sys
import time
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

from sensor_msgs.msg import CompressedImage

from capsule_nav.bags import readers, topics
from capsule_nav.bags.cycles import Cycle
from capsule_nav.bags.opening import RecordedScan
from capsule_nav.magnetics.array_layout import sensor_points
from capsule_nav.nodes import messages
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.nodes.table import END_OF_BAG
from capsule_nav.nodes.twin import LEAD
from capsule_nav.optics import camera_model
from capsule_nav.signals import ArmState, ArrayFrame

BEFORE_START = 30  # readings of each sensor that are played from before the scan's start
LONGEST_PAUSE = 1.0  # s, for a gap in the bag


def run(port: Port, assignment: Assignment) -> None:
    """Stamps are simulated time, whatever clock the bag had."""
    scan: RecordedScan = assignment.source
    rig, known = scan.job.rig, scan.notes()
    sensors, newest_frame, newest_image = sensor_points(rig), 0, 0
    reference, references, due = None, 0, 0.0
    port.connect()
    for count, (cycle, following) in enumerate(pairwise(chain(_from_the_start(scan), [None]))):
        assert cycle is not None
        now, status = cycle.arm[-1].time, cycle.status
        if following is None:
            status = replace(status, phase="ended") if scan.ends_unannounced else status
            sys.stderr.writelines(f"warning: {note}\n" for note in scan.notes() if note not in known)

        port.publish(topics.CLOCK, messages.write_clock(now))
        for state in cycle.arm:
            port.publish(topics.JOINTS, messages.write_arm(state))
        for frame in cycle.frames:
            port.publish(topics.FIELD, messages.write_frame(frame, sensors))
            newest_frame = readers.stamp_of(frame.time)
        port.publish(topics.CYCLE, messages.write_cycle(now, newest_frame))
        for image in cycle.images[-1:]:
            header, data = messages.header(image.time, readers.OPTICAL_FRAME), image.message.data.tobytes()
            port.publish(
                topics.IMAGE, CompressedImage(header=header, format=image.message.format, data=array("B", data))
            )
            port.publish(topics.CAMERA_INFO, messages.write_camera_info(image.time, camera_model(rig)))
            newest_image = readers.stamp_of(image.time)
        source = readers.OPTICAL_FRAME if following else END_OF_BAG
        port.publish(topics.CAMERA_CYCLE, messages.write_cycle(now, newest_image, source))
        if cycle.reference is not None and cycle.reference is not reference:
            reference, references = cycle.reference, references + 1
            port.publish(topics.SAMPLES, messages.write_samples(reference))
        port.publish(topics.STATUS, messages.write_status(now, status, references))

        if count >= LEAD:
            port.next(topics.RECORDED)
        if assignment.real_time and following:
            due = max(due + min(following.arm[-1].time - now, LONGEST_PAUSE), time.monotonic())
            port.idle(due - time.monotonic())
    port.idle()


def _from_the_start(scan: RecordedScan) -> Iterator[Cycle]:
    """A real bench may wait for minutes before its scan starts. The first cycle has the last of those readings."""
    cycles, arm, frames = iter(scan.cycles()), list[ArmState](), list[ArrayFrame]()
    for cycle in cycles:
        arm, frames = (arm + cycle.arm)[-BEFORE_START:], (frames + cycle.frames)[-BEFORE_START:]
        if arm[-1].time >= 0:
            yield replace(cycle, arm=arm, frames=frames)
            break
    yield from cycles
