import json
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

import capsule_nav
from capsule_nav import InputError, PlugInError
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.api.problem import flyable_path
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.scan import ScanOptions

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = {"planner": "policy", "perception": False}


@pytest.fixture(scope="module")
def placed():
    return capsule_nav.generate_stomach(1)


def run_example(name, *arguments):
    runpy.run_path(EXAMPLES / f"{name}.py")["main"](*map(str, arguments))
    summary = folder.read_summary(arguments[0])
    assert (summary["status"], summary["limits_broken"]) == ("finished", [])
    return summary


def test_importing_the_package_loads_no_library():
    code = "import sys, capsule_nav; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert all(getattr(capsule_nav, name) for name in capsule_nav.__all__)


def test_plan_scan_and_score_agree(tmp_path, placed, capsys):
    placed.shape.mesh.export(file := tmp_path / "estomac é.stl")
    summary = run_example("scan_and_score", tmp_path / "run", file)
    said = capsys.readouterr().out
    planned, missed = (float(re.search(rf"{name}: ([\d.]+)", said)[1]) for name in ("Planned", "Missed"))
    assert summary["coverage"] > 0.95
    assert planned == pytest.approx(100 * summary["coverage"], abs=1.0)
    assert missed == pytest.approx(60_000 * (1 - summary["coverage"] - summary["unreachable_share"]), abs=10)
    assert (summary["user_parts"], summary["configuration"]["loop"]["latency"]) == ({}, 0.04)


@pytest.mark.parametrize(
    ("role", "name"), [("planner", "GreedyPlanner"), ("controller", "CancellingPd"), ("policy", "NearestGoal")]
)
def test_the_examples_own_part_flies_and_is_named(tmp_path, role, name):
    summary = run_example(f"own_{role}", tmp_path)
    assert summary["coverage"] > 0.85
    assert (summary[role], summary["user_parts"], summary["replans"]) == ("user", {role: name}, 0)
    assert name in (tmp_path / "report.html").read_text()
    assert folder.read_job(tmp_path).options.seed == 0


def test_the_example_planner_keeps_to_a_tether(rig):
    greedy = runpy.run_path(EXAMPLES / "own_planner.py")["GreedyPlanner"]()
    tethered = capsule_nav.generate_stomach(1, rig.changed({"tether": {"length": 0.2}}))
    plan = capsule_nav.plan(tethered, planner=greedy, perception=False)
    assert np.abs(plan.poses[:, 3] - plan.poses[0, 3]).max() < tethered.rig.tether.twist_limit
    assert plan.coverage > 0.5


def failing(*_):
    raise ZeroDivisionError("oops")


@pytest.mark.parametrize(
    ("role", "part", "cause"),
    [
        ("planner", {"plan": lambda problem: problem.points}, r"shape \(n, 5\), not \(4000, 3\)"),
        ("controller", {"correction": lambda errors, free: [0, 0, np.nan]}, "returned nan"),
        ("controller", {"correction": failing}, "raised ZeroDivisionError"),
        ("policy", {"act": lambda observations, memory: observations[:, :5]}, "must return a pair"),
    ],
)
def test_a_failing_part_is_an_error_and_the_runs_fault(tmp_path, placed, role, part, cause):
    with pytest.raises(PlugInError, match=f"^the {role} .*{cause}"):
        capsule_nav.scan(placed, tmp_path, **QUICK | {role: SimpleNamespace(**part)})
    assert json.loads((tmp_path / "run.json").read_text())["fault"] == f"{role}-invalid"


def test_a_wild_controller_cannot_take_the_arm_past_a_limit(tmp_path, placed):
    rng = np.random.default_rng(0)
    wild = SimpleNamespace(correction=lambda errors, free: 1e3 * np.array([1.0, rng.normal(), -1.0]))
    run = capsule_nav.scan(placed, tmp_path, controller=wild, **QUICK)
    assert (run.status, run.limits_broken) == ("fault", [])


def test_ctrl_c_in_a_part_completes_the_folder_and_reaches_the_caller(tmp_path, placed):
    stuck = SimpleNamespace(plan=lambda problem: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        capsule_nav.scan(placed, tmp_path, planner=stuck, perception=False)
    assert (tmp_path / "report.html").exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_poses_that_cannot_be_flown_are_named(rig):
    ring = trimesh.creation.torus(0.06, 0.025).apply_translation(np.add(rig.bench.stomach_position, [0, 0, 0.025]))
    scene = ScanJob(rig, Stomach.from_mesh(ring.vertices, ring.faces), ScanOptions(), "").scene
    yaw = scene.limits.yaw_middle
    start, far_end = (np.array([*np.add(ring.centroid, [0, side, 0]), yaw, 0.0]) for side in (-0.06, 0.06))
    for poses, cause in [
        ([start, far_end], "through the wall on its way to pose 1"),
        ([start * (1e3, 1e3, 1e3, 1, 1)], "pose 0 outside the stomach"),
        ([[*start[:4], 45.0]], "pose 0 a pitch of 45"),
        ([[*start[:3], yaw + 20, 0.0]], "pose 0 a yaw"),
    ]:
        with pytest.raises(PlugInError, match=cause):
            flyable_path(scene, start, np.array(poses))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"planer": "auto"}, "unknown option 'planer'"),
        ({"controller": "pdi"}, "'pid'.*not 'pdi'"),
        ({"controller": failing}, "a method 'correction'"),
        ({"planner": "optimizer", "policy": "mine.onnx"}, "use a policy"),
        ({"policy": Path("absent.onnx")}, "absent.onnx"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_refused_option_leaves_nothing(tmp_path, placed, options, cause):
    with pytest.raises(InputError, match=cause):
        capsule_nav.scan(placed, tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())
