"""The poses that a capsule has flown, kept so that their coverage can be counted again on a wall that has moved."""

import math
from array import array

import numpy as np

from capsule_nav.vectors import Array

COLUMNS = 7  # time, position and heading
STILL_WITHIN, STILL_ANGLE = 0.001, 0.035


class FlownPoses:
    """A capsule that hovers takes no memory: only the first and the newest of its poses there are kept."""

    def __init__(self) -> None:
        self._values = array("d")

    def __len__(self) -> int:
        return len(self._values) // COLUMNS

    def add(self, time: float, position: Array, heading: Array) -> None:
        pose = array("d", [time, *position, *heading])
        anchor, newest = self._values[-2 * COLUMNS : -COLUMNS], self._values[-COLUMNS:]
        if anchor and _is_near(anchor, newest) and _is_near(anchor, pose):
            del self._values[-COLUMNS:]
        self._values += pose

    def rows(self, first: int = 0) -> Array:
        """A copy, from that row on."""
        return np.frombuffer(self._values[first * COLUMNS :]).reshape(-1, COLUMNS)


def _is_near(one: "array[float]", other: "array[float]") -> bool:
    return math.dist(one[1:4], other[1:4]) < STILL_WITHIN and math.dist(one[4:], other[4:]) < STILL_ANGLE
