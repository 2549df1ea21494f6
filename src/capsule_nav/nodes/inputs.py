"""Signals that take two topics to carry, gathered for one control cycle."""

import time
from typing import Any

from capsule_nav.bags import readers
from capsule_nav.bags.topics import CAPSULE, JOINTS, PERCEPT, PERCEPT_CYCLE, SAMPLES, STATUS, TRACKING, Topic
from capsule_nav.nodes.port import Port
from capsule_nav.reference import Reference
from capsule_nav.signals import ArmState, CapsuleState, Percept, ScanStatus

LULL = 0.012  # s after a node has answered


def next_capsule(port: Port) -> tuple[int, CapsuleState | None]:
    """Waits for the next cycle's estimate. Returns the cycle's stamp with it."""
    return _estimate(port, port.upcoming(TRACKING))


def every_capsule(port: Port) -> list[tuple[int, CapsuleState | None]]:
    """As `next_capsule`, with all the cycles that a late node would skip."""
    port.wait(TRACKING)
    return [_estimate(port, tracking) for tracking in port.arrived(TRACKING)]


def _estimate(port: Port, tracking: Any) -> tuple[int, CapsuleState | None]:
    stamp = readers.nanoseconds(tracking.header.stamp)
    return stamp, readers.read_capsule(port.at(CAPSULE, stamp), tracking) if readers.is_found(tracking) else None


def lull(port: Port, topic: Topic) -> int | None:
    """On the wall clock, waits until shortly before the next cycle, and returns the stamp if that has not begun.

    What a node of the control chain reads then costs the cycle no time.
    """
    return readers.stamp_of(time.monotonic()) if port.live and not port.wait(topic, LULL) else None


def arm_at(port: Port, stamp: int) -> ArmState:
    return readers.read_arm(port.at(JOINTS, stamp))


class CapsuleFollower:
    """For a node that must not wait for the estimate on the wall clock."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._capsule: CapsuleState | None = None

    def at(self, stamp: int) -> CapsuleState | None:
        tracking = self._port.current(TRACKING, stamp)
        if tracking is not None and readers.is_found(tracking):
            odometry = self._port.current(CAPSULE, readers.nanoseconds(tracking.header.stamp))
            self._capsule = readers.read_capsule(odometry, tracking) if odometry else self._capsule
        return self._capsule


class PerceptFollower:
    def __init__(self, port: Port) -> None:
        self._port = port
        self._percept: Percept | None = None

    def at(self, stamp: int) -> Percept | None:
        """The percept that is in force in this cycle."""
        port = self._port
        if port.live:
            message = port.newest(PERCEPT, stamp)
        else:
            message = [None, *port.through(PERCEPT, readers.nanoseconds(port.at(PERCEPT_CYCLE, stamp).time_ref))][-1]
        self._percept = readers.read_percept(message) if message else self._percept
        return self._percept


class PlanFollower:
    def __init__(self, port: Port) -> None:
        self._port, self._taken, self._references = port, 0, 0
        self._reference: Reference | None = None
        self._status = ScanStatus("planning")

    def at(self, stamp: int) -> tuple[Reference | None, ScanStatus]:
        """The planner's status in this cycle, and the reference that it names."""
        port = self._port
        if message := port.current(STATUS, stamp):
            self._status, self._references = readers.read_status(message)
        if port.live and (message := port.newest(SAMPLES)):
            self._reference = readers.read_samples(message)
        while not port.live and self._taken < self._references:
            self._reference = readers.read_samples(port.next(SAMPLES))
            self._taken += 1
        return self._reference, self._status
