"""`capsule-nav report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(run: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a run's report anew. If its scan was killed, first score what was flown."""
    from capsule_nav.runs import folder

    summary = folder.rebuild(run)
    print(f"Report ({summary['status']}): {run / folder.REPORT}")
