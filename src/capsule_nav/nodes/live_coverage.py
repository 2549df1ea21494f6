"""Coverage as it grows, for viewers: from the estimated poses, on the stomach where perception has found it."""

import numpy as np

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.anatomy.flown import FlownPoses
from capsule_nav.perception.blindness import Blindness
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import Placement

POINTS = 12_000


class LiveCoverage:
    def __init__(self, job: ScanJob) -> None:
        self._job, self._blindness = job, Blindness(job.rig, job.options.perception)
        self._flown = FlownPoses()
        self._revision, self._counted = 0, 0
        self._place(Placement())

    def add(self, step: Step) -> None:
        self._blindness.add(step.percept)
        if step.percept is not None and step.percept.registration.revision != self._revision:
            self._revision = step.percept.registration.revision
            self._place(step.percept.registration.placement)
        capsule = step.capsule
        if capsule is not None and not capsule.lost and step.reference is not None:
            self._flown.add(capsule.time, capsule.position, capsule.heading)

    def update(self) -> None:
        """Brings `seen` up to date, at a cost that goes with the poses added since the last call."""
        poses, self._counted = self._flown.rows(max(self._counted - 2, 0)), len(self._flown)
        if len(poses) > 1:
            flight, blind = (poses[:, 0], poses[:, 1:4], poses[:, 4:]), self._blindness.spans(poses[-1, 0])
            self.seen |= np.isfinite(first_seen(self._job.rig, self._wall, self.points, *flight, blind))

    def _place(self, placement: Placement) -> None:
        self.points, self._wall = (
            sample_wall(self._job.stomach.moved(placement), POINTS),
            self._job.wall.moved(placement),
        )
        self.seen, self._counted = np.zeros(POINTS, bool), 0
