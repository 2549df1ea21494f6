"""The figures that a benchmark compares, by their columns in `runs.csv`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    key: str  # in run.json
    scale: float = 1.0
    if_absent: float | None = None  # what a scan without this figure counts as; None leaves it out
    higher_is_better: bool = False
    format: str = ".3g"


METRICS = {
    "coverage_percent": Metric("Coverage (%)", "coverage", 100.0, 0.0, higher_is_better=True, format=".2f"),
    "reachable_coverage_percent": Metric(
        "Coverage of the reachable wall (%)", "reachable_coverage", 100.0, 0.0, higher_is_better=True, format=".2f"
    ),
    "unreachable_percent": Metric("Wall out of reach (%)", "unreachable_share", 100.0, format=".2f"),
    "t97_s": Metric("T97 (s)", "t97", if_absent=math.inf, format=".1f"),
    "t99_s": Metric("T99 (s)", "t99", if_absent=math.inf, format=".1f"),
    "duration_s": Metric("Scan time (s)", "duration", format=".1f"),
    "planning_s": Metric("Planning time (s)", "planning_seconds", format=".2f"),
    "tracking_mse_cm2": Metric("Tracking MSE (cm²)", "tracking_mse", 1e4),
    "localization_mm": Metric("Localisation error (mm)", "localization_error", 1e3),
    "heading_deg": Metric("Heading error (°)", "heading_error", math.degrees(1.0)),
    "roll_deg": Metric("Roll error (°)", "roll_error", math.degrees(1.0)),
    "landmark_mm": Metric("Landmark error (mm)", "landmark_error", 1e3),
    "longest_replan_s": Metric("Longest replan (s)", "longest_replan_seconds", format=".2f"),
}
