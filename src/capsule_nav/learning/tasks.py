"""The three tasks by name. Importing this module registers them with Gymnasium."""

from typing import Any

import gymnasium

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.learning.choices import Task
from capsule_nav.learning.coverage_env import FIRST_STOMACH, CoverageEnv, generated_courses
from capsule_nav.learning.environment import BatchEnv, SingleEnv
from capsule_nav.learning.paper_env import PaperEnv
from capsule_nav.settings.rig import Rig, load_rig


def training_stomach(rig: Rig) -> Stomach:
    """The one stomach that the paper's tasks are trained on."""
    return generate_stomach(FIRST_STOMACH, rig)


def make_batch(
    task: Task, num_envs: int = 1, rig: Rig | None = None, stomachs: int = 16, discrete: bool = False, threads: int = 1
) -> BatchEnv:
    """`stomachs` is how many the coverage task draws its episodes from."""
    rig = rig or load_rig()
    if task == Task.COVERAGE:
        return CoverageEnv(generated_courses(rig, stomachs), num_envs, discrete, threads)
    return PaperEnv(rig, training_stomach(rig), num_envs, task == Task.PAPER, discrete, threads)


def _make_single(**options: Any) -> gymnasium.Env:
    return SingleEnv(make_batch(**options))


def _register(task: Task) -> None:
    name = f"CapsuleNav/{task.capitalize()}-v0"
    gymnasium.register(name, _make_single, vector_entry_point=f"{__name__}:make_batch", kwargs={"task": task})


for _task in Task:
    _register(_task)
