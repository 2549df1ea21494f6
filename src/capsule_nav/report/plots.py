"""The plots of a scan. Lengths are drawn in millimetres."""

from typing import Any

import numpy as np

from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.report.page import BLUE, GREEN, INK, PINK, SKY, VERMILION, Plot, Trace, axes, line
from capsule_nav.report.patches import Patch
from capsule_nav.runs.scoring import Score, coverage_at
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.vectors import Array

GREY = "#7b8794"
TARGET_LINE = {
    "type": "line",
    "xref": "paper",
    "x0": 0,
    "x1": 1,
    "y0": 97,
    "y1": 97,
    "line": {"dash": "dot", "width": 1},
}


def stomach_plot(stomach: Stomach, flight: Trajectory, result: Score, patches: list[Patch]) -> Plot:
    """The wall is glass, so that the path and the patches on its far side show."""
    wall = {
        "type": "mesh3d",
        "name": "Seen wall",
        **_xyz(stomach.vertices),
        **dict(zip("ijk", stomach.faces.T, strict=True)),
        "color": SKY,
        "opacity": 0.25,
        "lighting": {"ambient": 0.55, "diffuse": 0.7, "specular": 0.3, "fresnel": 1.0},
        "hoverinfo": "skip",
        "showlegend": True,
    }
    traces = [wall]
    for name, points, colour in (
        ("Missed wall", result.missed, VERMILION),
        ("Uncertain wall", result.uncertain, PINK),
        ("Wall out of reach", result.unreachable, GREY),
    ):
        if points.any():
            traces.append(_marks(name, result.points.positions[points], {"size": 2.5, "color": colour}))
    if patches:
        ring = {"size": 13, "symbol": "circle-open", "color": VERMILION}
        places, numbers = np.array([patch.position for patch in patches]), range(1, len(patches) + 1)
        traces.append(_marks("Largest missed patches", places, ring, [*map(str, numbers)]))
    ends = np.array([stomach.fundus, stomach.antrum])
    traces += [
        {"type": "scatter3d", "mode": "lines", "name": "Capsule's path", **_xyz(flight.position[::2])}
        | {"line": {"color": BLUE, "width": 4}},
        _marks("Start", flight.position[:1], {"size": 5, "color": BLUE}),
        _marks("Fundus and antrum", ends, {"size": 5, "symbol": "diamond", "color": INK}),
    ]
    layout = _scene_around(stomach.vertices)
    layout["scene"]["annotations"] = [
        {"text": name, **dict(zip("xyz", 1e3 * end, strict=True)), "ax": side, "ay": -35, "font": {"size": 15}}
        for name, end, side in zip(("Fundus", "Antrum"), ends, np.copysign(55, ends[:, 1] - ends[::-1, 1]), strict=True)
    ]
    note = "Drag to turn. Rings carry the numbers of the table of missed patches. Click the legend to hide a part."
    return Plot("Seen and missed wall", traces, layout, note, wide=True, height=600)


def _scene_around(points: Array) -> dict[str, Any]:
    """A layout to scale, seen from above with y, the stomach's length, across the screen."""
    low, high = 1e3 * points.min(axis=0) - 8, 1e3 * points.max(axis=0) + 8
    size = (high - low) / max(np.hypot(*(high - low)[::2]), (high - low)[1] / 1.7)
    quiet = {"nticks": 5, "showspikes": False, "zeroline": False, "tickangle": 0, "color": GREY}
    scene: dict[str, Any] = {
        f"{name}axis": {"title": {"text": f"{name} (mm)"}, "range": span, **quiet}
        for name, span in zip("xyz", np.column_stack([low, high]).tolist(), strict=True)
    }
    scene["aspectratio"] = dict(zip("xyz", size.tolist(), strict=True))
    scene["camera"] = {"eye": {"x": 0.85, "y": 0.1, "z": 1.2}, "center": {"x": 0.06, "y": 0, "z": -0.06}}
    return {"scene": scene, "margin": {"l": 0, "r": 0, "b": 0}, "legend": {"itemsizing": "constant"}}


def coverage_plot(stomach: Stomach, flight: Trajectory, result: Score) -> Plot:
    times, regions = np.linspace(0.0, flight.time[-1], 400), stomach.face_regions[result.points.faces]
    traces = [line("Whole wall", times, 100 * coverage_at(times, result.seen_at), color=INK, width=3)]
    for index, (name, colour) in enumerate(zip(REGIONS, (BLUE, GREEN, PINK), strict=True)):
        shares = coverage_at(times, result.seen_at[regions == index])
        traces.append(line(name.capitalize(), times, 100 * shares, color=colour, dash=("solid", "dash", "dot")[index]))
    layout = axes("Time (s)", "Seen (%)", range=[0, 102]) | {"shapes": [TARGET_LINE]}
    return Plot("Coverage over time", traces, layout, "The level dotted line is 97 %.", height=360)


def error_plot(title: str, flight: Trajectory, other: Array, note: str) -> Plot:
    distances = 1e3 * np.linalg.norm(flight.position - other, axis=1)
    layout = axes("Time (s)", "Distance (mm)", rangemode="tozero")
    return Plot(title, [line(title, flight.time, distances, color=BLUE, width=1.2)], layout, note, height=240)


def _marks(name: str, positions: Array, marker: dict[str, Any], texts: list[str] | None = None) -> Trace:
    trace = {"type": "scatter3d", "mode": "markers", "name": name, **_xyz(positions), "marker": marker}
    return trace | {"mode": "markers+text", "text": texts, "textfont": {"size": 15, "color": INK}} if texts else trace


def _xyz(positions: Array) -> dict[str, Array]:
    return dict(zip("xyz", 1e3 * positions.T, strict=True))
