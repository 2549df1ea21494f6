"""`capsule-nav templates`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, check_writable


def templates(
    out: Annotated[Path, typer.Option(help="The YAML file to write. Name it as camera.templates in a rig file.")],
    frames: Annotated[
        Path | None,
        typer.Argument(help="A folder with fundus/ and antrum/, each of images centred on it. Default: the twin."),
    ] = None,
    stomachs: Annotated[int, typer.Option(min=1, max=1000, help="How many the twin generates.")] = 16,
    rig: RigOption = None,
    seed: SeedOption = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Make the templates by which the camera knows fundus and antrum, from the twin or from your own frames."""
    from capsule_nav.perception.templates import save_templates
    from capsule_nav.runs.template_making import templates_from_frames, templates_from_twin
    from capsule_nav.settings.rig import load_rig

    def skipped(path: Path) -> None:
        print(f"Skipped {path}: no clear, whole outline around its middle", file=sys.stderr)

    check_writable(out, force)
    settings = load_rig(rig)
    made = templates_from_frames(settings, frames, skipped) if frames else templates_from_twin(settings, stomachs, seed)
    save_templates(made, out)
    print(f"Wrote {out} from {made.fundus.examples} frames of the fundus and {made.antrum.examples} of the antrum")
    if frames:
        print("Sizes are the twin's: set each `length` in the file to your landmark's, in metres")
