"""Trains a policy with Stable-Baselines3, in a folder from which it resumes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from capsule_nav.errors import InputError
from capsule_nav.learning import training_folder as files
from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.policy_export import exported
from capsule_nav.learning.recipe import Recipe
from capsule_nav.learning.sb3_env import Sb3Env
from capsule_nav.learning.tasks import make_batch
from capsule_nav.learning.training_folder import Status, open_folder, write_status, write_whole
from capsule_nav.settings.rig import Rig

LEARNERS: dict[Algorithm, Any] = {
    Algorithm.PPO: PPO,
    Algorithm.RECURRENT_PPO: RecurrentPPO,
    Algorithm.SAC: SAC,
    Algorithm.DQN: DQN,
}
ACTIVATIONS = {"swish": torch.nn.SiLU, "relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}
CHECKPOINT_SECONDS = 30.0
SUMMARY_STEPS = 10_000  # Table 1's Summary Freq


@dataclass(frozen=True)
class Training:
    task: Task
    algorithm: Algorithm
    recipe: Recipe
    rig: Rig
    seed: int

    @property
    def request(self) -> dict[str, Any]:
        named = {"task": str(self.task), "algorithm": str(self.algorithm), "seed": self.seed}
        return named | self.recipe.model_dump(mode="json") | {"rig": self.rig.model_dump(mode="json")}


def train_policy(
    training: Training,
    folder: Path,
    threads: int = 1,
    progress: Callable[[float], None] = lambda share: None,
    local_rig: Rig | None = None,
) -> Status:
    """Leaves policy.onnx in the folder. Goes on from the last checkpoint there, if it is not finished.

    `local_rig` is the training's, with its files where a worker on another machine has them.
    """
    status, recipe = open_folder(folder, training.request), training.recipe
    torch.set_num_threads(threads)
    if status.finished and (folder / files.POLICY).exists():
        return status
    torch.distributions.Distribution.set_default_validate_args(False)  # it would scan every batch twice more
    discrete = training.algorithm == Algorithm.DQN
    batch = make_batch(
        training.task, recipe.environments, local_rig or training.rig, recipe.stomachs, discrete, threads
    )
    env = Sb3Env(batch, ends_are_final=training.task == Task.COVERAGE or recipe.boundary_is_final)
    model = _resumed(training, env, folder) if (folder / files.CHECKPOINT).exists() else new_model(training, env)
    write_status(folder, status)  # only now, so that a refused recipe claims no folder
    model.set_logger(configure(str(folder / files.CURVES), ["tensorboard"]))
    recorder = _Recorder(recipe, folder, status, progress)
    model.learn(recipe.steps - model.num_timesteps, recorder, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
    recorder.save()
    model.logger.close()
    env.close()
    made = {key: value for key, value in training.request.items() if key != "rig"} | {"steps": status.steps}
    policy = exported(model.policy, training.algorithm, batch.interface, made)
    write_whole(folder / files.POLICY, lambda path: path.write_bytes(policy))
    status.finished = True
    write_status(folder, status)
    (folder / files.REPLAY).unlink(missing_ok=True)
    return status


def new_model(training: Training, env: Sb3Env) -> BaseAlgorithm:
    """On a GPU where there is one."""
    recipe, rate = training.recipe, training.recipe.learning_rate
    network = {"net_arch": recipe.layers, "activation_fn": ACTIVATIONS[recipe.activation], **recipe.network}
    try:
        return LEARNERS[training.algorithm](
            "MlpLstmPolicy" if training.algorithm == Algorithm.RECURRENT_PPO else "MlpPolicy",
            env,
            learning_rate=LinearSchedule(rate, 0.0, 1.0) if recipe.schedule == "linear" else rate,
            policy_kwargs=network | {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
            seed=training.seed,
            **recipe.settings,
        )
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{training.algorithm} refuses the recipe: {' '.join(str(error).split())}") from error


def _resumed(training: Training, env: Sb3Env, folder: Path) -> BaseAlgorithm:
    model = LEARNERS[training.algorithm].load(folder / files.CHECKPOINT, env)
    model.set_random_seed((training.seed + model.num_timesteps) % 2**32)  # or the first episodes would come again
    if (folder / files.REPLAY).exists():
        model.load_replay_buffer(folder / files.REPLAY)
    return model


class _Recorder(BaseCallback):
    """Keeps the learning curve and the checkpoints, and ends a training whose minutes are up."""

    def __init__(self, recipe: Recipe, folder: Path, status: Status, progress: Callable[[float], None]) -> None:
        super().__init__()
        self._recipe, self._folder, self._status, self._progress = recipe, folder, status, progress
        self._episodes: list[tuple[float, float, float]] = []
        self._summed_up_at = status.steps
        self._saved_at, self._cpu_at = time.monotonic(), time.process_time()

    def _on_step(self) -> bool:
        for index in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][index]
            self._episodes.append((info["episode"]["r"], info["coverage"], info["seconds"]))
        unsaved, recipe = time.monotonic() - self._saved_at, self._recipe
        time_used = (self._status.minutes + unsaved / 60) / recipe.minutes if recipe.minutes else 0.0
        if self.num_timesteps >= self._summed_up_at + SUMMARY_STEPS:
            self._sum_up()
            self._progress(min(max(self.num_timesteps / recipe.steps, time_used), 1.0))
        if unsaved > CHECKPOINT_SECONDS:
            self.save()
        return time_used < 1.0

    def _sum_up(self) -> None:
        if self._episodes:
            means = np.mean(self._episodes, axis=0).round(4).tolist()
            self._status.curve.append([self.num_timesteps, *means])
            for name, mean in zip(("return", "coverage", "seconds"), means, strict=True):
                self.logger.record(f"episode/{name}", mean)
        self.logger.dump(self.num_timesteps)
        self._episodes, self._summed_up_at = [], self.num_timesteps

    def save(self) -> None:
        if isinstance(self.model, OffPolicyAlgorithm):
            write_whole(self._folder / files.REPLAY, self.model.save_replay_buffer)
        write_whole(self._folder / files.CHECKPOINT, self.model.save)
        status, now, cpu = self._status, time.monotonic(), time.process_time()
        status.steps = self.model.num_timesteps
        status.minutes += (now - self._saved_at) / 60
        status.cpu_minutes += (cpu - self._cpu_at) / 60
        self._saved_at, self._cpu_at = now, cpu
        write_status(self._folder, status)
