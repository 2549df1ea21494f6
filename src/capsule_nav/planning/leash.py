"""A tether's limits, put into the wall and the yaw range that every planner already keeps to."""

from dataclasses import dataclass, replace

import numpy as np

from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.tether import SLACK, tether_lengths
from capsule_nav.anatomy.wall import Wall
from capsule_nav.planning.limits import Limits
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array, as_vec

TWIST_MARGIN = 0.2
THINNEST, THIN, THINNING = 0.001, 0.003, 0.05  # beyond the tether the room falls from THIN towards THINNEST


@dataclass(frozen=True, eq=False)
class Leash:
    lumen: Wall  # as it is without the tether
    lengths: Grid
    reach: float  # the most that the way from the entry to any point of the capsule's axis may be
    twist: float
    wrist_middle: float  # Limits.yaw_middle as it is without the tether
    untwisted_yaw: float | None = None  # known once the scan starts

    def moved(self, placement: Placement, wrist_middle: float) -> "Leash":
        lumen, lengths = self.lumen.moved(placement), self.lengths.moved(placement)
        return replace(self, lumen=lumen, lengths=lengths, wrist_middle=wrist_middle)

    def wall(self, limits: Limits) -> Wall:
        """Beyond the reach it leaves no room for the capsule, but some for a line of sight."""
        grid = self.lumen.distance
        room = np.float32(self.reach + limits.clearance) - np.float32(self.lengths.gain) * self.lengths.values
        thin = THINNEST + (THIN - THINNEST) / (1 + np.maximum(THIN - room, 0) / THINNING)
        values = np.minimum(grid.values, np.maximum(room, thin) / np.float32(grid.gain))
        return self.lumen._replace(distance=grid._replace(values=values))

    def beyond(self, places: Array) -> Array:
        """How far each lies past the reach."""
        return np.array([sample(self.lengths, as_vec(place))[0] for place in places]) - self.reach

    def narrowed(self, limits: Limits) -> Limits:
        """To the yaws that both the wrist and the tether allow."""
        if self.untwisted_yaw is None:
            return limits
        low = max(limits.yaw_middle - limits.yaw_range, self.untwisted_yaw - self.twist)
        high = min(limits.yaw_middle + limits.yaw_range, self.untwisted_yaw + self.twist)
        return limits._replace(yaw_middle=(low + high) / 2, yaw_range=(high - low) / 2)


def build_leash(rig: Rig, wall: Wall, limits: Limits) -> Leash | None:
    """None for a capsule with no tether."""
    tether = rig.tether
    if tether.length is None:
        return None
    reach, twist = tether.length - rig.capsule.radius - SLACK, tether.twist_limit - TWIST_MARGIN
    return Leash(wall, tether_lengths(wall, tether), reach, twist, limits.yaw_middle)
