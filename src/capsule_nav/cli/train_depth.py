"""`capsule-nav train depth` and `capsule-nav train import-depth`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, check_writable
from capsule_nav.cli.train import ThreadsOption, check_installed
from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Architecture, Supervision
from capsule_nav.settings.scan import SHIPPED

FRAMES, STEPS, FINE_TUNING_STEPS = 19_200, 9_000, 1_000


def depth(
    out: Annotated[Path, typer.Option(help="The folder for the network and its checkpoint. Run again to resume.")],
    bag: Annotated[
        Path | None, typer.Option(help="A bag or run folder to learn from. Default: rendered scans.")
    ] = None,
    start: Annotated[str | None, typer.Option(help=f"A depth network to go on from: its file, or {SHIPPED}.")] = None,
    architecture: Annotated[Architecture | None, typer.Option(help="Default: that of --start, or compact.")] = None,
    supervision: Annotated[Supervision | None, typer.Option(help="Default: depth, and motion for a bag.")] = None,
    frames: Annotated[int | None, typer.Option(min=24, max=200_000, help=f"To render. Default: {FRAMES}.")] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=0, help=f"Batches to train on. Default: {STEPS}; {FINE_TUNING_STEPS} with --start."),
    ] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    threads: ThreadsOption = 1,
) -> None:
    """Train the network that estimates depth, on rendered scans or on a bag. The defaults make the shipped one."""
    if bag and frames:
        raise InputError("--frames says how many to render, and --bag brings its own")
    if bag and supervision not in (None, Supervision.MOTION):
        raise InputError("a bag holds no true depth, so its --supervision can only be motion")
    if steps == 0 and not start:
        raise InputError("--steps 0 only finds the metric scale of the network that --start names")
    check_installed()

    from capsule_nav.benchmark.fingerprints import file_hash
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.learning.depth_files import NETWORKS, exported, read_network
    from capsule_nav.learning.depth_footage import footage_of, rendered_footage
    from capsule_nav.learning.depth_training import NETWORK, Lesson, prepare_torch, train_depth
    from capsule_nav.learning.training_folder import open_folder, write_status, write_whole
    from capsule_nav.perception.depth_network import SHIPPED_NETWORK
    from capsule_nav.settings.rig import load_rig

    prepare_torch(seed, threads)
    first = SHIPPED_NETWORK if start == SHIPPED else Path(start) if start else None
    network = read_network(first) if first else NETWORKS[architecture or Architecture.COMPACT]()
    if architecture and not isinstance(network, NETWORKS[architecture]):
        raise InputError(f"{first}: is not of the architecture {architecture}")
    supervision = supervision or (Supervision.MOTION if bag else Supervision.DEPTH)
    steps = (FINE_TUNING_STEPS if first else STEPS) if steps is None else steps
    settings = load_rig(rig)
    with scan_progress() as progress:
        if bag:
            from capsule_nav.bags.views import bag_rig, bag_views

            progress("Reading", 0.0)
            settings, footage = bag_rig(bag, rig), footage_of(bag_views(bag, rig))
        count = len(footage.images) if bag else frames or FRAMES
        request = {
            "architecture": type(network).__name__,
            "source": f"bag {footage.fingerprint()}" if bag else f"rendered in {settings.medium}",
            "frames": count,
            "start": first and file_hash(first),
            "field_of_view": settings.camera.field_of_view,
            "supervision": supervision,
            "steps": steps,
            "seed": seed,
        }
        status = open_folder(out, request)
        if not (status.finished and (out / NETWORK).exists()):
            if not bag:
                footage = rendered_footage(settings, count, seed, lambda share: progress("Rendering", share))
            lesson = Lesson(footage, settings.camera.field_of_view, supervision, steps, seed, first is not None)
            write_status(out, status)
            train_depth(network, lesson, out, status, lambda share: progress("Training", share))
            model = exported(network, lesson.field_of_view, True, request)
            write_whole(out / NETWORK, lambda path: path.write_bytes(model))
            status.finished = True
            write_status(out, status)
    print(f"Trained for {status.steps:,} steps in {status.minutes:.1f} minutes ({status.cpu_minutes:.1f} of CPU time)")
    print(f"Wrote {out / NETWORK}. Name it under camera.depth_network in your rig file.")


def import_depth(
    checkpoint: Annotated[Path, typer.Argument(help="Endo-SfMLearner's DispResNet-18, such as dispnet.pth.tar.")],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    rig: RigOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Convert an Endo-SfMLearner checkpoint to a depth network of relative scale. Only its weights are read."""
    check_writable(out, force)
    check_installed()

    from capsule_nav.learning.depth_files import exported, read_checkpoint
    from capsule_nav.settings.rig import load_rig

    field_of_view = load_rig(rig).camera.field_of_view
    out.write_bytes(exported(read_checkpoint(checkpoint), field_of_view, False, {"imported": checkpoint.name}))
    print(f"Wrote {out}. Its scale is relative: make it metric with `capsule-nav train depth --start`.")
