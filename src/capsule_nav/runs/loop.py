"""The whole loop in one process."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsule_nav.arm.servo import Servo
from capsule_nav.control.controller import Controller
from capsule_nav.localization.localizer import Localizer
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.reference import Reference
from capsule_nav.signals import ArmState, CapsuleState, ScanStatus, TrueState
from capsule_nav.sim.twin import Twin


@dataclass(frozen=True, slots=True)
class Step:
    """One control period, as the run folder records it."""

    truth: list[TrueState]
    arm: list[ArmState]  # at the same times
    capsule: CapsuleState | None
    reference: Reference | None
    status: ScanStatus


def fly(twin: Twin, localizer: Localizer, planner: ScanPlanner, controller: Controller, servo: Servo) -> Iterator[Step]:
    """Yields every control period until the scan has ended."""
    readings = twin.at_rest()
    while True:
        arm = readings.arm[-1]
        capsule = localizer.update(readings.arm, readings.frames)
        planner.update(capsule, arm)
        yield Step(readings.truth, readings.arm[-len(readings.truth) :], capsule, planner.reference, planner.status)
        if planner.status.phase == "ended":
            return
        command = servo.update(controller.update(capsule, arm, planner.reference, planner.status), arm)
        controller.note_sent(command)
        readings = twin.step(command)
