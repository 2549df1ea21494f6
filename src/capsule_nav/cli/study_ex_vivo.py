"""`capsule-nav study ex-vivo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from capsule_nav.cli.options import OverwriteOption, PerceptionOption, RigOption, SeedOption
from capsule_nav.cli.scan import EXIT_STATUS
from capsule_nav.settings.scan import ScanOptions


def ex_vivo(
    out: Annotated[Path, typer.Option(help="Gets a run folder for each scan, numbered from 1.")],
    scans: Annotated[int, typer.Option(min=1, max=1000, help="Each has its own start, errors and markers.")] = 5,
    depth: Annotated[float, typer.Option(min=60, max=200, help="The stomach's height as it lies, in mm.")] = 110,
    rig: RigOption = None,
    seed: SeedOption = 0,
    perception: PerceptionOption = ScanOptions.perception,
    overwrite: OverwriteOption = False,
) -> None:
    """Fly the paper's ex vivo protocol: air, a tether, a pig's stomach of 31 x 14 cm, and 12 markers to find."""
    from capsule_nav.anatomy.pig_stomach import pig_stomach
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.cli.tables import print_table
    from capsule_nav.runs import folder
    from capsule_nav.runs.interrupts import noted_interrupts
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.runs.preparation import prepare
    from capsule_nav.runs.scan import run_scan
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.studies.ex_vivo_study import ex_vivo_rig, marked_scan, marker_table

    settings, runs = ex_vivo_rig(load_rig(rig)), [out / str(number + 1) for number in range(scans)]
    for run in runs:
        folder.check_free(run, overwrite)
    stomach, results = pig_stomach(settings, depth / 1e3), []
    description = f"A modelled pig's stomach of {stomach.volume * 1e6:.0f} mL, {depth:g} mm deep"
    with scan_progress() as progress:
        for index, run in enumerate(runs):
            progress("Scanning", index / scans)
            job = ScanJob(settings, stomach, ScanOptions(seed + index, perception=perception), description)
            # The forecast is the same for every scan.
            prepare(job, run, overwrite, str if index else partial(print, flush=True))
            with noted_interrupts() as interrupts:
                run_scan(job, run, interrupts=interrupts)
            if interrupts:
                raise typer.Exit(EXIT_STATUS["interrupted"])
            results.append(marked_scan(job, run))
    print_table(marker_table(results))
