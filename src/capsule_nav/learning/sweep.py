"""Trainings as jobs for workers, and the table of a sweep over recipes and seeds."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from capsule_nav.benchmark.dispatch import Workers
from capsule_nav.benchmark.jobs import Failure, Here, attempt, named_files, relocated
from capsule_nav.learning.policy_training import Training, train_policy
from capsule_nav.learning.training_folder import POLICY, Status, open_folder

TABLE = "sweep.csv"


@dataclass(frozen=True, eq=False)
class TrainingJob:
    training: Training
    path: Path
    threads: int
    progress: Callable[[float], None] | None = None

    @property
    def inputs(self) -> list[Path]:
        return named_files(self.training.rig)

    def work(self, here: Here) -> Any:
        rig = relocated(self.training.rig, here)
        return train_policy(self.training, here(self.path), self.threads, self.progress or (lambda share: None), rig)


def train_all(
    jobs: Sequence[TrainingJob], workers: Workers, progress: Callable[[str, float], None]
) -> Generator[tuple[TrainingJob, Any], None, None]:
    """Yields each job as it ends, with its result or a Failure. A folder of another training is refused at once."""
    for job in jobs:
        open_folder(job.path, job.training.request)
    if workers.ray is None and min(workers.local_count, len(jobs)) == 1:
        # One at a time needs no worker, and so can show how far each has got.
        for job in jobs:
            yield job, attempt(replace(job, progress=partial(progress, f"Training {job.path.name}")))
        return
    progress(f"{len(jobs)} trainings", 0.0)
    with closing(workers.run(jobs)) as ended:
        for count, job_and_result in enumerate(ended, 1):
            yield job_and_result
            progress(f"{len(jobs)} trainings", count / len(jobs))


def sweep_row(job: TrainingJob, recipe: str, result: Status | Failure) -> dict[str, object]:
    """The return, coverage and seconds are means over the last episodes of the training."""
    row: dict[str, object] = {"recipe": recipe, "seed": job.training.seed}
    figures = "steps", "minutes", "return", "coverage_percent", "episode_s", "policy"
    if isinstance(result, Failure):
        return row | {"status": result.status} | dict.fromkeys(figures) | {"detail": result.detail}
    last = result.curve[-1] if result.curve else None
    learnt = (last[1], 100 * last[2], last[3]) if last else (None,) * 3
    values = result.steps, result.minutes, *learnt, f"{job.path.name}/{POLICY}"
    return row | {"status": "finished"} | dict(zip(figures, values, strict=True)) | {"detail": ""}
