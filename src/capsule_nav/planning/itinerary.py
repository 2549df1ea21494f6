"""A flight with no scan: lift off, visit some goals in turn, and set the capsule down."""

from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np

from capsule_nav.planning.goals import Goal
from capsule_nav.planning.path import Path, path_through
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import Reference
from capsule_nav.signals import ArmState, CapsuleState, Percept
from capsule_nav.vectors import Array


class Itinerary(ScanPlanner):
    """It sends each goal as an operator would, once the last has been held for `hold` seconds or given up."""

    def __init__(self, scene: Scene, goals: Iterable[Goal], hold: float, watching: bool) -> None:
        super().__init__(scene, partial(_staying, scene), np.random.default_rng(0), watching=watching)
        self._ahead, self._hold_for, self._current, self._held_from = deque(goals), hold, 0, 0.0
        self.pause()

    @property
    def share_sent(self) -> float:
        return self._current / (self._current + len(self._ahead))

    def update(self, capsule: CapsuleState | None, arm: ArmState, percept: Percept | None = None) -> Reference | None:
        goal = next((goal for goal in self.status.goals if goal.number == self._current), None)
        if goal is None or goal.state != "holding":
            self._held_from = arm.time
        if goal is None or goal.is_over or arm.time > self._held_from + self._hold_for:
            if self._ahead:
                self._current = self.go_to(self._ahead.popleft())
            else:
                self.finish()
        return super().update(capsule, arm, percept)


def _staying(scene: Scene, pose: Array) -> Path:
    return path_through(scene.limits, np.array([pose, pose]))
