"""Progress bars, one for each stage of a command."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

REDRAW = 0.1


@contextmanager
def scan_progress() -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a stage's name and the share of it that is done. A new stage completes the earlier ones."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    stages: dict[str, TaskID] = {}
    drawn_at = 0.0
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bars:

        def show(stage: str, share: float) -> None:
            nonlocal drawn_at
            if stage not in stages:
                for earlier in stages.values():
                    bars.update(earlier, completed=1.0)
                stages[stage] = bars.add_task(stage, total=1.0)
            bars.update(stages[stage], completed=share)
            # Drawn here and not by a thread, as the nodes are forked from this process.
            if time.monotonic() > drawn_at + REDRAW:
                bars.refresh()
                drawn_at = time.monotonic()

        yield show
