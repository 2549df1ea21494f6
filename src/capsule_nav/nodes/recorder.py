"""Writes the run folder and the bag, and publishes what a viewer needs. The only node that sees the truth."""

import time
from contextlib import suppress

from std_msgs.msg import String

from capsule_nav.nodes import messages, table
from capsule_nav.nodes.bag import open_bag
from capsule_nav.nodes.inputs import PlanFollower, next_capsule
from capsule_nav.nodes.lifeline import BEAT, Assignment
from capsule_nav.nodes.port import Port, Stopped
from capsule_nav.nodes.view import View
from capsule_nav.runs.folder import BAG, SUMMARY, RunWriter
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step

_FOR_ROWS = {table.TRUTH, table.JOINTS, table.TRACKING, table.CAPSULE, table.STATUS, table.REFERENCE}


def run(port: Port, assignment: Assignment) -> None:
    folder, job, lifeline = assignment.folder, assignment.job, port.lifeline
    writer = RunWriter(folder, job)
    with open_bag(folder / BAG, port.spec.subscribes) as port.tap:
        port.publish(table.CONFIGURATION, String(data=(folder / SUMMARY).read_text()))
        with suppress(Stopped):
            _record(port, job, writer)
        time.sleep(2 * BEAT)  # for what is still on its way
        port.discard(port.spec.subscribes)
    lifeline.pulse.progress = "Reporting", 0.0
    writer.finish(lifeline.stop.fault if lifeline.stop else None)


def _record(port: Port, job: ScanJob, writer: RunWriter) -> None:
    view, plan = View(port, job), PlanFollower(port)
    only_for_bag = [topic for topic in port.spec.subscribes if topic not in _FOR_ROWS]
    port.connect()
    while True:
        stamp, capsule = next_capsule(port)
        truth = [messages.read_truth(message, job.rig.epm.moment) for message in port.through(table.TRUTH, stamp)]
        arm = list(map(messages.read_arm, port.through(table.JOINTS, stamp)[-len(truth) :]))
        step = Step(truth, arm, capsule, *plan.at(stamp))
        writer.add(step)
        view.show(step)
        port.discard(only_for_bag)
        if step.status.phase == "ended":
            return
        port.publish(table.RECORDED, messages.header(arm[-1].time))
        if step.reference is not None:
            port.lifeline.pulse.progress = "Scanning", arm[-1].time / step.reference.end
