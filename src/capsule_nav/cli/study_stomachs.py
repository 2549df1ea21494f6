"""The stomachs that a study is made on."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from capsule_nav.benchmark.stomachs import Source

StomachsArgument = Annotated[
    list[Path] | None, typer.Argument(help="Meshes or label maps, or folders of them. Default: generated ones.")
]


def study_sources(paths: list[Path] | None, generated: int) -> list["Source"]:
    """Those that are named, or else this many generated ones."""
    from capsule_nav.benchmark.stomachs import Generated, StomachFile, stomach_files

    if not paths:
        return [Generated(seed) for seed in range(generated)]
    return [
        file
        for path in paths
        for file in (stomach_files(path, None, None, None) if path.is_dir() else [StomachFile(path)])
    ]
