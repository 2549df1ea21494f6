"""`capsule-nav replay`."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsule_nav.cli.scan import EXIT_STATUS, outcome
from capsule_nav.errors import InputError

if TYPE_CHECKING:
    from capsule_nav.anatomy.loading import LoadedStomach
    from capsule_nav.bags.opening import RecordedScan
    from capsule_nav.runs.scan import Progress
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
    ros: Annotated[bool, typer.Option("--ros", help="Play it into live ROS 2 nodes, on this host alone.")] = False,
    real_time: Annotated[bool, typer.Option("--real-time", help="Nodes: no faster than it was recorded.")] = False,
    rviz: Annotated[bool, typer.Option("--rviz", help="Nodes: open rviz2 on the replay.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")] = False,
) -> None:
    """Feed a bag's raw sensors through localisation, perception and coverage again, and write a run folder."""
    from capsule_nav.bags import replay as replaying
    from capsule_nav.bags.opening import Choices, RecordedScan
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.runs import folder

    if stomach is None and (label is not None or units is not None):
        raise InputError("--label and --units describe the file of --stomach, and none was given")
    if (real_time or rviz) and not ros:
        raise InputError("--real-time and --rviz are for the nodes; add --ros")
    if ros and truth:
        raise InputError("the nodes are never given the truth; leave out --truth or --ros")
    folder.check_free(out, overwrite)
    choices = Choices(
        rig, partial(_read_stomach, stomach, label, units) if stomach else None, remap or (), images, truth
    )
    with scan_progress() as progress:
        progress("Reading the bag", 0.0)
        with RecordedScan(bag, choices) as scan:
            if ros:
                whole = _play(scan, out, overwrite, progress, real_time, rviz)
            else:
                whole = replaying.replay(scan, out, overwrite, progress)
    summary = folder.read_summary(out)
    for note in summary["notes"]:
        print(f"warning: {note}", file=sys.stderr)
    print(f"{outcome(summary)}; scored on the {summary['capsule_columns']}")
    print(f"Report: {out / folder.REPORT}")
    raise typer.Exit(0 if whole and not summary["fault"] else EXIT_STATUS[summary["status"]])


def _play(scan: "RecordedScan", out: Path, overwrite: bool, progress: "Progress", real_time: bool, rviz: bool) -> bool:
    """Returns false if it ended before the bag did."""
    from capsule_nav.bags.replay import create_folder
    from capsule_nav.nodes.supervisor import check_ros, run_graph
    from capsule_nav.nodes.viewer import check_viewer
    from capsule_nav.runs.folder import read_summary

    check_ros("replay")
    if rviz:
        check_viewer()
    # The perception node takes images, and has no use for recorded results.
    scan.job = replace(scan.job, options=replace(scan.job.options, perception=scan.runs_perception))
    create_folder(scan, out, overwrite)
    run_graph(scan.job, out, progress, real_time=real_time, rviz=rviz, source=scan)
    summary = read_summary(out)
    return summary["status"] == "finished" or (summary.get("duration") or 0.0) >= scan.end - 0.1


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
