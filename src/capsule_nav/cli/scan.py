"""`capsule-nav scan`."""

import signal
from enum import StrEnum
from functools import partial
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
    GAZEBO = "gazebo"
    EMULATED = "emulated"
    HARDWARE = "hardware"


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
    actual: Annotated[
        Path | None, typer.Option(help="Simulate this stomach instead of the planned one, in the same coordinates.")
    ] = None,
    rig: RigOption = None,
    backend: Annotated[Backend, typer.Option(help="All but the twin always run as nodes.")] = Backend.TWIN,
    ros: Annotated[bool, typer.Option("--ros", help="Run as separate ROS 2 nodes, and record a bag.")] = False,
    real_time: Annotated[bool, typer.Option("--real-time", help="Nodes: no faster than the wall clock.")] = False,
    network: Annotated[
        bool, typer.Option("--network", help="Nodes: let the ROS environment take discovery beyond this host.")
    ] = False,
    rviz: Annotated[bool, typer.Option("--rviz", help="Nodes: open rviz2 on the scan.")] = False,
    gui: Annotated[bool, typer.Option("--gui", help="Gazebo: open its window.")] = False,
    fault: Annotated[
        list[str] | None, typer.Option(metavar="NAME@SECONDS", help="Emulated: inject a fault. May be repeated.")
    ] = None,
    operated: Annotated[
        bool, typer.Option("--operated", help="Emulated: wait for arm, start and reset, as hardware does.")
    ] = False,
    planner: PlannerName = ScanOptions.planner,
    policy: Annotated[Path | None, typer.Option(help="From `train policy`. Default: the shipped one.")] = None,
    controller: ControllerName = ScanOptions.controller,
    profile: Annotated[
        ProfileName | None, typer.Option(help="Default: gentle for emulated and hardware, and otherwise fast.")
    ] = None,
    perception: Annotated[
        bool, typer.Option(help="Find the landmarks with the camera, and correct the scan from it.")
    ] = ScanOptions.perception,
    medium: Annotated[Medium | None, typer.Option(help="Default: the rig's.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")] = False,
) -> None:
    """Scan a stomach and write a run folder with a report."""
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.nodes.supervisor import check_ros, run_graph
    from capsule_nav.nodes.viewer import check_viewer
    from capsule_nav.runs import folder
    from capsule_nav.runs.interrupts import noted_interrupts
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.runs.preparation import prepare, stomach_to_scan
    from capsule_nav.runs.scan import run_scan
    from capsule_nav.safety.readiness import check_hardware_rig
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.sim.gazebo.install import check_gazebo

    nodes, on_devices = ros or backend != Backend.TWIN, backend in (Backend.EMULATED, Backend.HARDWARE)
    mistakes = {
        "--real-time, --network and --rviz are for the nodes; add --ros": (real_time or network or rviz) and not nodes,
        "--gui is for --backend gazebo": gui and backend != Backend.GAZEBO,
        "--fault and --operated are for --backend emulated": (fault or operated) and backend != Backend.EMULATED,
        "--actual is for simulation": actual and backend == Backend.HARDWARE,
        "--backend hardware needs the stomach's file": stomach is None and backend == Backend.HARDWARE,
        "--planner optimizer uses no --policy": policy and planner == PlannerName.OPTIMIZER,
    }
    if mistake := next((text for text, made in mistakes.items() if made), None):
        raise InputError(mistake)
    settings = load_rig(rig)
    if medium:
        settings = settings.changed({"medium": medium.value}, "--medium")
    if nodes:
        check_ros(backend.value, fault or ())
    if rviz:
        check_viewer()
    if backend == Backend.GAZEBO:
        check_gazebo(settings, gui)
    if backend == Backend.HARDWARE:
        check_hardware_rig(rig, medium_given=medium is not None)
    folder.check_free(out, overwrite)

    cubic_metres = None if volume is None else volume * 1e-6
    loaded = stomach_to_scan(
        stomach, settings, seed, label=label, units=units, volume=cubic_metres, lay_flat=lay_flat, actual=actual
    )
    print(loaded.summary)
    profile = profile or (ProfileName.GENTLE if on_devices else ScanOptions.profile)
    policy_file = str(policy.resolve()) if policy else ScanOptions.policy
    options = ScanOptions(seed, planner, controller, profile, policy_file, perception)
    # File names often carry a patient's, so the run folder does without.
    job = ScanJob(settings, loaded.stomach, options, loaded.summary, loaded.actual, backend.value, gui)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with scan_progress() as progress:
        progress("Preparing", 0.0)
        prepare(job, out, overwrite, partial(print, flush=True))
        if nodes:
            run_graph(
                job,
                out,
                progress,
                real_time=real_time,
                network=network,
                faults=fault or (),
                operated=operated,
                rviz=rviz,
            )
        else:
            with noted_interrupts() as interrupts:
                run_scan(job, out, progress, interrupts)
    summary = folder.read_summary(out)
    print(outcome(summary))
    if (out / folder.REPORT).exists():
        print(f"Report: {out / folder.REPORT}")
    raise typer.Exit(EXIT_STATUS[summary["status"]] or LIMIT_BROKEN * bool(summary["limits_broken"]))


def outcome(summary: dict[str, Any]) -> str:
    ending = f"Stopped by the fault {summary['fault']}" if summary["fault"] else summary["status"].capitalize()
    if summary["coverage"] is None:
        return f"{ending} before the capsule flew"
    t97 = "97 % not reached" if summary["t97"] is None else f"97 % after {summary['t97']:.1f} s"
    lists = {"limits broken": summary["limits_broken"], "alerts": summary.get("alerts")}
    rest = "".join(f"; {title}: {', '.join(names)}" for title, names in lists.items() if names)
    return f"{ending}: {summary['coverage'] * 100:.2f} % of the wall seen in {summary['duration']:.1f} s, {t97}{rest}"
