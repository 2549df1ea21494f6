"""What the operator may ask for, and when. Only a request sets the arm moving, and only a reset clears a fault."""

from typing import Literal

from capsule_nav.errors import InputError
from capsule_nav.signals import ScanStatus

State = Literal["idle", "arming", "armed", "scanning", "paused", "manual", "goto", "landing", "ended", "faulted"]

FLYING: tuple[State, ...] = ("scanning", "paused", "manual", "goto")
# For each request, the states in which it makes sense, and where it leads from each.
REQUESTS: dict[str, dict[State, State]] = {
    "arm": {"idle": "arming"},
    "start": {"armed": "scanning"},
    "pause": {"scanning": "paused", "manual": "paused", "goto": "paused"},
    "resume": {"paused": "scanning", "goto": "scanning"},
    "abort": {"arming": "idle", "armed": "idle", **dict.fromkeys(FLYING, "landing")},
    "reset": {"faulted": "idle", "ended": "idle"},
}
_SITUATIONS: dict[State, str] = {
    "idle": "the arm is not armed",
    "arming": "the arm is on its way to the start",
    "armed": "the arm waits for the start",
    "scanning": "the scan is running",
    "paused": "the scan is paused",
    "manual": "the joystick's dead-man button is held",
    "goto": "the capsule is at a goal, or on its way there",
    "landing": "the capsule is being set down",
    "ended": "the scan has ended",
    "faulted": "the fault {fault} is latched",
}


def goal_hindrance(state: State, fault: str | None) -> str | None:
    """Why a goal cannot be taken in this state, or None if it can."""
    return None if state in FLYING and state != "manual" else _SITUATIONS[state].format(fault=fault)


class Refused(InputError):
    """A request that cannot be met now. Nothing has changed."""


class Operation:
    def __init__(self) -> None:
        self.state: State = "idle"
        self.fault: str | None = None
        self.retreating = False  # as the supervisor has it; a reset would cut the retreat short
        self._held = self._going = False

    @property
    def offered(self) -> list[str]:
        return [request for request, moves in REQUESTS.items() if self.state in moves]

    def check(self, request: str) -> None:
        """Raises Refused with the reason, unless `request` would be accepted."""
        if request not in REQUESTS:
            raise Refused(f"unknown request {request!r}; choose from {', '.join(REQUESTS)}")
        if request not in self.offered:
            advice = f"; you may {' or '.join(self.offered)}" if self.offered else ""
            raise Refused(f"cannot {request}: {_SITUATIONS[self.state].format(fault=self.fault)}{advice}")
        if request == "reset" and self.retreating:
            raise Refused("cannot reset: the EPM is still retreating")

    def request(self, request: str) -> None:
        self.check(request)
        self.state, self.fault = REQUESTS[request][self.state], None

    def arrived(self) -> None:
        """The arm has reached the start pose."""
        if self.state == "arming":
            self.state = "armed"

    def dead_man(self, held: bool) -> None:
        """Pressing takes over a flying capsule. Letting go pauses, and only `resume` hands it back to the planner."""
        if held and not self._held and self.state in FLYING:
            self.state = "manual"
        elif not held and self.state == "manual":
            self.state = "paused"
        self._held = held

    def follow(self, status: ScanStatus) -> None:
        """Takes the planner's word for whether it flies to a goal, and for how the scan ends."""
        # Just after a pause or a resume, the status still says "goto". So only its change counts.
        went, self._going = self._going, status.phase == "goto"
        if self.state not in (*FLYING, "landing"):
            return
        if status.phase == "landing":
            self.state = "landing"
        elif status.fault:
            self.trip(status.fault)
        elif status.phase == "ended":
            self.state = "ended"
        elif self._going and not went and self.state in ("scanning", "paused"):
            self.state = "goto"
        elif self.state == "goto" and not self._going:
            self.state = "scanning" if status.phase == "scanning" else "paused"

    def trip(self, fault: str) -> None:
        self.state, self.fault = "faulted", self.fault or fault
