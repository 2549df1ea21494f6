import json

import pytest
from typer.testing import CliRunner

from capsule_nav.cli import app
from capsule_nav.errors import InputError

MARKUP = "[red]<img src=x onerror=alert(1)>:smile:"
SCORED = {"status": "finished", "coverage": 0.9876, "t97": 21.5, "coverage_by_second": [0.1, 0.9876], "seed": 1}


def run(path, **entries):
    path.mkdir()
    summary = {"format_version": 1, "stomach": "A stomach", "configuration": {}} | SCORED | entries
    (path / "run.json").write_text(json.dumps(summary))
    return path


def compare(*words):
    return CliRunner().invoke(app, ["compare", *map(str, words)], catch_exceptions=False).stdout


def test_runs_stand_side_by_side_with_what_differs(tmp_path):
    other = run(tmp_path / "b", coverage=0.5, t97=None, configuration={"medium": "air"}, capsule_columns="estimate")
    text = compare(run(tmp_path / "a"), other, run(tmp_path / "c", status="interrupted", coverage=None, t97=None))
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert {"Seen (%) 98.76 50.00 –", "T97 (s) 21.5 never –", "medium water air water"} <= set(rows)
    assert "seed" not in text
    assert "some on its estimate" in text
    assert f"Not scored: {tmp_path / 'c'}" in text


def test_names_stay_text(tmp_path):
    text = compare(run(tmp_path / MARKUP, stomach="\x1b[2J"), run(tmp_path / "b"), "--out", tmp_path / "page.html")
    assert MARKUP in text
    assert "\x1b" not in text
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "\\u003cimg src=x" not in page


def test_bad_input_is_refused_and_no_file_is_replaced(tmp_path):
    good = run(tmp_path / "a")
    for words, cause in [
        ([good, tmp_path], "no run folder"),
        ([run(tmp_path / "b", coverage="most")], "damaged"),
        ([good, "--out", good / "run.json"], "already exists"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(*words)
