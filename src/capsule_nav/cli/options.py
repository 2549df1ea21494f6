"""Options and checks that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.errors import InputError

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
