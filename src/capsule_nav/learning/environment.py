"""What the environments share: a batch stepped by one kernel, and Gymnasium's two interfaces to it."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from capsule_nav.planning.policy_file import Interface
from capsule_nav.vectors import Array

OBSERVATION_BOUND = 10.0
Info = dict[str, Any]


def signed_axes(axes: int) -> Array:
    """The discrete actions: hold, then full effort along each axis, then against each."""
    return np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)]).astype(np.float32)


class BatchEnv(VectorEnv, ABC):
    """Episodes that end restart in the same step. `info` holds each one's `coverage` and `seconds` before that."""

    metadata: ClassVar[Info] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(self, interface: Interface, num_envs: int, discrete: bool, threads: int) -> None:
        self.interface, self.num_envs = interface, num_envs
        axes, size = len(interface.actions), sum(interface.observation.values())
        self._choices = signed_axes(axes) if discrete else None
        self.single_action_space = Discrete(2 * axes + 1) if discrete else Box(-1.0, 1.0, (axes,))
        self.single_observation_space = Box(-OBSERVATION_BOUND, OBSERVATION_BOUND, (size,))
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._observations = np.zeros((num_envs, size), np.float32)
        self._outcomes = np.zeros((num_envs, 5))  # reward, terminated, truncated, coverage, seconds
        self._shares = list(pairwise(np.linspace(0, num_envs, threads + 1).astype(int).tolist()))
        self._pool = ThreadPoolExecutor(threads)

    @abstractmethod
    def _restart(self, index: int) -> None:
        """Begin an episode, and write its observation."""

    @abstractmethod
    def _advance(self, actions: Array, first: int, end: int) -> None:
        """Step some of the batch without the GIL, and write their observations and outcomes."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        for index in range(self.num_envs):
            self._restart(index)
        return self._observations.copy(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        observations, rewards, terminated, truncated, info = self.step_without_restart(actions)
        ended = terminated | truncated
        if ended.any():
            info |= {"final_obs": observations, "_final_obs": ended, "final_info": dict(info), "_final_info": ended}
            for index in np.flatnonzero(ended).tolist():
                self._restart(index)
            observations = self._observations.copy()
        return observations, rewards, terminated, truncated, info

    def step_without_restart(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        actions = np.clip(actions, -1.0, 1.0) if self._choices is None else self._choices[actions]
        actions = np.ascontiguousarray(actions, np.float32).reshape(self.num_envs, len(self.interface.actions))
        if np.isnan(actions).any():
            raise ValueError("an action is NaN")
        others = [self._pool.submit(self._advance, actions, *share) for share in self._shares[1:]]
        self._advance(actions, *self._shares[0])
        for other in others:
            other.result()
        rewards, terminated, truncated, coverage, seconds = self._outcomes.T.copy()
        info = {"coverage": coverage, "seconds": seconds}
        return self._observations.copy(), rewards, terminated > 0, truncated > 0, info

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.shutdown()


class SingleEnv(gymnasium.Env):
    """A batch of one."""

    def __init__(self, batch: BatchEnv) -> None:
        self._batch = batch
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._batch.reset()[0][0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._batch.step_without_restart(np.array([action]))
        scalars = {name: float(values[0]) for name, values in info.items()}
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), scalars

    def close(self) -> None:
        self._batch.close()
