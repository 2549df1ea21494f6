"""The paper's transfer study: policies trained on one stomach, and tried on others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.benchmark.jobs import Here, relocated
from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.paper_env import PaperEnv
from capsule_nav.learning.policy_training import LEARNERS, Training
from capsule_nav.learning.recipe import load_recipe
from capsule_nav.learning.sweep import TrainingJob
from capsule_nav.learning.tasks import training_stomach
from capsule_nav.learning.training_folder import CHECKPOINT, Status
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

ALGORITHMS = (Algorithm.PPO, Algorithm.SAC, Algorithm.DQN)
HOME = "training stomach"
OUTCOMES = ("success", "too slow", "incomplete", "trapped", "left")
# The paper names its failure modes by example (92 % in 142 s, 65 %, 24 %), and success as 95 % within 50 s.
GOAL, IN_TIME, NEARLY, CONFINED = 0.95, 50.0, 0.9, 1 / 3


class Trial(NamedTuple):
    coverage: float
    coverage_in_time: float
    seconds: float
    left: bool  # the EPM went out of bounds, which ends an episode

    @property
    def outcome(self) -> str:
        if self.coverage >= NEARLY:
            return "success" if self.coverage_in_time >= GOAL else "too slow"
        if self.left:
            return "left"
        return "trapped" if self.coverage < CONFINED else "incomplete"


@dataclass(frozen=True)
class Result:
    training: Training
    status: Status
    trials: dict[str, list[Trial]]  # by stomach


def run_trials(envs: Sequence[PaperEnv], act: Callable[[Array], Array]) -> list[list[Trial]]:
    """One episode for each member of each batch. They run in step, so that the network is called once for all."""
    observations = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    running, in_time = np.ones(observations.shape[:2], bool), np.zeros(observations.shape[:2])
    trials: list[list[Trial]] = [[] for _ in envs]
    while running.any():
        actions = np.split(act(np.concatenate(observations)), len(envs))
        for at in np.flatnonzero(running.any(axis=1)).tolist():
            observations[at], _, left, truncated, info = envs[at].step_without_restart(actions[at])
            coverage, seconds = info["coverage"], info["seconds"]
            np.copyto(in_time[at], coverage, where=seconds <= IN_TIME)
            for i in np.flatnonzero(running[at] & (left | truncated)):
                trials[at].append(Trial(float(coverage[i]), float(in_time[at, i]), float(seconds[i]), bool(left[i])))
                running[at, i] = False
    return trials


@dataclass(frozen=True, eq=False, kw_only=True)
class TransferJob(TrainingJob):
    """A training, and then its trials."""

    stomachs: Mapping[str, Stomach]
    trials: int

    def work(self, here: Here) -> Result:
        status = super().work(here)
        return Result(self.training, status, self._try_out(relocated(self.training.rig, here), here(self.path)))

    def _try_out(self, rig: Rig, folder: Path) -> dict[str, list[Trial]]:
        """PPO and SAC draw their actions as in training: without that noise they stall. DQN is greedy."""
        landmarks, discrete = self.training.task == Task.PAPER, self.training.algorithm == Algorithm.DQN
        stomachs = {HOME: training_stomach(rig), **self.stomachs}
        envs = [PaperEnv(rig, stomach, self.trials, landmarks, discrete, start_seed=1) for stomach in stomachs.values()]
        model = LEARNERS[self.training.algorithm].load(folder / CHECKPOINT)
        model.set_random_seed(self.training.seed)
        trials = run_trials(envs, lambda observations: model.predict(observations, deterministic=discrete)[0])
        return dict(zip(stomachs, trials, strict=True))


def study_trainings(rig: Rig, seeds: Sequence[int], steps: int | None, minutes: float | None) -> list[Training]:
    """`minutes` is for the slower learners alone."""
    return [
        Training(
            task, name, load_recipe(task, name, steps=steps, minutes=None if name == "ppo" else minutes), rig, seed
        )
        for name, task, seed in product(ALGORITHMS, (Task.PAPER, Task.VANILLA), seeds)
    ]
