"""Whether the magnet is straining the tether, from the estimates alone."""

import math

from capsule_nav.anatomy.distance_field import Grid
from capsule_nav.anatomy.tether import paid_out
from capsule_nav.magnetics.flight import flight_model, release_distance
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CapsuleState, Placement
from capsule_nav.vectors import UP, ZERO, Vec, as_vec

TAUT_WITHIN = 0.002  # of its length: the magnet is too weak to stretch a tether by more than the estimate's error
PATIENCE = 0.1  # s
STEEP = 0.98  # the upright part of a heading above which its yaw means little


class TetherWatch:
    def __init__(self, rig: Rig, length: float, lengths: Grid) -> None:
        """`lengths` are those of the stomach as planned."""
        self._model, self._length, self._twist_limit = flight_model(rig), length, rig.tether.twist_limit
        self._planned = self._lengths = lengths
        self._release = release_distance(self._model)
        self._yaw: float | None = None
        self._twist, self._slack_at = 0.0, math.inf
        self._paid_out(ZERO, UP)  # loading the kernel takes longer than a command may be late

    def move_stomach(self, placement: Placement) -> None:
        self._lengths = self._planned.moved(placement)

    def fault(self, capsule: CapsuleState, epm: Vec) -> str | None:
        """Call once a period in flight. The tether is taken to be untwisted at the first call."""
        heading = as_vec(capsule.heading)
        if abs(heading[2]) < STEEP:
            yaw = math.atan2(heading[1], heading[0])
            self._twist += 0.0 if self._yaw is None else math.remainder(yaw - self._yaw, math.tau)
            self._yaw = yaw
        drawn = self._paid_out(as_vec(capsule.position), heading)
        # A capsule that the magnet has let go may hang on its tether.
        if drawn < self._length - TAUT_WITHIN or math.dist(epm, capsule.position) > self._release:
            self._slack_at = capsule.time
        self._slack_at = min(self._slack_at, capsule.time)
        if capsule.time - self._slack_at > PATIENCE:
            return "tether-taut"
        return "tether-twisted" if abs(self._twist) > self._twist_limit else None

    def _paid_out(self, centre: Vec, heading: Vec) -> float:
        return paid_out(self._lengths, centre, heading, self._model.half_span, self._model.radius)[0]
