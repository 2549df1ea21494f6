"""Coverage as it grows, for viewers: from the estimated poses, on the stomach where perception has found it."""

import numpy as np

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.anatomy.flown import FlownPoses
from capsule_nav.localization.precision import Uncertainty
from capsule_nav.perception.blindness import Blindness
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import Placement

POINTS = 12_000
# Before the last count: a frame's sharpness takes the poses on both sides of it, and its percept comes after them.
LOOK_BACK, LOOK_BACK_POSES = 0.5, 25


class LiveCoverage:
    def __init__(self, job: ScanJob) -> None:
        self._job, self._blindness = job, Blindness(job.rig, job.options.perception)
        self._flown, self._uncertainty = FlownPoses(), Uncertainty(job.rig)
        self._doubts: list[tuple[float, float]] = []  # from the last certain pose to the next
        self._revision, self._certain_at, self._doubting = 0, 0.0, False
        self._counted, self._counted_at = 0, 0.0  # how many poses `seen` holds, and up to when
        self._place(Placement())

    def add(self, step: Step) -> None:
        self._blindness.add(step.percept)
        if step.percept is not None and step.percept.registration.revision != self._revision:
            self._revision = step.percept.registration.revision
            self._place(step.percept.registration.placement)
        if (capsule := step.capsule) is None or step.reference is None:
            return
        sigma = self._uncertainty.view_sigma(capsule, step.arm[-1])
        doubted, self._doubting = self._doubting, sigma > self._job.rig.camera.pose_tolerance
        if not self._doubting:
            if doubted:
                self._doubts.append((self._certain_at, capsule.time))
            self._certain_at = capsule.time
            self._flown.add(capsule.time, capsule.position, capsule.heading)

    def update(self) -> None:
        """Brings `seen` up to date, at a cost that goes with the poses added since the last call."""
        # Of a hover, the row before the newest may be long past.
        poses = self._flown.rows(max(self._counted - LOOK_BACK_POSES, 0))
        poses = poses[max(np.searchsorted(poses[:, 0], self._counted_at - LOOK_BACK) - 1, 0) :]
        poses[:1, 0] = np.maximum(poses[:1, 0], self._counted_at - LOOK_BACK)
        self._counted, self._counted_at = len(self._flown), self._certain_at
        if len(poses) > 1:
            flight = poses[:, 0], poses[:, 1:4], poses[:, 4:]
            blind = [span for span in (*self._blindness.spans(poses[-1, 0]), *self._doubts) if span[1] > poses[0, 0]]
            taken = self._blindness.frames.times()
            self.seen |= np.isfinite(first_seen(self._job.rig, self._wall, self.points, *flight, blind, taken))

    def _place(self, placement: Placement) -> None:
        self.points = sample_wall(self._job.stomach.moved(placement), POINTS)
        self._wall = self._job.wall.moved(placement)
        self.seen, self._counted, self._counted_at = np.zeros(POINTS, bool), 0, 0.0
