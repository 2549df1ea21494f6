"""The wall that no pose within the flight limits can see."""

import numpy as np

from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import find_viewpoints

FIRST_TRIES, TRIES_PER_POINT, ROUNDS = 1500, 8, 4


def unreachable_share(scene: Scene) -> float:
    """The share of the wall's area for which a search finds no viewpoint, as it is too low or in too narrow a place."""
    rng, unseen = np.random.default_rng(0), np.ones(len(scene.points.positions), bool)
    for _ in range(ROUNDS):
        if unseen.any():
            tries = min(TRIES_PER_POINT * int(unseen.sum()), FIRST_TRIES)
            unseen[unseen] = ~find_viewpoints(scene, unseen, tries, rng).sees.any(axis=0)
    return float(unseen.mean())
