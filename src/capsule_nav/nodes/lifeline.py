"""A node's private line to the process that started it. It works when DDS does not, and breaks when either dies."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsule_nav.runs.job import ScanJob

BEAT = 0.1


@dataclass(frozen=True)
class Assignment:
    """What every node is started with."""

    job: "ScanJob"
    folder: Path
    backend: str
    namespace: str
    real_time: bool


@dataclass
class Pulse:
    """What a node says of itself, every BEAT."""

    connected: bool = False
    waiting: bool = False  # for a message, as opposed to working
    published: int = 0
    progress: tuple[str, float] | None = None


@dataclass(frozen=True)
class Start:
    """Every node is connected."""


@dataclass(frozen=True)
class Stop:
    fault: str | None = None


class Lifeline:
    def __init__(self, connection: Connection, grace: float) -> None:
        """A node that has not left `grace` seconds after it was stopped is ended wherever it is."""
        self.pulse, self.started = Pulse(), False
        self.stop: Stop | None = None
        threading.Thread(target=self._keep, args=(connection, grace), daemon=True).start()

    def _keep(self, connection: Connection, grace: float) -> None:
        with suppress(EOFError, OSError):
            while self.stop is None:
                connection.send(self.pulse)
                order = connection.recv() if connection.poll(BEAT) else None
                if isinstance(order, Stop):
                    self.stop = order
                self.started |= isinstance(order, Start)
        self.stop = self.stop or Stop()
        for _ in range(round(grace / BEAT)):
            with suppress(OSError):
                connection.send(self.pulse)
            time.sleep(BEAT)
        os._exit(1)
