"""Signals that take two topics to carry, gathered for one control cycle."""

from capsule_nav.nodes import messages
from capsule_nav.nodes.port import Port
from capsule_nav.nodes.table import CAPSULE, REFERENCE, STATUS, TRACKING
from capsule_nav.reference import Reference
from capsule_nav.signals import CapsuleState, ScanStatus


def next_capsule(port: Port) -> tuple[int, CapsuleState | None]:
    """Waits for the next cycle's estimate. Returns the cycle's stamp with it."""
    tracking = port.next(TRACKING)
    stamp = messages.nanoseconds(tracking.header.stamp)
    return stamp, messages.read_capsule(port.at(CAPSULE, stamp), tracking) if messages.is_found(tracking) else None


class PlanFollower:
    def __init__(self, port: Port) -> None:
        self._port, self._taken = port, 0
        self._reference: Reference | None = None

    def at(self, stamp: int) -> tuple[Reference | None, ScanStatus]:
        """Waits for the planner's status in this cycle, and for the reference that it names."""
        status, references = messages.read_status(self._port.at(STATUS, stamp))
        while self._taken < references:
            self._reference = messages.read_reference(self._port.next(REFERENCE))
            self._taken += 1
        return self._reference, status
