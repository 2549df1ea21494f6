"""Starts a scan's nodes, watches them, and ends them all. It never runs rclpy itself."""

import os
import secrets
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from capsule_nav.bags.readers import counting_from
from capsule_nav.bags.recording import repair
from capsule_nav.bags.topics import NAMESPACE
from capsule_nav.devices.emulation.injection import Injection
from capsule_nav.errors import InputError
from capsule_nav.nodes import viewer
from capsule_nav.nodes.crew import PATIENCE, Crew
from capsule_nav.nodes.injection import parse_faults
from capsule_nav.nodes.lifeline import BEAT, Assignment, Stop
from capsule_nav.nodes.network import check_rclpy, claim_namespace, on_loopback
from capsule_nav.nodes.rehearsal import rehearse
from capsule_nav.nodes.table import EMULATOR, RECORDER, SAFETY, graph_for
from capsule_nav.nodes.watch import Watch
from capsule_nav.planning.departure import FirstPass
from capsule_nav.runs import folder as run_folder
from capsule_nav.runs.folder import ATTEMPT
from capsule_nav.runs.interrupts import noted_interrupts
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.scan import Progress


def check_ros(backend: str, faults: Sequence[str] = ()) -> None:
    """Raises InputError if the nodes could not start."""
    parse_faults(backend, faults)
    check_rclpy(topic.type.split("/")[0] for node in graph_for(backend).values() for topic in node.publishes)


def run_graph(
    job: ScanJob,
    folder: Path,
    progress: Progress = lambda stage, share: None,
    *,
    real_time: bool = False,
    network: bool = False,
    faults: Sequence[str] = (),
    operated: bool = False,
    rviz: bool = False,
    source: Any = None,
    first_pass: FirstPass | None = None,
) -> int:
    """As `run_scan`, with nodes. It forks, so call it from the main thread while no other is at work.

    With `network` the environment decides on discovery. A scan on hardware is always `operated`.
    Returns how often it was interrupted.
    """
    injections, operated = parse_faults(job.backend, faults), operated or job.backend == "hardware"
    with ExitStack() as stack:
        interrupts = stack.enter_context(noted_interrupts())
        namespace, claim = claim_namespace()
        stack.enter_context(claim)
        if namespace != NAMESPACE:
            print(f"Another scan has {NAMESPACE}; this one's topics are under {namespace}", file=sys.stderr)
        if not network:
            stack.enter_context(on_loopback())
        if rviz:
            stack.enter_context(viewer.viewing(job.rig, namespace, dict(os.environ), not job.real_time))
        assignment = Assignment(
            job, folder.resolve(), namespace, real_time, operated, source=source, first_pass=first_pass
        )
        if not job.real_time:
            _run_in_lockstep(assignment, interrupts, progress)
            return len(interrupts)
        progress("Rehearsing", 0.0)
        rehearse(job)
        # Ctrl-Z would leave the arm flying with nobody to pass faults on.
        stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, signal.SIG_IGN))
        # Stamps are the system's time as of now, carried on by a clock that cannot jump.
        stack.enter_context(counting_from(time.time_ns() - time.monotonic_ns()))
        unflown = run_folder.read_summary(folder)
        while _run_live(replace(assignment, token=secrets.token_hex(8)), injections, interrupts, progress):
            injections = []
            _set_aside(folder, job, unflown)
        return len(interrupts)


def _run_in_lockstep(assignment: Assignment, interrupts: list[int], progress: Progress) -> None:
    with Crew(graph_for(assignment.job.backend)) as crew:
        crew.fork(crew.graph, assignment)
        progress("Starting nodes", 0.0)
        stop = Stop(_watch_lockstep(crew, interrupts, progress))
        crew.dismiss(crew, stop)
        _complete_folder(crew, assignment, stop, progress)


def _watch_lockstep(crew: Crew, interrupts: list[int], progress: Progress) -> str | None:
    """Returns when the scan is over, with the fault if the graph had one."""
    published, idle_for = 0, 0.0
    while True:
        time.sleep(BEAT)
        crew.listen(0.0)
        if interrupts or (crew[RECORDER].gone and crew[RECORDER].ended_well):
            return None
        for fault in crew.faults():
            if fault.advice:
                print(f"{fault.name}: {fault.advice}", file=sys.stderr)
            return fault.name
        for node in crew.values():
            if node.pulse.progress:
                progress(*node.pulse.progress)
        before, published = published, sum(node.pulse.published for node in crew.values())
        idle_for = idle_for + BEAT if published == before else 0.0
        if idle_for >= PATIENCE:
            working = (f"{name}-silent" for name, node in crew.items() if not node.pulse.waiting)
            return next(working, "graph-stalled" if crew.started else "graph-not-connected")


def _run_live(assignment: Assignment, injections: list[Injection], interrupts: list[int], progress: Progress) -> bool:
    """Returns whether the operator has asked for new nodes."""
    with Crew(graph_for(assignment.job.backend)) as crew:
        progress("Starting nodes", 0.0)
        if EMULATOR in crew.graph:
            crew.fork([EMULATOR], assignment)
            while not (crew.note(EMULATOR, "devices") or crew.faults() or interrupts):
                crew.listen()
            assignment = replace(assignment, devices=crew.note(EMULATOR, "devices"))
        # Without the emulator's addresses, the drivers would turn to the rig's real ones.
        stillborn = EMULATOR in crew.graph and assignment.devices is None
        crew.fork([RECORDER, SAFETY] if stillborn else [name for name in crew.graph if name != EMULATOR], assignment)
        watch = Watch(crew, injections, interrupts, assignment)
        watch.until_settled(progress)
        stop = Stop(watch.fault, watch.figures())
        crew.dismiss([name for name in crew if name not in (SAFETY, EMULATOR)], stop)
        _complete_folder(crew, assignment, stop, progress)
        return watch.until_reset()


def _complete_folder(crew: Crew, assignment: Assignment, stop: Stop, progress: Progress) -> None:
    progress("Reporting", 0.0)
    crew.end([RECORDER])
    if not crew[RECORDER].ended_well:
        repair(assignment.folder / run_folder.BAG)
        try:
            run_folder.RunWriter(assignment.folder, assignment.job).finish(
                stop.fault or f"{RECORDER}-died", stop.figures
            )
        except OSError as error:
            raise InputError(f"cannot write to {assignment.folder}: {error.strerror}") from error


def _set_aside(folder: Path, job: ScanJob, unflown: run_folder.Summary) -> None:
    """After a reset the run folder starts afresh, and what it held is kept in a folder of its own."""
    attempt = next(path for number in count(1) if not (path := folder / f"{ATTEMPT}{number}").exists())
    shutil.copytree(folder, attempt, ignore=shutil.ignore_patterns(f"{ATTEMPT}*"))
    run_folder.create(folder, job, overwrite=True, extra=unflown)
