"""The comparison plots of a benchmark."""

from collections.abc import Mapping, Sequence

import numpy as np

from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.tables import Row
from capsule_nav.report.page import COLOURS, INK, Plot, Trace, axes, label, line
from capsule_nav.report.plots import TARGET_LINE
from capsule_nav.runs.folder import TRAJECTORY
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.scan import ControllerName

CLOSE_UP = 1.5  # seconds either side
SAME_REFERENCE = 1e-4
STRIDE = 10  # rows
_COLOUR = {name.value: COLOURS[index % len(COLOURS)] for index, name in enumerate(ControllerName)}


def coverage_by_planner(variant: str, outcomes: Mapping[Run, Outcome]) -> Plot:
    """`outcomes` are of one variant and controller."""
    curves: dict[str, list[list[float]]] = {}
    for run, outcome in outcomes.items():
        curves.setdefault(run.case.planner.value, []).append(outcome.summary.get("coverage_by_second", [0.0]))
    length, traces = max(len(curve) for each in curves.values() for curve in each), []
    for (planner, each), colour in zip(curves.items(), COLOURS, strict=False):
        shares = 100 * np.array([np.pad(curve, (0, length - len(curve)), "edge") for curve in each])
        times = np.arange(length)
        traces.append(line(f"{planner}, mean", times, shares.mean(axis=0), color=colour, width=2.5))
        traces.append(line(f"{planner}, worst", times, shares.min(axis=0), color=colour, width=1, dash="dash"))
    layout = axes("Time (s)", "Seen (%)", range=[0, 102]) | {"shapes": [TARGET_LINE]}
    note = f"Controller: {next(iter(outcomes)).case.controller}. A scan that has ended keeps its last coverage."
    return Plot(f"Coverage by planner: {variant}", traces, layout, note)


def tracking_by_controller(summaries: Sequence[Row]) -> Plot:
    """`summaries` all have a tracking MSE."""
    several_planners = len({row["planner"] for row in summaries}) > 1
    traces: list[Trace] = []
    for controller in dict.fromkeys(row["controller"] for row in summaries):
        rows = [row for row in summaries if row["controller"] == controller]
        places = [label(row["variant"] + several_planners * f", {row['planner']}") for row in rows]
        means, worst, paper = ([row[f"tracking_mse_cm2_{name}"] for row in rows] for name in ("mean", "worst", "paper"))
        whiskers = {"symmetric": False, "array": np.subtract(worst, means), "thickness": 1}
        style = {"type": "scatter", "mode": "markers", "x": places, "offsetgroup": controller}
        marker = {"color": _COLOUR[controller], "size": 11}
        traces.append(style | {"name": controller, "y": means, "error_y": whiskers, "marker": marker})
        if any(isinstance(figure, float) for figure in paper):
            traces.append(style | {"name": f"{controller}, paper", "y": paper, "marker": marker | {"symbol": "x-open"}})
    layout = axes("", "Tracking MSE (cm²)", type="log", dtick="D2", tickformat="~g")
    layout |= {"xaxis": {"type": "category"}, "scattermode": "group", "scattergap": 0.5, "showlegend": True}
    note = "Dots are means, and whiskers reach the worst run."
    return Plot("Tracking error by controller and condition", traces, layout, note, wide=True, height=380)


def path_overlays(runs: Sequence[Run]) -> list[Plot]:
    """`runs` differ only in their controller. Each is drawn for as long as it follows the reference of the first."""
    flights = {run.case.controller.value: Trajectory.read(run.path / TRAJECTORY) for run in runs}
    first = next(iter(flights.values()))
    paths = {"reference": first.reference}
    for name, flight in flights.items():
        count = min(len(flight.time), len(first.time))
        apart = np.linalg.norm(flight.reference[:count] - first.reference[:count], axis=1) > SAME_REFERENCE
        paths[name] = flight.position[: np.append(apart, True).argmax()]
    # Within the stretch that all share, where the reference accelerates most.
    bends = np.linalg.norm(np.diff(first.reference[: min(map(len, paths.values())) : STRIDE], 2, axis=0), axis=1)
    bend = first.time[np.append(0.0, np.nan_to_num(bends)).argmax() * STRIDE]
    which = f"{runs[0].case.variant}, {runs[0].source.name}, seed {runs[0].seed}"

    def projection(title: str, rows: np.ndarray, upright: str, note: str) -> Plot:
        traces = []
        for name, path in paths.items():
            style = {"color": _COLOUR[name], "width": 1.5} if name in _COLOUR else {"color": INK, "dash": "dot"}
            points = 1e3 * path[rows[rows < len(path)]]
            traces.append(line(name, points[:, 1], points[:, "xyz".index(upright)], **style))
        layout = axes("y (mm)", f"{upright} (mm)", scaleanchor="x", autorange="reversed" if upright == "x" else True)
        return Plot(f"{title}: {which}", traces, layout, note, height=380)

    whole, near = np.arange(0, len(first.time), 4), np.flatnonzero(np.abs(first.time - bend) < CLOSE_UP)
    return [
        projection("Paths from above", whole, "x", "A path ends where a replan gave it a reference of its own."),
        projection("Close-up from the side", near, "z", f"Around the hardest turn, at {bend:.1f} s."),
    ]
