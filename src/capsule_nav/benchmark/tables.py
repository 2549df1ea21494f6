"""The rows of `runs.csv` and `summary.csv`."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from capsule_nav.benchmark.metrics import METRICS
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.variants import Case

Row = dict[str, Any]
STATISTICS = ("mean", "sd", "median", "worst")
ENOUGH = 95.0  # per cent of the reachable wall: a scan that sees less must raise the anatomy alert
# A spreadsheet runs a cell that starts like a formula, and in much of the world a semicolon starts a cell too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def run_row(run: Run, outcome: Outcome) -> Row:
    summary = dict(outcome.summary)
    if summary and summary.get("reachable_coverage") is None:  # not recorded, so all of the wall counts as reachable
        summary["reachable_coverage"] = summary["coverage"]
    row: Row = {**run.case.names, "profile": run.case.profile.value, "stomach": run.source.name, "seed": run.seed}
    row |= {"status": outcome.status, "detail": outcome.detail}
    for column, metric in METRICS.items():
        absent = None if outcome.status == "refused" else metric.if_absent
        row[column] = absent if summary.get(metric.key) is None else summary[metric.key] * metric.scale
    return row | {
        "limits_broken": "; ".join(summary.get("limits_broken", [])),
        "alerts": "; ".join(summary.get("alerts", [])),
        "self_scored_because": "; ".join(summary.get("self_scored_because", [])),
        "folder": run.path.relative_to(run.root).as_posix() if summary else "",
        "description": summary.get("stomach", ""),
    }


def has_anatomy_alert(row: Row) -> bool:
    return "anatomy-" in row["alerts"]


def summary_row(case: Case, rows: Sequence[Row]) -> Row:
    """Refused input is counted apart. Every other run is in the statistics, however it ended."""
    scans = [row for row in rows if row["status"] != "refused"]
    summary: Row = {
        **case.names,
        "runs": len(scans),
        "refused": len(rows) - len(scans),
        "crashes": sum(row["status"] == "crashed" for row in scans),
        "faults": sum(row["status"] == "fault" for row in scans),
        "limits_broken": sum(bool(row["limits_broken"]) for row in scans),
        "anatomy_alerts": sum(map(has_anatomy_alert, scans)),
        "short_without_alert": sum(
            row["reachable_coverage_percent"] < ENOUGH and not has_anatomy_alert(row) for row in scans
        ),
        "t97_failures": sum(math.isinf(row["t97_s"]) for row in scans),
        "t99_failures": sum(math.isinf(row["t99_s"]) for row in scans),
    }
    for column in METRICS:
        summary |= {f"{column}_{name}": value for name, value in _statistics(scans, column).items()}
        summary[f"{column}_paper"] = case.paper.get(column)
    return summary


def shown(summary: Row, column: str, statistic: str) -> str | None:
    """A statistic as people read it."""
    value = summary[f"{column}_{statistic}"]
    return None if value is None else "never" if math.isinf(value) else format(value, METRICS[column].format)


def overview(summary: Row) -> Row:
    """The few columns that fit a terminal and the top of the page."""

    def mean_and_worst(column: str) -> str | None:
        mean = shown(summary, column, "mean")
        return mean and f"{mean} ({shown(summary, column, 'worst')})"

    failures = summary["t97_failures"]
    return {
        **{name.capitalize(): summary[name] for name in ("variant", "planner", "controller", "runs")},
        "Coverage (%)": mean_and_worst("coverage_percent"),
        "Of reachable (%)": mean_and_worst("reachable_coverage_percent"),
        "T97 (s)": f"{failures} failed" if failures else mean_and_worst("t97_s"),
        "Tracking MSE (cm²)": mean_and_worst("tracking_mse_cm2"),
        "Localisation (mm)": mean_and_worst("localization_mm"),
        "Anatomy alerts": summary["anatomy_alerts"],
        "Short, no alert": summary["short_without_alert"],
        "Faults": summary["faults"],
        "Broke a limit": summary["limits_broken"],
        "Refused or crashed": summary["refused"] + summary["crashes"],
    }


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows({column: _inert(value) for column, value in row.items()} for row in rows)


def _inert(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", value)
    return f"{value:.6g}" if isinstance(value, float) else value


def _statistics(scans: Sequence[Row], column: str) -> Row:
    """A share that was never reached takes for ever, and so does the mean of any runs that include it."""
    rows = [row for row in scans if row[column] is not None]
    if not (values := [row[column] for row in rows]):
        return dict.fromkeys((*STATISTICS, "worst_run"))
    worst = rows[np.argmin(values) if METRICS[column].higher_is_better else np.argmax(values)]
    return {
        "mean": float(np.mean(values)),
        "sd": float(np.std(values, ddof=1)) if len(values) > 1 and np.isfinite(values).all() else None,
        "median": float(np.median(values)),
        "worst": worst[column],
        "worst_run": f"{worst['stomach']}, seed {worst['seed']}",
    }
