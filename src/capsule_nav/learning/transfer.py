"""The paper's transfer study: policies trained on one stomach, and tried on others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.paper_env import PaperEnv
from capsule_nav.learning.policy_training import Training, train_policy
from capsule_nav.learning.recipe import load_recipe
from capsule_nav.learning.tasks import training_stomach
from capsule_nav.learning.training_folder import POLICY, Status
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.settings.rig import Rig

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


def run_trials(env: PaperEnv, policy: PolicyFile, seed: int) -> list[Trial]:
    """One episode for each of the batch."""
    observations, memory = env.reset(seed=seed)[0], policy.blank_memory(env.num_envs)
    running, in_time, trials = np.ones(env.num_envs, bool), np.zeros(env.num_envs), []
    while running.any():
        actions, memory = policy.act(observations, memory)
        observations, _, terminated, truncated, info = env.step_without_restart(actions)
        coverage, seconds = info["coverage"], info["seconds"]
        np.copyto(in_time, coverage, where=seconds <= IN_TIME)
        for i in np.flatnonzero(running & (terminated | truncated)):
            trials.append(Trial(float(coverage[i]), float(in_time[i]), float(seconds[i]), bool(terminated[i])))
            running[i] = False
    return trials


def study_trainings(rig: Rig, seeds: Sequence[int], steps: int | None, minutes: float | None) -> list[Training]:
    """`minutes` is for the slower learners alone."""
    return [
        Training(
            task, name, load_recipe(task, name, steps=steps, minutes=None if name == "ppo" else minutes), rig, seed
        )
        for name, task, seed in product(ALGORITHMS, (Task.PAPER, Task.VANILLA), seeds)
    ]


def study_transfer(
    trainings: Sequence[Training],
    stomachs: Mapping[str, Stomach],
    folder: Path,
    trials: int,
    threads: int,
    progress: Callable[[str, float], None] = lambda stage, share: None,
) -> list[Result]:
    """Each training has its own folder within this one, from which it resumes."""
    results = []
    for training in trainings:
        name, rig = f"{training.task}-{training.algorithm}-{training.seed}", training.rig
        status = train_policy(training, folder / name, threads, partial(progress, f"Training {name}"))
        tried = {}
        for index, (place, stomach) in enumerate([(HOME, training_stomach(rig)), *stomachs.items()]):
            progress(f"Trying {name}", index / (len(stomachs) + 1))
            env = PaperEnv(rig, stomach, trials, landmarks=training.task == Task.PAPER, start_seed=1)
            tried[place] = run_trials(env, PolicyFile(folder / name / POLICY, env.interface), index)
        results.append(Result(training, status, tried))
    return results
