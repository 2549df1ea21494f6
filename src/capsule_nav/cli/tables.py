"""A page's table in the terminal."""

import sys

import rich.console
import rich.table

from capsule_nav.report.page import Table, cell


def print_table(table: Table) -> None:
    if not table.rows:
        return
    grid = rich.table.Table(
        title=table.title, caption=table.note, box=None, title_justify="left", caption_justify="left"
    )
    for name in table.rows[0]:
        grid.add_column(name, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(cell, row.values()))
    rich.console.Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 220).print(grid)
