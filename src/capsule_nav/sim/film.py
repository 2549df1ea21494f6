"""A simulated camera's frames at its frame rate, from where the capsule truly is."""

import math
from collections.abc import Callable

from capsule_nav.optics import LensPose, lens_facing
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame, TrueState
from capsule_nav.vectors import Array

Render = Callable[[LensPose, float], tuple[Array, Array]]  # at a pose and a time: the image and its depth


class Film:
    def __init__(self, rig: Rig, render: Render) -> None:
        self._rig, self._render, self._last = rig, render, -1

    def frames(self, truth: TrueState) -> list[CameraFrame]:
        """One frame if it has fallen due since the last call, and otherwise none."""
        number = math.floor(truth.time * self._rig.camera.frame_rate + 1e-6)
        if number <= self._last:
            return []
        self._last = number
        return [CameraFrame(truth.time, self._render(true_lens(self._rig, truth), truth.time)[0])]


def true_lens(rig: Rig, truth: TrueState) -> LensPose:
    return lens_facing(rig, truth.position, truth.heading, truth.up)
