"""`capsule-nav study faults`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption, StomachArgument
from capsule_nav.errors import InputError

if TYPE_CHECKING:
    from capsule_nav.nodes.fault_study import Trial


def faults(
    out: Annotated[Path, typer.Option(help="A new folder for the trials' run folders.")],
    stomach: StomachArgument = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    moments: Annotated[int, typer.Option(min=1, max=100, help="Trials of each row.")] = 10,
    since: Annotated[float, typer.Option(min=0, max=600, help="The moments lie from this time of the scan ...")] = 1.5,
    until: Annotated[float, typer.Option(min=0, max=600, help="... to this one.")] = 7.5,
    only: Annotated[list[str] | None, typer.Option(help="Try this row alone. May be repeated.")] = None,
) -> None:
    """Inject each fault into emulated scans, and measure the response. It needs an idle machine."""
    from capsule_nav.cli.tables import print_table
    from capsule_nav.nodes.fault_study import ROWS, study_faults
    from capsule_nav.nodes.fault_study import moments as spread
    from capsule_nav.nodes.supervisor import check_ros
    from capsule_nav.report.page import Table
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.runs.preparation import stomach_to_scan
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.settings.scan import ProfileName, ScanOptions

    check_ros("emulated")
    names = [row.injected for row in ROWS]
    if unknown := set(only or ()) - set(names):
        raise InputError(f"--only {min(unknown)}: choose from {', '.join(names)}")
    if not until - since >= 0.01 * moments:
        raise InputError("--until must be later than --since, by 0.01 s for each moment")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder; choose another")
    settings = load_rig(rig)
    anatomy = stomach_to_scan(stomach, settings, seed).stomach
    options = ScanOptions(seed, profile=ProfileName.GENTLE)
    job = ScanJob(settings, anatomy, options, "A trial of the fault study", backend="emulated")
    job.check()

    rows, limit = [row for row in ROWS if row.injected in (only or names)], settings.wall.max_pull
    trials: list[Trial] = []
    for trial in study_faults(job, out, rows, spread(moments, since, until)):
        trials.append(trial)
        print(f"At {trial.moment:.2f} s:", *_worst([trial], limit).values(), sep="  ", flush=True)
    by_row = ([trial for trial in trials if trial.row is row] for row in rows)
    print_table(Table("The worst of each row's trials", [_worst(tried, limit) for tried in by_row if tried]))
    if len(trials) < len(rows) * moments:
        raise typer.Exit(130)
    raise typer.Exit(0 if all(trial.passed(limit) for trial in trials) else 1)


def _worst(trials: list["Trial"], max_pull: float) -> dict[str, str]:
    delays = [trial.delay for trial in trials if trial.delay is not None]
    return {
        "Row": trials[0].row.injected,
        "Response": trials[0].row.response,
        "Passed": f"{sum(trial.passed(max_pull) for trial in trials)}/{len(trials)}",
        "Delay, ms": f"{max(delays) * 1e3:.0f}" if delays else "-",
        "Pull, N": f"{max(trial.peak_pull for trial in trials):.3f}",
        "Margin, mm": f"{min(trial.least_margin for trial in trials) * 1e3:.1f}",
        "Named": ", ".join(sorted({trial.fault or "no fault" for trial in trials})),
        "Readable": "yes" if all(trial.readable for trial in trials) else "NO",
        "Restarted": "YES" if any(trial.restarted for trial in trials) else "no",
    }
