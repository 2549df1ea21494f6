"""Evidence that the ADP controller learns: on a linear plant with a known optimum, and in the twin."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, solve_discrete_are, solve_discrete_lyapunov

from capsule_nav.control.policy_iteration import Problem, best_actor, fit_critic
from capsule_nav.report.page import Block, Plot, Table, axes, line
from capsule_nav.runs.adp_training import ITERATIONS, train_adp
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

STEPS = 2000  # of the linear plant, in each iteration


class Plant(NamedTuple):
    """next x = a·x + b·u + noise"""

    a: Array
    b: Array
    problem: Problem
    first_gains: Array  # stabilising, but poor


def vertical_hover(period: float = 0.02, pole: float = 8.7) -> Plant:
    """State: the capsule's height (mm) and speed (cm/s), and the EPM's height (mm). Action: the EPM's speed (cm/s)."""
    rates = np.array([[0, 10, 0, 0], [pole**2 / 10, 0, -(pole**2) / 10, 0], [0, 0, 0, 10], [0, 0, 0, 0]])
    step = expm(rates * period)
    problem = Problem(np.array([1.0, 0.5, 0.0, 0.05]), actions=1, discount=0.97)
    return Plant(step[:3, :3], step[:3, 3:], problem, np.array([[-1.1, -1.5, 1.0]]))


def riccati_gains(plant: Plant) -> Array:
    states, shrink = len(plant.a), np.sqrt(plant.problem.discount)
    a, b, r = shrink * plant.a, shrink * plant.b, np.diag(plant.problem.costs[states:])
    p = solve_discrete_are(a, b, np.diag(plant.problem.costs[:states]), r)
    return np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)


def true_cost(plant: Plant, gains: Array) -> float:
    """The discounted cost from a random state of unit variance."""
    both = np.vstack([np.eye(len(plant.a)), -gains])
    loop = np.sqrt(plant.problem.discount) * (plant.a - plant.b @ gains)
    return float(np.trace(solve_discrete_lyapunov(loop.T, both.T @ np.diag(plant.problem.costs) @ both)))


def learn(plant: Plant, rng: np.random.Generator, iterations: int, noise: float) -> Iterator[Array]:
    """Yields the gains before each iteration and after the last. The learner sees only the transitions."""
    gains, size, transitions = plant.first_gains, len(plant.problem.costs), []
    yield gains
    for _ in range(iterations):
        state = np.zeros(len(plant.a))
        for _ in range(STEPS):
            action = rng.normal(-gains @ state, 0.5)
            reached = rng.normal(plant.a @ state + plant.b @ action, noise)
            transitions.append(np.concatenate([state, action, reached]))
            state = reached
        better = best_actor(
            plant.problem, fit_critic(plant.problem, np.array(transitions), gains, np.zeros((size, size)))
        )
        gains = gains if better is None else better
        yield gains


def adp_blocks(rig: Rig) -> list[Block]:
    plant = vertical_hover()
    best = riccati_gains(plant)
    linear = [
        {
            "iteration": number,
            "cost over the optimum": true_cost(plant, gains) / true_cost(plant, best),
            "gain error, %": 100 * float(np.linalg.norm(gains - best) / np.linalg.norm(best)),
        }
        for number, gains in enumerate(learn(plant, np.random.default_rng(0), ITERATIONS, noise=0.005))
    ]
    twin = [
        {"iteration": number, "cost": each.cost, "tracking MSE, cm²": each.tracking_mse * 1e4}
        for number, each in enumerate(train_adp(rig, 0, ITERATIONS))
    ]
    curves = [
        line(name, np.arange(len(rows)), np.array([row[key] / rows[0][key] for row in rows]))
        for name, rows, key in (("Linear plant", linear, "cost over the optimum"), ("Twin", twin, "cost"))
    ]
    return [
        Plot("Cost of each actor", curves, axes("Policy iteration", "Share of the first actor's", type="log")),
        Table("ADP on a linear plant", linear, "A noisy vertical hover, against the Riccati solution."),
        Table("ADP in the twin", twin, "The same scans of generated stomachs in every iteration, with dither."),
    ]
