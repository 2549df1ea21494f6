"""Fly a planner of your own: this one picks viewpoints greedily.

python examples/own_planner.py OUT
"""

import sys

import numpy as np
from numpy.typing import ArrayLike

import capsule_nav

CANDIDATES = 1000
STANDOFF = 0.045  # m, from the capsule's centre to the wall that it faces
LEAST_GAIN = 0.002  # the share of the wall that makes a stop worth while


class GreedyPlanner:
    def plan(self, problem: capsule_nav.Problem) -> ArrayLike:
        candidates = []
        for index in problem.rng.choice(len(problem.points), CANDIDATES, replace=False):
            point, (x, y, z) = problem.points[index], problem.normals[index]
            facing_it = [*point - STANDOFF * problem.normals[index], np.arctan2(y, x), np.arcsin(z)]
            if (pose := problem.fitted(facing_it)) is not None:
                candidates.append(pose)

        views, stops = np.array([problem.seen_from(pose) for pose in candidates]), []
        while (gains := views.mean(axis=1)).max() >= LEAST_GAIN:
            stops.append(candidates[gains.argmax()])
            views &= ~views[gains.argmax()]
        return problem.route(stops)


def main(out: str) -> None:
    run = capsule_nav.scan(capsule_nav.generate_stomach(1), out, planner=GreedyPlanner(), perception=False)
    print(f"{run.status}: {run.coverage or 0:.1%} of the wall; see {run.folder / 'report.html'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
