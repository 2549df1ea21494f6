"""The pieces that are planned in flight, each from the pose at which the reference ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from capsule_nav.anatomy.coverage import WallPoints, camera_view, first_seen
from capsule_nav.anatomy.wall import clearance, is_clear
from capsule_nav.perception.registration import doubting_the_camera
from capsule_nav.planning.course import Course
from capsule_nav.planning.frame_lock import frames_in_step
from capsule_nav.planning.haul import haul, too_low_to_lift
from capsule_nav.planning.lookout import LANDMARKS, Lookout
from capsule_nav.planning.manoeuvres import look_round, set_down
from capsule_nav.planning.optimizer import SECOND_LOOK, Optimizer
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import Path, path_through
from capsule_nav.planning.route import turning_places
from capsule_nav.planning.scene import Scene, Seen
from capsule_nav.planning.tour import spread_waypoints, tour
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PARKED, STEP, Reference
from capsule_nav.vectors import Array, as_vec

ENOUGH = 0.998
LEAST_GAIN = 0.0016  # share of the wall per metre of flight that is worth a second look
LANDMARK_STANDOFF = 0.045  # from the capsule's centre

Resume = Callable[[Scene, Array, Seen], Path | None]  # a path from a pose over the wall that is not yet seen


class Leg(NamedTuple):
    """Rows to add to the reference."""

    purpose: Literal["second look", "to landmark", "search", "landing"]
    rows: Array
    landmark: str | None = None


@dataclass(frozen=True)
class Outlook:
    """The scan as it stood when a leg was asked for. The worker has it to itself."""

    scene: Scene
    flown: Array  # rows of time, position and heading
    blind: Sequence[tuple[float, float]]
    reference: Reference
    rng: np.random.Generator
    frames: Array | None = None  # when they were taken, and will be until the reference ends

    @classmethod
    def of(cls, course: Course, lookout: Lookout, flown: Array, rng: np.random.Generator) -> Self:
        """With the landmarks where the camera has found them, and its view as far as the registration is trusted."""
        found = lookout.percept.landmarks if lookout.percept else {}
        stomach = replace(course.scene.stomach, **{name: found[name].position for name in LANDMARKS if name in found})
        rig = doubting_the_camera(course.scene.rig, course.placed.planned.stomach, course.placed.placement)
        scene = replace(course.scene, stomach=stomach, rig=rig, view=camera_view(rig))
        frames = lookout.blindness.frames.times(until=max(course.reference.end, course.now))
        return cls(scene, flown, lookout.blindness.spans(course.now), course.reference, rng, frames)

    @property
    def pose(self) -> Array:
        return self.reference.samples[-1, :PARKED]

    def seen(self, points: WallPoints) -> Array:
        """By the time that the reference ends."""
        now = self.flown[-1][0]
        ahead = _flight(self.reference.between(now + STEP, max(self.reference.end, now + 2 * STEP)))
        return _seen_on(self.scene, points, np.vstack([self.flown, ahead]), self.blind, self.frames)

    def next_leg(self, may_look_again: bool, missing: Sequence[str]) -> Leg:
        """A second look if that pays, or else a search for a missing landmark, or else the landing."""
        scene, missed = self.scene, ~self.seen(self.scene.points)
        if may_look_again and missed.mean() > 1 - ENOUGH:
            path = Optimizer(scene, self.rng).plan(self.pose, missed, SECOND_LOOK)
            if path is not None:
                look = Reference(0.0, reference_rows(scene, path))
                gain = np.mean(missed & _seen_on(scene, scene.points, _flight(look), (), frames_in_step(scene, look)))
                if gain >= LEAST_GAIN * look.end * scene.limits.speed:
                    return Leg("second look", look.samples)
        if missing:
            _, way, name = self.to_nearest(missing)
            return Leg("search", np.vstack([way, look_round(scene, way[-1, :PARKED])]), name)
        return self.landing()

    def resumed(self, resume: Resume) -> Leg:
        path = resume(self.scene, self.pose, self.seen)
        return Leg("second look", reference_rows(self.scene, path) if path else self.reference.samples[-1:])

    def to_nearest(self, landmarks: Sequence[str]) -> Leg:
        """To a place with room to turn, from which the nearest of these landmarks is in view."""
        scene, limits = self.scene, self.scene.limits
        name = min(landmarks, key=lambda name: math.dist(getattr(scene.stomach, name), self.pose[:3]))
        landmark, waypoints = getattr(scene.stomach, name), spread_waypoints(scene)

        def drawbacks(place: tuple[float, float, float]) -> tuple[bool, bool, float]:
            short_of_it = as_vec(landmark + 0.15 * (place - landmark))
            cramped = clearance(scene.wall, place, 0.0)[0] < scene.rig.capsule.half_length
            hidden = not is_clear(scene.wall, place, short_of_it, 0.0, 0.0)
            return cramped, hidden, abs(math.dist(place, landmark) - LANDMARK_STANDOFF)

        place = min(turning_places(scene, waypoints), key=drawbacks)
        x, y, z = landmark - place
        stop = [*place, math.atan2(y, x), np.clip(math.atan2(z, math.hypot(x, y)), -limits.pitch, limits.pitch)]
        fallen = too_low_to_lift(scene, self.pose)
        way_up = haul(scene, self.pose, self.pose) if fallen else np.empty((0, PARKED + 1))
        start = way_up[-1, :PARKED] if fallen else self.pose
        route = _off_the_wall(scene, tour(scene, start, np.array([stop]), waypoints, self.rng))
        return Leg("to landmark", np.vstack([way_up, reference_rows(scene, path_through(limits, route, 0.6))]), name)

    def landing(self) -> Leg:
        return Leg("landing", set_down(self.scene, self.pose))


def _off_the_wall(scene: Scene, corners: Array) -> Array:
    """A tour's straight lines only just pass, so the poses along them are given room."""
    along = np.linspace(0, len(corners) - 1, 12 * len(corners))
    route = np.column_stack([np.interp(along, np.arange(len(corners)), column) for column in corners.T])
    for pose in route[1:]:
        pose[:3] = make_room(scene.wall, scene.limits, as_vec(pose), pose[3], pose[4])[0]
    return route


def _flight(reference: Reference) -> Array:
    return np.column_stack([reference.times, reference.samples[:, :3], reference.headings])


def _seen_on(
    scene: Scene, points: WallPoints, flight: Array, blind: Sequence[tuple[float, float]], frames: Array | None
) -> Array:
    poses = flight[:, 0], flight[:, 1:4], flight[:, 4:]
    return np.isfinite(first_seen(scene.rig, scene.wall, points, *poses, blind, frames))


def resume_by_optimizer(rng: np.random.Generator, proposals: Resume | None = None) -> Resume:
    def resume(scene: Scene, start: Array, seen: Seen) -> Path | None:
        missed = ~seen(scene.points)
        proposed = proposals(scene, start, seen) if proposals else None
        return (
            Optimizer(scene, rng).plan(start, missed, SECOND_LOOK, [proposed] if proposed else [])
            if missed.any()
            else None
        )

    return resume
