"""The wall that no pose within the flight limits can see, and why."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from capsule_nav.planning.necks import same_chamber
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
    can_get_to = same_chamber(scene, start)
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
