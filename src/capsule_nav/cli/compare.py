"""`capsule-nav compare`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import check_writable
from capsule_nav.errors import InputError


def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders, of scans or replays.")],
    out: Annotated[Path | None, typer.Option(help="An HTML page to write, with the coverage curves.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file that --out names.")] = False,
) -> None:
    """Put runs side by side: their figures, and the settings in which they differ."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from capsule_nav.report.comparison import ComparedRun, cautions, differences, write_comparison

    if out:
        check_writable(out, force)
    runs = [ComparedRun.read(folder) for folder in folders]
    headings = (Column(heading, overflow="fold") for heading in ("Run", *(run.name for run in runs)))
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False)
    for heading in runs[0].figures:
        table.add_row(heading, *(run.figures[heading] for run in runs))
    table.add_row()
    for name, values in differences(runs).items():
        table.add_row(name, *values)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a file or a pipe has no edge to fold at
    console.print(table, *cautions(runs), sep="\n")
    if out:
        try:
            write_comparison(out, runs)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from error
        print(f"Page: {out}")
