"""The rules for what the camera does not show: fly on, hold, search, and at last alert the operator."""

import math
from typing import Literal

import numpy as np

from capsule_nav.perception.blindness import Blindness
from capsule_nav.planning.scene import Scene
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CapsuleState, Percept

LANDMARKS = ("fundus", "antrum")
PREDICTED_THROUGH = 0.5  # s of blindness for which the scan flies on
SEARCH_AFTER = 2.0  # s without sight, or without a landmark that should be in view
LOST_FRAME = 2.4  # frame intervals, if that is longer: one lost frame does not hold a scan
EXPECTED_RANGE, EXPECTED_SHARE = 0.04, 0.75  # how near a landmark is, and how far out in the view, to be expected

Advice = Literal["fly", "hold", "search"]


class Lookout:
    def __init__(self, rig: Rig, watching: bool) -> None:
        self.blindness = Blindness(rig, watching)
        self.percept: Percept | None = None
        self.alerts: tuple[str, ...] = ()
        self.fault: str | None = None  # a reason to end the scan
        self._period = rig.loop.period
        self._flies_on = max(PREDICTED_THROUGH, LOST_FRAME / rig.camera.frame_rate)
        self._search_after = SEARCH_AFTER + self._flies_on - PREDICTED_THROUGH
        self._expected_for = dict.fromkeys(LANDMARKS, 0.0)
        self._sought: list[str] = []  # "sight" or landmarks, in the search that is being flown
        self._search_ends = -math.inf

    @property
    def missing(self) -> list[str]:
        """Landmarks that have been neither found nor searched for."""
        known = (*self.percept.landmarks, *self._sought) if self.percept else LANDMARKS
        return [name for name in LANDMARKS if name not in known and f"{name}-not-found" not in self.alerts]

    def update(self, scene: Scene, capsule: CapsuleState, percept: Percept | None) -> None:
        self.percept = percept = percept or self.percept
        self.blindness.add(percept)
        blind = self.blindness.lasted(capsule.time)
        if percept and not (percept.registration.matches and percept.registration.same_shape):
            self._alert("anatomy-mismatch", ends=not percept.registration.matches)
        if not blind:
            self._sought = [name for name in self._sought if name != "sight"]
            for name in self.missing:
                self._expected_for[name] += self._period * _should_show(scene, capsule, name)
        if capsule.time >= self._search_ends:
            for name in self._sought:
                if name == "sight":
                    self._alert("camera-lost", ends=True)
                elif percept and name not in percept.landmarks:
                    self._alert(f"{name}-not-found", ends=False)  # depth still shows that the twin fits
            self._sought = []

    def advice(self, now: float) -> Advice:
        if now >= self._search_ends and self._overdue(now):
            return "search"
        return "hold" if self.is_blind(now) else "fly"

    def is_blind(self, now: float) -> bool:
        """For longer than the capsule may fly on."""
        return self.blindness.lasted(now) >= self._flies_on

    def note_search(self, now: float, end: float, landmark: str | None = None) -> None:
        """The capsule looks round until `end`, for what is overdue or for this landmark."""
        self._sought, self._search_ends = [landmark] if landmark else self._overdue(now), end

    def note_survey(self, end: float) -> None:
        """The capsule looks round before it lifts off, which it will not do blind."""
        self._sought, self._search_ends = ["sight"], end

    def note_obstacle(self) -> None:
        """The capsule has felt a wall that the camera did not show."""
        self._alert("anatomy-mismatch", ends=False)

    def _overdue(self, now: float) -> list[str]:
        if self.blindness.lasted(now) >= self._search_after:
            return ["sight"]
        return [name for name in self.missing if self._expected_for[name] >= self._search_after]

    def _alert(self, name: str, ends: bool) -> None:
        if name not in self.alerts:
            self.alerts = (*self.alerts, name)
        self.fault = self.fault or (name if ends else None)


def _should_show(scene: Scene, capsule: CapsuleState, name: str) -> bool:
    ray = getattr(scene.stomach, name) - capsule.position - scene.view.lens_offset * capsule.heading
    distance = float(np.linalg.norm(ray))
    ahead = ray @ capsule.heading >= distance * math.cos(EXPECTED_SHARE * scene.view.half_angle)
    return distance < EXPECTED_RANGE and bool(ahead)
