"""Starts a scan's nodes, watches them, and ends them all. Imports no ROS."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from capsule_nav.errors import InputError
from capsule_nav.nodes.lifeline import BEAT, Assignment, Pulse, Start, Stop
from capsule_nav.nodes.network import LOOPBACK_PROFILE, claim_namespace, loopback_environment
from capsule_nav.nodes.table import NAMESPACE, RECORDER, graph_for
from capsule_nav.runs.folder import RunWriter
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.scan import Progress

# Seconds, counted in beats of the supervisor, so that time for which it was itself held up blames no node.
SILENCE = 10.0  # without a pulse
PATIENCE = 300.0  # without a message, and for the report: any cycle may be the first to need a kernel compiled
GRACE = 1.0  # for the other nodes to leave
LAST_DOMAIN = 232


def check_ros(backend: str) -> None:
    """Raises InputError if the nodes could not start."""
    topics = (topic for node in graph_for(backend).values() for topic in node.publishes)
    for package in ("rclpy", *(topic.type.split("/")[0] for topic in topics)):
        if find_spec(package) is None:
            raise InputError(f"--ros needs {package}: source ROS 2 Jazzy, or pip install 'capsule_nav[ros]'")
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not (domain.isdecimal() and int(domain) <= LAST_DOMAIN):
        raise InputError(f"ROS_DOMAIN_ID must be a number from 0 to {LAST_DOMAIN}, not {domain!r}")


def run_graph(
    job: ScanJob,
    folder: Path,
    progress: Progress = lambda stage, share: None,
    *,
    backend: str = "twin",
    real_time: bool = False,
    network: bool = False,
) -> None:
    """As `run_scan`, with nodes. Call it from the main thread. With `network` the environment decides on discovery."""
    with ExitStack() as stack:
        interrupts = stack.enter_context(_noted_interrupts())
        namespace, claim = claim_namespace()
        stack.enter_context(claim)
        if namespace != NAMESPACE:
            print(f"Another scan has {NAMESPACE}; this one's topics are under {namespace}", file=sys.stderr)
        # The job itself is handed over: the run folder's STL is rounded, and would give another flight.
        assignment = Assignment(job, folder.resolve(), backend, namespace, real_time)
        handover = stack.enter_context(TemporaryFile())  # nameless, so that no anatomy outlives a killed scan
        profile = stack.enter_context(NamedTemporaryFile(prefix="capsule_nav_", suffix=".xml", buffering=0))
        pickle.dump(assignment, handover)
        handover.flush()
        profile.write(LOOPBACK_PROFILE)
        environment = dict(os.environ) if network else loopback_environment(Path(profile.name))
        nodes = {}
        for name in graph_for(backend):
            nodes[name] = _Node(name, handover.fileno(), claim.fileno(), environment)
            stack.callback(nodes[name].end)

        progress("Starting nodes", 0.0)
        fault = _watch(nodes, interrupts, progress)
        for node in nodes.values():
            node.tell(Stop(fault))
        progress("Reporting", 0.0)
        recorder = nodes[RECORDER]
        recorder.end()
        if recorder.process.returncode != 0:
            RunWriter(folder, job).finish(fault or f"{RECORDER}-died")


class _Node:
    def __init__(self, name: str, handover: int, claim: int, environment: dict[str, str]) -> None:
        self.pulse, self.silent_for = Pulse(), 0.0
        grace = PATIENCE if name == RECORDER else GRACE
        self._line, far_end = Pipe()
        with far_end:
            arguments = [name, str(far_end.fileno()), str(grace), f"/dev/fd/{handover}"]
            # In a session of its own, so that the terminal's Ctrl-C reaches only the supervisor.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "capsule_nav.nodes", *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno(), handover, claim],
                env={"OPENBLAS_NUM_THREADS": "1"} | environment,
                start_new_session=True,
            )

    def tell(self, order: Start | Stop) -> None:
        with suppress(OSError):
            self._line.send(order)

    def listen(self) -> None:
        """Call once a beat."""
        self.silent_for += BEAT
        with suppress(EOFError, OSError):
            while self._line.poll():
                self.pulse, self.silent_for = self._line.recv(), 0.0

    def end(self) -> None:
        """A node that still has a pulse ends itself within its grace."""
        self.tell(Stop())
        while self.process.poll() is None and self.silent_for < SILENCE:
            time.sleep(BEAT)
            self.listen()
        self.process.kill()
        self.process.wait()
        self._line.close()


def _watch(nodes: dict[str, _Node], interrupts: list[int], progress: Progress) -> str | None:
    """Returns when the scan is over, with the fault if the graph had one."""
    started, published, idle_for = False, 0, 0.0
    while True:
        time.sleep(BEAT)
        if interrupts or nodes[RECORDER].process.poll() == 0:
            return None
        for name, node in nodes.items():
            node.listen()
            if node.process.poll() is not None and (name, node.process.returncode) != (RECORDER, 0):
                return f"{name}-died"
            if node.silent_for >= SILENCE:
                return f"{name}-silent"
            if node.pulse.progress:
                progress(*node.pulse.progress)
        if not started and all(node.pulse.connected for node in nodes.values()):
            started = True
            for node in nodes.values():
                node.tell(Start())
        before, published = published, sum(node.pulse.published for node in nodes.values())
        idle_for = idle_for + BEAT if published == before else 0.0
        if idle_for >= PATIENCE:
            working = (f"{name}-silent" for name, node in nodes.items() if not node.pulse.waiting)
            return next(working, "graph-stalled" if started else "graph-not-connected")


@contextmanager
def _noted_interrupts() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only add to the list, so that a second one cannot cut the cleaning up short."""
    noted: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(number, lambda number, _: noted.append(number)) for number in numbers]
    try:
        yield noted
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
