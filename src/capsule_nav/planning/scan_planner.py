"""Runs a scan: pick the capsule up, fly the first pass, go back for missed wall, and set it down.

On the way it follows the stomach's registration, holds for the operator or a blind camera, and recovers.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from capsule_nav.anatomy.coverage import camera_view, sample_wall
from capsule_nav.magnetics.keep_out import spare_clearance
from capsule_nav.perception.registration import doubting_the_camera
from capsule_nav.planning.adjustments import braked, following, glide_to, moved_poses, restarted
from capsule_nav.planning.background import Background, timed
from capsule_nav.planning.legs import Leg, Outlook, Resume, resume_by_optimizer
from capsule_nav.planning.lift_off import LiftOff, above_floor, resting_pose
from capsule_nav.planning.lookout import LANDMARKS, Lookout
from capsule_nav.planning.manoeuvres import clear_of_wall, look_round, look_round_on_the_floor
from capsule_nav.planning.manual import ManualFlight
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import Path
from capsule_nav.planning.placed_scene import PlacedScene
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.signals import ArmState, CapsuleState, Percept, ScanStatus
from capsule_nav.vectors import Array

# What is planned in flight takes effect this long after it was asked for. The time that it really took is recorded.
REPLAN_DELAY, RESUME_DELAY, MOVE_DELAY = 1.5, 3.0, 0.3
BELIEF_POINTS = 8000
SECOND_LOOKS = 3
OFF_PATH, OFF_PATH_TRAVEL, RECOVERIES = 0.015, 0.04, 4
BACK_ON_PATH = 0.005
RETREAT_TIME = 1.5
UNSEEN_RISE = 0.014  # of the top, in a stomach that is turned and swollen about the place where the capsule rests

FirstPass = Callable[[Array], Path | None]


class _Plan(NamedTuple):
    """The first pass, while it waits for the capsule to fly."""

    path: Path
    leg: Leg


class ScanPlanner:
    def __init__(
        self,
        scene: Scene,
        first_pass: FirstPass,
        rng: np.random.Generator,
        second_looks: int = SECOND_LOOKS,
        resume: Resume | None = None,
        real_time: bool = False,
        watching: bool = False,
    ) -> None:
        """`first_pass` plans the main flight in this scene from the capsule's pose: x, y, z, yaw and pitch.

        `resume` plans the rest after a recovery or manual flight. In `real_time` a late replan is not waited for.
        A planner that is `watching` expects percepts, and does not fly on without them.
        """
        scene = replace(scene, points=sample_wall(scene.stomach, BELIEF_POINTS, seed=2))
        self._placed = PlacedScene(scene, scene)
        self._first_pass, self._resume, self._rng = first_pass, resume or resume_by_optimizer(rng), rng
        self._background, self._lookout = Background(real_time), Lookout(scene.rig, watching)
        # A new reference is out this long before it differs from the old one: as far as the controller looks ahead.
        self._handover = scene.rig.loop.latency + scene.rig.loop.period + 4 * STEP
        self._caution = max(UNSEEN_RISE - spare_clearance(scene.rig, scene.profile), 0.0) if watching else 0.0
        self._plan: _Plan | None = None
        self._lift_off: LiftOff | None = None
        self._flown: list[Array] = []  # time, position and heading
        self._remainder: Array | None = None  # what is left to fly, while the capsule is held
        self._manual: ManualFlight | None = None
        self._steering: Array | None = None
        self._operator: Literal["scanning", "paused", "manual"] = "scanning"
        self._ending: str | None = None  # the fault for which the capsule is to be landed
        self._looks_left, self._recoveries, self._must_resume = second_looks, 0, False
        self._now, self._on_path_at, self._ends_at = 0.0, 0.0, math.inf
        self._reference = Reference(0.0, np.empty((0, PARKED + 1)))
        self.status = ScanStatus("planning")

    @property
    def reference(self) -> Reference | None:
        return self._reference if len(self._reference.samples) else None

    def pause(self) -> None:
        """Hold the capsule where it can first stop. One that is being picked up is lifted first."""
        self._operator = "paused"

    def resume(self) -> None:
        self._operator = "scanning"

    def steer(self, velocity: Array, yaw_rate: float, pitch_rate: float) -> None:
        """Take over for the next control period, with a velocity in the base frame. `resume` hands back."""
        self._operator, self._steering = "manual", np.array([*velocity, yaw_rate, pitch_rate])

    def abort(self) -> None:
        """Set the capsule down, and end the scan."""
        self._ending = self._ending or "aborted"

    def stop(self, fault: str) -> None:
        """End the scan at once, with the EPM retreating."""
        if self.status.phase not in ("retreating", "ended"):
            self.status = replace(self.status, phase="retreating", fault=self.status.fault or fault)
            self._ends_at = self._now + RETREAT_TIME

    def close(self) -> None:
        self._background.close()

    def update(self, capsule: CapsuleState | None, arm: ArmState, percept: Percept | None = None) -> Reference | None:
        """Call once a control period. Returns the reference if it has changed. The first call plans the scan."""
        before, self._now = self._reference, arm.time
        if self._now >= self._ends_at:
            self.status = replace(self.status, phase="ended")
        elif capsule is None or capsule.lost:
            self.stop("capsule-lost")
        elif self.status.phase != "retreating":
            self._lookout.update(self._placed.scene, capsule, percept)
            self._ending = self._ending or self._lookout.fault
            if self.reference is None:
                self._begin(capsule, arm)
            elif self._plan is not None:
                self._get_airborne(capsule, arm, self._plan)
            elif self.status.phase != "landing":
                self._fly(capsule)
            alerts, longest, late = self._lookout.alerts, self._background.longest, self._background.late
            self.status = replace(self.status, alerts=alerts, longest_replan_seconds=longest, late_replans=late)
        self._steering = None
        return None if self._reference is before else self._reference

    def _begin(self, capsule: CapsuleState, arm: ArmState) -> None:
        """The plan is made for the stomach as planned, and moved to where it lies once the capsule flies."""
        planned, percept = self._placed.planned, self._lookout.percept
        if percept and percept.registration.revision:
            self._move(self._placed.registered(percept.registration))
        scene = self._placed.scene
        lift_off = LiftOff(scene, capsule, arm, self._caution)
        if self._lookout.blindness.lasted(self._now):
            self._reference = look_round_on_the_floor(scene, resting_pose(scene, capsule, arm), self._now)
            self._lookout.note_survey(self._reference.end)
        else:
            self._lift_off, self._reference = lift_off, lift_off.reference
        start = lift_off.pose
        if self._placed.revision:
            start = clear_of_wall(planned, moved_poses(start[None], self._placed.placement.inverse(), planned)[0])
        path, seconds = timed(partial(self._first_pass, start))
        if path is None:
            self.stop("no-path")
        else:
            self._plan = _Plan(path, _paced(planned, path, start, self._caution))
            self.status = ScanStatus("scanning", planning_seconds=seconds)

    def _get_airborne(self, capsule: CapsuleState, arm: ArmState, plan: _Plan) -> None:
        lift_off, percept = self._lift_off, self._lookout.percept
        if self._ending:
            self.stop(self._ending)
        elif self._background.busy:
            self._background.collect(self._now)
        elif lift_off is None:
            if self._now > self._reference.end:
                self._lift_off = LiftOff(self._placed.scene, capsule, arm, self._caution)
                self._reference = self._lift_off.reference
        elif lift_off.flying:
            self._set_off(plan, lift_off.pose, lift_off.floor_rise(capsule))
        else:
            rise = percept.registration.top - self._placed.top if percept and percept.registration.revision else None
            lift_off.update(capsule, self._handover, rise)
            self._reference = lift_off.reference
            if lift_off.fault:
                self.stop(lift_off.fault)
            elif lift_off.flying and not self._follow():
                self._set_off(plan, lift_off.pose, lift_off.floor_rise(capsule))

    def _set_off(self, plan: _Plan, pose: Array, floor_rise: float) -> None:
        self._plan, self._placed = None, self._placed.with_floor_raised(floor_rise)
        scene, placement, path = self._placed.scene, self._placed.placement, plan.path
        if not floor_rise and not self._placed.revision and np.array_equal(pose, path.controls[0]):
            self._append(plan.leg)
        else:
            path = Path(moved_poses(path.controls, placement, scene), path.span)
            self._ask_for(partial(_paced, scene, path, pose, 0.0 if self._placed.revision else self._caution))

    def _fly(self, capsule: CapsuleState) -> None:
        now, advice = self._now, self._lookout.advice(self._now)
        self._flown.append(np.concatenate([[now], capsule.position, capsule.heading]))
        off_path = math.dist(capsule.position, self._reference.at(now).position)
        at_rest = now + self._handover >= self._reference.end
        if off_path < OFF_PATH:
            self._on_path_at = now
        if self._ending and not self.status.fault:
            self._drop_the_plan()
            self.status = replace(self.status, phase="scanning", fault=self._ending)
            self._ask_for(self._outlook().landing)
        elif self._ending:
            self._background.collect(now)
        elif self._operator != "scanning" or advice != "fly":
            self._hold(at_rest, search=advice == "search")
        elif self._remainder is not None:
            if at_rest:
                self._extend(restarted(self._remainder))
                self._remainder, self._manual, self.status = None, None, replace(self.status, phase="scanning")
        elif self._background.busy:
            self._background.collect(now)
        elif now - self._on_path_at > OFF_PATH_TRAVEL / self._placed.scene.limits.speed:
            self._recover(capsule)
        elif not self._follow() and now >= self._reference.end - REPLAN_DELAY - self._handover:
            if not self._must_resume:
                self._ask_for(partial(self._outlook().next_leg, self._looks_left > 0, self._lookout.missing))
                self._looks_left -= 1
            elif at_rest and (off_path < BACK_ON_PATH or now > self._reference.end + REPLAN_DELAY):
                self._must_resume = False
                self._ask_for(partial(self._outlook().resumed, self._resume), RESUME_DELAY)

    def _hold(self, at_rest: bool, search: bool) -> None:
        self.status = replace(self.status, phase=self._operator)
        if self._remainder is None:
            self._reference, self._remainder = braked(self._reference, self._now + self._handover)
        elif self._steering is not None and (at_rest or self._manual):
            self._background.drop()
            self._manual = self._manual or ManualFlight(self._placed.scene, self._reference)
            self._reference = self._manual.steered(self._reference, self._now + self._handover, self._steering)
            self._remainder, self._must_resume = self._reference.samples[-1:], True
        elif at_rest and search and self._operator == "scanning":
            self._extend(look_round(self._placed.scene, self._reference.samples[-1, :PARKED]))
            self._lookout.note_search(self._now, self._reference.end)
        elif at_rest:
            self._manual = None

    def _drop_the_plan(self) -> None:
        self._background.drop()
        self._reference, self._remainder = braked(self._reference, self._now + self._handover)[0], None

    def _recover(self, capsule: CapsuleState) -> None:
        """The capsule is off the path: bring the reference back to it, and make for the nearest landmark."""
        self._recoveries += 1
        if self._recoveries > RECOVERIES:
            self.stop("capsule-stuck")
            return
        self._reference = glide_to(self._reference, self._now + self._handover, REPLAN_DELAY, capsule.position)
        self._must_resume = True
        self._ask_for(partial(self._outlook().to_nearest, LANDMARKS))

    def _follow(self) -> bool:
        """Starts on a new registration, if there is one."""
        percept = self._lookout.percept
        if percept is None or percept.registration.revision == self._placed.revision:
            return False
        self._background.start(
            partial(self._placed.registered, percept.registration), self._move, self._now, MOVE_DELAY
        )
        return True

    def _move(self, placed: PlacedScene | None) -> None:
        if placed is None:
            self._ending = "stomach-out-of-reach"
            return
        if self.reference is not None and self._plan is None:
            change = placed.placement.after(self._placed.placement.inverse())
            self._reference = following(self._reference, self._now + self._handover, change, placed.scene)
        self._placed = placed

    def _outlook(self) -> Outlook:
        scene, percept = self._placed.scene, self._lookout.percept
        found = {name: landmark.position for name, landmark in percept.landmarks.items()} if percept else {}
        stomach = replace(scene.stomach, **{name: found[name] for name in LANDMARKS if name in found})
        blind = self._lookout.blindness.spans(self._now)
        rig = doubting_the_camera(scene.rig, self._placed.planned.stomach, self._placed.placement)
        scene = replace(scene, stomach=stomach, rig=rig, view=camera_view(rig))
        return Outlook(scene, self._flown.copy(), blind, self._reference, self._rng)

    def _ask_for(self, plan: Callable[[], Leg], delay: float = REPLAN_DELAY) -> None:
        self._background.start(plan, self._append, self._now, delay)

    def _append(self, leg: Leg) -> None:
        if leg.purpose == "search" and leg.landmark not in self._lookout.missing:
            return
        self._extend(leg.rows)
        if leg.purpose == "second look":
            self.status = replace(self.status, replans=self.status.replans + 1)
        elif leg.purpose == "search":
            self._lookout.note_search(self._now, self._reference.end, leg.landmark)
        elif leg.purpose == "landing":
            self.status, self._ends_at = replace(self.status, phase="landing"), self._reference.end

    def _extend(self, rows: Array) -> None:
        # What is well in the past is dropped, so that the reference does not grow with the scan.
        reference, now = self._reference, self._now
        self._reference = reference.between(now - 1.0, max(reference.end, now + self._handover)).then(rows)
        self._on_path_at = now


def _paced(scene: Scene, path: Path, pose: Array, caution: float) -> Leg:
    return Leg("first pass", reference_rows(scene, above_floor(scene, path, pose, caution)))
