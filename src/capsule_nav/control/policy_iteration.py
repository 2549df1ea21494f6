"""Policy iteration on recorded transitions, with a quadratic critic fitted by recursive least squares.

The critic gives the discounted cost of taking action u in state x and following the actor u = −gains·x afterwards:
zᵀHz + constant, for z = (x, u). No model of the plant is used.
"""

from dataclasses import dataclass

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.vectors import Array

NO_PRIOR = 1e8
FIT_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    costs: Array  # of the square of each state, then of each action
    actions: int
    discount: float


def fit_critic(problem: Problem, transitions: Array, gains: Array, prior: Array, doubt: float = NO_PRIOR) -> Array:
    """H for this actor, from rows of (x, u, next x) that any policy may have produced.

    The fit starts from the critic `prior`, and leaves it the more readily the larger `doubt` is.
    """
    size = len(problem.costs)
    taken, reached = transitions[:, :size], transitions[:, size:]
    following = np.hstack([reached, -reached @ gains.T])
    upper = np.triu_indices(size)
    weights = np.append((prior * (2 - np.eye(size)))[upper], 0.0)
    spread = np.diag(np.append(np.full(len(weights) - 1, doubt), NO_PRIOR))
    now, later = (np.column_stack([z[:, upper[0]] * z[:, upper[1]], np.ones(len(z))]) for z in (taken, following))
    # A few large excursions would otherwise outweigh all the rest.
    importance = 1 / (1 + np.square(taken).sum(1, keepdims=True)) ** 2
    costs = np.square(taken) @ problem.costs
    _recursive_least_squares(importance * now, now - problem.discount * later, costs, weights, spread)
    critic = np.zeros((size, size))
    critic[upper] = weights[:-1] / 2
    return critic + critic.T


def best_actor(problem: Problem, critic: Array) -> Array | None:
    """The gains that minimise the critic, or None if it is too far from what a true cost must be like."""
    states = len(critic) - problem.actions
    if not np.isfinite(critic).all():
        return None
    # A true critic is positive semi-definite, and charges an action at least its own cost.
    spectrum, of_actions = np.linalg.eigvalsh(critic), np.linalg.eigvalsh(critic[states:, states:])
    if spectrum[0] < -FIT_ERROR * spectrum[-1] or of_actions[0] < 0.5 * problem.costs[states:].min():
        return None
    return np.linalg.solve(critic[states:, states:], critic[states:, :states])


@kernel
def _recursive_least_squares(
    instruments: Array, regressors: Array, targets: Array, weights: Array, spread: Array
) -> None:
    """The regressors hold the next state's noise, which would bias a plain fit; the instruments do not."""
    size = len(weights)
    gain, across = np.empty(size), np.empty(size)
    for sample, target in enumerate(targets):
        gain[:], across[:] = 0.0, 0.0
        for i in range(size):
            for j in range(size):
                gain[i] += spread[i, j] * instruments[sample, j]
                across[j] += regressors[sample, i] * spread[i, j]
        error, scale = target, 1.0
        for i in range(size):
            error -= regressors[sample, i] * weights[i]
            scale += regressors[sample, i] * gain[i]
        for i in range(size):
            weights[i] += gain[i] * error / scale
            for j in range(size):
                spread[i, j] -= gain[i] * across[j] / scale
