"""A node's private line to the process that started it. It works when DDS does not, and breaks when either dies."""

import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from capsule_nav.planning.departure import FirstPass
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.settings.rig import Devices

BEAT = 0.1
INTERRUPTED = "interrupted"  # what Ctrl-C trips the supervisor with


@dataclass(frozen=True)
class Assignment:
    """What every node is started with."""

    job: "ScanJob"
    folder: Path
    namespace: str
    real_time: bool  # in lockstep: no faster than the wall clock
    operated: bool = False  # it waits for the operator's arm, start and reset
    token: str = ""  # marks the commands of this scan
    devices: "Devices | None" = None  # the emulator's, in place of the rig's
    source: Any = None  # the bag that is played
    first_pass: "FirstPass | None" = None  # in place of the job's


@dataclass(frozen=True)
class Fault:
    name: str
    advice: str = ""
    time: float = field(default_factory=time.monotonic)


@dataclass
class Pulse:
    """What a node says of itself, every BEAT."""

    connected: bool = False
    waiting: bool = False  # for a message, as opposed to working
    published: int = 0
    progress: tuple[str, float] | None = None
    faults: tuple[Fault, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)  # for the supervisor; times are monotonic


@dataclass(frozen=True)
class Start:
    """Every node is connected."""


@dataclass(frozen=True)
class Order:
    verb: Literal["trip", "warn", "request", "inject"]
    name: str = ""


@dataclass(frozen=True)
class Stop:
    fault: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)  # for run.json


class Lifeline:
    def __init__(self, connection: Connection, grace: float, wind_down: float = 0.0) -> None:
        """A node that has not left `grace` seconds after it was stopped is ended wherever it is.

        One that has lost its supervisor works on for `wind_down` seconds, in which the EPM retreats.
        """
        self.pulse, self.started = Pulse(), False
        self.orders: deque[Order] = deque()
        self.stop: Stop | None = None
        self._connection, self._sending = connection, threading.Lock()
        self._wind_down, self._leaves_at = wind_down, math.inf
        threading.Thread(target=self._keep, args=(grace,), daemon=True).start()

    def report(self, name: str, advice: str = "") -> None:
        if all(fault.name != name for fault in self.pulse.faults):
            self.pulse.faults += (Fault(name, advice),)
            self.beat()

    def note(self, **notes: Any) -> None:
        self.pulse.notes = self.pulse.notes | notes
        self.beat()

    def beat(self) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(self.pulse)

    def leave(self) -> None:
        if self._leaves_at == math.inf:
            self._leaves_at = time.monotonic() + self._wind_down
            self.orders.append(Order("trip", INTERRUPTED))

    def _keep(self, grace: float) -> None:
        while self.stop is None:
            self.beat()
            try:
                self._follow(self._connection.recv() if self._connection.poll(BEAT) else None)
            except (EOFError, OSError):
                self.leave()
                time.sleep(BEAT)
            if time.monotonic() >= self._leaves_at:
                self.stop = self.stop or Stop()
        for _ in range(round(grace / BEAT)):
            self.beat()
            time.sleep(BEAT)
        os._exit(1)

    def _follow(self, order: Start | Order | Stop | None) -> None:
        if isinstance(order, Stop):
            self.stop = order
        elif isinstance(order, Order):
            self.orders.append(order)
        self.started |= isinstance(order, Start)
