"""The start of a scan: plan the first pass, pick the capsule up, and fit the pass to where it then flies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from capsule_nav.magnetics.keep_out import spare_clearance
from capsule_nav.planning.adjustments import moved_poses
from capsule_nav.planning.background import timed
from capsule_nav.planning.course import REPLAN_DELAY, Course
from capsule_nav.planning.lift_off import LiftOff, above_floor, resting_pose
from capsule_nav.planning.lookout import Lookout
from capsule_nav.planning.manoeuvres import clear_of_wall, look_round_on_the_floor
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import Path
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import YAW
from capsule_nav.signals import ArmState, CapsuleState
from capsule_nav.vectors import Array

UNSEEN_RISE = 0.014  # of the top, in a stomach that is turned and swollen about the place where the capsule rests

FirstPass = Callable[[Array], Path | None]


class Departure:
    def __init__(self, course: Course, lookout: Lookout, first_pass: FirstPass, watching: bool) -> None:
        self._course, self._lookout, self._first_pass = course, lookout, first_pass
        spare = spare_clearance(course.scene.rig, course.scene.profile)
        self._caution = max(UNSEEN_RISE - spare, 0.0) if watching else 0.0
        self._lift_off: LiftOff | None = None
        self._plan: tuple[Path, Array] | None = None  # with its rows, while it waits for the capsule to fly
        self.done = False
        self.planning_seconds = 0.0
        self.fault: str | None = None  # a reason for the EPM to retreat

    def update(self, capsule: CapsuleState, arm: ArmState) -> None:
        course, lift_off, percept = self._course, self._lift_off, self._lookout.percept
        if self._plan is None:
            self._begin(capsule, arm)
        elif course.background.busy:
            course.background.collect(course.now)
        elif lift_off is None:
            if course.now > course.reference.end:
                self._lift_off = LiftOff(course.scene, capsule, arm, self._caution)
                course.reference = self._lift_off.reference
        elif lift_off.flying:
            self._set_off(*self._plan, lift_off.pose, lift_off.floor_rise(capsule))
        else:
            rise = percept.registration.top - course.placed.top if percept and percept.registration.revision else None
            lift_off.update(capsule, course.handover, rise)
            course.reference, self.fault = lift_off.reference, lift_off.fault
            if not self.fault and lift_off.flying and not course.follow(percept, under_way=False):
                self._set_off(*self._plan, lift_off.pose, lift_off.floor_rise(capsule))

    def _begin(self, capsule: CapsuleState, arm: ArmState) -> None:
        """The plan is made for the stomach as planned, and moved to where it lies once the capsule flies."""
        course, percept = self._course, self._lookout.percept
        course.placed = course.placed.starting_at(resting_pose(course.scene, capsule, arm)[YAW])
        if percept and percept.registration.revision:
            course.move(course.placed.registered(percept.registration), under_way=False)
        scene, planned = course.scene, course.placed.planned
        lift_off = LiftOff(scene, capsule, arm, self._caution)
        if self._lookout.blindness.lasted(course.now):
            course.reference = look_round_on_the_floor(scene, resting_pose(scene, capsule, arm), course.now)
            self._lookout.note_survey(course.reference.end)
        else:
            self._lift_off, course.reference = lift_off, lift_off.reference
        start = lift_off.pose
        if course.placed.revision:
            start = clear_of_wall(planned, moved_poses(start[None], course.placed.placement.inverse(), planned)[0])
        path, self.planning_seconds = timed(partial(self._first_pass, start))
        if path is None:
            self.fault = "no-path"
        else:
            self._plan = path, _paced(planned, path, start, self._caution)

    def _set_off(self, path: Path, rows: Array, pose: Array, floor_rise: float) -> None:
        course, self.done = self._course, True
        course.placed = placed = course.placed.with_floor_raised(floor_rise)
        if not floor_rise and not placed.revision and np.array_equal(pose, path.controls[0]):
            course.extend_in_step(rows)
        else:
            path = replace(path, controls=moved_poses(path.controls, placed.placement, placed.scene))
            work = partial(_paced, placed.scene, path, pose, 0.0 if placed.revision else self._caution)
            course.background.start(work, course.extend_in_step, course.now, REPLAN_DELAY)


def _paced(scene: Scene, path: Path, pose: Array, caution: float) -> Array:
    return reference_rows(scene, above_floor(scene, path, pose, caution))
