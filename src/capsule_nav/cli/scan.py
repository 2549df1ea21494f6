"""`capsule-nav scan`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from capsule_nav.cli import options
from capsule_nav.errors import InputError
from capsule_nav.settings.abnormality import Abnormality
from capsule_nav.settings.scan import LIVE_BACKENDS, ControllerName, PlannerName, ProfileName, ScanOptions

if TYPE_CHECKING:
    from capsule_nav.anatomy.loading import LoadedStomach
    from capsule_nav.settings.rig import Rig

EXIT_STATUS = {"finished": 0, "fault": 3, "interrupted": 130}
LIMIT_BROKEN = 4


class Backend(StrEnum):
    TWIN = "twin"
    GAZEBO = "gazebo"
    EMULATED = "emulated"
    HARDWARE = "hardware"


def scan(
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    stomach: options.StomachArgument = None,
    seed: options.SeedOption = ScanOptions.seed,
    label: options.LabelOption = None,
    units: options.UnitsOption = None,
    volume: options.VolumeOption = None,
    lay_flat: options.LayFlatOption = True,
    actual: options.ActualOption = None,
    abnormality: Annotated[Abnormality | None, typer.Option(help="Give the stomach one; --seed sets how bad.")] = None,
    unforeseen: Annotated[bool, typer.Option("--unforeseen", help="Plan without knowing of the abnormality.")] = False,
    rig: options.RigOption = None,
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
    perception: options.PerceptionOption = ScanOptions.perception,
    medium: options.MediumOption = None,
    frame_rate: Annotated[float | None, typer.Option(help="The camera's frames a second. Default: the rig's.")] = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Scan a stomach and write a run folder with a report."""
    from capsule_nav.anatomy.abnormalities import with_abnormality
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.nodes.supervisor import check_ros, run_graph
    from capsule_nav.nodes.viewer import check_viewer
    from capsule_nav.runs import folder
    from capsule_nav.runs.interrupts import noted_interrupts
    from capsule_nav.runs.job import ScanJob
    from capsule_nav.runs.preparation import prepare
    from capsule_nav.runs.scan import run_scan
    from capsule_nav.safety.readiness import check_hardware_rig
    from capsule_nav.sim.gazebo.install import check_gazebo

    nodes, on_devices = ros or backend != Backend.TWIN, backend in LIVE_BACKENDS
    mistakes = {
        "--real-time, --network and --rviz are for the nodes; add --ros": (real_time or network or rviz) and not nodes,
        "--gui is for --backend gazebo": gui and backend != Backend.GAZEBO,
        "--fault and --operated are for --backend emulated": (fault or operated) and backend != Backend.EMULATED,
        "--actual and --abnormality are for simulation": (actual or abnormality) and backend == Backend.HARDWARE,
        "give --actual or --abnormality, not both": actual and abnormality,
        "--unforeseen needs an --abnormality": unforeseen and not abnormality,
        "--backend hardware needs the stomach's file": stomach is None and backend == Backend.HARDWARE,
        "--planner optimizer uses no --policy": policy and planner == PlannerName.OPTIMIZER,
    }
    if mistake := next((text for text, made in mistakes.items() if made), None):
        raise InputError(mistake)
    settings = rig_in(rig, medium)
    if frame_rate is not None:
        settings = settings.changed({"camera": {"frame_rate": frame_rate}}, "--frame-rate")
    if nodes:
        check_ros(backend.value, fault or ())
    if rviz:
        check_viewer()
    if backend == Backend.GAZEBO:
        check_gazebo(settings, gui)
    if backend == Backend.HARDWARE:
        check_hardware_rig(rig, medium_given=medium is not None)
    folder.check_free(out, overwrite)

    loaded = loaded_stomach(stomach, settings, seed, label, units, volume, lay_flat, actual)
    if abnormality:
        loaded = with_abnormality(loaded, abnormality, seed, settings, foreseen=not unforeseen)
        print(loaded.summary.rpartition("; ")[2].capitalize())
    profile = profile or (ProfileName.GENTLE if on_devices else ScanOptions.profile)
    policy_file = str(policy.resolve()) if policy else ScanOptions.policy
    choices = ScanOptions(seed, planner, controller, profile, policy_file, perception)
    # File names often carry a patient's, so the run folder does without.
    job = ScanJob(
        settings, loaded.stomach, choices, loaded.summary, loaded.actual, backend.value, gui, loaded.from_file
    )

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
    raise typer.Exit(exit_status(summary))


def rig_in(path: Path | None, medium: options.Medium | None) -> "Rig":
    from capsule_nav.settings.rig import load_rig

    rig = load_rig(path)
    return rig.changed({"medium": medium.value}, "--medium") if medium else rig


def loaded_stomach(
    path: Path | None,
    rig: "Rig",
    seed: int,
    label: str | None,
    units: str | None,
    millilitres: float | None,
    lay_flat: bool,
    actual: Path | None,
) -> "LoadedStomach":
    """Prints what was read."""
    from capsule_nav.runs.preparation import stomach_to_scan

    volume = None if millilitres is None else millilitres * 1e-6
    loaded = stomach_to_scan(path, rig, seed, label=label, units=units, volume=volume, lay_flat=lay_flat, actual=actual)
    print(loaded.summary)
    return loaded


def exit_status(summary: dict[str, Any]) -> int:
    return EXIT_STATUS[summary["status"]] or LIMIT_BROKEN * bool(summary["limits_broken"])


def outcome(summary: dict[str, Any]) -> str:
    if summary["coverage"] is None:
        return f"{ending(summary)} before the capsule flew"
    seen = f"{summary['coverage'] * 100:.2f} % of the wall seen in {summary['duration']:.1f} s"
    t97 = "97 % not reached" if summary["t97"] is None else f"97 % after {summary['t97']:.1f} s"
    return f"{ending(summary)}: {seen}, {t97}{remarks(summary)}"


def ending(summary: dict[str, Any]) -> str:
    return f"Stopped by the fault {summary['fault']}" if summary["fault"] else summary["status"].capitalize()


def remarks(summary: dict[str, Any]) -> str:
    lists = {"limits broken": summary.get("limits_broken"), "alerts": summary.get("alerts")}
    return "".join(f"; {title}: {', '.join(names)}" for title, names in lists.items() if names)
