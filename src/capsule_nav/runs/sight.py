"""What `run.json` keeps of a scan's percepts."""

from typing import Any

import numpy as np

from capsule_nav.perception.blindness import Blindness
from capsule_nav.runs.loop import Step
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Percept, Placement
from capsule_nav.vectors import Array

FRAMES_PER_STORE = 10  # a killed scan's coverage leaves out fewer frames than this


class SightLog:
    def __init__(self, rig: Rig, perception: bool) -> None:
        self._blindness, self._now = Blindness(rig, perception), 0.0
        self._percept: Percept | None = None
        self._troubles: set[str] = set()

    @property
    def state(self) -> tuple[object, ...]:
        """Changes when the summary has changed enough to be stored again."""
        percept = self._percept
        found = (percept.registration.revision, *percept.landmarks) if percept else ()
        return bool(self._blindness.lasted(self._now)), len(self._blindness.frames) // FRAMES_PER_STORE, *found

    def add(self, step: Step) -> None:
        self._now, self._percept = step.arm[-1].time, step.percept or self._percept
        self._blindness.add(step.percept)
        if step.percept and step.percept.trouble:
            self._troubles.add(step.percept.trouble)

    def summary(self) -> dict[str, Any]:
        # A span that is still open has no end, so that a killed scan counts nothing after its start.
        spans = [[start, None if end == self._now else end] for start, end in self._blindness.spans(self._now)]
        summary: dict[str, Any] = {"blind_spans": spans, "frame_troubles": sorted(self._troubles)}
        if (frames := self._blindness.frames.times()) is not None:
            summary["frame_times"] = frames.tolist()
        if self._percept is None:
            return summary
        found, registration = self._percept.landmarks, self._percept.registration
        placement = registration.placement
        moved = {"rotation": placement.rotation.tolist(), "scale": placement.scale, "shift": placement.shift.tolist()}
        return summary | {
            "landmarks": {
                name: found[name].position.tolist() if name in found else None for name in ("fundus", "antrum")
            },
            "landmark_sigmas": {name: float(np.sqrt(each.covariance.trace())) for name, each in found.items()},
            "placement": moved if registration.revision else None,
        }


def blind_spans(summary: dict[str, Any]) -> list[tuple[float, float]]:
    return [(start, np.inf if end is None else end) for start, end in summary.get("blind_spans", ())]


def frame_times(summary: dict[str, Any]) -> Array | None:
    """None if they were not kept."""
    return np.array(summary["frame_times"], float) if "frame_times" in summary else None


def placement_of(summary: dict[str, Any]) -> Placement | None:
    """None if the stomach lay as planned."""
    moved = summary.get("placement")
    return Placement(np.array(moved["rotation"]), moved["scale"], np.array(moved["shift"])) if moved else None
