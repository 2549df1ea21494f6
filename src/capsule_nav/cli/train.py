"""`capsule-nav train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, check_writable
from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Algorithm, Task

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
    recipe: Annotated[Path | None, typer.Option(help="A YAML file of settings that differ from the recipe.")] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    steps: StepsOption = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this long. Default: the recipe's.")] = None,
    threads: ThreadsOption = 1,
) -> None:
    """Train a navigation policy on generated stomachs. The defaults make the shipped one."""
    check_installed()
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.learning.policy_training import Training, train_policy
    from capsule_nav.learning.recipe import load_recipe
    from capsule_nav.learning.training_folder import POLICY
    from capsule_nav.settings.rig import load_rig

    settings = load_recipe(task, algorithm, recipe, steps=steps, minutes=minutes)
    training = Training(task, algorithm, settings, load_rig(rig), seed)
    with scan_progress() as progress:
        progress("Preparing", 0.0)
        status = train_policy(training, out, threads, lambda share: progress("Training", share))
    print(f"Trained for {status.steps:,} steps in {status.minutes:.1f} minutes ({status.cpu_minutes:.1f} of CPU time)")
    if status.curve:
        print("The last episodes saw {2:.1%} of the wall in {3:.1f} s".format(*status.curve[-1]))
    print(f"Policy: {out / POLICY}")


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
