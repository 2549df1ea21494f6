"""A batch as Stable-Baselines3 wants it, which is not Gymnasium's vector interface."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from capsule_nav.learning.environment import BatchEnv, Info
from capsule_nav.vectors import Array


class Sb3Env(VecEnv):
    def __init__(self, batch: BatchEnv, ends_are_final: bool = True) -> None:
        """Unless ends are final, the learner values an episode that terminated as if it went on."""
        self.batch, self._ends_are_final = batch, ends_are_final
        self._returns, self._lengths = np.zeros(batch.num_envs), np.zeros(batch.num_envs, int)
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)

    def reset(self) -> Array:
        observations = self.batch.reset(seed=self._seeds[0])[0]
        self._reset_seeds()
        self._returns[:] = self._lengths[:] = 0
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[Info]]:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        ended = terminated | truncated
        infos: list[Info] = [{} for _ in ended]
        for index in np.flatnonzero(ended):
            infos[index] = {
                "terminal_observation": info["final_obs"][index],
                "TimeLimit.truncated": not (terminated[index] and self._ends_are_final),
                "episode": {"r": self._returns[index], "l": self._lengths[index]},
                "coverage": info["coverage"][index],
                "seconds": info["seconds"][index],
            }
            self._returns[index] = self._lengths[index] = 0
        return observations, rewards, ended, infos

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("a batch has no separate environments")

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        raise NotImplementedError("a batch has no separate environments")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
