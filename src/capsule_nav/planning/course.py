"""The reference that is being flown, the scene that it lies in, and the planning that will extend it."""

import math
from functools import partial

import numpy as np

from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.planning.adjustments import SLIP_TIME, braked, following, glide_to, slipped
from capsule_nav.planning.background import Background
from capsule_nav.planning.frame_lock import frame_stride
from capsule_nav.planning.placed_scene import PlacedScene
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.signals import CapsuleState, Percept
from capsule_nav.vectors import Array, as_vec

# What is planned in flight takes effect this long after it was asked for. The time that it really took is recorded.
REPLAN_DELAY, RESUME_DELAY, MOVE_DELAY, GOAL_DELAY = 1.5, 3.0, 0.3, 0.5
OFF_PATH, OFF_PATH_TRAVEL = 0.015, 0.04
OUT_OF_STEP = 0.8 * STEP
OPEN_GAP = 0.008  # more than a peristaltic wave takes
KEPT = 1.0  # s of the past, so that the reference does not grow with the scan


class Course:
    def __init__(self, scene: Scene, real_time: bool) -> None:
        self.placed, self.background = PlacedScene(scene, scene), Background(real_time)
        self.reference = Reference(0.0, np.empty((0, PARKED + 1)))
        # A new reference is out this long before it differs from the old one: as far as the controller looks ahead.
        self.handover = scene.rig.loop.latency + scene.rig.loop.period + 4 * STEP
        self.now = self._on_path_at = 0.0
        self.frame_phase = self._slips_until = 0.0  # a time at which the camera takes a frame; the last slip's end
        self.off_path = 0.0  # from the capsule to its reference
        self.obstructed = False  # something has held the capsule back where the plan has no wall
        self.fault: str | None = None  # a reason to end the scan

    @property
    def scene(self) -> Scene:
        return self.placed.scene

    @property
    def changes_at(self) -> float:
        """The earliest time at which a new reference may differ."""
        return self.now + self.handover

    @property
    def at_rest(self) -> bool:
        return self.changes_at >= self.reference.end

    @property
    def last_pose(self) -> Array:
        """x, y, z, yaw and pitch."""
        return self.reference.samples[-1, :PARKED]

    @property
    def strayed(self) -> bool:
        return self.now - self._on_path_at > OFF_PATH_TRAVEL / self.scene.limits.speed

    def track(self, capsule: CapsuleState) -> None:
        was_on_path = self.off_path < OFF_PATH
        self.off_path = math.dist(capsule.position, self.reference.at(self.now).position)
        if self.off_path < OFF_PATH:
            self._on_path_at = self.now
        elif was_on_path and np.linalg.norm(capsule.velocity) < self.scene.limits.speed:  # a fall is faster
            pose = as_vec(capsule.position), as_vec(capsule.heading)
            self.obstructed |= wall_gap(self.scene.wall, flight_model(self.scene.rig), *pose, 0.0)[0] > OPEN_GAP

    def extend(self, rows: Array) -> None:
        self.reference = self.reference.between(self.now - KEPT, max(self.reference.end, self.changes_at)).then(rows)
        self._on_path_at = self.now

    def extend_in_step(self, rows: Array) -> None:
        """For a slow camera, after a wait that puts the rows' end, and so their views, on its frames."""
        if frame_stride(self.scene) > 1:
            self.extend(rows[:0])
            wait = (self.frame_phase - self.reference.end - len(rows) * STEP) % self._frame_interval
            rows = np.vstack([self.reference.samples[-1:].repeat(round(wait / STEP), axis=0), rows])
        self.extend(rows)

    def keep_in_step(self) -> None:
        """Follows a slow camera whose frames drift, a row at a time."""
        ends = self.changes_at + SLIP_TIME + 2 * STEP
        if frame_stride(self.scene) == 1 or self.now < self._slips_until or self.reference.end < ends + REPLAN_DELAY:
            return
        lead = math.remainder(self.frame_phase - self.reference.end, self._frame_interval)
        if abs(lead) > OUT_OF_STEP:
            self.reference = slipped(self._recent(), self.changes_at, late=lead > 0)
            self._slips_until = self.now + SLIP_TIME

    def brake(self) -> Array:
        """Returns the rows that were still to fly."""
        self.reference, remainder = braked(self._recent(), self.changes_at)
        return remainder

    def abandon(self) -> None:
        """Gives up what is being flown and what is being planned."""
        self.background.drop()
        if not self.at_rest:
            self.brake()

    def return_to(self, capsule: CapsuleState) -> None:
        self.reference = glide_to(self._recent(), self.changes_at, REPLAN_DELAY, capsule.position)
        self._on_path_at = self.now + REPLAN_DELAY

    def follow(self, percept: Percept | None, under_way: bool = True) -> bool:
        """Starts on a new registration, if there is one. A reference that is `under_way` moves with the scene."""
        if percept is None or percept.registration.revision == self.placed.revision:
            return False
        work = partial(self.placed.registered, percept.registration)
        self.background.start(work, partial(self.move, under_way=under_way), self.now, MOVE_DELAY)
        return True

    def move(self, placed: PlacedScene | None, under_way: bool) -> None:
        if placed is None:
            self.fault = "stomach-out-of-reach"
            return
        if under_way:
            change = placed.placement.after(self.placed.placement.inverse())
            self.reference = following(self._recent(), self.changes_at, change, placed.scene)
        self.placed = placed

    @property
    def _frame_interval(self) -> float:
        return 1 / self.scene.rig.camera.frame_rate

    def _recent(self) -> Reference:
        start = max(self.reference.start, self.now - KEPT)
        return self.reference.between(start, max(self.reference.end, start))
