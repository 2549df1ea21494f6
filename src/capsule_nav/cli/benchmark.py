"""`capsule-nav benchmark`."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.options import RigOption
from capsule_nav.errors import InputError
from capsule_nav.settings.scan import ControllerName, PlannerName

if TYPE_CHECKING:
    from capsule_nav.benchmark.store import Results
    from capsule_nav.report.page import Table

MAX_RUNS = 100_000


def benchmark(
    out: Annotated[Path, typer.Option(help="The folder to write. The same command resumes in it.")],
    folder: Annotated[Path | None, typer.Argument(help="A folder of meshes and label maps.")] = None,
    generated: Annotated[int, typer.Option(min=0, max=10_000, help="Scan this many generated stomachs.")] = 0,
    seeds: Annotated[str, typer.Option(help="Such as 3, 0-4 or 0,2,5-7.")] = "0-4",
    variant: Annotated[list[str] | None, typer.Option(help="A name, or all. Repeatable. Default: nominal.")] = None,
    planner: Annotated[list[PlannerName] | None, typer.Option(help="Repeatable. Default: the variant's.")] = None,
    controller: Annotated[list[ControllerName] | None, typer.Option(help="Likewise.")] = None,
    perception: Annotated[bool, typer.Option(help="Without the camera, a scan takes a third of the time.")] = True,
    variants: Annotated[Path | None, typer.Option(help="A YAML file of your own variants.")] = None,
    rig: RigOption = None,
    label: Annotated[str | None, typer.Option(help="As for scan, for every label map.")] = None,
    units: Annotated[str | None, typer.Option(help="As for scan, for every mesh.")] = None,
    volume: Annotated[float | None, typer.Option(help="As for scan, for every file.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: one a core.")] = None,
    localization: Annotated[bool, typer.Option("--localization", help="Add the localisation study.")] = False,
    recordings: Annotated[Path | None, typer.Option(help="Real magnetometer recordings for that study.")] = None,
    learning: Annotated[bool, typer.Option("--learning", help="Add the ADP controller's learning curves.")] = False,
) -> None:
    """Scan many stomachs with several seeds and variants, and compare the results."""
    if folder is None and not generated and not localization and not learning:
        raise InputError("nothing to do: give a folder of stomachs, --generated N, --localization or --learning")
    if folder is None and (label, units, volume) != (None, None, None):
        raise InputError("--label, --units and --volume describe files, and no folder was given")
    if recordings and not localization:
        raise InputError("--recordings belongs to --localization")
    numbers = parse_seeds(seeds)

    from capsule_nav.benchmark.adp_study import adp_blocks
    from capsule_nav.benchmark.localization_tables import localization_tables
    from capsule_nav.benchmark.output import OVERVIEW_NOTE, PAGE, write_output
    from capsule_nav.benchmark.runs import Run
    from capsule_nav.benchmark.stomachs import Generated, Source, stomach_files
    from capsule_nav.benchmark.store import Results, claimed
    from capsule_nav.benchmark.tables import overview
    from capsule_nav.benchmark.variants import load_cases
    from capsule_nav.report.page import Block, Section, Table
    from capsule_nav.settings.rig import load_rig

    settings = load_rig(rig)
    cases = load_cases(settings, variant or ["nominal"], variants, planner or (), controller or (), perception)
    files = stomach_files(folder, label, units, volume and volume * 1e-6) if folder else []
    sources: list[Source] = [*files, *map(Generated, range(generated))]
    if (count := len(sources) * len(cases) * len(numbers)) > MAX_RUNS:
        raise InputError(f"that is {count} runs; a benchmark may have at most {MAX_RUNS}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with claimed(out):
        results = Results(
            out, [Run(case, source, seed, out) for source in sources for case in cases for seed in numbers]
        )
        studies: dict[str, Sequence[Block]] = {}  # further sections of the page, by their titles
        if localization:
            studies["Localisation"] = localization_tables(out, settings, recordings)
        if learning:
            studies["ADP learning"] = adp_blocks(settings)
        _scan_pending(results, jobs or _cores())
        summaries = write_output(out, results, [Section(title, blocks) for title, blocks in studies.items()])
    _print(Table("Summary", [*map(overview, summaries)], OVERVIEW_NOTE))
    for block in chain(*studies.values()):
        if isinstance(block, Table):
            _print(block)
    print(f"Tables and plots: {out / PAGE}")
    statuses = {outcome.status for outcome in results.outcomes.values()}
    raise typer.Exit(130 if results.pending else 1 if "crashed" in statuses else 2 if "refused" in statuses else 0)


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


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _scan_pending(results: "Results", jobs: int) -> None:
    from capsule_nav.benchmark.runs import Outcome, scan
    from capsule_nav.benchmark.workers import in_workers
    from capsule_nav.cli.progress import scan_progress

    total, said = len(results.runs), {""}
    if results.outcomes:
        print(f"Resuming: {len(results.outcomes)} of {total} runs are done")
    try:
        with scan_progress() as progress, closing(in_workers(scan, results.pending, jobs)) as ended:
            progress(f"{total} runs", len(results.outcomes) / max(total, 1))
            for run, answer in ended:
                outcome = answer or Outcome("crashed", "the worker process died")
                results.add(run, outcome)
                problem = "" if outcome.summary else f"{outcome.status}: {run.source.name}: {outcome.detail}"
                if problem not in said:
                    said.add(problem)
                    print(problem, file=sys.stderr)
                progress(f"{total} runs", len(results.outcomes) / total)
    except KeyboardInterrupt:
        print(f"Interrupted with {len(results.pending)} runs to do; the same command resumes them", file=sys.stderr)


def _print(table: "Table") -> None:
    import rich.console
    import rich.table

    from capsule_nav.report.page import cell

    if not table.rows:
        return
    grid = rich.table.Table(
        title=table.title, caption=table.note, box=None, title_justify="left", caption_justify="left"
    )
    for name in table.rows[0]:
        grid.add_column(name, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(cell, row.values()))
    rich.console.Console(markup=False, width=None if sys.stdout.isatty() else 200).print(grid)
