"""A scan as nodes that is paused in flight until its clock reaches a given time, and what each node costs in it."""

import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import psutil

from capsule_nav.errors import InputError
from capsule_nav.studies.costs import COMMAND, cost_of

PAUSE_AT = 5.0  # on the scan's clock
SETTLED = 0.1  # the share of the pause in which buffers fill, and which is not counted
POLL = 0.25


class _Sample(NamedTuple):
    clock: float
    cpu_seconds: float
    resident: int


@dataclass(frozen=True)
class NodeCost:
    cpu_share: float  # CPU seconds for each second of the scan's clock
    early_bytes: int  # resident, with what it shares with the other nodes
    late_bytes: int
    peak_bytes: int  # until it ends: the recorder writes the report


def long_run(
    out: Path, seconds: float, options: Sequence[object], progress: Callable[[str, float], None]
) -> dict[str, NodeCost]:
    """The scan is then resumed, and flies to its end. `options` are those of `capsule-nav scan`."""
    samples: defaultdict[str, list[_Sample]] = defaultdict(list)
    with NamedTemporaryFile() as log:
        words = [*COMMAND, "scan", "--ros", "--out", out, *options]
        scan = psutil.Popen([*map(str, words)], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def watch(until: float) -> bool:
            while scan.poll() is None and (clock := _clock(out / "trajectory.csv")) < until:
                for name, sample in _sampled(scan, clock).items():
                    samples[name].append(sample)
                progress("Scanning", clock / seconds)
                time.sleep(POLL)
            return scan.returncode is None

        try:
            for request, due in (("pause", PAUSE_AT), ("resume", seconds)):
                if watch(due):
                    # Another scan on this host may have the usual namespace.
                    own = re.findall(r"topics are under (\S+)", Path(log.name).read_text(errors="replace"))
                    cost_of(*COMMAND, request, *(f"--namespace={name}" for name in own))
            watch(float("inf"))
        finally:
            with suppress(psutil.NoSuchProcess):
                scan.terminate()
            scan.wait()
        if scan.returncode:
            raise InputError(f"the scan failed: {' '.join(Path(log.name).read_text(errors='replace').split()[-40:])}")
    first = PAUSE_AT + SETTLED * (seconds - PAUSE_AT)
    held = {name: [each for each in own if first <= each.clock < seconds] for name, own in samples.items()}
    return {name: _node_cost(own[0], own[-1], samples[name]) for name, own in held.items() if own[1:]}


def _node_cost(early: _Sample, late: _Sample, everything: list[_Sample]) -> NodeCost:
    share = (late.cpu_seconds - early.cpu_seconds) / max(late.clock - early.clock, 1e-9)
    return NodeCost(share, early.resident, late.resident, max(each.resident for each in everything))


def _sampled(scan: psutil.Process, clock: float) -> dict[str, _Sample]:
    samples = {}
    with suppress(psutil.NoSuchProcess):
        for name, process in [("supervisor", scan), *((node.name(), node) for node in scan.children())]:
            samples[name] = _Sample(clock, sum(process.cpu_times()[:2]), process.memory_info().rss)
    return samples


def _clock(trajectory: Path) -> float:
    """The time of the last whole row, or zero."""
    with suppress(OSError, ValueError, IndexError), trajectory.open("rb") as file:
        file.seek(-2000, os.SEEK_END)
        return float(file.read().split(b"\n")[-2].partition(b",")[0])
    return 0.0
