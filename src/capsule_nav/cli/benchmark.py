"""`capsule-nav benchmark`."""

import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.cohort_options import INTERRUPTED, MAX_RUNS, JobsOption, RayOption, exit_status, parse_seeds
from capsule_nav.cli.options import RigOption
from capsule_nav.errors import InputError
from capsule_nav.settings.scan import ControllerName, PlannerName

if TYPE_CHECKING:
    from capsule_nav.benchmark.dispatch import Workers
    from capsule_nav.benchmark.store import Results


def benchmark(
    out: Annotated[Path, typer.Option(help="The folder to write. The same command resumes in it.")],
    folder: Annotated[Path | None, typer.Argument(help="A folder of meshes and label maps.")] = None,
    generated: Annotated[int, typer.Option(min=0, max=10_000, help="Scan this many generated stomachs.")] = 0,
    seeds: Annotated[str, typer.Option(help="Such as 3, 0-4 or 0,2,5-7.")] = "0-4",
    variant: Annotated[list[str] | None, typer.Option(help="A name, or all. Repeatable. Default: nominal.")] = None,
    planner: Annotated[list[PlannerName] | None, typer.Option(help="Repeatable. Default: the variant's.")] = None,
    controller: Annotated[list[ControllerName] | None, typer.Option(help="Likewise.")] = None,
    policy: Annotated[Path | None, typer.Option(help="From `train policy`. Default: the variant's.")] = None,
    perception: Annotated[bool, typer.Option(help="Without the camera, a scan takes a third of the time.")] = True,
    variants: Annotated[Path | None, typer.Option(help="A YAML file of your own variants.")] = None,
    rig: RigOption = None,
    label: Annotated[str | None, typer.Option(help="As for scan, for every label map.")] = None,
    units: Annotated[str | None, typer.Option(help="As for scan, for every mesh.")] = None,
    volume: Annotated[float | None, typer.Option(help="As for scan, for every file.")] = None,
    jobs: JobsOption = None,
    ray: RayOption = None,
    mix_versions: Annotated[
        bool, typer.Option("--mix-versions", help="Keep the runs in --out that another version flew.")
    ] = False,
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

    from capsule_nav.benchmark.claim import claimed
    from capsule_nav.benchmark.dispatch import Workers
    from capsule_nav.benchmark.output import OVERVIEW_NOTE, PAGE, write_output
    from capsule_nav.benchmark.runs import Run
    from capsule_nav.benchmark.stomachs import Generated, Source, stomach_files
    from capsule_nav.benchmark.store import Results
    from capsule_nav.benchmark.tables import overview
    from capsule_nav.benchmark.variants import load_cases
    from capsule_nav.cli.tables import print_table
    from capsule_nav.report.page import Block, Section, Table
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.studies.adp_study import adp_blocks
    from capsule_nav.studies.localization_tables import localization_tables

    settings = load_rig(rig)
    cases = load_cases(settings, variant or ["nominal"], variants, planner or (), controller or (), perception, policy)
    files = stomach_files(folder, label, units, volume and volume * 1e-6) if folder else []
    sources: list[Source] = [*files, *map(Generated, range(generated))]
    if (count := len(sources) * len(cases) * len(numbers)) > MAX_RUNS:
        raise InputError(f"that is {count} runs; a benchmark may have at most {MAX_RUNS}")

    with claimed(out, "benchmark"):
        runs = [Run(case, source, seed, out) for source in sources for case in cases for seed in numbers]
        results = Results(out, runs, mix_versions)
        studies: dict[str, Sequence[Block]] = {}  # further sections of the page, by their titles
        if localization:
            studies["Localisation"] = localization_tables(out, settings, recordings)
        if learning:
            studies["ADP learning"] = adp_blocks(settings)
        _scan_pending(results, Workers(jobs, ray))
        summaries = write_output(out, results, [Section(title, blocks) for title, blocks in studies.items()])
    print_table(Table("Summary", [*map(overview, summaries)], OVERVIEW_NOTE))
    for block in chain(*studies.values()):
        if isinstance(block, Table):
            print_table(block)
    print(f"Tables and plots: {out / PAGE}")
    statuses = {outcome.status for outcome in results.outcomes.values()}
    raise typer.Exit(INTERRUPTED if results.pending else exit_status(statuses))


def _scan_pending(results: "Results", workers: "Workers") -> None:
    from capsule_nav.benchmark.runs import Outcome
    from capsule_nav.cli.progress import scan_progress

    total, said = len(results.runs), {""}
    if results.outcomes:
        older = f", {len(results.by_other_versions)} by other versions" if results.by_other_versions else ""
        print(f"Resuming: {len(results.outcomes)} of {total} runs are done{older}")
    try:
        with scan_progress() as progress, closing(workers.run(results.pending)) as ended:
            progress(f"{total} runs", len(results.outcomes) / max(total, 1))
            for run, failure in ended:
                outcome = Outcome(*failure) if failure else Outcome.read(run)
                results.add(run, outcome)
                problem = "" if outcome.summary else f"{outcome.status}: {run.source.name}: {outcome.detail}"
                if problem not in said:
                    said.add(problem)
                    print(problem, file=sys.stderr)
                progress(f"{total} runs", len(results.outcomes) / total)
    except KeyboardInterrupt:
        print(f"Interrupted with {len(results.pending)} runs to do; the same command resumes them", file=sys.stderr)
