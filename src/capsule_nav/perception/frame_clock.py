"""When a slow camera's usable frames were taken, and when the next ones will be."""

import math
from array import array

import numpy as np

from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

FLUENT_RATE = 20.0  # frames a second, from which it makes no difference when each is taken
PHASE_FRAMES = 4  # the newest, whose stamps' jitter is averaged out


class FrameClock:
    def __init__(self, rig: Rig, watching: bool) -> None:
        self._interval, self._times = 1 / rig.camera.frame_rate, array("d")
        self._kept = watching and rig.camera.frame_rate < FLUENT_RATE
        self.phase = 0.0  # the frames now come a whole number of intervals after this time

    def __len__(self) -> int:
        return len(self._times)

    def add(self, time: float) -> None:
        if self._kept:
            self._times.append(time)
            turns = np.exp(1j * math.tau / self._interval * np.array(self._times[-PHASE_FRAMES:]))
            self.phase = float(np.angle(turns.sum())) / math.tau * self._interval

    def times(self, until: float = -math.inf) -> Array | None:
        """Those so far, then those expected up to `until`. None if they are taken to come regularly from time zero."""
        if not self._kept:
            return None
        newest = self._times[-1] if self._times else 0.0
        first = self.phase + (round((newest - self.phase) / self._interval) + 1) * self._interval
        return np.concatenate([self._times, np.arange(first, max(first, until), self._interval)])
