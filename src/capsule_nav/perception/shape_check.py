"""Whether the wall, in some one place, is not where the registered stomach has it: a pouch, a waist or a dent.

Depth fails by whole views, and differently from view to view. So a view is heard only if it fits the planned wall
elsewhere, or is wrong by more than depth ever is, and several from different poses must agree about the place.
"""

from collections import Counter, deque
from collections.abc import Callable

import numpy as np

from capsule_nav.vectors import Array

CELL = 0.01
FITS, DIFFERS = (0.0015, 0.03), (0.005, 0.1)  # distances from the planned wall: metres, plus a share of the range
ANCHORED = 0.2  # the share of a view that must fit
FEWEST_RAYS = 3  # of one view in one cell
WITNESSES = 4  # views that differ in a cell, beyond those that fit there
# Each view shows another side of a waist, so those that are this much blocked need agree only roughly where.
BLOCKED, OBSTACLE_SIZE, OBSTACLES_KEPT = 0.1, 0.04, 50
_ALONG = np.linspace(0, 1, 17)[1:]

Depths = Callable[[Array], Array]  # how far inside the planned wall points are


class ShapeCheck:
    def __init__(self) -> None:
        self._votes: Counter[tuple[int, ...]] = Counter()
        self._obstacles: deque[Array] = deque(maxlen=OBSTACLES_KEPT)
        self.same_shape = True

    def add(self, lens: Array, rays: Array, inside: Depths) -> None:
        """`rays` lead from the lens to the wall that a view showed, in the base frame."""
        ranges, errors = np.linalg.norm(rays, axis=1), inside(lens + rays)
        fits, differs = np.abs(errors) < FITS[0] + FITS[1] * ranges, np.abs(errors) > DIFFERS[0] + DIFFERS[1] * ranges
        if fits.mean() < ANCHORED:
            # A capsule that has run into an obstacle sees nothing else: wall nearer to the lens than to the plan's.
            fits, differs = np.zeros_like(fits), differs & (errors > ranges)
        self._vote(lens, rays, fits, differs, differs & (errors < 0), inside)
        if (blocking := differs & (errors > 0)).mean() > BLOCKED:
            self._obstacles.append(lens + rays[blocking].mean(axis=0))
            near = np.linalg.norm(np.subtract(self._obstacles, self._obstacles[-1]), axis=1) < OBSTACLE_SIZE
            self.same_shape &= bool(near.sum() < WITNESSES)

    def _vote(self, lens: Array, rays: Array, fits: Array, differs: Array, beyond: Array, inside: Depths) -> None:
        # Rays into a pouch spread over its far wall, so they are counted where they pass through its mouth.
        places, lines = lens + rays, lens + rays[beyond, None] * _ALONG[:, None]
        places[beyond] = lines[np.arange(len(lines)), np.argmax(inside(lines) < 0, axis=1)]
        self._votes.update(_cells(places[differs]))
        self._votes.subtract(_cells(places[fits]))
        self.same_shape &= max(self._votes.values(), default=0) < WITNESSES


def _cells(places: Array) -> list[tuple[int, ...]]:
    counts = Counter(map(tuple, np.floor(places / CELL).astype(int).tolist()))
    return [cell for cell, count in counts.items() if count >= FEWEST_RAYS]
