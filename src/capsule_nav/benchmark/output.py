"""`benchmark.html` and the CSV files beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from capsule_nav.benchmark import plots
from capsule_nav.benchmark.metrics import METRICS
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.store import Results
from capsule_nav.benchmark.tables import ENOUGH, STATISTICS, Row, overview, run_row, shown, summary_row, write_csv
from capsule_nav.report.page import Block, Notice, Section, Table, write_page

PAGE = "benchmark.html"
OVERVIEW_NOTE = (
    "Mean (worst run). A run that never reaches 97 % fails T97, and leaves it without a mean. "
    f"Short, no alert: runs that saw under {ENOUGH:.0f} % of the reachable wall and raised no anatomy alert."
)
_CASE = ("variant", "planner", "controller")


def write_output(root: Path, results: Results, studies: Sequence[Section] = ()) -> list[Row]:
    """Returns the summary's rows. `studies` are added to the end of the page."""
    outcomes = {run: results.outcomes[run] for run in results.runs if run in results.outcomes}
    rows = {run: run_row(run, outcome) for run, outcome in outcomes.items()}
    cases = dict.fromkeys(run.case for run in rows)
    summaries = [summary_row(case, [row for run, row in rows.items() if run.case is case]) for case in cases]
    sections = []
    if results.runs:
        write_csv(root / "runs.csv", list(rows.values()))
        write_csv(root / "summary.csv", summaries)
        top = Table("Summary", [*map(overview, summaries)], OVERVIEW_NOTE, _troubled(summaries), wide=True)
        sections = [
            Section("", [*_notices(results, list(rows.values())), top]),
            Section("Comparisons", _comparisons(outcomes, summaries)),
            Section("Spread and worst case", [_metric_table(column, summaries) for column in METRICS]),
            Section("Runs to look at", [_trouble_table(list(rows.values()))]),
        ]
    stomachs, seeds = len({run.source for run in results.runs}), len({run.seed for run in results.runs})
    subtitle = f"In simulation. Stomachs: {stomachs}. Seeds: {seeds}. Runs: {len(results.runs)}." if stomachs else ""
    write_page(root / PAGE, "Benchmark", subtitle, [*sections, *studies])
    return summaries


def _notices(results: Results, rows: list[Row]) -> list[Block]:
    notices: list[Block] = []
    if pending := len(results.pending):
        notices.append(Notice(f"Incomplete: {pending} runs are still to do. The same command resumes them.", "bad"))
    if older := len(results.by_other_versions):
        notices.append(Notice(f"Runs that another version of capsule_nav flew: {older}.", "warning"))
    if crashed := sum(row["status"] == "crashed" for row in rows):
        notices.append(Notice(f"Runs that crashed, and count as having seen nothing: {crashed}.", "bad"))
    if refused := sum(row["status"] == "refused" for row in rows):
        notices.append(Notice(f"Runs whose input was refused, and which are in no figure: {refused}.", "warning"))
    if alone := dict.fromkeys(row["variant"] for row in rows if row["self_scored_because"]):
        why = "as an outside referee assumes the default rig and a rigid wall"
        notices.append(Notice(f"Scored by capsule_nav alone, {why}: {', '.join(alone)}."))
    return notices


def _troubled(summaries: list[Row]) -> list[int]:
    counts = "refused", "faults", "limits_broken", "t97_failures"
    return [index for index, row in enumerate(summaries) if any(row[name] for name in counts)]


def _comparisons(outcomes: Mapping[Run, Outcome], summaries: list[Row]) -> list[Block]:
    blocks: list[Block] = []
    if tracked := [row for row in summaries if row["tracking_mse_cm2_mean"] is not None]:
        blocks.append(plots.tracking_by_controller(tracked))
    by_variant: dict[str, list[Run]] = {}
    for run, outcome in outcomes.items():
        if outcome.status != "refused":
            by_variant.setdefault(run.case.variant, []).append(run)
    for runs in _comparing(by_variant, "controller").values():
        flown = [run for run in runs if outcomes[run].summary.get("tracking_mse") is not None]
        if alike := [run for run in flown if _flight(run) == _flight(flown[0])]:
            blocks += plots.path_overlays(sorted(alike, key=lambda run: outcomes[run].summary["tracking_mse"]))
    for variant, runs in _comparing(by_variant, "planner").items():
        one_controller = {run: outcomes[run] for run in runs if run.case.controller == runs[0].case.controller}
        blocks.append(plots.coverage_by_planner(variant, one_controller))
    return blocks


def _flight(run: Run) -> tuple[object, ...]:
    return run.source, run.seed, run.case.planner


def _comparing(by_variant: dict[str, list[Run]], choice: str) -> dict[str, list[Run]]:
    """The variants that were run with several planners, or controllers; failing that, the first."""
    several = {name: runs for name, runs in by_variant.items() if len({run.case.names[choice] for run in runs}) > 1}
    return several or dict(list(by_variant.items())[:1])


def _metric_table(column: str, summaries: list[Row]) -> Table:
    failures, published = f"{column.removesuffix('_s')}_failures", any(row[f"{column}_paper"] for row in summaries)
    rows = []
    for summary in summaries:
        row = {name.capitalize(): summary[name] for name in _CASE}
        row |= {"SD" if name == "sd" else name.capitalize(): shown(summary, column, name) for name in STATISTICS}
        row["Worst run"] = summary[f"{column}_worst_run"]
        if failures in summary:
            row["Failures"] = f"{summary[failures]} of {summary['runs']}"
        if published:
            row["Paper"] = summary[f"{column}_paper"]
        rows.append(row)
    return Table(METRICS[column].title, rows, wide=True)


def _trouble_table(rows: list[Row]) -> Table:
    columns = *_CASE, "stomach", "seed", "status", "detail", "alerts", "limits_broken"
    listed = [
        {name.replace("_", " ").capitalize(): row[name] for name in columns}
        | {"Coverage (%)": row["coverage_percent"] and f"{row['coverage_percent']:.2f}"}
        for row in rows
        if row["status"] != "finished" or row["alerts"] or row["limits_broken"] or row["t97_s"] == float("inf")
    ]
    note = "For a report, give capsule-nav report the folder that runs.csv names." if listed else "None."
    return Table(
        "Runs that did not finish, raised an alert, broke a limit or stayed under 97 %", listed, note, wide=True
    )
