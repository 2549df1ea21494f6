"""How many random points of the wall the capsule reaches, and how exactly it holds there."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from capsule_nav.runs.folder import Summary
from capsule_nav.runs.goal_log import ANGLE_TOLERANCE, POSITION_TOLERANCE, goal_outcome

_SPREADS = {
    "Position error": ("position_error", 1e3, " mm"),
    "Angle error": ("angle_error", math.degrees(1.0), "°"),
    "Off the image's centre": ("off_centre", math.degrees(1.0), "°"),
    "From the order to the hold": ("seconds", 1.0, " s"),
}


def shares(targets: int, flights: int) -> list[int]:
    """How many targets each flight gets."""
    return [len(part) for part in np.array_split(np.arange(targets), flights)]


def findings(flights: Mapping[str, Summary]) -> list[str]:
    """Lines of text. Every target that was not reached is a miss, whatever the cause."""
    goals = [goal for flight in flights.values() for goal in flight.get("goals", ())]
    asked, outcomes = sum(flight["goals_asked"] for flight in flights.values()), Counter(map(goal_outcome, goals))
    outcomes["never sent"], reached = asked - len(goals), outcomes.pop("reached", 0)
    within = f"{POSITION_TOLERANCE * 1e3:.0f} mm and {math.degrees(ANGLE_TOLERANCE):.0f}°"
    lines = [f"{reached} of {asked} targets ({reached / asked:.1%}) held in view within {within} of the viewpoint"]
    lines += (f"Missed {count}: {outcome}" for outcome, count in outcomes.items() if count)
    if held := [goal for goal in goals if goal["held"] is not None]:
        for title, (key, scale, unit) in _SPREADS.items():
            values = [scale * goal[key] for goal in held]
            lines.append(f"{title}: median {np.median(values):.2f}{unit}, worst {max(values):.2f}{unit}")
    longest = max(flight.get("longest_replan_seconds", 0.0) for flight in flights.values())
    lines.append(f"Longest plan in flight: {longest:.2f} s on the wall clock")
    troubles = [
        f"{name}: {', '.join(names)}"
        for name, flight in flights.items()
        if (names := [*filter(None, [flight["fault"]]), *flight.get("limits_broken", ())])
    ]
    return [*lines, f"Faults and broken limits in {len(flights)} flights: {'; '.join(troubles) or 'none'}"]
