"""The emulated bench's process. The drivers reach it through the devices' protocols; its topics serve the scoring."""

import math
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from capsule_nav.arm.kinematics import arm_model, forward, lowest_wrist
from capsule_nav.bags import topics
from capsule_nav.devices.emulation.bench import Emulator, emulated_twin
from capsule_nav.magnetics.dipole import dipole_force
from capsule_nav.nodes import messages
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port, Stopped, hurry
from capsule_nav.runs.job import ScanJob
from capsule_nav.signals import ArmState, TrueState
from capsule_nav.vectors import as_vec, norm

STILL = 0.002  # rad/s
SETTLED = 0.3  # s for which the arm has stood after a fault, when it must not move again


class Witness:
    """What really happened, from the emulator's own state. It needs no other node to be alive."""

    def __init__(self, job: ScanJob) -> None:
        self._rig, self._top, self._model = job.rig, job.scanned.top, arm_model(job.rig)
        self._pull, self._margin, self._height = 0.0, math.inf, 0.0
        self._moved_at, self._starts, self._at_rest = -math.inf, list[float](), True

    def add(self, truth: TrueState, arm: ArmState) -> None:
        epm, dipole = self._rig.epm, self._rig.capsule.moment * truth.heading
        pull = dipole_force(as_vec(truth.position - truth.epm), as_vec(truth.epm_moment), as_vec(dipole))
        self._pull, self._height = max(self._pull, norm(pull)), float(truth.epm[2] - self._top)
        wrist = lowest_wrist(forward(self._model, arm.angles)) - self._top
        self._margin = min(self._margin, self._height - epm.clearance, wrist - epm.wrist_clearance)
        self._at_rest = bool(np.abs(arm.speeds).max() <= STILL)
        if not self._at_rest:
            self._starts += [arm.time] * (arm.time > self._moved_at + SETTLED)
            self._moved_at = arm.time

    def summary(self) -> dict[str, Any]:
        figures = {"peak_pull": self._pull, "least_keep_out_margin": self._margin, "epm_height": self._height}
        return figures | {"starts": self._starts, "at_rest": self._at_rest}


def run(port: Port, assignment: Assignment) -> None:
    job, lifeline, witness = assignment.job, port.lifeline, Witness(assignment.job)

    def on_truth(truth: list[TrueState], arm: list[ArmState]) -> None:
        for index in ((len(truth) - 1) // 2, -1) if lifeline.started else ():
            port.publish(topics.TRUTH, messages.write_truth(truth[index]))
            port.publish(topics.TRUE_JOINTS, messages.write_arm(arm[index]))
            witness.add(truth[index], arm[index])

    def connect() -> None:
        with suppress(Stopped):
            port.connect()

    def stopped() -> bool:
        while lifeline.orders:
            if (order := lifeline.orders.popleft()).verb == "inject":
                bench.inject(order.name)
        times = {"injected": dict(bench.injected), "robot_stopped": bench.stopped_at}
        lifeline.pulse.notes = lifeline.pulse.notes | times | {"witness": witness.summary()}
        return lifeline.stop is not None

    twin = emulated_twin(job.rig, job.scanned_wall, job.options.seed)
    filmed = job.scanned if job.options.perception else None
    still = twin.at_rest(1)  # their kernels must not hold the devices up
    messages.write_truth(still.truth[0])
    witness.add(still.truth[0], still.arm[0])
    with Emulator(job.rig, twin, on_truth, filmed, job.options.seed, start_method="fork") as bench:
        port.open()
        hurry()  # already now: the drivers time the devices while the other nodes are still starting
        lifeline.note(devices=bench.devices)
        threading.Thread(target=connect, daemon=True).start()  # the drivers connect only to devices that run
        bench.run(stopped)
