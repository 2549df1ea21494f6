"""The times in which the camera showed nothing: its frames were unusable, or did not come."""

import math

from capsule_nav.perception.frame_clock import FrameClock
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Percept

START = 1e-3  # frames before this were taken before the scan's clock ran
LONGEST_SKIP = 0.25  # perception takes only the newest frame, so it may pass over some


class Blindness:
    def __init__(self, rig: Rig, watching: bool) -> None:
        """A scan that is not `watching` flies without perception, and is never blind."""
        self._longest_gap = max(LONGEST_SKIP, 1.5 / rig.camera.frame_rate)
        self._spans: list[tuple[float, float]] = []
        self._sighted_at, self._troubled = -math.inf, False
        self._watching, self.frames = watching, FrameClock(rig, watching)

    def add(self, percept: Percept | None) -> None:
        if percept is None:
            return
        if percept.trouble:
            self._troubled = True
        elif percept.time > self._sighted_at:
            self._spans = self.spans(percept.time) if percept.time > START else []
            self._sighted_at, self._troubled = percept.time, False
            if percept.time > START:
                self.frames.add(percept.time)

    def lasted(self, now: float) -> float:
        """For how long the camera has been blind; 0 if it is not."""
        blind = self._watching and (self._troubled or now - self._sighted_at > self._longest_gap)
        return now - self._since if blind else 0.0

    def spans(self, now: float) -> list[tuple[float, float]]:
        """Each from the last usable frame before it to the first after."""
        return [*self._spans, (self._since, now)] if self.lasted(now) else self._spans

    @property
    def _since(self) -> float:
        return max(self._sighted_at, -START)
