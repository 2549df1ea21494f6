"""What `run.json` keeps of each goal: what was asked and planned, and where the capsule got to."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.planning.approach import sighting
from capsule_nav.planning.goals import Spot, spot_near
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import CapsuleState, GoalStatus, TrueState
from capsule_nav.vectors import as_vec, heading_of

POSITION_TOLERANCE, ANGLE_TOLERANCE = 0.003, math.radians(5.0)
_MEASURES = ("seconds", "held", "position", "heading", "position_error", "angle_error", "off_centre", "in_view")

Entry = dict[str, Any]


class GoalLog:
    def __init__(self, job: ScanJob) -> None:
        self._job = job
        self._entries: dict[int, Entry] = {}
        self._hold: _Hold | None = None

    def add(self, step: Step) -> None:
        now = step.arm[-1].time
        for goal in step.status.goals:
            unknown: Entry = {"asked_at": now, "reached": False, **dict.fromkeys(_MEASURES)}
            entry = self._entries[goal.number] = self._entries.get(goal.number, unknown) | asdict(goal)
            pose = step.truth[-1] if step.truth else step.capsule
            if goal.state == "holding" and goal.point and goal.viewpoint and pose:
                if self._hold is None or self._hold.goal != goal:
                    self._hold = _Hold(self._job, goal, goal.point, goal.viewpoint, now)
                entry |= self._hold.measures(pose) | {"seconds": self._hold.since - entry["asked_at"]}
            elif goal.state == "flying":  # anew, if it was held before the stomach was found elsewhere
                self._hold = None
                entry |= unknown | {"asked_at": entry["asked_at"]}

    def summary(self) -> dict[str, list[Entry]]:
        return {"goals": list(self._entries.values())} if self._entries else {}


class _Hold:
    """The errors are the worst since the reference came to rest at the viewpoint."""

    def __init__(
        self, job: ScanJob, goal: GoalStatus, point: tuple[float, ...], viewpoint: tuple[float, ...], now: float
    ) -> None:
        self.goal, self.since, self._job = goal, now, job
        self._point, self._centre, self._heading = np.array(point), viewpoint[:3], heading_of(*viewpoint[3:])
        self._worst, self._in_view = np.zeros(3), True
        self._spot: Spot | None = None
        with suppress(InputError):  # then the true wall is not where the planner takes it to be
            self._spot = spot_near(job.scanned, self._point)

    def measures(self, pose: TrueState | CapsuleState) -> Entry:
        view, centre, heading = self._job.scene.view, as_vec(pose.position), as_vec(pose.heading)
        ray = self._point - pose.position - view.lens_offset * pose.heading
        angles = np.arccos(np.clip(np.array([self._heading, ray / np.linalg.norm(ray)]) @ pose.heading, -1.0, 1.0))
        self._worst = np.maximum(self._worst, [math.dist(centre, self._centre), *angles])
        position_error, angle_error, off_centre = self._worst.tolist()
        in_view = None  # only a simulator knows what hides what
        if isinstance(pose, TrueState):
            seen = self._spot and sighting(self._job.scanned_wall, view, centre, heading, self._spot)
            in_view = self._in_view = self._in_view and seen is not None and seen.margin > 0
        return {
            "reached": position_error <= POSITION_TOLERANCE and angle_error <= ANGLE_TOLERANCE and self._in_view,
            "held": pose.time - self.since,
            "position": pose.position.tolist(),
            "heading": pose.heading.tolist(),
            "position_error": position_error,
            "angle_error": angle_error,
            "off_centre": off_centre,
            "in_view": in_view,
        }


def goal_outcome(entry: Entry) -> str:
    """A few words on how it went."""
    if entry["reached"]:
        return "reached"
    if entry["held"] is not None:
        return "out of view" if entry["in_view"] is False else "held too far from the viewpoint"
    return f"{entry['state']}: {entry['cause']}" if entry["cause"] else "not reached when the run ended"
