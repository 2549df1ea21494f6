"""Goals in flight. A new one is planned while the capsule goes on as it was, so that a refusal moves nothing."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.planning.approach import Approach, plan_approach
from capsule_nav.planning.background import Background
from capsule_nav.planning.course import GOAL_DELAY, Course
from capsule_nav.planning.goals import Goal, Spot, spot_near
from capsule_nav.planning.lookout import SEARCH_AFTER, Lookout
from capsule_nav.planning.placed_scene import PlacedScene
from capsule_nav.reference import PARKED
from capsule_nav.signals import GoalStatus
from capsule_nav.vectors import Array

TOLD_FOR = 5.0  # s for which a goal that is over stays in the status, so that the operator can read why
BLIND = "the camera is blind"


class _Plan(NamedTuple):
    number: int
    spot: Spot  # on the stomach as planned
    approach: Approach


class GoalFlight:
    def __init__(self, course: Course, lookout: Lookout, real_time: bool) -> None:
        self._course, self._lookout, self.background = course, lookout, Background(real_time)
        self._told: dict[int, tuple[GoalStatus, float]] = {}  # with the time of its last change
        self._count = 0
        self._waiting: tuple[int, Goal] | None = None
        self._accepted: _Plan | None = None  # until it is taken up
        self._plan: _Plan | None = None
        self._set_off = False  # the reference leads to the plan's viewpoint

    @property
    def active(self) -> bool:
        return self._plan is not None

    def statuses(self) -> tuple[GoalStatus, ...]:
        since = self._course.now - TOLD_FOR
        self._told = {number: told for number, told in self._told.items() if not told[0].is_over or told[1] > since}
        return tuple(status for status, _ in self._told.values())

    def ask(self, goal: Goal) -> int:
        """Returns its number. It takes the place of one that is still being planned."""
        number = self._add(goal.asked)
        self.cancel(f"goal {number} took its place")
        self._waiting = number, goal
        return number

    def refuse(self, asked: str, cause: str) -> int:
        self._tell(number := self._add(asked), state="refused", cause=cause)
        return number

    def cancel(self, cause: str) -> None:
        """Refuses the goal that is being planned, if there is one."""
        if self._waiting:
            self.background.drop()
            self._tell(self._waiting[0], state="refused", cause=cause)
            self._waiting = None

    def consider(self) -> bool:
        """Call once a period while the capsule flies. Returns whether a new goal has been taken up."""
        course = self._course
        if self._waiting and not self.background.busy:
            pose = course.reference.between(course.changes_at, course.changes_at).samples[0, :PARKED]
            work = partial(_first_plan, course.placed, pose, *self._waiting)
            self.background.start(work, self._decide, course.now, GOAL_DELAY)
        self.background.collect(course.now)
        plan, self._accepted = self._accepted, None
        if plan:
            self.leave(f"goal {plan.number} took its place")
            course.abandon()
            self._take(plan)
        return plan is not None

    def leave(self, cause: str) -> None:
        """Ends the goal that is being flown to or held, and brings the capsule to rest."""
        if self._plan:
            held = self._told[self._plan.number][0].state == "holding"
            self._tell(self._plan.number, state="left" if held else "dropped", cause=cause)
            self._plan = None
            self._course.abandon()

    def interrupt(self) -> None:
        """The reference no longer leads to the viewpoint. The way is planned anew from where it ends."""
        self._set_off = False

    def fly(self) -> None:
        course, plan, lookout = self._course, self._plan, self._lookout
        if plan is None:
            return
        if lookout.is_blind(course.now):
            if not course.at_rest and self._set_off:
                self.interrupt()
                course.abandon()
            if lookout.blindness.lasted(course.now) >= SEARCH_AFTER:
                self.leave(BLIND)
        elif course.background.busy:
            course.background.collect(course.now)
        elif not course.follow(lookout.percept):
            self._go_on(plan)
        if self._plan:
            there = self._set_off and course.now >= course.reference.end and self._plan.approach.scene is course.scene
            self._tell(plan.number, state="holding" if there else "flying")

    def _go_on(self, plan: _Plan) -> None:
        """A route moves with a new registration. The last of the way is then planned in the new scene."""
        course, approach = self._course, plan.approach
        current = approach.scene is course.scene
        if not self._set_off and current and np.array_equal(approach.start, course.last_pose):
            course.extend(approach.rows)
            self._set_off = True
        elif not self._set_off or (course.at_rest and not current):
            self._set_off = False
            work = partial(_plan_from, course.placed, course.last_pose, plan.number, plan.spot)
            course.background.start(work, self._reroute, course.now, GOAL_DELAY)

    def _decide(self, plan: _Plan | str) -> None:
        if isinstance(plan, str):
            self.cancel(plan)
        else:
            self._waiting, self._accepted = None, plan

    def _reroute(self, plan: _Plan | str) -> None:
        if isinstance(plan, str):
            self.leave(plan)
        else:
            self._take(plan)

    def _take(self, plan: _Plan) -> None:
        self._plan, self._set_off = plan, False
        point = tuple(self._course.placed.placement.apply(plan.spot.position).tolist())
        self._tell(plan.number, state="flying", point=point, viewpoint=tuple(plan.approach.viewpoint.tolist()))

    def _add(self, asked: str) -> int:
        self._count += 1
        self._told[self._count] = GoalStatus(self._count, asked, "planning"), self._course.now
        return self._count

    def _tell(self, number: int, **changes: Any) -> None:
        self._told[number] = replace(self._told[number][0], **changes), self._course.now


def _first_plan(placed: PlacedScene, pose: Array, number: int, goal: Goal) -> _Plan | str:
    """The plan, or why there is none."""
    point = goal.point if goal.as_planned else placed.placement.inverse().apply(goal.point)
    try:
        spot = spot_near(placed.planned.stomach, point)
    except InputError as refusal:
        return str(refusal)
    return _plan_from(placed, pose, number, spot)


def _plan_from(placed: PlacedScene, pose: Array, number: int, spot: Spot) -> _Plan | str:
    try:
        return _Plan(number, spot, plan_approach(placed.scene, pose, spot.moved(placed.placement)))
    except InputError as refusal:
        return str(refusal)
