"""Fly a policy of your own: this one is scripted, and makes for the nearest view of unseen wall.

python examples/own_policy.py OUT
"""

import sys

import numpy as np
from numpy.typing import ArrayLike, NDArray

import capsule_nav

GAINS = np.array([0.4, 0.4, 0.4, 0.8, 0.8])  # forward, left, up, yaw, pitch


class NearestGoal:
    def act(self, observations: NDArray[np.float32], memory: None) -> tuple[ArrayLike, None]:
        # Each goal begins with the way to it and the turn and tilt that it needs, in the order of the actions.
        goals = observations[:, capsule_nav.OBSERVATION["goals"]]
        return GAINS * goals[:, :5], None


def main(out: str) -> None:
    # With planner="auto", the optimizer would start from this policy's paths and improve them.
    run = capsule_nav.scan(
        capsule_nav.generate_stomach(1), out, planner="policy", policy=NearestGoal(), perception=False
    )
    print(f"{run.status}: {run.coverage or 0:.1%} of the wall; see {run.folder / 'report.html'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
