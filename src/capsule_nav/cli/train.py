"""`capsule-nav train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, check_writable
from capsule_nav.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Train a network.")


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
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError("training needs torch and onnx: pip install 'capsule_nav[train]'")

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
