"""Runs a scan: pick the capsule up, fly the first pass, go back for missed wall, and set it down."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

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

# What is planned in flight takes effect this long after it was asked for. The time that it really took is recorded.
REPLAN_DELAY = 1.5
BELIEF_POINTS = 8000
ENOUGH = 0.998
LEAST_GAIN = 0.0016  # share of the wall per metre of flight that is worth a second look
SECOND_LOOKS = 3
OFF_PATH, OFF_PATH_TRAVEL, RECOVERIES = 0.015, 0.04, 4
RETREAT_TIME = 1.5

FirstPass = Callable[[Array], Path | None]


class _Leg(NamedTuple):
    """Rows to add to the reference."""

    purpose: Literal["first pass", "second look", "landing"]
    rows: Array


class _Start(NamedTuple):
    """The first pass, while it waits for the capsule to fly."""

    lift_off: LiftOff
    pose: Array
    path: Path
    leg: _Leg


class ScanPlanner:
    def __init__(
        self, scene: Scene, first_pass: FirstPass, rng: np.random.Generator, second_looks: int = SECOND_LOOKS
    ) -> None:
        """`first_pass` plans the main flight from the capsule's pose: x, y, z, yaw and pitch."""
        self._scene = replace(scene, points=sample_wall(scene.stomach, BELIEF_POINTS, seed=2))
        self._first_pass, self._rng, self._worker = first_pass, rng, ThreadPoolExecutor(1)
        # A new reference is out this long before it differs from the old one: as far as the controller looks ahead.
        self._handover = scene.rig.loop.latency + scene.rig.loop.period + 4 * STEP
        self._start: _Start | None = None
        self._replan: Future[tuple[_Leg, float]] | None = None
        self._flown: list[Array] = []  # time, position and heading
        self._looks_left, self._recoveries = second_looks, 0
        self._on_path_at, self._replan_due, self._ends_at = 0.0, 0.0, math.inf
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
        elif self._start is not None:
            self._lift_off(capsule, self._start)
        elif self.status.phase == "scanning":
            self._continue(capsule, self.reference)
        return None if self.reference is before else self.reference

    def _begin(self, capsule: CapsuleState, arm: ArmState) -> None:
        began, lift_off = time.perf_counter(), LiftOff(self._scene, capsule, arm)
        path = self._first_pass(lift_off.pose)
        if path is None:
            self._stop("no-path", arm.time)
            return
        self._start = _Start(lift_off, lift_off.pose, path, self._paced(path, lift_off.pose))
        self.reference = lift_off.reference
        self.status = ScanStatus("scanning", planning_seconds=time.perf_counter() - began)

    def _paced(self, path: Path, pose: Array) -> _Leg:
        return _Leg("first pass", reference_rows(self._scene, above_floor(self._scene, path, pose)))

    def _lift_off(self, capsule: CapsuleState, start: _Start) -> None:
        lift_off, planned_for = start.lift_off, self._scene
        lift_off.update(capsule, self._handover)
        if lift_off.failed:
            self._stop("lift-off-failed", capsule.time)
            return
        self.reference = lift_off.reference
        if lift_off.flying:
            self._start, self._scene = None, lift_off.weighed(planned_for, capsule)
            if self._scene is planned_for and np.array_equal(lift_off.pose, start.pose):
                self._append(start.leg, lift_off.reference, capsule.time)
            else:
                self._ask_for(partial(self._paced, start.path, lift_off.pose), capsule.time)

    def _continue(self, capsule: CapsuleState, reference: Reference) -> None:
        now = capsule.time
        self._flown.append(np.concatenate([[now], capsule.position, capsule.heading]))
        if math.dist(capsule.position, reference.at(now).position) < OFF_PATH or now >= reference.end:
            self._on_path_at = now
        if self._replan is not None:
            if now >= self._replan_due:
                (leg, seconds), self._replan = self._replan.result(), None
                longest = max(self.status.longest_replan_seconds, seconds)
                self.status = replace(self.status, longest_replan_seconds=longest)
                self._append(leg, reference, now)
        elif now - self._on_path_at > OFF_PATH_TRAVEL / self._scene.limits.speed:
            self._recover(capsule, reference)
        elif now >= reference.end - REPLAN_DELAY - self._handover:
            self._ask_for(partial(self._next_leg, self._flown.copy(), reference, self._looks_left > 0), now)
            self._looks_left -= 1

    def _recover(self, capsule: CapsuleState, reference: Reference) -> None:
        """The capsule is caught on something: bring the reference back to it, and plan anew from there."""
        self._recoveries += 1
        if self._recoveries > RECOVERIES:
            self._stop("capsule-stuck", capsule.time)
            return
        self.reference = glide_to(reference, capsule.time + self._handover, REPLAN_DELAY, capsule.position)
        self._ask_for(partial(self._next_leg, self._flown.copy(), self.reference, True), capsule.time)

    def _ask_for(self, plan: Callable[[], _Leg], now: float) -> None:
        began = time.perf_counter()
        self._replan = self._worker.submit(lambda: (plan(), time.perf_counter() - began))
        self._replan_due = now + REPLAN_DELAY

    def _next_leg(self, flown: list[Array], reference: Reference, may_look_again: bool) -> _Leg:
        """A second look at what will still be unseen when the reference ends, if that pays, or else the landing."""
        scene, pose, now = self._scene, reference.samples[-1, :PARKED], flown[-1][0]
        missed = ~self._seen_on(reference.between(now + STEP, max(reference.end, now + 2 * STEP)), flown)
        if may_look_again and missed.mean() > 1 - ENOUGH:
            path = Optimizer(scene, self._rng).plan(pose, missed, SECOND_LOOK)
            if path is not None:
                look = Reference(0.0, reference_rows(scene, path))
                if np.mean(missed & self._seen_on(look, [])) >= LEAST_GAIN * look.end * scene.limits.speed:
                    return _Leg("second look", look.samples)
        return _Leg("landing", set_down(scene, pose))

    def _seen_on(self, reference: Reference, flown_before: list[Array]) -> Array:
        scene, ahead = self._scene, np.column_stack([reference.times, reference.samples[:, :3], reference.headings])
        flight = np.vstack([*flown_before, ahead])
        return np.isfinite(first_seen(scene.rig, scene.wall, scene.points, flight[:, 0], flight[:, 1:4], flight[:, 4:]))

    def _append(self, leg: _Leg, reference: Reference, now: float) -> None:
        # What is well in the past is dropped, so that the reference does not grow with the scan.
        self.reference = reference.between(now - 1.0, max(reference.end, now + self._handover)).then(leg.rows)
        self._on_path_at = now
        if leg.purpose == "second look":
            self.status = replace(self.status, replans=self.status.replans + 1)
        elif leg.purpose == "landing":
            self.status, self._ends_at = replace(self.status, phase="landing"), self.reference.end

    def _stop(self, fault: str, now: float) -> None:
        self.status, self._ends_at = replace(self.status, phase="retreating", fault=fault), now + RETREAT_TIME
