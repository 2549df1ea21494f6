"""The part of a report that says, for each goal, where the capsule got to."""

import math
from typing import Any

from capsule_nav.report.page import Section, Table
from capsule_nav.runs.goal_log import ANGLE_TOLERANCE, POSITION_TOLERANCE, Entry, goal_outcome

_COLUMNS = {
    "Position error (mm)": ("position_error", 1e3),
    "Angle error (°)": ("angle_error", math.degrees(1.0)),
    "Off the image's centre (°)": ("off_centre", math.degrees(1.0)),
    "Took (s)": ("seconds", 1.0),
    "Held (s)": ("held", 1.0),
}


def goal_sections(summary: dict[str, Any]) -> list[Section]:
    """None for a run without goals."""
    if not (goals := summary.get("goals")):
        return []
    reached, asked = sum(goal["reached"] for goal in goals), summary.get("goals_asked", len(goals))
    note = (
        f"A goal is reached if the capsule holds within {POSITION_TOLERANCE * 1e3:.0f} mm and "
        f"{math.degrees(ANGLE_TOLERANCE):.0f}° of its viewpoint, with the point in view. "
        "Errors are the worst of the hold. Positions are in the arm's base frame."
    )
    missed = [index for index, goal in enumerate(goals) if not goal["reached"]]
    return [Section("Goals", [Table(f"{reached} of {asked} reached", list(map(_row, goals)), note, missed, wide=True)])]


def _row(goal: Entry) -> dict[str, object]:
    places = {"On the wall (mm)": goal["point"], "Viewpoint (mm)": goal["viewpoint"], "Got to (mm)": goal["position"]}
    return (
        {"Goal": goal["number"], "Asked for": goal["asked"], "Outcome": goal_outcome(goal)}
        | {title: place and ", ".join(f"{1e3 * value:.1f}" for value in place[:3]) for title, place in places.items()}
        | {title: goal[key] and goal[key] * scale for title, (key, scale) in _COLUMNS.items()}
    )
