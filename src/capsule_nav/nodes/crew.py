"""The nodes' processes. They are forked, so that what the command has imported, built and compiled is theirs too."""

import gc
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

import cv2

from capsule_nav.errors import InputError
from capsule_nav.nodes.lifeline import BEAT, Assignment, Fault, Lifeline, Order, Pulse, Start, Stop
from capsule_nav.nodes.rehearsal import KERNEL, watch_kernels
from capsule_nav.nodes.table import EMULATOR, RECORDER, Graph

# Seconds, counted in beats of the supervisor, so that time for which it was itself held up blames no node.
SILENCE = 10.0  # without a pulse
PATIENCE = 300.0  # without a message, and for the report: in lockstep any cycle may need a kernel compiled
GRACE = 5.0  # for the other nodes to leave
WIND_DOWN = 2.5  # on the wall clock, from the loss of the supervisor to the end of the nodes
SWITCH_INTERVAL = 0.0005  # how long a thread waits for another's Python


class Node:
    def __init__(self, name: str, graph: Graph, assignment: Assignment, others: Iterable["Node"]) -> None:
        self.name, self.pulse, self.silent_for, self.gone = name, Pulse(), 0.0, False
        self.line, far_end = multiprocessing.Pipe()
        with far_end:
            arguments = name, graph, assignment, far_end, [self.line, *(node.line for node in others)]
            self.process = multiprocessing.get_context("fork").Process(target=_be_node, args=arguments)
            self.process.start()

    def tell(self, order: Start | Order | Stop) -> None:
        with suppress(OSError):
            self.line.send(order)

    def listen(self, elapsed: float) -> None:
        self.silent_for += elapsed
        alive = self.process.is_alive()
        try:
            while self.line.poll():
                self.pulse, self.silent_for = self.line.recv(), 0.0
        except (EOFError, OSError):
            alive = False
        self.gone = not alive

    @property
    def ended_well(self) -> bool:
        self.process.join()
        return self.process.exitcode == 0


class Crew(dict[str, Node]):
    """Make it before this process has rclpy running."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.started, self._dismissed = graph, False, set[str]()
        self._heard_at = time.monotonic()
        cv2.setNumThreads(1)  # ends its pool, whose threads a forked process would wait for in vain
        for name in graph:
            _entry(graph, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end([name for name in self if name != EMULATOR])
        self.end(self)  # the devices outlast their drivers
        for node in self.values():
            node.line.close()

    def fork(self, names: Iterable[str], assignment: Assignment) -> None:
        for name in names:
            self[name] = Node(name, self.graph, assignment, self.values())

    def listen(self, timeout: float = BEAT) -> None:
        """Returns as soon as any node has spoken or gone. Starts the nodes once all are connected."""
        wait([node.line for node in self.values() if not node.gone], timeout)
        before, self._heard_at = self._heard_at, time.monotonic()
        for node in self.values():
            node.listen(min(self._heard_at - before, BEAT))
        if not self.started and len(self) == len(self.graph) and all(node.pulse.connected for node in self.values()):
            self.started = True
            for node in self.values():
                node.tell(Start())

    def faults(self) -> list[Fault]:
        """What the nodes have reported, and which of them are lost."""
        faults = [fault for node in self.values() for fault in node.pulse.faults]
        for name, node in self.items():
            if name not in self._dismissed and (node.gone or node.silent_for >= SILENCE):
                faults.append(Fault(f"{name}-died" if node.gone else f"{name}-silent"))
        return sorted(faults, key=lambda fault: fault.time)

    def note(self, name: str, key: str) -> Any:
        return self[name].pulse.notes.get(key) if name in self else None

    def dismiss(self, names: Iterable[str], order: Stop) -> None:
        for name in names:
            self._dismissed.add(name)
            self[name].tell(order)

    def end(self, names: Iterable[str]) -> None:
        """A node that still has a pulse ends itself within its grace."""
        nodes = [self[name] for name in names]
        self.dismiss(names, Stop())
        while any(not node.gone and node.silent_for < SILENCE for node in nodes):
            self.listen()
        for node in nodes:
            node.process.join(GRACE if node.gone else 0)
            node.process.kill()
            node.process.join()


def _entry(graph: Graph, name: str) -> Callable[..., None]:
    module, function = graph[name].entry.split(":")
    return getattr(import_module(f"capsule_nav.nodes.{module}"), function)


def _be_node(name: str, graph: Graph, assignment: Assignment, line: Connection, foreign: list[Connection]) -> None:
    from capsule_nav.nodes.port import Port, Stopped

    gc.freeze()  # or else a collection would walk all that was inherited, for longer than a control cycle
    os.setpgid(0, 0)  # so that the terminal's Ctrl-C reaches only the supervisor
    Path("/proc/self/comm").write_text(name)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # the progress bars have taken them over
    for other in foreign:
        other.close()
    if live := assignment.job.real_time:
        os.nice(graph[name].niceness)
        sys.setswitchinterval(SWITCH_INTERVAL)
    wind_down = WIND_DOWN + (name == EMULATOR) if live else 0.0
    lifeline, status = Lifeline(line, PATIENCE if name == RECORDER else GRACE, wind_down), 1
    if live and name not in (RECORDER, EMULATOR):
        watch_kernels(lambda caller: lifeline.note(**{KERNEL + caller: time.monotonic()}))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: lifeline.leave())
    try:
        port = Port(name, graph, assignment.namespace, lifeline, live)
        with suppress(Stopped):
            _entry(graph, name)(port, assignment)
        port.close()
        status = 0
    except InputError as error:
        lifeline.report(f"{name}-died", str(error))
    except Exception:
        lifeline.report(f"{name}-died")
        traceback.print_exc()
    finally:
        os._exit(status)  # Python would wait for a replan that nobody wants any more
