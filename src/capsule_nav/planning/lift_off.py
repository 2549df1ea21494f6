"""Picking the capsule up. The scan waits until it flies, and its weight then says how low it can really hover."""

import math

import numpy as np

from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.planning.limits import hover_floor
from capsule_nav.planning.manoeuvres import climb, pick_up
from capsule_nav.planning.path import TIED, Path
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PARKED
from capsule_nav.signals import ArmState, CapsuleState
from capsule_nav.vectors import Array, as_vec, heading_of

AIRBORNE = 0.0012
WEIGHING_TIME = 0.15
PATIENCE = 1.5  # s on the wall, after the reference has left it, before trying a steeper lift
CLIMB, CLIMBS = 0.015, 2
PLAUSIBLE_LIFT = 0.58, 1.6  # mass and moment both 10 % off stay within this; the wrong medium does not
NEGLIGIBLE = 0.002  # a rise of the hover floor that the plan's own margin covers


class LiftOff:
    def __init__(self, scene: Scene, capsule: CapsuleState, arm: ArmState) -> None:
        self._scene, self._model, limits = scene, flight_model(scene.rig), scene.limits
        self.reference = pick_up(scene, resting_pose(scene, capsule, arm), arm.time)
        if self.pose[2] < (floor := hover_floor(limits, self.pose[4])):
            self.reference = self.reference.then(climb(scene, self.pose, floor))
        self._touched_at, self._climbs, self._resting_height = arm.time, 0, capsule.position[2]
        self.flying = False
        self.fault: str | None = None

    @property
    def pose(self) -> Array:
        """Where the capsule waits for the scan: x, y, z, yaw and pitch."""
        return self.reference.samples[-1, :PARKED]

    def update(self, capsule: CapsuleState, handover: float) -> None:
        now, end = capsule.time, self.reference.end
        if (
            wall_gap(self._scene.wall, self._model, as_vec(capsule.position), as_vec(capsule.heading), 0.0)[0]
            < AIRBORNE
        ):
            self._touched_at = now
        weighed = now >= self._touched_at + WEIGHING_TIME
        risen = capsule.position[2] > self._resting_height + AIRBORNE  # the twin's wall may not be the real one
        if weighed and risen and not PLAUSIBLE_LIFT[0] <= self._lift(capsule) <= PLAUSIBLE_LIFT[1]:
            self.fault = "weight-mismatch"
        self.flying = weighed and now >= end - handover
        if not self.flying and now > end + PATIENCE:
            self._climbs += 1
            if self._climbs > CLIMBS:
                self.fault = "lift-off-failed"
            held = self.reference.between(self.reference.start, now + handover)
            self.reference = held.then(climb(self._scene, self.pose, self.pose[2] + CLIMB))

    def floor_rise(self, capsule: CapsuleState) -> float:
        """How much higher the hover floor lies, if the capsule takes more lift than it was configured to."""
        rise = -hover_offset(self._model, heading_of(0.0, 0.0))[2] * (1 - max(self._lift(capsule), 1.0) ** -0.25)
        return rise if rise >= NEGLIGIBLE else 0.0

    def _lift(self, capsule: CapsuleState) -> float:
        """The pull that carries the capsule, as a multiple of what the configuration says."""
        return 1 - capsule.disturbance[2] * self._model.inertia / self._model.weight


def resting_pose(scene: Scene, capsule: CapsuleState, arm: ArmState) -> Array:
    """x, y, z, yaw and pitch, with the yaw on the turn that the wrist is wound to."""
    limits, yaw = scene.limits, math.atan2(capsule.heading[1], capsule.heading[0])
    yaw += math.tau * round((limits.yaw_middle - arm.angles[5] - yaw) / math.tau)
    return np.array([*capsule.position, yaw, np.clip(math.asin(capsule.heading[2]), -limits.pitch, limits.pitch)])


def above_floor(scene: Scene, path: Path, start: Array) -> Path:
    """The path from `start`, with its low parts raised to the scene's hover floor."""
    controls = path.controls.copy()
    for control in controls[TIED:]:
        if control[2] < hover_floor(scene.limits, control[4]) - NEGLIGIBLE:
            control[:3] = make_room(scene.wall, scene.limits, as_vec(control), control[3], control[4])[0]
    controls[:TIED] = start
    return Path(controls, path.span)
