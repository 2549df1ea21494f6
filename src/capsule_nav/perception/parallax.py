"""Correcting a guess of depth until earlier views, whose poses are known, land on the present one.

The correction to the depth's logarithm is a Gaussian process over the place in the image and the guessed depth, so
it is smooth but for the edges of folds. Each earlier view's pose may give a little, as far as localisation errs.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from capsule_nav.optics import VIEW_SIZE, LensPose, Pinhole, in_cone
from capsule_nav.perception.depth_network import DEPTH_SIZE
from capsule_nav.perception.matching import BY_DEPTH, BY_MOTION, CELLS, EARLIER, ONE, PRESENT, cell_sums, correlations
from capsule_nav.vectors import Array

SIZES = (DEPTH_SIZE, VIEW_SIZE // 2, VIEW_SIZE)  # of the textures that are matched
ROUNDS = (0, 1, 2, 2, 2)  # which of them each round of Gauss-Newton uses
SEARCHED = np.sinh(np.linspace(-1.6, 1.6, 21)) / 2  # logarithms of the scale, about the expected one
GREATEST_SURPRISE = 16.0
SHAPE_SIGMA, SHAPE_WIDTH, SHAPE_DEPTH = (
    0.06,
    0.5,
    0.6,
)  # the guess's error, and how far it holds: in radii, in log depth
TURN_SIGMAS, SHIFT_SIGMA = np.radians([0.25, 0.25, 1.3]), 1.5e-4  # of one pose relative to another
PIXELS_PER_SAMPLE = 6.0  # neighbours share their noise
CELL_SIGMA = 0.015
LEAST_CORRELATION, CHANCE_CORRELATION = 0.3, 0.12  # of a cell, and of a whole view
UNKNOWN_SIGMA = 0.25  # of a scale that only the network vouches for


@dataclass(frozen=True, slots=True)
class Sight:
    time: float
    lens: LensPose
    textures: list[Array]  # at each of SIZES


class Belief(NamedTuple):
    """About the logarithm of the factor that the guess needs."""

    mean: float
    sigma: float


def motion_between(source: LensPose, target: LensPose) -> Array:
    """(3, 4), from one optical frame to the other."""
    return np.column_stack([target.rotation.T @ source.rotation, target.to_optical(source.position)])


class Parallax:
    def __init__(self, model: Pinhole) -> None:
        self._focals = [model.square(size).focal for size in SIZES]
        step = DEPTH_SIZE // CELLS
        self._cells = np.flatnonzero(in_cone(model.square(CELLS)))
        self._centres = (
            np.arange(DEPTH_SIZE**2).reshape(DEPTH_SIZE, -1)[step // 2 :: step, step // 2 :: step].flat[self._cells]
        )
        places = np.indices((DEPTH_SIZE, DEPTH_SIZE)).reshape(2, -1).T / (DEPTH_SIZE / 2)
        apart = math.sqrt(3) * np.linalg.norm(places[:, None] - places[self._centres], axis=2) / SHAPE_WIDTH
        self._nearness = (SHAPE_SIGMA**2 * (1 + apart) * np.exp(-apart)).astype(np.float32)  # Matérn 3/2

    def correction(self, guess: Array, present: Sight, earlier: list[Sight], scale: Belief) -> tuple[Array, float]:
        """What to add to the logarithm of the guess, and the standard deviation of its mean."""
        motions = [motion_between(present.lens, sight.lens) for sight in earlier]
        start = self._best_scale(guess, present, earlier[0], motions[0], scale)
        is_surprising = abs(start - scale.mean) > 3 * (scale.sigma + SHAPE_SIGMA)
        prior = Belief(start, UNKNOWN_SIGMA) if is_surprising else scale
        field, sigma = self._fitted(guess, present, list(zip(earlier, motions, strict=True)), prior, start)
        if is_surprising and sigma > SHAPE_SIGMA:  # the fit did not bear the search out
            return np.full_like(guess, scale.mean), scale.sigma
        return field, sigma

    def _fitted(
        self, guess: Array, present: Sight, earlier: list[tuple[Sight, Array]], scale: Belief, start: float
    ) -> tuple[Array, float]:
        levels, count = np.log(guess).ravel() / np.float32(SHAPE_DEPTH), len(self._cells)
        spread = self._nearness * np.exp(-0.5 * np.square(levels[:, None] - levels[self._centres]))
        covariance = spread[self._centres].astype(float) + scale.sigma**2 + 1e-6 * np.eye(count)
        precision = np.zeros((count + 6 * len(earlier),) * 2)
        precision[:count, :count] = cho_solve(cho_factor(covariance), np.eye(count))
        precision[count:, count:] = np.diag(np.tile([*TURN_SIGMAS, *[SHIFT_SIGMA] * 3], len(earlier)) ** -2.0)
        # The unknowns, less what was expected of them: each cell's correction, then each motion's turn and shift.
        unknowns = np.concatenate([np.full(count, start - scale.mean), np.zeros(6 * len(earlier))])
        field = np.full(guess.shape, start, np.float32)
        for level in ROUNDS:
            depth = cv2.resize(guess * np.exp(field), (SIZES[level],) * 2)
            curvature, slope = precision.copy(), precision @ unknowns
            for index, (sight, motion) in enumerate(earlier):
                own = slice(count + 6 * index, count + 6 * index + 6)
                turn, shift = np.split(unknowns[own], 2)
                moved = np.column_stack([cv2.Rodrigues(turn)[0] @ motion[:, :3], motion[:, 3] + shift])
                sums = cell_sums(present.textures[level], sight.textures[level], depth, moved, self._focals[level])
                _add_evidence(sums[self._cells], own, curvature, slope)
            factor = cho_factor(curvature, check_finite=False)
            unknowns -= cho_solve(factor, slope, check_finite=False)
            weights = precision[:count, :count] @ unknowns[:count]
            common = scale.mean + scale.sigma**2 * float(weights.sum())
            field = (spread @ weights.astype(np.float32) + common).reshape(guess.shape).clip(-4, 4)
        average = np.concatenate([np.full(count, 1 / count), np.zeros(6 * len(earlier))])
        return field, math.sqrt(average @ cho_solve(factor, average, check_finite=False))

    def _best_scale(self, guess: Array, present: Sight, earlier: Sight, motion: Array, scale: Belief) -> float:
        """Gauss-Newton reaches only about a pixel, so the one factor for the whole image is searched for."""
        textures, depths = (
            (present.textures[0], earlier.textures[0]),
            (guess * math.exp(scale.mean + each) for each in SEARCHED),
        )
        sums = np.array([cell_sums(*textures, depth, motion, self._focals[0]).sum(0) for depth in depths])
        evidence = -sums[:, ONE, ONE] / PIXELS_PER_SAMPLE * np.log(1.001 - correlations(sums).clip(0) ** 2)
        # Capped, so that a clear match overturns a belief that has gone wrong.
        surprise = np.minimum((SEARCHED / (scale.sigma + SHAPE_SIGMA)) ** 2, GREATEST_SURPRISE)
        return scale.mean + float(SEARCHED[np.argmax(evidence - surprise)])


def _add_evidence(sums: Array, own: slice, curvature: Array, slope: Array) -> None:
    """One earlier view's part of the normal equations. Cells count as far as they match, which highlights do not."""
    squares = sums[:, EARLIER, EARLIER] + sums[:, PRESENT, PRESENT] - 2 * sums[:, EARLIER, PRESENT]
    variance = (squares + 1.0) / (sums[:, ONE, ONE] + 1)
    trust = ((correlations(sums) - LEAST_CORRELATION) / (1 - LEAST_CORRELATION)).clip(0)
    trust *= np.clip(correlations(sums.sum(0)) / CHANCE_CORRELATION - 1, 0, 1)
    weights = trust / (PIXELS_PER_SAMPLE * variance + CELL_SIGMA**2 * sums[:, BY_DEPTH, BY_DEPTH])
    sums, cells = sums * weights[:, None, None], np.arange(len(sums))
    pulls = sums[:, :, EARLIER] - sums[:, :, PRESENT]
    # Slopes that are only noise add no curvature, and counting them would shorten every step.
    sums = sums * correlations(sums).clip(0.4)[:, None, None]
    curvature[cells, cells] += sums[:, BY_DEPTH, BY_DEPTH]
    curvature[cells, own] = sums[:, BY_DEPTH, BY_MOTION]
    curvature[own, cells] = sums[:, BY_DEPTH, BY_MOTION].T
    curvature[own, own] += sums[:, BY_MOTION, BY_MOTION].sum(0)
    slope[cells] += pulls[:, BY_DEPTH]
    slope[own] += pulls[:, BY_MOTION].sum(0)
