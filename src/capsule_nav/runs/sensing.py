"""Localisation and perception in simulated time, as the loop and a replay both run them."""

from collections import deque

from capsule_nav.localization.localizer import Localizer
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, CapsuleState, Percept


class Sensing:
    def __init__(self, localizer: Localizer, perceiver: Perceiver | None) -> None:
        self._localizer, self._perceiver = localizer, perceiver
        self._on_the_way: deque[Percept] = deque()
        self._percept: Percept | None = None

    def update(
        self, arm: list[ArmState], frames: list[ArrayFrame], images: list[CameraFrame]
    ) -> tuple[CapsuleState | None, Percept | None]:
        """One control period's readings give the estimate, and the percept that is in force."""
        capsule = self._localizer.update(arm, frames)
        if self._perceiver is None:
            return capsule, None
        if capsule is not None:
            self._perceiver.add_pose(capsule)
        if images:
            self._on_the_way.append(self._perceiver.update(images[-1]))
        # The first frame is taken before the clock starts.
        due = arm[-1].time - Perceiver.DELAY + 1e-9
        while self._on_the_way and (self._percept is None or self._on_the_way[0].time <= due):
            self._percept = self._on_the_way.popleft()
            self._localizer.register(self._percept.registration)
        return capsule, self._percept
