"""`capsule-nav study faults`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption
from capsule_nav.errors import InputError

if TYPE_CHECKING:
    from capsule_nav.nodes.fault_study import Trial

HEADINGS = ("Row", "Response", "Passed", "Delay, ms", "Pull, N", "Margin, mm", "Named", "Readable", "Restarted")


def faults(
    out: Annotated[Path, typer.Option(help="A new folder for the trials' run folders.")],
    stomach: Annotated[Path | None, typer.Argument(help="A mesh or a label map. Default: a generated one.")] = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    moments: Annotated[int, typer.Option(min=1, max=100, help="Trials of each row.")] = 10,
    since: Annotated[float, typer.Option(min=0, max=600, help="The moments lie from this time of the scan ...")] = 1.5,
    until: Annotated[float, typer.Option(min=0, max=600, help="... to this one.")] = 7.5,
    only: Annotated[list[str] | None, typer.Option(help="Try this row alone. May be repeated.")] = None,
) -> None:
    """Inject each fault into emulated scans, and measure the response. It needs an idle machine."""
    from rich.console import Console
    from rich.table import Table

    from capsule_nav.anatomy.generator import generate_stomach
    from capsule_nav.anatomy.loading import load_stomach
    from capsule_nav.nodes.fault_study import ROWS, study_faults
    from capsule_nav.nodes.fault_study import moments as spread
    from capsule_nav.nodes.supervisor import check_ros
    from capsule_nav.runs.job import ScanJob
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
    anatomy = load_stomach(stomach, settings).stomach if stomach else generate_stomach(seed, settings)
    options = ScanOptions(seed, profile=ProfileName.GENTLE)
    job = ScanJob(settings, anatomy, options, "A trial of the fault study", backend="emulated")
    job.check()

    rows, limit = [row for row in ROWS if row.injected in (only or names)], settings.wall.max_pull
    trials: list[Trial] = []
    for trial in study_faults(job, out, rows, spread(moments, since, until)):
        trials.append(trial)
        print(f"At {trial.moment:.2f} s:", *_cells([trial], limit), sep="  ", flush=True)
    table = Table(*HEADINGS, box=None, caption="The worst of each row's trials")
    for row in rows:
        if tried := [trial for trial in trials if trial.row is row]:
            table.add_row(*_cells(tried, limit))
    Console(width=140).print(table)
    if len(trials) < len(rows) * moments:
        raise typer.Exit(130)
    raise typer.Exit(0 if all(trial.passed(limit) for trial in trials) else 1)


def _cells(trials: list["Trial"], max_pull: float) -> list[str]:
    delays = [trial.delay for trial in trials if trial.delay is not None]
    return [
        trials[0].row.injected,
        trials[0].row.response,
        f"{sum(trial.passed(max_pull) for trial in trials)}/{len(trials)}",
        f"{max(delays) * 1e3:.0f}" if delays else "-",
        f"{max(trial.peak_pull for trial in trials):.3f}",
        f"{min(trial.least_margin for trial in trials) * 1e3:.1f}",
        ", ".join(sorted({trial.fault or "no fault" for trial in trials})),
        "yes" if all(trial.readable for trial in trials) else "NO",
        "YES" if any(trial.restarted for trial in trials) else "no",
    ]
