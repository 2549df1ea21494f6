"""Sees a scan on the wall clock through: passes faults on to the safety node, and ends the nodes once the arm rests."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from capsule_nav.bags.topics import NAMESPACE
from capsule_nav.devices.emulation.injection import Injection
from capsule_nav.nodes.crew import PATIENCE, Crew
from capsule_nav.nodes.injection import inject
from capsule_nav.nodes.lifeline import BEAT, INTERRUPTED, Assignment, Fault, Order
from capsule_nav.nodes.rehearsal import KERNEL
from capsule_nav.nodes.table import EMULATOR, RECORDER, SAFETY
from capsule_nav.runs.scan import Progress

AFTERMATH = 0.74  # s, beyond the time-out, for which a scan is still recorded after its fault
SNAPPING = 2.0  # s more under a stopped arm, in which the capsule falls or reaches the top of the stomach
LONGEST_RETREAT = 5  # times the two together, after which the arm is released whatever the safety node says
# A flying scan goes on without these. Without sight, the planner holds, searches and lands.
DISPENSABLE = (RECORDER, "camera", "perception")
PROMPTS = {
    "idle": "Ready. `capsule-nav arm{}` moves the arm to the start pose.",
    "armed": "Armed. `capsule-nav start{}` begins the scan.",
    "paused": "Paused. `capsule-nav resume{}` goes on.",
}


class Watch:
    def __init__(
        self, crew: Crew, injections: Iterable[Injection], interrupts: list[int], assignment: Assignment
    ) -> None:
        self._crew, self._pending, self._interrupts, self._operated = (
            crew,
            deque(injections),
            interrupts,
            assignment.operated,
        )
        self._option = "" if assignment.namespace == NAMESPACE else f" --namespace {assignment.namespace}"
        self._aftermath = AFTERMATH + assignment.job.rig.safety.stale_after
        self._faults: dict[str, Fault] = {}
        self._states: list[tuple[str, float]] = []
        self._injected: dict[str, float] = {}
        self._tripped_at, self._state = math.inf, None

    @property
    def fault(self) -> str | None:
        """The first, where the loss of the recorder counts last."""
        return min(self._faults, key=lambda name: name.startswith(RECORDER), default=None)

    def until_settled(self, progress: Progress) -> None:
        crew, began = self._crew, time.monotonic()
        while not self._settled():
            crew.listen(self._inject())
            for fault in crew.faults():
                self._pass_on(fault)
            if not crew.started and time.monotonic() > began + PATIENCE:
                self._pass_on(Fault("graph-not-connected"))
            if self._interrupts and self._tripped_at == math.inf:
                self._trip(INTERRUPTED)
            for node in crew.values():
                if node.pulse.progress:
                    progress(*node.pulse.progress)
            if self._state != (state := crew.note(SAFETY, "state")):
                self._state = state
                self._states.append((state, time.monotonic()))
                if self._operated and state in PROMPTS and not crew.note(SAFETY, "released"):
                    print(PROMPTS[state].format(self._option), flush=True)

    def until_reset(self) -> bool:
        """Holds a fault until the operator resets it. Returns whether the nodes are to start anew."""
        crew = self._crew
        if not (self._operated and crew.started):
            return False
        if self._state == "faulted" and not (self._interrupts or crew[SAFETY].gone):
            print(
                f"Latched: {self.fault}. `capsule-nav reset{self._option}` clears it, and Ctrl-C ends the scan.",
                flush=True,
            )
            while not (self._interrupts or crew[SAFETY].gone or crew.note(SAFETY, "released")):
                crew.listen()
        return bool(crew.note(SAFETY, "released")) and not self._interrupts

    def figures(self) -> dict[str, Any]:
        """For run.json. Its times are on the scan's clock, and null if that never ran."""
        crew, zero = self._crew, self._crew.note("planner", "zero")

        def clocked(moment: float | None) -> float | None:
            return None if zero is None or moment is None else moment - zero

        notes = [note for node in crew.values() for note in node.pulse.notes.items()]
        figures: dict[str, Any] = {
            "faults": [{"name": each.name, "time": clocked(each.time)} for each in self._faults.values()],
            "states": [{"name": name, "time": clocked(moment)} for name, moment in self._states],
            "real_time_priority": crew.note(SAFETY, "real_time_priority"),
            "warnings": [value for key, value in notes if key == "warning"],
            "halted_at": clocked(crew.note("arm_driver", "halted")),
            "late_kernels": [
                key.removeprefix(KERNEL) for key, at in notes if key.startswith(KERNEL) and at > (zero or at)
            ],
        }
        if witness := crew.note(EMULATOR, "witness"):
            injected = self._injected | crew.note(EMULATOR, "injected")
            figures["emulator"] = witness | {
                "starts": list(map(clocked, witness["starts"])),
                "injected": {name: clocked(moment) for name, moment in injected.items()},
                "robot_stopped_at": clocked(crew.note(EMULATOR, "robot_stopped")),
            }
        # The planner knows only of the effect, such as a camera that shows nothing.
        return {"operation": figures} | ({"fault": self.fault} if self.fault else {})

    def _settled(self) -> bool:
        crew, since = self._crew, time.monotonic() - self._tripped_at
        if not crew.started:
            return since >= 0
        resting = crew.note(SAFETY, "settled") or crew[SAFETY].gone or since > LONGEST_RETREAT * self._aftermath
        driver = crew["arm_driver"]
        stopped = driver.gone or bool(driver.pulse.faults)
        return bool(resting) and not 0 <= since < self._aftermath + SNAPPING * stopped

    def _inject(self) -> float:
        """Returns how long it is until the next is due, up to a beat."""
        zero = self._crew.note("planner", "zero")
        while self._pending and zero is not None:
            if (wait := zero + self._pending[0].at - time.monotonic()) > 0:
                return min(wait, BEAT)
            name = self._pending.popleft().name
            self._injected[name] = time.monotonic()
            inject(self._crew, name)
            if self._interrupts:
                return 0.0
        return BEAT

    def _pass_on(self, fault: Fault) -> None:
        crew = self._crew
        if fault.name in self._faults:
            return
        self._faults[fault.name] = fault
        if fault.name.startswith(DISPENSABLE) and crew.note("planner", "zero") is not None:
            crew[SAFETY].tell(Order("warn", fault.name))
        elif fault.name != crew.note(SAFETY, "landing_for"):
            self._trip(fault.name)
        print(f"Fault: {fault.name}" + (f": {fault.advice}" if fault.advice else ""), file=sys.stderr, flush=True)

    def _trip(self, name: str) -> None:
        self._crew[SAFETY].tell(Order("trip", name))
        self._tripped_at = min(self._tripped_at, time.monotonic())
