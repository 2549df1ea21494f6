"""What the commands that run many jobs have in common."""

import re
from collections.abc import Collection
from typing import Annotated

import typer

from capsule_nav.errors import InputError

MAX_RUNS = 100_000
INTERRUPTED = 130

JobsOption = Annotated[int | None, typer.Option(min=1, help="The most to run at once. Default: as the cores allow.")]
RayOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or auto, not on this machine."),
]


def parse_seeds(text: str) -> list[int]:
    seeds: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MAX_RUNS:
            raise InputError(
                f"--seeds takes numbers and rising ranges of at most {MAX_RUNS}, such as 0,2,5-7; not {text!r}"
            )
        seeds.update(span)
    return sorted(seeds)


def exit_status(statuses: Collection[str]) -> int:
    """Of a command whose jobs ended so."""
    return 1 if "crashed" in statuses else 2 if "refused" in statuses else 0
