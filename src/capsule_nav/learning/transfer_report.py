"""The transfer study's table, page and data, with the paper's figures beside ours."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.transfer import HOME, OUTCOMES, Result, Trial
from capsule_nav.report.page import COLOURS, UNKNOWN, Notice, Plot, Section, Table, axes, label, line, write_page

FORMAT_VERSION = 1
PAGE, DATA = "transfer.html", "transfer.json"
# Coverage in percent, from the paper's sections 2.2 and 2.4: on its training stomach, and on the others.
# With landmarks it gives one figure for all eight.
PUBLISHED = {
    (Algorithm.PPO, Task.VANILLA): ("96.67 ± 2.93", "58.48"),
    (Algorithm.SAC, Task.VANILLA): ("90.54 ± 3.75", "45.80 ± 10.65"),
    (Algorithm.DQN, Task.VANILLA): ("80.38 ± 6.01", "31.78 ± 9.22"),
    (Algorithm.PPO, Task.PAPER): (UNKNOWN, "97.3 ± 2.0"),
    (Algorithm.SAC, Task.PAPER): (UNKNOWN, "86.9"),
    (Algorithm.DQN, Task.PAPER): (UNKNOWN, "84.45"),
}
OUTCOME_NOTE = (
    "Success: 95 % within 50 s. Too slow: at least 90 % by the end. Left: under 90 % when the EPM went more than "
    "400 mm from the capsule. Of the rest, which ran their 200 s, trapped: under a third; incomplete: more."
)

Rows = list[dict[str, object]]


def _by_learner(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        guided = "with" if result.training.task == Task.PAPER else "without"
        groups[f"{result.training.algorithm.upper()} {guided} landmarks"].append(result)
    return groups


def _trials(runs: Sequence[Result], places: Sequence[str]) -> list[Trial]:
    return [trial for run in runs for place in places for trial in run.trials[place]]


def _percent(runs: Sequence[Result], places: Sequence[str]) -> np.ndarray:
    return 100 * np.array([trial.coverage for trial in _trials(runs, places)])


def tables(results: Sequence[Result]) -> list[Table]:
    unseen = [place for place in results[0].trials if place != HOME]
    coverage: Rows = []
    outcomes: Rows = []
    budget: Rows = []
    for name, runs in _by_learner(results).items():
        published = PUBLISHED[runs[0].training.algorithm, runs[0].training.task]
        home, away = (f"{p.mean():.1f} ± {p.std():.1f}" for p in (_percent(runs, [HOME]), _percent(runs, unseen)))
        coverage.append(
            {"Learner": name, "Home": home, "Paper's home": published[0], "Unseen": away, "Paper's": published[1]}
        )
        counts = Counter(trial.outcome for trial in _trials(runs, unseen))
        outcomes.append({"Learner": name} | {outcome.capitalize(): counts[outcome] for outcome in OUTCOMES})
        budget += [
            {
                "Learner": name,
                "Seed": run.training.seed,
                "Steps": f"{run.status.steps:,}",
                "Minutes": f"{run.status.minutes:.1f}",
                "CPU minutes": f"{run.status.cpu_minutes:.1f}",
            }
            for run in runs
        ]
    note = f"Mean ± SD over all trials, on the training stomach (home) and on {len(unseen)} unseen ones."
    return [
        Table("Coverage (%)", coverage, note, wide=True),
        Table("Trials on unseen stomachs", outcomes, OUTCOME_NOTE),
        Table("Training", budget, "The paper trains each for 3,000,000 steps."),
    ]


def verdict(results: Sequence[Result]) -> Notice:
    runs = _by_learner(results)["PPO with landmarks"]
    ours = _percent(runs, list(runs[0].trials)).mean()
    reached = ours >= 97.3 - 2.0
    text = f"PPO with landmarks sees {ours:.1f} % over all stomachs, where the paper reports 97.3 ± 2.0 %. "
    text += f"Here its recipe {'reaches' if reached else 'does not reach'} that figure."
    return Notice(text, "good" if reached else "warning")


def _heat_map(results: Sequence[Result]) -> Plot:
    groups, places = _by_learner(results), list(results[0].trials)
    trace = {
        "type": "heatmap",
        "x": [label(place) for place in places],
        "y": list(groups),
        "z": [[float(_percent(runs, [place]).mean()) for place in places] for runs in groups.values()],
        "zmin": 0,
        "zmax": 100,
        "colorscale": "Cividis",
        "texttemplate": "%{z:.0f}",
    }
    layout = {"xaxis": {"type": "category"}, "yaxis": {"autorange": "reversed"}}
    return Plot("Mean coverage (%) by stomach", [trace], layout, wide=True, height=400)


def _curves(results: Sequence[Result], title: str, column: int, factor: float) -> Plot:
    traces = []
    for (name, runs), colour in zip(_by_learner(results).items(), COLOURS, strict=False):
        for run in runs:
            rows = np.reshape(run.status.curve, (-1, 4))
            means = np.reshape([part.mean(0) for part in np.array_split(rows, 40) if len(part)], (-1, 4))
            trace = line(name, means[:, 0], factor * means[:, column], color=colour)
            traces.append(trace | {"legendgroup": name, "showlegend": run is runs[0]})
    return Plot(title, traces, axes("Steps", title), "Of the training episodes, with their exploration.", height=400)


def write_report(folder: Path, results: Sequence[Result]) -> None:
    runs = [
        {key: result.training.request[key] for key in ("task", "algorithm", "seed")}
        | {"trials": {place: [trial._asdict() for trial in trials] for place, trials in result.trials.items()}}
        for result in results
    ]
    (folder / DATA).write_text(json.dumps({"format_version": FORMAT_VERSION, "runs": runs}))
    curves = [_curves(results, "Return", 1, 1.0), _curves(results, "Coverage (%)", 2, 100.0)]
    sections = [Section("", [verdict(results), *tables(results), _heat_map(results)]), Section("Learning", curves)]
    write_page(folder / PAGE, "Transfer study", "Trained on one generated stomach, tried on others", sections)
