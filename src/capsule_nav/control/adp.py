"""The adaptive dynamic programming controller.

The state of each axis is the error of position, velocity and acceleration, all predicted over the latency; the last
action, which the arm is still carrying out; and the disturbance's trend. An action moves the EPM, and is measured as
the change of acceleration that it asks for. The two level axes share one actor.
"""

from collections import deque
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from pydantic import Field

from capsule_nav.control.feedback import DISTURBANCE, EXCESS, POSITION, VELOCITY
from capsule_nav.control.policy_iteration import Problem, best_actor, fit_critic
from capsule_nav.errors import InputError
from capsule_nav.settings.files import Section, read_yaml, validated
from capsule_nav.vectors import Array

SHIPPED_CRITICS = Path(__file__).parents[1] / "models" / "adp.yaml"
UNITS = np.array([0.001, 0.01, 0.1])  # m, m/s, m/s²; actions are in the last of these too
TREND_UNIT, TREND_MEMORY, MAX_TREND = 0.01, 0.5, 2.0  # m/s² a step; the share kept each step; in those units
LEVEL = Problem(np.array([1.0, 0.3, 0.0, 0.0, 0.0, 3.0]), actions=1, discount=0.97)
VERTICAL = Problem(np.array([1.0, 0.2, 0.0, 0.0, 0.0, 0.3]), actions=1, discount=0.97)

# Learning during a scan.
DITHER = 0.08
MEMORY = 1500  # transitions
BATCH = 100  # new transitions between policy iterations
DOUBT = 1e4  # of the trained critic, which is that of another plant and actor: trusting it more biases the fit
STEP_SHARE = 0.3
TRUST = 0.17  # no gain strays further than this share from the trained one
LINEAR_RANGE = 8.0  # larger states meet the limits of the arm, which a quadratic critic cannot describe

STATES = 5
_Row = Annotated[tuple[float, ...], Field(min_length=STATES + 1, max_length=STATES + 1)]
_Critic = Annotated[tuple[_Row, ...], Field(min_length=STATES + 1, max_length=STATES + 1)]


class _File(Section):
    format_version: Literal[1]
    level: _Critic
    vertical: _Critic


class Learner:
    """One actor and its critic."""

    def __init__(self, problem: Problem, gains: Array, critic: Array | None = None) -> None:
        """Given a trained critic, it keeps improving on it as transitions arrive."""
        self.problem, self.gains, self.transitions = (
            problem,
            gains,
            deque[Array](maxlen=None if critic is None else MEMORY),
        )
        self._critic, self._trained, self._new = critic, gains, 0

    def remember(self, transition: Array) -> None:
        self.transitions.append(transition)
        self._new += 1
        if self._critic is not None and self._new % BATCH == 0:
            critic = fit_critic(self.problem, np.array(self.transitions), self.gains, self._critic, DOUBT)
            if (better := best_actor(self.problem, critic)) is not None:
                better = better.clip(
                    self._trained - TRUST * abs(self._trained), self._trained + TRUST * abs(self._trained)
                )
                self.gains = self.gains + STEP_SHARE * (better - self.gains)


class Adp:
    def __init__(self, level: Learner, vertical: Learner, rng: np.random.Generator, dither: float = DITHER) -> None:
        self.learners = level, level, vertical
        self._rng, self._dither = rng, dither
        self._action = self._disturbance = self._trend = np.zeros(3)
        self._taken: Array | None = None
        self._transitions: Array | None = None

    def correction(self, errors: Array, free: bool) -> Array:
        state = np.column_stack([errors[:, POSITION], errors[:, VELOCITY], errors[:, EXCESS] + errors[:, DISTURBANCE]])
        change = (errors[:, DISTURBANCE] - self._disturbance) / TREND_UNIT if free else 0.0
        self._disturbance = errors[:, DISTURBANCE]
        self._trend = TREND_MEMORY * self._trend + (1 - TREND_MEMORY) * np.clip(change, -MAX_TREND, MAX_TREND)
        state = np.column_stack([state / UNITS, self._action, self._trend])
        learning = free and np.abs(state).max() < LINEAR_RANGE
        if learning and self._taken is not None:
            self._transitions = np.hstack([self._taken, state])
        action = -np.sum(np.vstack([learner.gains for learner in self.learners]) * state, axis=1)
        if learning:
            # Without some dither, the data could not tell the action's effect from the state's.
            action += self._rng.normal(0.0, self._dither, 3)
        self._action = action.clip(-LINEAR_RANGE, LINEAR_RANGE)
        self._taken = np.column_stack([state, action]) if learning else None
        return errors[:, EXCESS] + action * UNITS[-1]

    def learn(self) -> None:
        if self._transitions is not None:
            for learner, transition in zip(self.learners, self._transitions, strict=True):
                learner.remember(transition)
            self._transitions = None


def load_adp(path: Path, rng: np.random.Generator) -> Adp:
    stored, learners = validated(_File, read_yaml(path), path), []
    for problem, critic in ((LEVEL, np.array(stored.level)), (VERTICAL, np.array(stored.vertical))):
        gains = best_actor(problem, critic)
        if gains is None or (gains[0, :3] <= 0).any():
            raise InputError(f"{path}: a critic is no valid cost; train the controller again")
        learners.append(Learner(problem, gains, critic))
    return Adp(learners[0], learners[1], rng)


def save_critics(path: Path, level: Array, vertical: Array) -> None:
    stored = {"format_version": 1, "level": level.round(4).tolist(), "vertical": vertical.round(4).tolist()}
    path.write_text(yaml.safe_dump(stored, sort_keys=False, default_flow_style=None))
