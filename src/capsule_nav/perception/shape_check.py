"""Whether the wall, in some one place, is not where the registered stomach has it: a pouch, a waist or a dent.

Depth fails by whole views, and differently from view to view. So only views that fit the planned wall elsewhere are
heard, and several from different poses must agree about the place.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from capsule_nav.vectors import Array

CELL = 0.01
FITS, DIFFERS = (0.0015, 0.03), (0.005, 0.1)  # distances from the planned wall: metres, plus a share of the range
ANCHORED = 0.2  # the share of a view that must fit
FEWEST_RAYS = 3  # of one view in one cell
WITNESSES = 4  # views that differ in a cell, beyond those that fit there
_ALONG = np.linspace(0, 1, 17)[1:]

Depths = Callable[[Array], Array]  # how far inside the planned wall points are


class ShapeCheck:
    def __init__(self) -> None:
        self._votes: Counter[tuple[int, ...]] = Counter()
        self.same_shape = True

    def add(self, lens: Array, rays: Array, inside: Depths) -> None:
        """`rays` lead from the lens to the wall that a view showed, in the base frame."""
        ranges, errors = np.linalg.norm(rays, axis=1), inside(lens + rays)
        fits, differs = np.abs(errors) < FITS[0] + FITS[1] * ranges, np.abs(errors) > DIFFERS[0] + DIFFERS[1] * ranges
        if fits.mean() < ANCHORED:
            return
        # Rays into a pouch spread over its far wall, so they are counted where they pass through its mouth.
        places, beyond = lens + rays, differs & (errors < 0)
        lines = lens + rays[beyond, None] * _ALONG[:, None]
        places[beyond] = lines[np.arange(len(lines)), np.argmax(inside(lines) < 0, axis=1)]
        self._votes.update(_cells(places[differs]))
        self._votes.subtract(_cells(places[fits]))
        self.same_shape &= max(self._votes.values(), default=0) < WITNESSES


def _cells(places: Array) -> list[tuple[int, ...]]:
    counts = Counter(map(tuple, np.floor(places / CELL).astype(int).tolist()))
    return [cell for cell, count in counts.items() if count >= FEWEST_RAYS]
