"""`capsule-nav train`."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from capsule_nav.cli.cohort_options import JobsOption, RayOption, exit_status, parse_seeds
from capsule_nav.cli.options import RigOption, SeedOption, check_writable
from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Algorithm, Task

if TYPE_CHECKING:
    from capsule_nav.benchmark.dispatch import Workers
    from capsule_nav.learning.sweep import TrainingJob

app = typer.Typer(no_args_is_help=True, help="Train a network.")

StepsOption = Annotated[int | None, typer.Option(min=1, help="Steps to train for. Default: the recipe's.")]
ThreadsOption = Annotated[int, typer.Option(min=1, max=256, help="CPU threads for the environments and the learner.")]


def check_installed() -> None:
    needed = ("torch", "onnx", "gymnasium", "stable_baselines3", "sb3_contrib", "tensorboard")
    if missing := [name for name in needed if not find_spec(name)]:
        raise InputError(f"training needs {', '.join(missing)}: pip install 'capsule_nav[train]'")


@app.command()
def policy(
    out: Annotated[Path, typer.Option(help="The folder for the policy, curves and checkpoints. Run again to resume.")],
    task: Annotated[Task, typer.Option(help="Scans use policies for the coverage task.")] = Task.COVERAGE,
    algorithm: Algorithm = Algorithm.PPO,
    recipe: Annotated[
        list[Path] | None, typer.Option(help="A YAML file of settings that differ from the recipe. Repeat it to sweep.")
    ] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    seeds: Annotated[str | None, typer.Option(help="Sweep over these, such as 0-4 or 0,2,5-7.")] = None,
    steps: StepsOption = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this long. Default: the recipe's.")] = None,
    threads: ThreadsOption = 1,
    jobs: JobsOption = None,
    ray: RayOption = None,
) -> None:
    """Train a navigation policy on generated stomachs, or a sweep of them. The defaults make the shipped one."""
    if seed and seeds is not None:
        raise InputError("give --seed or --seeds, not both")
    numbers = [seed] if seeds is None else parse_seeds(seeds)
    files: dict[str, Path | None] = {path.stem: path for path in recipe} if recipe else {"default": None}
    if len(files) < len(recipe or ()):
        raise InputError("two of the recipes have the same file name")
    check_installed()
    from capsule_nav.benchmark.dispatch import Workers
    from capsule_nav.learning.policy_training import Training
    from capsule_nav.learning.recipe import load_recipe
    from capsule_nav.learning.sweep import TrainingJob
    from capsule_nav.settings.rig import load_rig

    settings, workers = load_rig(rig), Workers(jobs, ray, threads)
    recipes = {name: load_recipe(task, algorithm, path, steps=steps, minutes=minutes) for name, path in files.items()}
    sweeping = seeds is not None or len(recipes) > 1
    recipe_names = {}
    for name, number in product(recipes, numbers):
        folder = out / f"{name}-seed-{number}" if sweeping else out
        recipe_names[TrainingJob(Training(task, algorithm, recipes[name], settings, number), folder, threads)] = name
    if sweeping:
        _sweep(recipe_names, workers, out)
    else:
        _train_one(next(iter(recipe_names)), workers)


def trained(jobs: Sequence["TrainingJob"], workers: "Workers") -> dict["TrainingJob", Any]:
    """Each job's result or Failure, in their order. Failures are told as they happen."""
    from capsule_nav.benchmark.jobs import Failure
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.learning.sweep import train_all

    results = {}
    with scan_progress() as progress, closing(train_all(jobs, workers, progress)) as ended:
        for job, result in ended:
            results[job] = result
            if isinstance(result, Failure):
                print(f"{result.status}: {job.path}: {result.detail}", file=sys.stderr)
    return {job: results[job] for job in jobs}


def exit_on_failure(results: Iterable[Any]) -> None:
    from capsule_nav.benchmark.jobs import Failure

    if status := exit_status([result.status for result in results if isinstance(result, Failure)]):
        raise typer.Exit(status)


def _train_one(job: "TrainingJob", workers: "Workers") -> None:
    from capsule_nav.learning.training_folder import POLICY

    status = trained([job], workers)[job]
    exit_on_failure([status])
    print(f"Trained for {status.steps:,} steps in {status.minutes:.1f} minutes ({status.cpu_minutes:.1f} of CPU time)")
    if status.curve:
        print("The last episodes saw {2:.1%} of the wall in {3:.1f} s".format(*status.curve[-1]))
    print(f"Policy: {job.path / POLICY}")


def _sweep(recipe_names: dict["TrainingJob", str], workers: "Workers", out: Path) -> None:
    from capsule_nav.benchmark.claim import claimed
    from capsule_nav.benchmark.tables import write_csv
    from capsule_nav.cli.tables import print_table
    from capsule_nav.learning.sweep import TABLE, sweep_row
    from capsule_nav.report.page import Table

    with claimed(out, "sweep"):
        results = trained(list(recipe_names), workers)
        rows = [sweep_row(job, recipe_names[job], result) for job, result in results.items()]
        write_csv(out / TABLE, rows)
    print_table(Table("Sweep", rows, "Return, coverage and time are those of each training's last episodes."))
    print(f"Table: {out / TABLE}")
    exit_on_failure(results.values())


@app.command()
def pose(
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    rig: RigOption = None,
    seed: SeedOption = 0,
    examples: Annotated[int, typer.Option(min=100, max=5_000_000, help="Synthetic frames to make.")] = 250_000,
    steps: Annotated[int, typer.Option(min=20, help="Batches to train on.")] = 20_000,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Train the network that gives localisation its first guess, on synthetic fields of the rig's array."""
    check_writable(out, force)
    check_installed()

    import numpy as np
    from rich.progress import Progress

    from capsule_nav.learning.pose_examples import pose_examples
    from capsule_nav.learning.pose_training import exported, train_network
    from capsule_nav.magnetics.array_layout import sensor_points
    from capsule_nav.settings.rig import load_rig

    settings = load_rig(rig)
    with Progress() as progress:
        making, training = progress.add_task("Frames", total=examples), progress.add_task("Training", total=steps)
        images, poses = pose_examples(settings, np.random.default_rng(seed), examples, lambda: progress.advance(making))
        network = train_network(images, poses, steps, seed, lambda: progress.advance(training))
    out.write_bytes(exported(network, images, sensor_points(settings)))
    print(f"Wrote {out}. Name it under array.network in your rig file.")
