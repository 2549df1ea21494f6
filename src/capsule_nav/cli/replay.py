"""`capsule-nav replay`."""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.scan import EXIT_STATUS, outcome
from capsule_nav.errors import InputError

if TYPE_CHECKING:
    from capsule_nav.anatomy.loading import LoadedStomach
    from capsule_nav.settings.rig import Rig


def replay(
    bag: Annotated[Path, typer.Argument(help="A rosbag2's folder, one of its files, or a run folder with a bag.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    rig: Annotated[Path | None, typer.Option(help="A YAML file of settings that differ from the recorded rig.")] = None,
    images: Annotated[bool, typer.Option(help="Run perception again. Otherwise its recorded results stand.")] = True,
    remap: Annotated[
        list[str] | None, typer.Option(metavar="OURS:=THE_BAG'S", help="A topic's name in the bag. May be repeated.")
    ] = None,
    stomach: Annotated[
        Path | None, typer.Option(help="In place of the bag's: a run folder, or a mesh or label map as for scan.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="As for scan, with --stomach.")] = None,
    units: Annotated[str | None, typer.Option(help="As for scan, with --stomach.")] = None,
    truth: Annotated[
        bool, typer.Option("--truth", help="Score the simulator's true poses, and the estimates against them.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")] = False,
) -> None:
    """Feed a bag's raw sensors through localisation, perception and coverage again, and write a run folder."""
    from capsule_nav.bags import replay as replaying
    from capsule_nav.bags.opening import Choices, RecordedScan
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.runs import folder

    if stomach is None and (label is not None or units is not None):
        raise InputError("--label and --units describe the file of --stomach, and none was given")
    folder.check_free(out, overwrite)
    choices = Choices(
        rig, partial(_read_stomach, stomach, label, units) if stomach else None, remap or (), images, truth
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with scan_progress() as progress:
        progress("Reading the bag", 0.0)
        with RecordedScan(bag, choices) as scan:
            whole = replaying.replay(scan, out, overwrite, progress)
    summary = folder.read_summary(out)
    for note in summary["notes"]:
        print(f"warning: {note}", file=sys.stderr)
    print(f"{outcome(summary)}; scored on the {summary['capsule_columns']}")
    print(f"Report: {out / folder.REPORT}")
    raise typer.Exit(0 if whole else EXIT_STATUS["interrupted"])


def _read_stomach(path: Path, label: str | None, units: str | None, rig: "Rig") -> "LoadedStomach":
    from capsule_nav.anatomy.loading import LoadedStomach, load_registered_stomach, load_stomach
    from capsule_nav.runs import folder

    # A run folder's stomach is on the bench already, and must not be laid there again.
    if path.name in (folder.STOMACH, folder.PLANNED) and (path.parent / folder.SUMMARY).exists():
        path = path.parent
    if path.is_dir():
        job = folder.read_job(path)
        return LoadedStomach(job.stomach, job.description)
    return (load_registered_stomach if rig.bench.registration else load_stomach)(path, rig, label=label, units=units)
