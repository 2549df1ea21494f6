"""`capsule-nav scan`."""

import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from capsule_nav.cli.options import RigOption, SeedOption
from capsule_nav.errors import InputError
from capsule_nav.settings.scan import ControllerName, PlannerName, ProfileName, ScanOptions

EXIT_STATUS = {"finished": 0, "fault": 3, "interrupted": 130}
LIMIT_BROKEN = 4


class Backend(StrEnum):
    TWIN = "twin"


class Medium(StrEnum):
    WATER = "water"
    AIR = "air"


def scan(
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    stomach: Annotated[
        Path | None,
        typer.Argument(help="A mesh (STL, OBJ, PLY) or a label map (NIfTI, NRRD). Default: a generated one."),
    ] = None,
    seed: SeedOption = ScanOptions.seed,
    label: Annotated[str | None, typer.Option(help="The stomach's number or name in a label map.")] = None,
    units: Annotated[str | None, typer.Option(help="Of a mesh: mm, cm, m or in. Default: told from its size.")] = None,
    volume: Annotated[
        float | None, typer.Option(help="Distend to this many mL; 0 for never. Default: label maps to 1000.")
    ] = None,
    lay_flat: Annotated[bool, typer.Option(help="Turn the stomach to its least depth.")] = True,
    rig: RigOption = None,
    backend: Backend = Backend.TWIN,
    ros: Annotated[bool, typer.Option("--ros", help="Run as separate ROS 2 nodes, and record a bag.")] = False,
    real_time: Annotated[bool, typer.Option("--real-time", help="With --ros: no faster than the wall clock.")] = False,
    network: Annotated[
        bool, typer.Option("--network", help="With --ros: let the ROS environment take discovery beyond this host.")
    ] = False,
    planner: PlannerName = ScanOptions.planner,
    policy: Annotated[Path | None, typer.Option(help="From `train policy`. Default: the shipped one.")] = None,
    controller: ControllerName = ScanOptions.controller,
    profile: ProfileName = ScanOptions.profile,
    medium: Annotated[Medium | None, typer.Option(help="Default: the rig's.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")] = False,
) -> None:
    """Scan a stomach and write a run folder with a report."""
    from capsule_nav.anatomy.generator import generate_stomach
    from capsule_nav.anatomy.loading import load_stomach
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.nodes.supervisor import check_ros, run_graph
    from capsule_nav.runs import folder
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.runs.scan import run_scan
    from capsule_nav.settings.rig import load_rig

    if ros:
        check_ros(backend)
    elif real_time or network:
        raise InputError("--real-time and --network are for the nodes; add --ros")
    if policy and planner == PlannerName.OPTIMIZER:
        raise InputError("--planner optimizer uses no --policy")
    settings = load_rig(rig)
    if medium:
        settings = settings.changed({"medium": medium.value}, "--medium")
    folder.check_free(out, overwrite)
    options = ScanOptions(seed, planner, controller, profile, str(policy.resolve()) if policy else ScanOptions.policy)
    if stomach is None:
        if label is not None or units is not None or volume is not None or not lay_flat:
            raise InputError("--label, --units, --volume and --no-lay-flat describe a file, and none was given")
        job = ScanJob(settings, generate_stomach(seed, settings), options, f"Generated stomach, seed {seed}")
        print(f"Generated a stomach of {job.stomach.volume * 1e6:.0f} mL")
    else:
        cubic_metres = None if volume is None else volume * 1e-6
        loaded = load_stomach(stomach, settings, label=label, units=units, volume=cubic_metres, lay_flat=lay_flat)
        # File names often carry a patient's, so the run folder does without.
        job = ScanJob(settings, loaded.stomach, options, loaded.summary)
        print(loaded.summary)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with scan_progress() as progress:
        progress("Preparing", 0.0)
        job.check()
        folder.create(out, job, overwrite)
        if ros:
            run_graph(job, out, progress, backend=backend.value, real_time=real_time, network=network)
        else:
            run_scan(job, out, progress)
    summary = folder.read_summary(out)
    print(_outcome(summary))
    if (out / folder.REPORT).exists():
        print(f"Report: {out / folder.REPORT}")
    raise typer.Exit(EXIT_STATUS[summary["status"]] or LIMIT_BROKEN * bool(summary["limits_broken"]))


def _outcome(summary: dict[str, Any]) -> str:
    ending = f"Stopped by the fault {summary['fault']}" if summary["fault"] else summary["status"].capitalize()
    if summary["coverage"] is None:
        return f"{ending} before the capsule flew"
    t97 = "97 % not reached" if summary["t97"] is None else f"97 % after {summary['t97']:.1f} s"
    broken = f"; limits broken: {', '.join(summary['limits_broken'])}" if summary["limits_broken"] else ""
    return f"{ending}: {summary['coverage'] * 100:.2f} % of the wall seen in {summary['duration']:.1f} s, {t97}{broken}"
