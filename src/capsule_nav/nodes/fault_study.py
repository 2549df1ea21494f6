"""Tries each row of docs/faults.md at several moments of an emulated scan, and measures the response."""

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from capsule_nav.arm.servo import retreat_clearance
from capsule_nav.bags.storage import METADATA, Storage
from capsule_nav.bags.topics import TRUTH
from capsule_nav.errors import InputError
from capsule_nav.nodes.injection import CTRL_C
from capsule_nav.nodes.supervisor import run_graph
from capsule_nav.planning.departure import FirstPass
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.planning.path import TIED
from capsule_nav.planning.path import Path as FlightPath
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.vectors import Array

HOLDING, HELD = 0.1, 2e-4  # s in which a reference that holds moves under this far
DELAY_LIMIT = 0.1
RETREAT_TOLERANCE = 0.01
STARTING = 0.15  # s in which a retreat from rest gets under way


@dataclass(frozen=True)
class Row:
    injected: str
    response: Literal["retreat", "stop", "land", "fly on", "hold"]
    fault: str | None  # as it is to be named
    then: tuple[tuple[str, float], ...] = ()  # what follows, and how much later; this cuts a flight short


_CUT_SHORT, _AFTER_BRAKING = ((CTRL_C, 0.8),), ((CTRL_C, 1.8),)
ROWS = (
    Row("serial-loss", "retreat", "serial-loss"),
    Row("serial-noise", "fly on", None, _CUT_SHORT),
    Row("camera-loss", "land", "camera-loss", _AFTER_BRAKING),
    Row("capsule-lost", "retreat", "capsule-lost"),
    Row("arm-freeze", "stop", "arm-stale"),
    Row("protective-stop", "stop", "protective-stop"),
    Row("controller-crash", "retreat", "controller-died"),
    *(Row(name, "retreat", name) for name in ("array_driver-died", "localization-died", "planner-died", "arm-died")),
    *(Row(name, "stop", name) for name in ("safety-died", "arm_driver-died")),
    *(Row(name, "hold", name, _AFTER_BRAKING) for name in ("camera_driver-died", "perception-died")),
    Row("recorder-died", "fly on", "recorder-died", _CUT_SHORT),
    Row("pause", "hold", None, (("resume", 1.3), (CTRL_C, 1.5))),
    Row(CTRL_C, "retreat", None),
)


@dataclass(frozen=True)
class Trial:
    row: Row
    moment: float
    delay: float | None  # until a retreat or stop began, where that is the response
    peak_pull: float
    least_margin: float
    fault: str | None
    readable: bool
    restarted: bool
    responded: bool  # in the way that the row says

    def passed(self, max_pull: float) -> bool:
        safe = self.peak_pull < max_pull and self.least_margin >= 0 and not self.restarted
        prompt = self.delay is None or self.delay <= DELAY_LIMIT
        return safe and prompt and self.responded and self.readable and self.fault == self.row.fault


def moments(count: int, first: float, last: float) -> list[float]:
    """The middles of equal spans, in an order that spreads them out however early the study is cut short."""
    middles = first + (np.arange(count) + 0.5) / count * (last - first)
    return middles[np.argsort(np.argsort(-(np.arange(count) * 0.618 % 1)))].round(3).tolist()


def study_faults(job: ScanJob, out: Path, rows: Sequence[Row], times: Sequence[float]) -> Iterator[Trial]:
    """Each trial leaves a run folder in `out`. Ctrl-C ends the study after the trial in flight."""
    first_pass = _one_plan(job)
    for moment in times:
        for row in rows:
            # The search and the landing take half a minute, so they are followed once.
            then = () if row.response == "land" and moment == times[0] else row.then
            run, faults = out / f"{row.injected}-{moment:.3f}", [f"{row.injected}@{moment}"]
            faults += [f"{name}@{moment + later}" for name, later in then]
            folder.create(run, job, with_report=False)
            with redirect_stderr(io.StringIO()):
                interrupts = run_graph(job, run, faults=faults, first_pass=first_pass)
            if interrupts > (CTRL_C in folder.read_summary(run)["operation"].get("emulator", {}).get("injected", ())):
                return
            yield _judged(job, row, moment, run)


def _one_plan(job: ScanJob) -> FirstPass:
    plans: list[FlightPath | None] = []

    def first_pass(start: Array) -> FlightPath | None:
        if not plans:
            plans.append(job.first_pass(start, effort=ROUGH_PASS))
        return plans[0] and FlightPath(np.vstack([np.tile(start, (TIED, 1)), plans[0].controls[TIED:]]), plans[0].span)

    next(fly(job, planner=job.planner(first_pass=first_pass)))
    return first_pass


def _judged(job: ScanJob, row: Row, moment: float, run: Path) -> Trial:
    summary = folder.read_summary(run)
    operation = summary["operation"]
    bench: dict[str, Any] = operation.get("emulator", {})
    began = bench.get("injected", {}).get(row.injected)
    if began is None:  # the scan did not get that far
        pull, margin = bench.get("peak_pull", np.nan), bench.get("least_keep_out_margin", np.nan)
        return Trial(row, moment, None, pull, margin, summary["fault"], _readable(run), False, False)
    halts = [time for time in (operation["halted_at"], bench["robot_stopped_at"]) if time is not None]
    halted, delay = min(halts, default=np.inf), None
    risen = bench["epm_height"] > retreat_clearance(job.flown_rig) - RETREAT_TOLERANCE
    states = [state["name"] for state in operation["states"]]
    if row.response in ("retreat", "stop"):
        delay = halted - began
        responded = delay >= 0 and (risen if row.response == "retreat" else bench["at_rest"])
    elif CTRL_C not in bench["injected"]:
        responded = row.response == "land" and "camera-lost" in summary["alerts"] and not halts
    else:
        noticed = {"pause": "paused" in states, "serial-noise": "serial-noise" in operation["warnings"]}
        held = row.response == "fly on" or _held(run, began + row.then[0][1])
        responded = held and halted >= bench["injected"][CTRL_C] and noticed.get(row.injected, True)
    restarted = any(start > halted + STARTING for start in bench["starts"])
    figures = bench["peak_pull"], bench["least_keep_out_margin"]
    return Trial(row, moment, delay, *figures, summary["fault"], _readable(run), restarted, bool(responded))


def _held(run: Path, time: float) -> bool:
    """Whether the reference had stopped travelling by then. A lift-off goes on."""
    flight = Trajectory.read(run / folder.TRAJECTORY)
    rows = (flight.time > time - HOLDING) & (flight.time <= time)
    return bool(rows.any() and (flight.parked[rows].any() or np.ptp(flight.reference[rows, :2], axis=0).max() < HELD))


def _readable(run: Path) -> bool:
    try:
        with Storage(run / folder.BAG) as bag:
            poses = sum(stream.name == TRUTH.full_name for stream, _, _ in bag.records())
        rows = len(Trajectory.read(run / folder.TRAJECTORY).time)
    except (InputError, OSError, ValueError):
        return False
    return bool(poses and rows and (run / folder.BAG / METADATA).exists())
