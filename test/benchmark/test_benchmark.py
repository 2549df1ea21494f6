import csv
import json
import math
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from pydantic_core import to_json

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.benchmark.claim import claimed
from capsule_nav.benchmark.fingerprints import text_hash
from capsule_nav.benchmark.output import write_output
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.stomachs import Generated, stomach_files
from capsule_nav.benchmark.store import Results
from capsule_nav.benchmark.tables import overview, run_row, summary_row, write_csv
from capsule_nav.benchmark.variants import load_cases
from capsule_nav.benchmark.workers import in_workers
from capsule_nav.cli.cohort_options import parse_seeds
from capsule_nav.errors import InputError
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.scan import ControllerName, PlannerName, ScanOptions

AWKWARD_NAME = "=1+1 <img src=x> é.stl"
PATIENCE = 900  # only a bound on hanging: a first scan compiles


def start(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_benchmark_passes_a_bad_file_and_resumes_after_ctrl_c(tmp_path, rig):
    stomachs, out = tmp_path / "stomachs", tmp_path / "out"
    stomachs.mkdir()
    (stomachs / "0 empty.stl").touch()
    (stomachs / "manifest.csv").write_text("no stomach")
    generate_stomach(3, rig).mesh.export(stomachs / AWKWARD_NAME)
    command = "from capsule_nav.cli import main; main()", "benchmark", stomachs, "--out", out, "--seeds=0-1", "--jobs=1"
    command += ("--no-perception",)

    first = start(*command)
    while first.poll() is None and not list(out.glob("runs/*/*/seed-1/trajectory.csv")):
        time.sleep(0.02)
    os.killpg(first.pid, signal.SIGINT)
    errors = first.communicate(timeout=PATIENCE)[1]
    assert first.returncode == 130 and "Traceback" not in errors
    assert "still to do" in (out / "benchmark.html").read_text("utf-8")
    (done,) = out.glob("runs/*/*/seed-0/trajectory.csv")
    written = done.stat().st_mtime_ns

    second = start(*command)
    printed, errors = second.communicate(timeout=PATIENCE)
    assert second.returncode == 2 and errors.count("the file is empty") == 1
    assert done.stat().st_mtime_ns == written
    rows, (summary,) = table(out / "runs.csv"), table(out / "summary.csv")
    assert [row["status"] for row in rows] == ["refused", "refused", "finished", "finished"]
    assert rows[2]["stomach"] == f"'{AWKWARD_NAME}"
    coverages = [100 * json.loads((out / row["folder"] / "run.json").read_text())["coverage"] for row in rows[2:]]
    assert float(summary["coverage_percent_mean"]) == pytest.approx(sum(coverages) / 2, abs=1e-3)
    assert (summary["runs"], summary["refused"]) == ("2", "2") and f"({min(coverages):.2f})" in printed
    page = (out / "benchmark.html").read_text("utf-8")
    assert "<img src=x>" not in page and "&lt;img src=x&gt;" in page and "still to do" not in page
    assert not list(out.rglob("report.html"))
    folder.rebuild(done.parent)
    assert (done.parent / "report.html").is_file()


def test_workers_last_and_the_task_of_one_that_dies_is_tried_again(tmp_path):
    pid, death = "__import__('os').getpid()", "__import__('os')._exit(1)"
    first_death = f"(file := open({str(tmp_path / 'tried')!r}, 'ab', 0)).write(b'.') < file.tell() or {death}"
    answers = [answer for _, answer in in_workers(eval, [pid, pid, death, first_death, "6 * 7"], 1, 2, "died")]
    assert answers[0] == answers[1] != os.getpid() and answers[2:] == [42, "died", True]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(stop):
    task = "print(flush=True) or __import__('time').sleep(600)"
    work = f"list(in_workers(eval, [{task!r}] * 2, 2, 1, None))"
    parent = start(f"from capsule_nav.benchmark.workers import in_workers; {work}")
    assert parent.stdout.readline() == parent.stdout.readline() == "\n"
    parent.send_signal(stop)
    parent.communicate(timeout=60)  # the workers hold these pipes open for as long as they live
    assert parent.returncode != 0


def test_results_of_different_settings_are_not_mixed(tmp_path, rig):
    file, out, stomach = tmp_path / "a.stl", tmp_path / "out", generate_stomach(3, rig)
    file.write_text("one")

    def results(settings=rig, variant="nominal", volume=None):
        (case,), (source,) = load_cases(settings, [variant]), stomach_files(tmp_path, None, None, volume)
        return Results(out, [Run(case, source, 0, out)])

    first = results()
    (run,) = first.pending
    folder.create(run.path, ScanJob(rig, stomach, ScanOptions(), ""))
    assert results().pending  # as after a kill
    first.add(run, Outcome.read(run))
    assert not results().pending and results(variant="air").pending
    with pytest.raises(InputError, match="different variant nominal"):
        results(rig.changed({"loop": {"latency": 0.04}}))
    with pytest.raises(InputError, match=r"different stomach a\.stl"):
        results(volume=1e-3)
    file.write_text("two")
    with pytest.raises(InputError, match=r"different stomach a\.stl"):
        results()


def test_an_earlier_releases_runs_are_kept_only_on_request(tmp_path, rig, stomach):
    (case,) = load_cases(rig, ["nominal"])
    run = Run(case, Generated(2), 0, tmp_path)
    folder.create(run.path, ScanJob(rig, stomach, ScanOptions(), ""))
    summary = json.loads((run.path / "run.json").read_text())
    del summary["configuration"]["joystick"]  # as if the rig had gained these settings since
    (run.path / "run.json").write_text(json.dumps(summary))
    variant = text_hash(["fast", "(True, None)", to_json(summary["configuration"]).decode()])
    basis = {"version of capsule_nav": "old", "stomach generated-2": "generated-2", "variant nominal": variant}
    (run.path / "basis.json").write_text(json.dumps(basis))
    with pytest.raises(InputError, match=r"different version of capsule_nav.*--mix-versions"):
        Results(tmp_path, [run])
    kept = Results(tmp_path, [run], mix_versions=True)
    assert not kept.pending and kept.by_other_versions == {run}


def test_no_name_becomes_a_formula_whatever_the_spreadsheet_splits_at(tmp_path):
    names = ["=1+1.stl", " @a.stl", "-a.stl", "a;=1+1.stl", 'a;"+1.stl', "a\n=1.stl", "a\t=1.stl"]
    write_csv(tmp_path / "t.csv", [{"name": name, "number": -1.5} for name in [*names, "a-b é.stl"]])
    *guarded, plain = table(tmp_path / "t.csv")
    assert plain == {"name": "a-b é.stl", "number": "-1.5"}
    assert [row["name"].replace("'", "") for row in guarded] == names
    cells = re.split(r"[;\t\n]", "\n".join(row["name"] for row in guarded))
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)


