"""`capsule-nav study goto`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import MediumOption, OverwriteOption, PerceptionOption, RigOption, SeedOption
from capsule_nav.cli.scan import EXIT_STATUS, rig_in
from capsule_nav.cli.study_stomachs import StomachsArgument, study_sources
from capsule_nav.settings.scan import PlannerName, ProfileName, ScanOptions

GENERATED_STOMACHS = 5
HOLD = 1.0


def goto(
    out: Annotated[Path, typer.Option(help="Gets a run folder for each stomach, numbered from 1.")],
    stomachs: StomachsArgument = None,
    targets: Annotated[int, typer.Option(min=1, max=10_000, help="In all, shared among the stomachs.")] = 100,
    rig: RigOption = None,
    seed: SeedOption = 0,
    profile: ProfileName = ScanOptions.profile,
    perception: PerceptionOption = ScanOptions.perception,
    medium: MediumOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Fly to random points of the wall, drawn uniformly by area, and count those that are reached."""
    import numpy as np

    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.runs import folder
    from capsule_nav.runs.goto import random_goals, run_goals
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.studies.goto_study import findings, shares

    settings, flights = rig_in(rig, medium), {}
    sources = study_sources(stomachs, GENERATED_STOMACHS)[:targets]
    for number in range(1, len(sources) + 1):
        folder.check_free(out / str(number), overwrite)
    loaded = [source.load(settings) for source in sources]
    with scan_progress() as progress:
        for index, count in enumerate(shares(targets, len(sources))):
            progress("Flying", index / len(sources))
            choices = ScanOptions(seed + index, PlannerName.OPTIMIZER, profile=profile, perception=perception)
            job = ScanJob(settings, loaded[index].stomach, choices, loaded[index].summary)
            goals = random_goals(job.stomach, count, np.random.default_rng([seed, index]))
            run = out / str(index + 1)
            summary = flights[f"{run} ({sources[index].name})"] = run_goals(job, goals, HOLD, run, overwrite)
            if summary["status"] == "interrupted":
                raise typer.Exit(EXIT_STATUS["interrupted"])
    print(*findings(flights), sep="\n")
