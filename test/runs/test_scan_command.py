import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("capsule-nav")


def run(folder, *arguments):
    return subprocess.run([COMMAND, *arguments], cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--planer", "auto"], "--planer"),
        (["--controller", "pdi"], "pdi"),
        (["--seed", "-1"], "--seed"),
        (["--policy", "absent.onnx"], "absent.onnx"),
        (["absent.stl"], "absent.stl"),
        (["--fault", "serial-loss@3"], "emulated"),
        (["--backend", "hardware", "any.stl"], "array.calibration"),
    ],
)
def test_refused_input_gets_one_line_and_leaves_nothing(tmp_path, arguments, cause):
    result = run(tmp_path, "scan", "--out", "run", *arguments)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert not any(tmp_path.iterdir())


def test_a_scan_writes_its_folder_and_a_refused_one_leaves_it_as_it_was(tmp_path):
    assert run(tmp_path, "scan", "--out", "run", "--seed", "2").returncode == 0
    before = {path.name: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")}
    frames = {"fundus-landmark.jpg", "antrum-landmark.jpg", "fundus-view.jpg", "body-view.jpg", "antrum-view.jpg"}
    assert before.keys() == {"report.html", "run.json", "stomach.stl", "trajectory.csv", *frames}
    assert before["report.html"].count(b'src="data:image/jpeg') == len(frames)
    (tmp_path / "rig.yaml").write_text("bench: {start_distance: 0.6}")
    result = run(tmp_path, "scan", "--out", "run", "--overwrite", "--rig", "rig.yaml")
    assert (result.returncode, "start_distance" in result.stderr) == (2, True)
    assert {path.name: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")} == before


def test_with_no_arguments_the_commands_are_listed(tmp_path):
    assert "benchmark" in run(tmp_path).stderr
