"""`capsule-nav study`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.cohort_options import JobsOption, RayOption
from capsule_nav.cli.options import RigOption, SeedOption, check_writable
from capsule_nav.cli.train import StepsOption, ThreadsOption, check_installed, exit_on_failure, trained
from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Task

app = typer.Typer(no_args_is_help=True, help="Repeat a study.")

GENERATED_STOMACHS = 7  # as many as the paper has besides its training stomach


@app.command()
def transfer(
    out: Annotated[Path, typer.Option(help="The folder for the trainings and the page. Run again to resume.")],
    stomachs: Annotated[
        list[Path] | None, typer.Argument(help="Meshes or label maps to try the policies on. Default: generated ones.")
    ] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Trainings of each learner, from --seed on.")] = 1,
    steps: StepsOption = None,
    minutes: Annotated[float | None, typer.Option(help="For each SAC and DQN training. Default: 15.")] = None,
    trials: Annotated[int, typer.Option(min=1, max=100, help="For each policy and stomach.")] = 10,
    threads: ThreadsOption = 1,
    jobs: JobsOption = None,
    ray: RayOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the page and data of a finished study.")] = False,
) -> None:
    """Train PPO, SAC and DQN on one stomach, with and without landmarks, and try them on others, as the paper does."""
    check_installed()
    from capsule_nav.anatomy.generator import generate_stomach
    from capsule_nav.anatomy.loading import load_stomach
    from capsule_nav.benchmark.dispatch import Workers
    from capsule_nav.cli.tables import print_table
    from capsule_nav.learning.transfer import TransferJob, study_trainings
    from capsule_nav.learning.transfer_report import DATA, PAGE, tables, verdict, write_report
    from capsule_nav.settings.rig import load_rig

    for path in (out / PAGE, out / DATA):
        if path.exists():
            check_writable(path, force)
    settings = load_rig(rig)
    trainings = study_trainings(settings, range(seed, seed + seeds), steps, minutes)
    if stomachs:
        unseen = {path.name: load_stomach(path, settings).stomach for path in stomachs}
        if len(unseen) < len(stomachs):
            raise InputError("two of the stomachs have the same file name")
    else:
        unseen = {f"generated {index}": generate_stomach(index, settings) for index in range(GENERATED_STOMACHS)}
    studied = [
        TransferJob(each, out / f"{each.task}-{each.algorithm}-{each.seed}", threads, stomachs=unseen, trials=trials)
        for each in trainings
    ]
    results = list(trained(studied, Workers(jobs, ray, threads)).values())
    exit_on_failure(results)
    write_report(out, results)
    for table in tables(results):
        print_table(table)
    print(f"{verdict(results).text}\nReport: {out / PAGE}")


@app.command()
def speed(
    task: Task = Task.PAPER,
    environments: Annotated[int, typer.Option(min=1, max=16384)] = 1024,
    threads: ThreadsOption = 1,
    seconds: Annotated[float, typer.Option(min=0.1, max=600)] = 10.0,
) -> None:
    """Measure how many steps a second a vector environment runs."""
    check_installed()
    from capsule_nav.learning.speed import steps_per_second
    from capsule_nav.learning.tasks import make_batch

    by_clock, by_cpu = steps_per_second(make_batch(task, environments, threads=threads), seconds)
    print(f"{by_clock:,.0f} steps/s with --threads {threads}; {by_cpu:,.0f} for each second of CPU time")
