"""Picking the capsule up. The scan waits until it flies, and its weight then says how low it can really hover."""

import math

import numpy as np

from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.planning.haul import haul, too_low_to_lift
from capsule_nav.planning.limits import floor_at, hover_floor
from capsule_nav.planning.manoeuvres import FLOOR_PITCH, climb, pick_up, survey
from capsule_nav.planning.path import TIED, Path
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PARKED, PITCH
from capsule_nav.signals import ArmState, CapsuleState
from capsule_nav.vectors import Array, as_vec, heading_of

AIRBORNE, LEFT_BEHIND = 0.0012, 0.006
WEIGHING_TIME = 0.15
PATIENCE = 1.5  # s on the wall, after the reference has left it, before trying a steeper lift
WAVE_HEIGHT = 0.009  # a peristaltic wave can raise a capsule nearly this far
CLIMB, CLIMBS = 0.015, 2
PLAUSIBLE_LIFT = 0.58, 1.6  # mass and moment both 10 % off stay within this; the wrong medium does not
NEGLIGIBLE = 0.002  # a rise of the hover floor that the plan's own margin covers
CAUTIOUS_SPANS = 10  # of the first pass, by the end of which the camera has had time to find the stomach


class LiftOff:
    def __init__(self, scene: Scene, capsule: CapsuleState, arm: ArmState, caution: float = 0.0) -> None:
        """With `caution`, the EPM keeps that much further from the stomach's top, where it can."""
        self._scene, self._model, limits = scene, flight_model(scene.rig), scene.limits
        resting = resting_pose(scene, capsule, arm)
        if too_low_to_lift(scene, resting):
            self.reference = pick_up(scene, resting, FLOOR_PITCH, arm.time, gap=0.0)
            self.reference = self.reference.then(haul(scene, self.pose, self.pose))
        else:
            self.reference = pick_up(scene, resting, _lifting_pitch(scene, resting, caution), arm.time)
        if self.pose[2] < (floor := floor_at(limits, as_vec(self.pose), self.pose[PITCH])):
            self.reference = self.reference.then(climb(scene, self.pose, floor))
        self._touched_at, self._climbs, self._resting_height = arm.time, 0, capsule.position[2]
        self.flying = self._surveyed = False
        self.fault: str | None = None

    @property
    def pose(self) -> Array:
        """Where the capsule waits for the scan: x, y, z, yaw and pitch."""
        return self.reference.samples[-1, :PARKED]

    def update(self, capsule: CapsuleState, handover: float, rise: float | None) -> None:
        """`rise` is None if the stomach lies as planned. Otherwise its top is now put this much above the scene's.

        The wall is then only roughly known, so the capsule first looks round.
        """
        now, end, displaced = capsule.time, self.reference.end, rise is not None
        centre, heading = as_vec(capsule.position), as_vec(capsule.heading)
        left_behind = centre[2] < self.reference.at(now).position[2] - LEFT_BEHIND
        if left_behind or wall_gap(self._scene.wall, self._model, centre, heading, 0.0)[0] < AIRBORNE:
            self._touched_at = now
        weighed = now >= self._touched_at + WEIGHING_TIME
        self.flying = weighed and now >= end - handover
        if rise is not None and not self._surveyed and now >= end - handover:
            floor = hover_floor(self._scene.limits, self.pose[PITCH]) + rise
            if self.pose[2] < floor and not self._climbs:
                self._go_on_with(climb(self._scene, self.pose, floor + NEGLIGIBLE), now + handover)
                self.flying, self._climbs = False, 1
            elif self.flying:
                self._go_on_with(survey(self._scene, self.pose, rise), now + handover)
                self.flying, self._surveyed = False, True
        # A capsule that has hardly risen seems light if it lies on a wall that the twin lacks.
        surely_free = centre[2] > self._resting_height + WAVE_HEIGHT and (self.flying or not displaced)
        lift = self._lift(capsule)
        if weighed and ((surely_free and lift < PLAUSIBLE_LIFT[0]) or (self.flying and lift > PLAUSIBLE_LIFT[1])):
            self.fault = "weight-mismatch"
        elif not weighed and now > self.reference.end + PATIENCE:
            self._climbs += 1
            if self._climbs > CLIMBS:
                self.fault = "lift-off-failed"
            if too_low_to_lift(self._scene, np.array([*centre, 0.0, math.asin(heading[2])])):
                self._go_on_with(haul(self._scene, self.pose, capsule.position), now + handover)
            else:
                self._go_on_with(climb(self._scene, self.pose, self.pose[2] + CLIMB), now + handover)

    def floor_rise(self, capsule: CapsuleState) -> float:
        """How much higher the hover floor lies, if the capsule takes more lift than it was configured to."""
        rise = -hover_offset(self._model, heading_of(0.0, 0.0))[2] * (1 - max(self._lift(capsule), 1.0) ** -0.25)
        return rise if rise >= NEGLIGIBLE else 0.0

    def _go_on_with(self, rows: Array, start: float) -> None:
        self.reference = self.reference.between(self.reference.start, max(start, self.reference.end)).then(rows)

    def _lift(self, capsule: CapsuleState) -> float:
        """The pull that carries the capsule, as a multiple of what the configuration says."""
        return 1 - capsule.disturbance[2] * self._model.inertia / self._model.weight


def resting_pose(scene: Scene, capsule: CapsuleState, arm: ArmState) -> Array:
    """x, y, z, yaw and pitch, with the yaw on the turn that the wrist is wound to."""
    limits, yaw = scene.limits, math.atan2(capsule.heading[1], capsule.heading[0])
    yaw += math.tau * round((scene.wrist_middle - arm.angles[5] - yaw) / math.tau)
    return np.array([*capsule.position, yaw, np.clip(math.asin(capsule.heading[2]), -limits.pitch, limits.pitch)])


def _lifting_pitch(scene: Scene, resting: Array, caution: float) -> float:
    """The least that the capsule must rear up to be within the EPM's reach: on end, it is pulled from further."""
    limits = scene.limits
    for pitch in np.linspace(resting[PITCH], limits.pitch, 20):
        rise = limits.half_span * (abs(math.sin(pitch)) - abs(math.sin(resting[PITCH])))
        if resting[2] + rise >= hover_floor(limits, pitch) + caution:
            break
    return float(pitch)


def above_floor(scene: Scene, path: Path, start: Array, caution: float = 0.0) -> Path:
    """The path from `start`, with its low parts raised to the scene's hover floor, and at first by `caution` more."""
    controls = path.controls.copy()
    for index, control in enumerate(controls[TIED:]):
        floor = scene.limits.level_floor + caution * max(1 - (index / CAUTIOUS_SPANS) ** 2, 0.0)
        limits = scene.limits._replace(level_floor=floor)
        if control[2] < floor_at(limits, as_vec(control), control[PITCH]) - NEGLIGIBLE:
            control[:3] = make_room(scene.wall, limits, as_vec(control), control[3], control[PITCH])[0]
    controls[:TIED] = start
    return Path(controls, path.span, path.frame_interval)
