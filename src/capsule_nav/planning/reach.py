"""The wall that no pose within the flight limits can see, and why."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import choose_cover, find_viewpoints
from capsule_nav.vectors import Array

TRIES, TRIES_PER_POINT = 400, 16  # in one round
ROUNDS, PATIENCE = 30, 3  # the search ends after this many rounds in a row that find nothing


def out_of_reach(
    scene: Scene, wanted: Array, start: Array | None = None, usable: Callable[[Array], bool] | None = None
) -> Array:
    """Those of the wanted points for which a search finds no viewpoint that the capsule can get to.

    The capsule lies at `start`, or else in the largest part of the lumen. Only `usable` poses count.
    """
    rng, unseen, idle = np.random.default_rng(0), wanted.copy(), 0
    can_get_to = _connected(scene, start)
    for _ in range(ROUNDS):
        if idle == PATIENCE or not unseen.any():
            break
        found = find_viewpoints(scene, unseen, min(TRIES_PER_POINT * int(unseen.sum()), TRIES), rng)
        kept = np.flatnonzero(can_get_to(found.poses[:, :3]))
        if usable and len(kept):
            kept = kept[choose_cover(found.sees[kept], np.ones(len(kept)), 1.0)]
            kept = kept[[usable(pose) for pose in found.poses[kept]]]
        unseen[unseen] = ~found.sees[kept].any(axis=0)
        idle = 0 if len(kept) else idle + 1
    return unseen


def causes(scene: Scene, unreachable: Array) -> dict[str, Array]:
    """Splits the points by the first limit without which they could be seen."""
    untethered = unreachable
    if scene.leash:
        scene = replace(scene, wall=scene.leash.lumen)
        untethered = out_of_reach(scene, unreachable)
    weightless = replace(scene, limits=scene.limits._replace(level_floor=-1e3, pitch=math.pi / 2))
    narrow = out_of_reach(weightless, untethered)
    return {"tether": unreachable & ~untethered, "magnet": untethered & ~narrow, "narrow": narrow}


def _connected(scene: Scene, start: Array | None) -> Callable[[Array], Array]:
    """A test of places: whether no neck that is too narrow lies between them and the capsule."""
    grid = scene.wall.distance
    parts, count = ndimage.label(
        grid.gain * grid.values >= scene.rig.capsule.radius - grid.spacing / 2, np.ones((3, 3, 3))
    )

    def nodes(places: Array) -> Array:
        return np.rint((places - grid.origin) @ np.transpose(grid.axes) / grid.spacing).astype(int)

    if count < 2:
        return lambda places: np.ones(len(places), bool)
    roomy = np.argwhere(parts)
    labels = parts[tuple(roomy.T)]
    home = np.bincount(labels).argmax() if start is None else labels[np.square(roomy - nodes(start)).sum(1).argmin()]
    return lambda places: parts.flat[np.ravel_multi_index(nodes(places).T, parts.shape, mode="clip")] == home
