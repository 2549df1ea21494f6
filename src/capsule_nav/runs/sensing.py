"""Localisation and perception in simulated time, as the loop, the nodes and a replay all run them."""

from collections import deque

from capsule_nav.localization.localizer import Localizer
from capsule_nav.perception.blindness import START
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, CapsuleState, Percept


class Seeing:
    """Perception, with the delay that it would have in real time."""

    def __init__(self, perceiver: Perceiver) -> None:
        self._perceiver = perceiver
        self._on_the_way: deque[Percept] = deque()
        self._percept: Percept | None = None

    def update(self, capsule: CapsuleState | None, images: list[CameraFrame], now: float) -> Percept | None:
        """Call once a control period. Returns the percept that is in force."""
        if capsule is not None and now > -START:  # before that, it may be in somebody's hand
            self._perceiver.add_pose(capsule)
        if images:
            self._on_the_way.append(self._perceiver.update(images[-1]))
        # The first frame is taken before the clock starts.
        while self._on_the_way and (self._percept is None or self._on_the_way[0].time + Perceiver.DELAY <= now + 1e-9):
            self._percept = self._on_the_way.popleft()
        return self._percept


class Sensing:
    def __init__(self, localizer: Localizer, perceiver: Perceiver | None) -> None:
        self._localizer, self._seeing = localizer, Seeing(perceiver) if perceiver else None

    def update(
        self, arm: list[ArmState], frames: list[ArrayFrame], images: list[CameraFrame]
    ) -> tuple[CapsuleState | None, Percept | None]:
        """One control period's readings give the estimate, and the percept that is in force."""
        capsule = self._localizer.update(arm, frames)
        percept = self._seeing.update(capsule, images, arm[-1].time) if self._seeing else None
        if percept is not None:
            self._localizer.register(percept.registration)
        return capsule, percept
