"""Options and checks that several commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.errors import InputError


class Medium(StrEnum):
    WATER = "water"
    AIR = "air"


StomachArgument = Annotated[
    Path | None, typer.Argument(help="A mesh (STL, OBJ, PLY) or a label map (NIfTI, NRRD). Default: a generated one.")
]
LabelOption = Annotated[str | None, typer.Option(help="The stomach's number or name in a label map.")]
UnitsOption = Annotated[str | None, typer.Option(help="Of a mesh: mm, cm, m or in. Default: told from its size.")]
VolumeOption = Annotated[
    float | None, typer.Option(help="Distend to this many mL; 0 for never. Default: label maps to 1000.")
]
LayFlatOption = Annotated[bool, typer.Option(help="Turn the stomach to its least depth.")]
ActualOption = Annotated[
    Path | None, typer.Option(help="Simulate this stomach instead of the planned one, in the same coordinates.")
]
PerceptionOption = Annotated[
    bool, typer.Option(help="Find the landmarks with the camera, and correct the scan from it.")
]
MediumOption = Annotated[Medium | None, typer.Option(help="Default: the rig's.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")]
RigOption = Annotated[Path | None, typer.Option(help="A YAML file of settings that differ from the default rig.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


def check_writable(path: Path, force: bool) -> None:
    """Refuses before the work is done, not after."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if path.exists() and not force:
        raise InputError(f"{path}: already exists; name another file, or replace it with --force")
    if not (path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)):
        raise InputError(f"{path}: its folder is missing, or it may not be written")
