"""The whole loop in one process."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from capsule_nav.control.controller import Controller
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.reference import Reference
from capsule_nav.runs.job import ScanJob
from capsule_nav.signals import ArmState, CameraFrame, CapsuleState, Percept, ScanStatus, TrueState
from capsule_nav.sim.twin import Bench


@dataclass(frozen=True, slots=True)
class Step:
    """One control period, as the run folder records it."""

    truth: list[TrueState]  # empty where there is no simulator
    arm: list[ArmState]  # at the same times
    capsule: CapsuleState | None
    reference: Reference | None
    status: ScanStatus
    percept: Percept | None = None
    images: list[CameraFrame] = field(default_factory=list)


def fly(
    job: ScanJob, bench: Bench | None = None, planner: ScanPlanner | None = None, controller: Controller | None = None
) -> Iterator[Step]:
    """Yields every control period until the scan has ended. The parts that are not given are the job's own."""
    bench, controller = bench or job.twin(), controller or job.controller()
    sensing, servo, supervisor = job.sensing(), job.servo(), job.supervisor()
    readings = bench.at_rest()
    with closing(planner or job.planner()) as planner:
        while True:
            arm = readings.arm[-1]
            capsule, percept = sensing.update(readings.arm, readings.frames, readings.images)
            if supervisor.fault:
                planner.stop(supervisor.fault)
            planner.update(capsule, arm, percept)
            recent = readings.arm[-len(readings.truth) :]
            yield Step(readings.truth, recent, capsule, planner.reference, planner.status, percept, readings.images)
            if planner.status.phase == "ended":
                return
            if percept is not None:
                for part in (controller, servo, supervisor):
                    part.register(percept.registration)
            wanted = servo.update(controller.update(capsule, arm, planner.reference, planner.status), arm)
            command = supervisor.update(wanted, arm, arm.time, capsule)
            controller.note_sent(command)
            controller.learn()
            readings = bench.step(command)
