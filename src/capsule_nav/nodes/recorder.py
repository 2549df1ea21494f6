"""Writes the run folder and the bag, and publishes what a viewer needs. The only node that sees the truth."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from std_msgs.msg import String

from capsule_nav.bags import readers, topics
from capsule_nav.bags.manifest import manifest_text
from capsule_nav.bags.recording import Recording
from capsule_nav.bags.steps import Resampler, carried_to
from capsule_nav.nodes import latency, messages
from capsule_nav.nodes.inputs import CapsuleFollower, PerceptFollower, PlanFollower, next_capsule
from capsule_nav.nodes.lifeline import BEAT, Assignment, Stop
from capsule_nav.nodes.port import Port, Stopped
from capsule_nav.nodes.table import END_OF_BAG
from capsule_nav.nodes.view import View
from capsule_nav.runs.folder import BAG, SUMMARY, RunWriter, read_summary
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step

LAG = 0.15  # s for which a period's messages are given time to arrive, on the wall clock
HISTORY = 2 * 10**9  # ns of readings that are kept while the scan has not begun
_FOR_STEPS = {
    topics.TRUTH,
    topics.TRACKING,
    topics.CAPSULE,
    topics.STATUS,
    topics.SAMPLES,
    topics.PERCEPT,
    topics.IMAGE,
}


def run(port: Port, assignment: Assignment) -> None:
    folder, job, lifeline = assignment.folder, assignment.job, port.lifeline
    writer, figures, notes = RunWriter(folder, job), dict[str, Any](), set[str]()
    earlier_notes = read_summary(folder).get("notes", [])
    with Recording(folder / BAG, port.spec.subscribes) as bag, suppress(Stopped):
        port.tap = bag
        port.connect()
        port.publish(topics.CONFIGURATION, String(data=(folder / SUMMARY).read_text()))
        port.publish(topics.MANIFEST, String(data=manifest_text(job)))
        view = View(port, job)
        with suppress(Stopped):
            for step in _live_steps(port, job, figures) if port.live else _simulated_steps(port, job):
                try:
                    writer.add(step)
                except OSError as error:
                    notes.add(f"The trajectory has gaps: {error.strerror}.")
                view.show(step)
                if step.reference is not None:
                    lifeline.pulse.progress = "Scanning", step.arm[-1].time / step.reference.end
        time.sleep(2 * BEAT)  # for what is still on its way
        port.discard(port.spec.subscribes)
    lifeline.pulse.progress = "Reporting", 0.0
    stop = lifeline.stop or Stop()
    if troubles := sorted(filter(None, [*notes, bag.trouble])):
        figures["notes"] = [*earlier_notes, *troubles]
    writer.finish(stop.fault, figures | stop.figures)


def _simulated_steps(port: Port, job: ScanJob) -> Iterator[Step]:
    plan, percepts = PlanFollower(port), PerceptFollower(port)
    only_for_bag = set(port.spec.subscribes) - _FOR_STEPS - {topics.JOINTS, topics.CAMERA_CYCLE, topics.PERCEPT_CYCLE}
    while True:
        stamp, capsule = next_capsule(port)
        poses = port.through(topics.TRUTH, stamp) if topics.TRUTH in port.spec.subscribes else []
        truth = [readers.read_truth(message, job.rig.epm.moment) for message in poses]
        arm = [state for state in map(readers.read_arm, port.through(topics.JOINTS, stamp)) if state.time >= 0]
        camera = port.at(topics.CAMERA_CYCLE, stamp)
        images = port.through(topics.IMAGE, readers.nanoseconds(camera.time_ref))
        reference, status = plan.at(stamp)
        yield Step(truth, arm, capsule, reference, status, percepts.at(stamp), list(map(readers.read_image, images)))
        port.discard(only_for_bag)
        if status.phase == "ended" or camera.source == END_OF_BAG:
            return
        port.publish(topics.RECORDED, messages.header(arm[-1].time))


def _live_steps(port: Port, job: ScanJob, figures: dict[str, Any]) -> Iterator[Step]:
    """They follow the arm's readings, so that they go on when the control loop has broken."""
    while not port.wait(topics.ZERO, BEAT):
        port.discard(
            set(port.spec.subscribes) - {topics.ZERO, topics.SAMPLES}, readers.stamp_of(time.monotonic()) - HISTORY
        )
    zero, has_truth = readers.nanoseconds(port.next(topics.ZERO).stamp), topics.TRUTH in port.spec.subscribes
    joints, period = topics.TRUE_JOINTS if has_truth else topics.JOINTS, job.rig.loop.period
    only_for_bag = set(port.spec.subscribes) - _FOR_STEPS - {joints, *latency.TOPICS}
    capsules, plan, percepts = CapsuleFollower(port), PlanFollower(port), PerceptFollower(port)
    rows, delays, finished, stopped = Resampler(period, has_truth), latency.Latency(zero), False, False
    port.discard([topics.IMAGE], zero)
    with readers.counting_from(zero):
        while not stopped:
            stopped = port.lifeline.stop is not None
            time.sleep(BEAT)
            delays.take(port)
            port.discard(port.spec.subscribes, -1)
            port.discard(only_for_bag)
            rows.arm += map(readers.read_arm, port.arrived(joints))
            if has_truth:
                rows.truth += (readers.read_truth(each, job.rig.epm.moment) for each in port.arrived(topics.TRUTH))
            for truth, arm in rows.periods(0.0 if stopped else LAG):
                now, stamp = arm[-1].time, readers.stamp_of(arm[-1].time)
                capsule, (reference, status) = capsules.at(stamp), plan.at(stamp)
                images = list(map(readers.read_image, port.arrived(topics.IMAGE, stamp)))
                capsule = capsule and carried_to(capsule, now, 2 * period)
                if not finished:
                    yield Step(truth, arm, capsule, reference, status, percepts.at(stamp), images)
                finished = status.phase == "ended" and not status.fault
    figures["latency"] = delays.summary()
