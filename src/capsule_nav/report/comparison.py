"""Runs side by side: the rows that `capsule-nav compare` prints, and its page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import numpy as np

from capsule_nav.anatomy.stomach import REGIONS
from capsule_nav.errors import InputError
from capsule_nav.report.page import COLOURS, UNKNOWN, Notice, Plot, Section, Table, axes, cell, line, write_page
from capsule_nav.report.plots import TARGET_LINE
from capsule_nav.runs.folder import SUMMARY, read_summary
from capsule_nav.settings.changes import changed_settings
from capsule_nav.settings.rig import load_rig

_CHOICES = ("backend", "seed", "planner", "policy", "controller", "profile", "perception")
_DASHES = ("solid", "dash", "dot", "dashdot")


@dataclass(frozen=True)
class ComparedRun:
    name: str
    summary: dict[str, Any]
    figures: dict[str, str]  # by their headings
    curve: list[float]  # the share seen at each second
    changes: dict[str, tuple[Any, Any]]  # from the default rig

    @classmethod
    def read(cls, folder: Path) -> Self:
        summary = read_summary(folder)
        try:
            changes = changed_settings(load_rig().changed(summary["configuration"], folder / SUMMARY))
            curve = [float(share) for share in summary.get("coverage_by_second", [])]
            return cls(_text(folder), summary, _figures(summary), curve, changes)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{folder / SUMMARY}: is damaged") from error


def figure_rows(runs: Sequence[ComparedRun]) -> list[dict[str, str]]:
    return [{"Run": run.name} | run.figures for run in runs]


def differences(runs: Sequence[ComparedRun]) -> dict[str, list[str]]:
    """Each option and rig setting that is not the same in all, with its value in each run."""
    values = {name: [run.summary.get(name, UNKNOWN) for run in runs] for name in _CHOICES}
    stomachs = list(dict.fromkeys(str(run.summary["stomach"]) for run in runs))
    values["stomach"] = [stomachs.index(str(run.summary["stomach"])) + 1 for run in runs]
    defaults = {name: default for run in runs for name, (_, default) in run.changes.items()}
    values |= {name: [run.changes.get(name, [default])[0] for run in runs] for name, default in defaults.items()}
    texts = {name: [*map(_text, each)] for name, each in values.items()}
    return {name: each for name, each in texts.items() if len(set(each)) > 1}


def cautions(runs: Sequence[ComparedRun]) -> list[str]:
    notes = []
    if len({run.figures["Scored on"] for run in runs}) > 1:
        notes.append("Some runs are scored on the true pose, and some on its estimate.")
    if len(stomachs := dict.fromkeys(str(run.summary["stomach"]) for run in runs)) > 1:
        notes += [f"Stomach {number}: {_text(text)}." for number, text in enumerate(stomachs, 1)]
    if unscored := [run.name for run in runs if run.summary["coverage"] is None]:
        notes.append(f"Not scored: {', '.join(unscored)}. If a scan was killed, capsule-nav report DIR scores it.")
    return notes


def write_comparison(path: Path, runs: Sequence[ComparedRun]) -> None:
    troubled = [index for index, run in enumerate(runs) if not _went_well(run.summary)]
    note = "Marked runs did not finish, broke a limit or stayed under 97 %. The errors are means."
    figures = Table("Figures", figure_rows(runs), note, troubled, wide=True)
    settings = differences(runs)
    rows = [{"Run": run.name} | {name: each[at] for name, each in settings.items()} for at, run in enumerate(runs)]
    differing = Table(
        "Options and settings that differ", rows if settings else [], "" if settings else "None.", wide=True
    )
    sections = [
        Section("", [*(Notice(text, "warning") for text in cautions(runs)), figures]),
        Section("Coverage", [*_coverage_plots(runs), _region_table(runs)]),
        Section("Settings", [differing]),
    ]
    write_page(path, "Runs compared", f"Runs: {len(runs)}.", sections)


def _figures(summary: Mapping[str, Any]) -> dict[str, str]:
    def scaled(key: str, factor: float = 1.0) -> str:
        return UNKNOWN if summary.get(key) is None else cell(float(summary[key]) * factor)

    scored = summary["coverage"] is not None
    return {
        "Status": _text(summary.get("fault") or summary["status"]),
        "Scored on": _text(summary.get("capsule_columns", "truth")),
        "Seen (%)": _percent(summary["coverage"]),
        "T97 (s)": "never" if scored and summary.get("t97") is None else scaled("t97"),
        "Scan time (s)": scaled("duration"),
        "Tracking MSE (cm²)": scaled("tracking_mse", 1e4),
        "Position error (mm)": scaled("localization_error", 1e3),
        "Heading error (°)": scaled("heading_error", math.degrees(1.0)),
        "Limits broken": _text(", ".join(summary.get("limits_broken", []))) or ("none" if scored else UNKNOWN),
    }


def _went_well(summary: Mapping[str, Any]) -> bool:
    return summary["status"] == "finished" and summary.get("t97") is not None and not summary.get("limits_broken")


def _coverage_plots(runs: Sequence[ComparedRun]) -> list[Plot]:
    # Colours and dashes both change, so that a run shows through its own replay.
    traces = [
        line(run.name, np.arange(len(run.curve)), 100 * np.array(run.curve), color=colour, dash=dash, width=2)
        for run, colour, dash in zip(runs, cycle(COLOURS), cycle(_DASHES))
        if run.curve
    ]
    return [
        Plot(
            title,
            traces,
            axes("Time (s)", "Seen (%)", range=span) | {"shapes": [TARGET_LINE], "showlegend": True},
            "One point a second. The level dotted line is 97 %.",
            height=400,
        )
        for title, span in (("Coverage over time", [0, 102]), ("The last tenth", [90, 100.2]))
    ]


def _region_table(runs: Sequence[ComparedRun]) -> Table:
    rows = [
        {"Run": run.name}
        | {f"{name.capitalize()} (%)": _percent(run.summary.get("region_coverage", {}).get(name)) for name in REGIONS}
        for run in runs
    ]
    return Table("Seen by region", rows, wide=True)


def _text(value: object) -> str:
    """Without what a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(value))


def _percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{100 * share:.2f}"
