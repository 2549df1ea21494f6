"""The parts that a user may bring, and a job that flies them. All that they return is checked here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from capsule_nav.api.problem import Problem, flyable_path
from capsule_nav.control.feedback import Feedback
from capsule_nav.errors import PlugInError
from capsule_nav.planning.path import Path
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.planning.policy_flight import ACTIONS
from capsule_nav.planning.policy_observation import LAYOUT
from capsule_nav.reference import YAW
from capsule_nav.runs.job import ScanJob
from capsule_nav.vectors import Array

# Each part's columns in a policy's observations.
OBSERVATION = {
    name: slice(end - size, end) for (name, size), end in zip(LAYOUT.items(), accumulate(LAYOUT.values()), strict=True)
}


class Planner(Protocol):
    def plan(self, problem: Problem, /) -> ArrayLike:
        """The poses to fly through after the start, joined by straight lines: (n, 5)."""


class Controller(Protocol):
    def correction(self, errors: Array, free: bool, /) -> ArrayLike:
        """The acceleration to add to the reference's for one period, in x, y and z. See `control.feedback.Feedback`."""


class Policy(Protocol):
    def act(self, observations: Array, memory: Any, /) -> tuple[ArrayLike, Any]:
        """A row of actions for each row of observations, and the next call's `memory`, which is None at first."""


@dataclass(frozen=True, eq=False)
class PluggedJob(ScanJob):
    parts: dict[str, Any] = field(default_factory=dict)  # by role

    @cached_property
    def policy(self) -> PolicyFile | None:
        return _CheckedPolicy(self.parts["policy"]) if "policy" in self.parts else super().policy

    @property
    def second_looks(self) -> int:
        """Ours would hide what the user's planner misses."""
        return 0 if "planner" in self.parts else super().second_looks

    def feedback(self) -> Feedback:
        return _CheckedController(self.parts["controller"]) if "controller" in self.parts else super().feedback()

    def first_pass(self, start: Array, *arguments: Any, **keywords: Any) -> Path | None:
        if "planner" not in self.parts:
            return super().first_pass(start, *arguments, **keywords)
        scene = self.scene.starting_at(start[YAW])
        problem = Problem(scene, start, self._planning_rngs()[0])
        with _answering("planner"):
            poses = self.parts["planner"].plan(problem)
        return flyable_path(scene, start, _checked("planner", poses, (None, 5)))


class _CheckedController:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def correction(self, errors: Array, free: bool) -> Array:
        with _answering("controller"):
            acceleration = self._controller.correction(errors, free)
        return _checked("controller", acceleration, (3,))


class _CheckedPolicy(PolicyFile):
    """Stands where a file's policy would."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def blank_memory(self, count: int) -> Any:
        return None

    def act(self, observations: Array, memory: Any) -> tuple[Array, Any]:
        with _answering("policy"):
            answer = self._policy.act(observations.copy(), memory)
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise PlugInError("policy", "must return a pair: its actions, and its memory or None")
        actions = _checked("policy", answer[0], (len(observations), len(ACTIONS)))
        return actions.clip(-1.0, 1.0).astype(np.float32), answer[1]


@contextmanager
def _answering(role: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PlugInError(role, f"raised {error!r}") from error


def _checked(role: str, answer: Any, shape: tuple[int | None, ...]) -> Array:
    """A copy, as finite numbers. None in `shape` stands for one or more."""
    wanted = str(shape).replace("None", "n")
    try:
        values = np.array(answer, float, order="C")
    except (TypeError, ValueError) as error:
        raise PlugInError(role, f"must return numbers of shape {wanted}: {error}") from error
    if values.shape != tuple(size or max((1, *values.shape[:1])) for size in shape):
        raise PlugInError(role, f"must return shape {wanted}, not {'None' if answer is None else values.shape}")
    if not np.isfinite(values).all():
        raise PlugInError(role, f"returned {values[~np.isfinite(values)][0]}")
    return values
