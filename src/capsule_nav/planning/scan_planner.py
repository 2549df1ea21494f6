"""Runs a scan: pick the capsule up, fly the first pass, go back for missed wall, and set it down.

On the way it follows the stomach's registration, gives way to the operator, holds for a blind camera, and recovers.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from capsule_nav.anatomy.coverage import sample_wall
from capsule_nav.anatomy.flown import FlownPoses
from capsule_nav.planning.adjustments import restarted
from capsule_nav.planning.course import REPLAN_DELAY, RESUME_DELAY, Course
from capsule_nav.planning.departure import Departure, FirstPass
from capsule_nav.planning.goal_flight import BLIND, GoalFlight
from capsule_nav.planning.goals import Goal
from capsule_nav.planning.legs import Leg, Outlook, Resume, resume_by_optimizer
from capsule_nav.planning.lookout import LANDMARKS, Lookout
from capsule_nav.planning.manoeuvres import look_round
from capsule_nav.planning.manual import ManualFlight
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import Reference
from capsule_nav.signals import ArmState, CapsuleState, Percept, ScanStatus
from capsule_nav.vectors import Array

BELIEF_POINTS = 8000
SECOND_LOOKS = 3
RECOVERIES, BACK_ON_PATH = 4, 0.005
RETREAT_TIME = 1.5

Wish = Literal["scanning", "paused", "manual", "goto"]
_ENDS_A_GOAL = {"scanning": "the scan was resumed", "paused": "the operator paused", "manual": "the joystick took over"}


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

        `resume` plans the rest after a recovery, a goal or manual flight. In `real_time` a late replan is not waited
        for. A planner that is `watching` expects percepts, and does not fly on without them.
        """
        scene = replace(scene, points=sample_wall(scene.stomach, BELIEF_POINTS, seed=2))
        self._resume, self._rng = resume or resume_by_optimizer(rng), rng
        self._course, self._lookout = Course(scene, real_time), Lookout(scene.rig, watching)
        self._departure = Departure(self._course, self._lookout, first_pass, watching)
        self._goals, self._flown = GoalFlight(self._course, self._lookout, real_time), FlownPoses()
        self._remainder: Array | None = None  # what is left to fly, while the capsule is held
        self._manual: ManualFlight | None = None
        self._steering: Array | None = None
        self._wish: Wish = "scanning"  # the operator's
        self._ending: str | None = None  # the fault for which the capsule is to be landed
        self._looks_left, self._recoveries, self._ends_at = second_looks, 0, math.inf
        self._must_resume = self._finished = self._leaving = False
        self.status = ScanStatus("planning")

    @property
    def reference(self) -> Reference | None:
        return self._course.reference if len(self._course.reference.samples) else None

    def pause(self) -> None:
        """Hold the capsule where it can first stop. One that is being picked up is lifted first."""
        self._want("paused")

    def resume(self) -> None:
        self._want("scanning")

    def steer(self, velocity: Array, yaw_rate: float, pitch_rate: float) -> None:
        """Take over for the next control period, with a velocity in the base frame. `resume` hands back."""
        self._want("manual")
        self._steering = np.array([*velocity, yaw_rate, pitch_rate])

    def go_to(self, goal: Goal) -> int:
        """Fly to a point of the wall, face it and hold, until `resume`. Returns its number in `status.goals`."""
        return self._goals.ask(goal)

    def refuse_goal(self, asked: str, cause: str) -> int:
        """Put on record a goal that never got this far."""
        return self._goals.refuse(asked, cause)

    def finish(self) -> None:
        """Set the capsule down, with no fault."""
        self._finished = True

    def abort(self) -> None:
        """Set the capsule down, and end the scan."""
        self._ending = self._ending or "aborted"

    def stop(self, fault: str) -> None:
        """End the scan at once, with the EPM retreating."""
        if self.status.phase not in ("retreating", "ended"):
            self.status = replace(self.status, phase="retreating", fault=self.status.fault or fault)
            self._ends_at = self._course.now + RETREAT_TIME

    def close(self) -> None:
        self._course.background.close()
        self._goals.background.close()

    def update(self, capsule: CapsuleState | None, arm: ArmState, percept: Percept | None = None) -> Reference | None:
        """Call once a control period. Returns the reference if it has changed. The first call plans the scan."""
        course, lookout, before = self._course, self._lookout, self._course.reference
        course.now = arm.time
        if course.now >= self._ends_at:
            self.status = replace(self.status, phase="ended")
        elif capsule is None or capsule.lost:
            self.stop("capsule-lost")
        elif self.status.phase != "retreating":
            lookout.update(course.scene, capsule, percept)
            course.frame_phase = lookout.blindness.frames.phase
            self._ending = self._ending or course.fault or lookout.fault
            if not self._departure.done:
                self._depart(capsule, arm)
            elif self.status.phase != "landing":
                self._fly(capsule)
        if cause := self._why_it_ends():
            self._goals.cancel(cause)
            self._goals.leave(cause)
        workers = course.background, self._goals.background
        self.status = replace(
            self.status,
            alerts=lookout.alerts,
            longest_replan_seconds=max(worker.longest for worker in workers),
            late_replans=sum(worker.late for worker in workers),
            goals=self._goals.statuses(),
        )
        self._steering = None
        return None if course.reference is before else course.reference

    def _want(self, wish: Wish) -> None:
        self._wish = wish
        self._goals.cancel(_ENDS_A_GOAL[wish])

    def _why_it_ends(self) -> str | None:
        if fault := self.status.fault or self._ending:
            return f"the fault {fault} ends the scan"
        return "the capsule is being set down" if self._finished or self._ends_at < math.inf else None

    def _depart(self, capsule: CapsuleState, arm: ArmState) -> None:
        departure = self._departure
        if self._ending and self.reference is not None:
            self.stop(self._ending)
            return
        departure.update(capsule, arm)
        if departure.fault:
            self.stop(departure.fault)
        elif self.status.phase == "planning":
            self.status = ScanStatus("scanning", planning_seconds=departure.planning_seconds)

    def _fly(self, capsule: CapsuleState) -> None:
        course = self._course
        self._flown.add(course.now, capsule.position, capsule.heading)
        course.track(capsule)
        if cause := self._why_it_ends():
            self._set_down(cause)
            return
        self._choose_between_goal_and_scan()
        self.status, advice = replace(self.status, phase=self._wish), self._lookout.advice(course.now)
        if self._wish == "goto":
            if course.strayed and self._recovered(capsule):
                self._goals.interrupt()
            self._goals.fly()
        elif self._wish != "scanning" or advice != "fly":
            self._hold(search=advice == "search")
        elif self._remainder is None:
            self._scan(capsule)
        elif course.at_rest:
            course.extend_in_step(restarted(self._remainder))
            self._remainder = self._manual = None

    def _choose_between_goal_and_scan(self) -> None:
        course, goals = self._course, self._goals
        if self._lookout.is_blind(course.now):
            goals.cancel(BLIND)
        if self._wish != "goto" and goals.active:
            goals.leave(_ENDS_A_GOAL[self._wish])
            self._remainder = course.reference.samples[-1:]
        if goals.consider():
            self._wish, self._must_resume = "goto", True
            self._remainder = self._manual = None
        elif self._wish == "goto" and not goals.active:
            self._wish = "paused"

    def _scan(self, capsule: CapsuleState) -> None:
        course, now = self._course, self._course.now
        if course.background.busy:
            course.background.collect(now)
        elif course.strayed:
            if self._recovered(capsule):
                self._ask_for(partial(self._outlook().to_nearest, LANDMARKS))
        elif not course.follow(self._lookout.percept) and now >= course.reference.end - REPLAN_DELAY - course.handover:
            if not self._must_resume:
                self._ask_for(partial(self._outlook().next_leg, self._looks_left > 0, self._lookout.missing))
                self._looks_left -= 1
            elif course.at_rest and (course.off_path < BACK_ON_PATH or now > course.reference.end + REPLAN_DELAY):
                self._must_resume = False
                self._ask_for(partial(self._outlook().resumed, self._resume), RESUME_DELAY)
        else:
            course.keep_in_step()

    def _hold(self, search: bool) -> None:
        course = self._course
        if self._remainder is None:
            self._remainder = course.brake()
        elif self._steering is not None and (course.at_rest or self._manual):
            course.background.drop()
            self._manual = self._manual or ManualFlight(course.scene, course.reference)
            course.reference = self._manual.steered(course.reference, course.changes_at, self._steering)
            self._remainder, self._must_resume = course.reference.samples[-1:], True
        elif course.at_rest and search and self._wish == "scanning":
            course.extend(look_round(course.scene, course.last_pose))
            self._lookout.note_search(course.now, course.reference.end)
        elif course.at_rest:
            self._manual = None

    def _set_down(self, cause: str) -> None:
        course = self._course
        self.status = replace(self.status, phase="scanning", fault=self.status.fault or self._ending)
        if self._leaving:
            course.background.collect(course.now)
        else:
            self._leaving = True
            self._goals.leave(cause)
            course.abandon()
            self._ask_for(self._outlook().landing)

    def _recovered(self, capsule: CapsuleState) -> bool:
        """The capsule is off the path: bring the reference back to it, unless that has failed too often."""
        self._recoveries += 1
        if self._recoveries > RECOVERIES:
            if self._course.obstructed:
                self._lookout.note_obstacle()
            self.stop("capsule-stuck")
            return False
        self._course.background.drop()
        self._course.return_to(capsule)
        self._must_resume = True
        return True

    def _outlook(self) -> Outlook:
        return Outlook.of(self._course, self._lookout, self._flown.rows(), self._rng)

    def _ask_for(self, plan: Callable[[], Leg], delay: float = REPLAN_DELAY) -> None:
        self._course.background.start(plan, self._append, self._course.now, delay)

    def _append(self, leg: Leg) -> None:
        course = self._course
        if leg.purpose == "search" and leg.landmark not in self._lookout.missing:
            return
        (course.extend if leg.purpose == "landing" else course.extend_in_step)(leg.rows)
        if leg.purpose == "second look":
            self.status = replace(self.status, replans=self.status.replans + 1)
        elif leg.purpose == "search":
            self._lookout.note_search(course.now, course.reference.end, leg.landmark)
        elif leg.purpose == "landing":
            self.status, self._ends_at = replace(self.status, phase="landing"), course.reference.end
