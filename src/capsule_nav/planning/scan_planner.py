"""Runs a scan: pick the capsule up, fly the first pass, go back for missed wall, and set it down."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.planning.lift_off import LiftOff, above_floor
from capsule_nav.planning.manoeuvres import glide_to, set_down
from capsule_nav.planning.optimizer import SECOND_LOOK, Optimizer
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import Path
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.signals import ArmState, CapsuleState, ScanStatus
from capsule_nav.vectors import Array

# A replan takes effect this long after it was asked for. It must cover the time to compute one, which is recorded.
REPLAN_DELAY = 1.5
BELIEF_POINTS = 8000
ENOUGH = 0.998
LEAST_GAIN = 0.0016  # share of the wall per metre of flight that is worth a second look
SECOND_LOOKS = 3
OFF_PATH, OFF_PATH_TRAVEL, RECOVERIES = 0.015, 0.04, 4
RETREAT_TIME = 1.5

FirstPass = Callable[[Array], Path | None]


@dataclass
class _Replan:
    due: float
    rows: Future[Array | None]


@dataclass
class _Flown:
    times: list[float] = field(default_factory=list)
    positions: list[Array] = field(default_factory=list)
    headings: list[Array] = field(default_factory=list)


class ScanPlanner:
    def __init__(
        self, scene: Scene, first_pass: FirstPass, rng: np.random.Generator, second_looks: int = SECOND_LOOKS
    ) -> None:
        """`first_pass` plans the main flight from the capsule's pose: x, y, z, yaw and pitch."""
        self._scene = replace(scene, points=sample_wall(scene.stomach, BELIEF_POINTS, seed=2))
        self._first_pass, self._rng = first_pass, rng
        # A new reference is out this long before it differs from the old one: as far as the controller looks ahead.
        self._handover = scene.rig.loop.latency + scene.rig.loop.period + 4 * STEP
        self._waiting: tuple[LiftOff, Path] | None = None
        self._worker, self._flown = ThreadPoolExecutor(1), _Flown()
        self._replan: _Replan | None = None
        self._looks_left, self._recoveries = second_looks, 0
        self._on_path_at, self._ends_at, self._replan_seconds = 0.0, math.inf, 0.0
        self.reference: Reference | None = None
        self.status = ScanStatus("planning")

    def update(self, capsule: CapsuleState | None, arm: ArmState) -> Reference | None:
        """Call once a control period. Returns the reference if it has changed. The first call plans the scan."""
        before, now = self.reference, arm.time
        if now >= self._ends_at:
            self.status = replace(self.status, phase="ended")
        elif self.status.fault:
            return None
        elif capsule is None or capsule.lost:
            self._stop("capsule-lost", now)
        elif self.reference is None:
            self._begin(capsule, arm)
        elif self._waiting is not None:
            self._lift_off(capsule, *self._waiting)
        elif self.status.phase == "scanning":
            self._continue(capsule, self.reference)
        return None if self.reference is before else self.reference

    def _begin(self, capsule: CapsuleState, arm: ArmState) -> None:
        began, lift_off = time.perf_counter(), LiftOff(self._scene, capsule, arm)
        path = self._first_pass(lift_off.pose)
        if path is None:
            self._stop("no-path", arm.time)
            return
        self._waiting, self.reference = (lift_off, path), lift_off.reference
        self.status = ScanStatus("scanning", planning_seconds=time.perf_counter() - began)

    def _lift_off(self, capsule: CapsuleState, lift_off: LiftOff, path: Path) -> None:
        lift_off.update(capsule, self._handover)
        if lift_off.failed:
            self._stop("lift-off-failed", capsule.time)
            return
        self.reference = reference = lift_off.reference
        if lift_off.flying:
            self._waiting, self._on_path_at, self._scene = None, capsule.time, lift_off.weighed(self._scene, capsule)
            rows = reference_rows(self._scene, above_floor(self._scene, path, lift_off.pose))
            self.reference = reference.between(reference.start, capsule.time + self._handover).then(rows)

    def _continue(self, capsule: CapsuleState, reference: Reference) -> None:
        now, flown = capsule.time, self._flown
        flown.times.append(now)
        flown.positions.append(capsule.position)
        flown.headings.append(capsule.heading)
        if math.dist(capsule.position, reference.at(now).position) < OFF_PATH or now >= reference.end:
            self._on_path_at = now
        if self._replan is not None:
            if now >= self._replan.due:
                self._take_over(self._replan.rows.result(), reference, now)
        elif now - self._on_path_at > OFF_PATH_TRAVEL / self._scene.limits.speed:
            self._recover(capsule, reference)
        elif now >= reference.end - REPLAN_DELAY - self._handover:
            self._ask_for_more(reference, now, self._looks_left > 0)
            self._looks_left -= 1

    def _recover(self, capsule: CapsuleState, reference: Reference) -> None:
        """The capsule is caught on something: bring the reference back to it, and plan anew from there."""
        self._recoveries += 1
        if self._recoveries > RECOVERIES:
            self._stop("capsule-stuck", capsule.time)
            return
        self.reference = glide_to(reference, capsule.time + self._handover, REPLAN_DELAY, capsule.position)
        self._ask_for_more(self.reference, capsule.time, True)

    def _ask_for_more(self, reference: Reference, now: float, allowed: bool) -> None:
        flown, ahead = self._flown, reference.between(now + STEP, max(reference.end, now + 2 * STEP))
        flight = (
            np.concatenate([flown.times, ahead.times]),
            np.vstack([flown.positions, ahead.samples[:, :3]]),
            np.vstack([flown.headings, ahead.headings]),
        )
        rows = self._worker.submit(self._second_look, flight, reference.samples[-1, :PARKED], allowed)
        self._replan = _Replan(now + REPLAN_DELAY, rows)

    def _second_look(self, flight: tuple[Array, Array, Array], pose: Array, allowed: bool) -> Array | None:
        scene, began = self._scene, time.perf_counter()
        missed = np.isinf(first_seen(scene.rig, scene.wall, scene.points, *flight))
        worthwhile = allowed and missed.mean() > 1 - ENOUGH
        path = Optimizer(scene, self._rng).plan(pose, missed, SECOND_LOOK) if worthwhile else None
        rows = None
        if path is not None:
            extra = Reference(0.0, reference_rows(scene, path))
            seen = first_seen(scene.rig, scene.wall, scene.points, extra.times, extra.samples[:, :3], extra.headings)
            if np.mean(missed & np.isfinite(seen)) >= LEAST_GAIN * extra.end * scene.limits.speed:
                rows = extra.samples
        self._replan_seconds = time.perf_counter() - began
        return rows

    def _take_over(self, rows: Array | None, reference: Reference, now: float) -> None:
        self._replan, self._on_path_at = None, now
        longest = max(self.status.longest_replan_seconds, self._replan_seconds)
        self.status = replace(
            self.status, replans=self.status.replans + (rows is not None), longest_replan_seconds=longest
        )
        # What is well in the past is dropped, so that the reference does not grow with the scan.
        kept = reference.between(now - 1.0, max(reference.end, now + self._handover))
        self.reference = kept.then(set_down(self._scene, kept.samples[-1, :PARKED]) if rows is None else rows)
        if rows is None:
            self.status, self._ends_at = replace(self.status, phase="landing"), self.reference.end

    def _stop(self, fault: str, now: float) -> None:
        self.status, self._ends_at = replace(self.status, phase="retreating", fault=fault), now + RETREAT_TIME
