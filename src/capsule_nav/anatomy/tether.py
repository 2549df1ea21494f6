"""How much tether a capsule draws: the length of the shortest way through the lumen from the entry."""

import itertools
import math

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.wall import Wall
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.settings.rig import Tether
from capsule_nav.vectors import Array, Vec, add_scaled, dot

SLACK = 0.008  # that starts and plans leave, for the errors of tracking and of the wall's place
NO_WAY = 10.0  # the length in parts of the lumen that are sealed off
CARDIA = 0.2  # how far along the stomach it lies, from the fundus
ENTRY_TOLERANCE = 0.02  # outside the lumen
EXACT_WITHIN = 0.01  # around the entry the way is straight; sweeping from a single node would overestimate
SETTLED = 1e-4


def tether_lengths(wall: Wall, tether: Tether) -> Grid:
    """On the grid of a wall that has not been moved. Raises InputError if the entry is not at the stomach."""
    grid = wall.distance
    inside = grid.values > 0
    nodes = np.argwhere(inside)
    places = grid.positions(nodes)
    entry = _cardia(wall, places) if tether.entry is None else np.array(tether.entry)
    straight = np.linalg.norm(places - entry, axis=1)
    if (outside := straight.min()) > ENTRY_TOLERANCE:
        cardia = ", ".join(f"{value:.3f}" for value in _cardia(wall, places))
        raise InputError(f"tether.entry lies {outside * 1e3:.0f} mm outside the stomach, whose cardia is at [{cardia}]")
    near = np.linalg.norm(places - places[straight.argmin()], axis=1) < EXACT_WITHIN
    lengths = np.full(inside.shape, NO_WAY, np.float32)
    lengths[tuple(nodes[near].T)] = straight[near]
    orders = list(itertools.product((1, -1), (1, -1), (1, -1)))
    while max(_sweep(inside, lengths, grid.spacing, order) for order in orders) > SETTLED:
        pass
    # A stomach lies not quite as planned, so an estimate may fall outside. It gets the length of the nearest node.
    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return grid._replace(values=lengths[tuple(nearest)])


def _cardia(wall: Wall, places: Array) -> Array:
    """On the lesser curvature, which is the side that lies nearest to the antrum."""
    along = map_coordinates(wall.along.values, ((places - wall.along.origin) / wall.along.spacing).T, order=1)
    off = np.abs(along - along.min() - CARDIA * np.ptp(along))
    ring = places[off <= off.min() + wall.distance.spacing]
    return ring[np.linalg.norm(ring - places[along.argmax()], axis=1).argmin()]


@kernel
def _sweep(inside: Array, lengths: Array, spacing: float, order: tuple[int, int, int]) -> float:
    """One pass of the fast sweeping method for |gradient| = 1. Returns the most that a length fell by."""
    fall = 0.0
    for step_i, step_j, step_k in np.ndindex(inside.shape[0] - 2, inside.shape[1] - 2, inside.shape[2] - 2):
        i = step_i + 1 if order[0] > 0 else inside.shape[0] - 2 - step_i
        j = step_j + 1 if order[1] > 0 else inside.shape[1] - 2 - step_j
        k = step_k + 1 if order[2] > 0 else inside.shape[2] - 2 - step_k
        if not inside[i, j, k]:
            continue
        x = float(min(lengths[i - 1, j, k], lengths[i + 1, j, k]))
        y = float(min(lengths[i, j - 1, k], lengths[i, j + 1, k]))
        z = float(min(lengths[i, j, k - 1], lengths[i, j, k + 1]))
        least = min(x, y, z)
        second, third = max(min(x, y), min(max(x, y), z)) - least, max(x, y, z) - least
        rise = spacing
        if rise > second:
            rise = (second + math.sqrt(2.0 * spacing**2 - second**2)) / 2.0
        if rise > third:
            total = second + third
            rise = (total + math.sqrt(total**2 - 3.0 * (second**2 + third**2 - spacing**2))) / 3.0
        if least + rise < lengths[i, j, k]:
            fall, lengths[i, j, k] = max(fall, lengths[i, j, k] - least - rise), least + rise
    return fall


@kernel
def paid_out(lengths: Grid, centre: Vec, heading: Vec, half_span: float, radius: float) -> tuple[float, Vec]:
    """The length to the tip of the capsule's tail, and its gradient.

    It is read at the middle of the round end, as the tip itself may press into the wall.
    """
    length, outward = sample(lengths, add_scaled(centre, heading, -half_span))
    return length - radius * dot(outward, heading), outward
