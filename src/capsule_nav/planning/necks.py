"""Necks that are narrower than the capsule, and so part the lumen into chambers."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from capsule_nav.planning.scene import Scene
from capsule_nav.vectors import Array

SMALLEST_CHAMBER = 1e-6  # m³ in which the capsule's centre can move; less is a nook of the chamber beside it


def same_chamber(scene: Scene, start: Array | None) -> Callable[[Array], Array]:
    """A test of places in the lumen or on its wall: whether they are on the capsule's side of every such neck.

    The capsule is at `start`, or else in the largest chamber.
    """
    grid = scene.wall.distance
    roomy = grid.gain * grid.values >= scene.rig.capsule.radius
    parts = ndimage.label(roomy, np.ones((3, 3, 3)))[0]
    volumes = np.bincount(parts[roomy], minlength=1) * grid.spacing**3
    if np.sum(volumes >= SMALLEST_CHAMBER) < 2:
        return lambda places: np.ones(len(places), bool)
    chambers = (volumes >= SMALLEST_CHAMBER)[parts]
    nodes = np.argwhere(chambers & ~ndimage.binary_erosion(chambers))
    outline, labels = KDTree(grid.positions(nodes)), parts[tuple(nodes.T)]
    home = volumes.argmax() if start is None else labels[outline.query(start)[1]]
    return lambda places: labels[outline.query(places)[1]] == home
