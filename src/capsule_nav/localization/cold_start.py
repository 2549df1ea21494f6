"""Finding the capsule with no earlier fix."""

import itertools
from collections.abc import Iterable

import numpy as np

from capsule_nav.localization.capsule_fit import Fit, Problem, fit_capsule
from capsule_nav.magnetics.calibration import Calibration
from capsule_nav.vectors import Array

CONVINCING_MISFIT, MAX_MISFIT = 1.5, 6.0
CONVINCING_SPREAD = 0.001  # a faint capsule has false minima that fit almost as well as the true one


def spread_starts(positions: Array, normal: Array) -> Array:
    """Starts with no heading, in two layers over sensors at these positions, on the side that `normal` points to."""
    centre = positions.mean(axis=0)
    span = np.linalg.norm(positions - centre, axis=1).max()
    _, _, (_, across, along) = np.linalg.svd(normal[None])
    steps = (0.0, -0.75, 0.75)
    points = [u * across + v * along + w * normal for w, u, v in itertools.product((1.0, 0.5), steps, steps)]
    return np.hstack([centre + span * np.array(points), np.zeros((len(points), 3))])


def starts_over(calibration: Calibration) -> Array:
    """`spread_starts` on the array's upper side."""
    normal = calibration.rotation[:, 2]
    return spread_starts(calibration.sensor_positions, normal * np.copysign(1.0, normal[2]))


def search(problem: Problem, moment: float, full_scale: float, starts: Iterable[Array]) -> Fit:
    """The first convincing fit, or else the best. `problem` is left linearised about it."""
    fits = []
    for start in starts:
        fits.append(fit_capsule(problem, moment, full_scale, start))
        if fits[-1].misfit < CONVINCING_MISFIT and fits[-1].spread < CONVINCING_SPREAD:
            return fits[-1]
    return fit_capsule(problem, moment, full_scale, min(fits, key=lambda fit: fit.misfit).unknowns[:6])