def test_a_folder_that_is_someone_elses_or_in_use_is_refused(tmp_path):
    ours = tmp_path / "ours"
    with claimed(ours, "benchmark"), pytest.raises(InputError, match="in use"), claimed(ours, "benchmark"):
        pass
    with pytest.raises(InputError, match="not empty"), claimed(tmp_path, "benchmark"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["ours"]


def test_a_run_that_never_reaches_97_percent_is_a_failure_and_not_a_gap(tmp_path, rig):
    (case,) = load_cases(rig, ["nominal"])
    good = Outcome("finished", "", {"coverage": 0.99, "t97": 20.0, "tracking_mse": 2e-6})
    outcomes = [good, good, good, Outcome("fault", "", {"coverage": 0.5, "t97": None}), Outcome("crashed")]
    rows = [
        run_row(Run(case, Generated(n), 0, tmp_path), each) for n, each in enumerate([*outcomes, Outcome("refused")])
    ]
    summary = summary_row(case, rows)
    assert [summary[name] for name in ("runs", "refused", "crashes", "faults", "t97_failures")] == [5, 1, 1, 1, 2]
    assert [summary[f"t97_s_{name}"] for name in ("mean", "median", "worst")] == [math.inf, 20.0, math.inf]
    assert summary["coverage_percent_mean"] == pytest.approx(69.4) and summary["coverage_percent_worst"] == 0
    assert summary["tracking_mse_cm2_mean"] == pytest.approx(0.02)
    assert summary["short_without_alert"] == 2 and summary["coverage_percent_worst_run"] == "generated-4, seed 0"
    assert overview(summary)["T97 (s)"] == "2 failed"


def test_a_benchmark_in_which_nothing_flew_still_says_why(tmp_path, rig):
    results = Results(tmp_path, [Run(case, Generated(0), 0, tmp_path) for case in load_cases(rig, ["controllers"])])
    for run in results.pending:
        results.add(run, Outcome("crashed", "out of memory"))
    write_output(tmp_path, results)
    assert "out of memory" in (tmp_path / "benchmark.html").read_text("utf-8")


def test_the_shipped_variants_cross_with_planners_and_controllers(rig):
    cases = load_cases(rig, ["all"])
    assert {case.planner for case in cases} == set(PlannerName)
    assert [case.controller for case in cases if case.variant == "paper-noise"] == list(ControllerName)
    adp, pid = load_cases(rig, ["paper-noise"], controllers=[ControllerName.ADP, ControllerName.PID])
    assert (adp.profile, adp.rig.disturbances.field) == ("gentle", 0.02)
    assert (adp.paper, pid.paper) == ({"tracking_mse_cm2": 0.04}, {})


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ("other: {}", "unknown variant 'mine'"),
        ("../mine: {}", "pattern"),
        ("mine: {controler: pid}", "did you mean 'controllers'"),
        ("mine: {controllers: [lqr]}", "lqr"),
        ("mine: {rig: {loop: {latency: 9}}}", "variant mine: loop.latency"),
        ("mine: {paper: {speed: 1}}", "unknown column 'speed'"),
    ],
)
def test_a_bad_variant_is_refused_with_its_cause(tmp_path, rig, variant, cause):
    (tmp_path / "mine.yaml").write_text(f"format_version: 1\nvariants:\n  {variant}\n")
    with pytest.raises(InputError, match=cause):
        load_cases(rig, ["mine"], tmp_path / "mine.yaml")


def test_seeds():
    assert parse_seeds("5-7, 0,6") == [0, 5, 6, 7]
    for text in "", "4-0", "-1", "a", "0-999999999":
        with pytest.raises(InputError, match="--seeds"):
            parse_seeds(text)
