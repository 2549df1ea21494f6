"""Trains the ADP controller from a poor first actor, on scans of generated stomachs through the whole loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.control.adp import LEVEL, STATES, VERTICAL, Adp, Learner
from capsule_nav.control.controller import Controller
from capsule_nav.control.policy_iteration import best_actor, fit_critic
from capsule_nav.errors import InputError
from capsule_nav.planning.optimizer import ROUGH_PASS, Optimizer
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.vectors import Array

FIRST_GAINS = np.array([[0.05, 0.3, 0.7, 0.0, 0.0]])  # holds the hover, sluggishly
TRAINING_DITHER = 0.25
TRAINING_FIELD = 0.02
TRAINING_ERRORS = (0.0, -0.06, 0.06)
# A full step from a poor actor overshoots into gains that the joints cannot follow.
MAX_STEP = np.array([0.15, 0.3, 0.25, 0.05, 0.1])
STOMACHS, ITERATIONS = 3, 8


@dataclass(frozen=True)
class Iteration:
    """An actor's flights, and the critics that all flights so far give for it."""

    cost: float  # mean per step and axis, dither included
    tracking_mse: float  # of the estimate, m²
    level: Array
    vertical: Array


def train_adp(rig: Rig, seed: int, iterations: int, stomachs: int = STOMACHS) -> Iterator[Iteration]:
    """Every iteration flies the same scans, so that their costs compare."""
    # An uneven field shakes the capsule as much as the filter expects, which the critic's fit relies on.
    rigs = (
        rig.changed({"disturbances": {"field": TRAINING_FIELD, "capsule_mass": error, "epm_moment": -error}})
        for error in cycle(TRAINING_ERRORS)
    )
    seeds = range(seed * stomachs, (seed + 1) * stomachs)
    jobs = [ScanJob(next(rigs), generate_stomach(each, rig), ScanOptions(each, perception=False), "") for each in seeds]
    learners, rng = (Learner(LEVEL, FIRST_GAINS), Learner(VERTICAL, FIRST_GAINS)), np.random.default_rng(seed)
    for number in range(iterations):
        known = [len(learner.transitions) for learner in learners]
        errors = [error for job in jobs for error in _fly_once(job, Adp(*learners, rng, TRAINING_DITHER))]
        critics, costs = [], []
        for learner, old in zip(learners, known, strict=True):
            transitions, problem = np.reshape(learner.transitions, (-1, 2 * STATES + 1)), learner.problem
            costs.append(np.square(transitions[old:, : STATES + 1]) @ problem.costs)
            critics.append(fit_critic(problem, transitions, learner.gains, np.zeros((STATES + 1, STATES + 1))))
            better = best_actor(problem, critics[-1])
            if better is not None:
                learner.gains = learner.gains + (better - learner.gains).clip(-MAX_STEP, MAX_STEP)
            elif number == iterations - 1:
                raise InputError("the flights gave no valid critic: the capsule does not hover steadily on this rig")
        yield Iteration(float(np.concatenate(costs).mean()), float(np.mean(errors)), *critics)


def _fly_once(job: ScanJob, feedback: Adp) -> Iterator[float]:
    """Yields the squared tracking error of each step."""
    scene, rng = job.scene, np.random.default_rng(job.options.seed)
    everything = np.ones(len(scene.points.positions), bool)
    planner = ScanPlanner(scene, partial(Optimizer(scene, rng).plan, wanted=everything, effort=ROUGH_PASS), rng, 0)
    controller = Controller(job.rig, job.wall, job.stomach.top, feedback)
    for step in fly(job, planner=planner, controller=controller):
        if step.capsule is not None and step.reference is not None and step.status.phase == "scanning":
            yield float(np.square(step.capsule.position - step.reference.at(step.capsule.time).position).sum())
