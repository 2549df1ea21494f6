"""`capsule-nav goto`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from capsule_nav.cli import options
from capsule_nav.cli.operate import NAMESPACE, NamespaceOption, NetworkOption, reaching
from capsule_nav.cli.scan import ending, exit_status, loaded_stomach, remarks, rig_in
from capsule_nav.errors import InputError
from capsule_nav.settings.scan import ControllerName, PlannerName, ProfileName, ScanOptions

GOAL_MISSED = 5
MOST_GOALS, LONGEST_HOLD = 1000, 600.0
_FOR_A_LIVE_GOAL = ("point", "frame", "live", "namespace", "network")


def goto(
    context: typer.Context,
    stomach: options.StomachArgument = None,
    point: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,Z", help="A point on the wall. In the twin it may be repeated.")
    ] = None,
    frame: Annotated[
        str, typer.Option(help="base, base_link, world or array, in metres; or file, in the stomach file's own units.")
    ] = "base",
    out: Annotated[Path | None, typer.Option(help="Fly in the twin, and write this run folder.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Send the point to the scan that is running.")] = False,
    random: Annotated[int, typer.Option(min=0, max=MOST_GOALS, help="Then fly to this many random points.")] = 0,
    hold: Annotated[float, typer.Option(help="Seconds at each goal.")] = 1.0,
    seed: options.SeedOption = ScanOptions.seed,
    label: options.LabelOption = None,
    units: options.UnitsOption = None,
    volume: options.VolumeOption = None,
    lay_flat: options.LayFlatOption = True,
    actual: options.ActualOption = None,
    rig: options.RigOption = None,
    controller: ControllerName = ScanOptions.controller,
    profile: ProfileName = ScanOptions.profile,
    perception: options.PerceptionOption = ScanOptions.perception,
    medium: options.MediumOption = None,
    overwrite: options.OverwriteOption = False,
    namespace: NamespaceOption = NAMESPACE,
    network: NetworkOption = False,
) -> None:
    """Fly to points on the wall, face each and hold: in the twin, or in a running scan."""
    points = [_parsed(text) for text in point or ()]
    if live:
        _check_live(context, len(points))
        with reaching(namespace, network):
            from capsule_nav.nodes.goal_sender import send

            print(send(namespace, points[0], frame))
        return
    if out is None:
        raise InputError("give --out to fly in the twin, or --live to send the goal to a running scan")
    if network or namespace != NAMESPACE:
        raise InputError("--namespace and --network are for --live")
    if not (points or random):
        raise InputError("give a --point X,Y,Z or --random N")
    if not 0 < hold <= LONGEST_HOLD:
        raise InputError(f"--hold must be over 0 and at most {LONGEST_HOLD:.0f} s")

    import numpy as np

    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.runs import folder
    from capsule_nav.runs.goto import checked_goal, random_goals, run_goals
    from capsule_nav.runs.job import ScanJob

    settings = rig_in(rig, medium)
    folder.check_free(out, overwrite)
    loaded = loaded_stomach(stomach, settings, seed, label, units, volume, lay_flat, actual)
    choices = ScanOptions(seed, PlannerName.OPTIMIZER, controller, profile, perception=perception)
    job = ScanJob(settings, loaded.stomach, choices, loaded.summary, loaded.actual, from_file=loaded.from_file)
    with scan_progress() as progress:
        progress("Preparing", 0.0)
        goals = [checked_goal(job, np.array(each), frame) for each in points]
        goals += random_goals(job.stomach, random, np.random.default_rng([seed, 5]))
        summary = run_goals(job, goals, hold, out, overwrite, progress)
    for goal in summary.get("goals", ()):
        print(_line(goal))
    reached = sum(goal["reached"] for goal in summary.get("goals", ()))
    print(f"{ending(summary)}: {reached} of {len(goals)} goals reached{remarks(summary)}")
    print(f"Report: {out / folder.REPORT}")
    raise typer.Exit(exit_status(summary) or GOAL_MISSED * (reached < len(goals)))


def _parsed(text: str) -> list[float]:
    try:
        x, y, z = map(float, text.split("," if "," in text else None))
    except ValueError:
        raise InputError(f"--point takes three numbers, such as -0.56,0.02,0.1; not {text!r}") from None
    return [x, y, z]


def _check_live(context: typer.Context, points: int) -> None:
    if points != 1:
        raise InputError("--live takes one --point")
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name not in _FOR_A_LIVE_GOAL and source and source.name == "COMMANDLINE":
            raise InputError(f"--live uses the running scan's stomach and settings; leave out {parameter.opts[0]}")


def _line(goal: dict[str, Any]) -> str:
    from capsule_nav.runs.goal_log import goal_outcome

    line = f"Goal {goal['number']}, {goal['asked']}: {goal_outcome(goal)}"
    if goal["held"] is None:
        return line
    errors = f"{goal['position_error'] * 1e3:.1f} mm and {math.degrees(goal['angle_error']):.1f}°"
    return f"{line}, {errors} from its viewpoint after {goal['seconds']:.1f} s"
