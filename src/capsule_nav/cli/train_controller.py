"""`capsule-nav train controller`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, check_writable


def controller(
    out: Annotated[Path, typer.Option(help="The YAML file to write.")],
    rig: RigOption = None,
    seed: SeedOption = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Train the ADP controller's critics on scans of generated stomachs."""
    check_writable(out, force)

    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.control.adp import save_critics
    from capsule_nav.runs.adp_training import ITERATIONS, train_adp
    from capsule_nav.settings.rig import load_rig

    with scan_progress() as progress:
        progress("Training", 0.0)
        for number, result in enumerate(train_adp(load_rig(rig), seed, ITERATIONS)):
            print(f"Actor {number}: cost {result.cost:.3f}, tracking MSE {result.tracking_mse * 1e4:.4f} cm²")
            progress("Training", (number + 1) / ITERATIONS)
    save_critics(out, result.level, result.vertical)
    print(f"Wrote {out}. Name it under loop.critics in your rig file.")
