"""`capsule-nav study gazebo` and `capsule-nav study gazebo-speed`."""

from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption
from capsule_nav.errors import InputError

_STOMACH = "A mesh or a label map. Default: a generated stomach."


def gazebo(
    out: Annotated[Path, typer.Option(help="Gets a run folder for each stomach and simulator.")],
    stomachs: Annotated[list[Path] | None, typer.Argument(help=_STOMACH)] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the runs that --out holds.")] = False,
) -> None:
    """Scan each stomach in the twin and in Gazebo, and compare coverage, depth error and landmark detection."""
    from dataclasses import replace

    from capsule_nav.benchmark.stomachs import Generated, Source, StomachFile
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.cli.tables import print_table
    from capsule_nav.report.page import Table
    from capsule_nav.runs import folder
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.settings.scan import ScanOptions
    from capsule_nav.sim.gazebo.install import check_gazebo
    from capsule_nav.studies import gazebo_study as study
    from capsule_nav.studies.depth_study import DepthErrors
    from capsule_nav.studies.perception_study import summary

    settings = load_rig(rig)
    check_gazebo(settings)
    sources: list[Source] = [StomachFile(path) for path in stomachs] if stomachs else [Generated(seed)]
    jobs = {}
    for source in sources:
        loaded = source.load(settings)
        job = ScanJob(settings, loaded.stomach, ScanOptions(seed), loaded.summary)
        job.check()
        for backend in study.SIMULATORS:
            folder.check_free(out / source.name / backend, overwrite)
            jobs[source.name, backend] = replace(job, backend=backend)
    if len(jobs) < len(sources) * len(study.SIMULATORS):
        raise InputError("two of the stomachs have the same file name")

    outcomes = {}
    with scan_progress() as progress:
        for index, ((name, backend), job) in enumerate(jobs.items()):
            progress("Scanning", index / len(jobs))
            folder.create(out / name / backend, job, overwrite)
            outcomes[name, backend] = study.scan(job, out / name / backend)

    rows = [
        {
            "Stomach": name,
            "In": backend,
            "Coverage, %": f"{100 * (run['coverage'] or 0):.2f}",
            "T97, s": "never" if run["t97"] is None else f"{run['t97']:.1f}",
            "Ending": ", ".join([run["fault"] or run["status"], *(run["limits_broken"] or ())]),
            "Depth RMSE, mm": outcome.depth.rmse * 1e3,
            "CPU, s/s": outcome.cpu_seconds,
        }
        for (name, backend), outcome in outcomes.items()
        for run in [outcome.summary]
    ]
    print_table(Table("Scans", rows, "CPU: the simulator's, for each simulated second"))
    for backend in study.SIMULATORS:
        own = [outcomes[source.name, backend] for source in sources]
        depth = sum((outcome.depth for outcome in own), DepthErrors())
        print(f"\nOn the frames of {backend}: depth RMSE {depth.rmse * 1e3:.2f} mm, mean {depth.bias * 1e3:+.2f} mm")
        print(summary([outcome.landmarks for outcome in own]))


def gazebo_speed(
    stomach: Annotated[Path | None, typer.Argument(help=_STOMACH)] = None, rig: RigOption = None, seed: SeedOption = 0
) -> None:
    """Measure the twin's steps a second beside Gazebo's, over the same scan with the cameras off."""
    from dataclasses import replace

    from capsule_nav.benchmark.stomachs import Generated, StomachFile
    from capsule_nav.cli.tables import print_table
    from capsule_nav.report.page import Table
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.settings.scan import ScanOptions
    from capsule_nav.sim.gazebo.install import check_gazebo
    from capsule_nav.studies.gazebo_study import speeds

    settings = load_rig(rig)
    check_gazebo(settings)
    loaded = (StomachFile(stomach) if stomach else Generated(seed)).load(settings)
    job = ScanJob(settings, loaded.stomach, ScanOptions(seed, perception=False), loaded.summary)
    job.check()
    twin, other = speeds(job), speeds(replace(job, backend="gazebo"))
    rates = {
        "Physics, as a batch": (twin.batch, other.batch),
        "Physics, one at a time": (twin.physics, other.physics),
        "With the array and the readings": (twin.alone, other.alone),
        "The same within the control loop": (twin.in_loop, other.in_loop),
    }
    rows = [
        {"": title, "Twin": ours, "Gazebo": theirs, "Ratio": ours / theirs} for title, (ours, theirs) in rates.items()
    ]
    print_table(Table("Control steps for each second of CPU time", rows))
