"""Real Ray nodes on loopback."""

import csv
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

pytest.importorskip("ray")

import psutil  # comes with Ray
from typer.testing import CliRunner

import capsule_nav
from capsule_nav.benchmark.jobs import Failure
from capsule_nav.benchmark.parcels import packed, unpack, work_apart
from capsule_nav.benchmark.runs import Run
from capsule_nav.benchmark.stomachs import StomachFile
from capsule_nav.benchmark.variants import load_cases
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.settings.rig import load_rig
from capsule_nav.settings.scan import PlannerName

PACKAGE = Path(capsule_nav.__file__).parent
PATIENCE = 900  # only a bound on hanging: a first scan compiles


class Node(NamedTuple):
    address: str
    folder: Path
    process: subprocess.Popen

    def kill(self):
        family = psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.stdin.close()
        self.process.wait(PATIENCE)

    def hosts(self):
        """At either end of every socket that its processes have open."""
        found = set()
        for member in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found |= {end.ip for link in member.net_connections() for end in (link.laddr, link.raddr) if end}
        return {host.removeprefix("::ffff:") for host in found}


@contextmanager
def node(*head, **environment):
    with TemporaryDirectory(prefix="ray", dir="/tmp") as folder:  # the path of a Unix socket must be short
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), folder, *head]
        environment = os.environ | environment | {"TMPDIR": folder}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
            started = Node(process.stdout.readline().decode().strip(), Path(folder), process)
            try:
                assert started.address.startswith("127.0.0.1:")
                yield started
            finally:
                started.kill()


@pytest.fixture(scope="module")
def head():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        with node() as started:
            yield started


@contextmanager
def command(cluster, *arguments):
    line = [sys.executable, "-c", "from capsule_nav.cli import main; main()", *arguments, "--ray", cluster.address]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    printed = process.communicate(timeout=PATIENCE)[0]
    return process.returncode, printed


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_benchmark_that_loses_a_node_midway_gives_the_local_results(head, ball, tmp_path):
    inputs, out = tmp_path / "inputs", tmp_path / "out"
    inputs.mkdir()
    ball(0.036).mesh.export(inputs / "é ball.stl")
    (inputs / "ü empty.stl").touch()
    (inputs / "rig.yaml").write_text("loop: {critics: adp.yaml}")
    for name in "adp.yaml", "policy.onnx":
        shutil.copy(PACKAGE / "models" / name, inputs)
    rig, policy = load_rig(inputs / "rig.yaml"), inputs / "policy.onnx"
    (case,) = load_cases(rig, ["nominal"], planners=[PlannerName.POLICY], perception=False, policy=policy)
    local = [Run(case, StomachFile(inputs / "é ball.stl"), seed, tmp_path / "local") for seed in (0, 1)]
    for run in local:
        run.work(Path)

    options = "--seeds=0-1", "--planner=policy", "--no-perception", "--rig", inputs / "rig.yaml", "--policy", policy
    with node(head.address) as second, command(head, "benchmark", inputs, "--out", out, *options) as benchmark:
        while not list(second.folder.glob("capsule-nav-*/*/é ball.stl")):
            assert benchmark.poll() is None, finished(benchmark)
            time.sleep(0.02)
        assert head.hosts() == second.hosts() == {"127.0.0.1"}
        for name in "é ball.stl", "adp.yaml", "policy.onnx":  # the other node can have them only from the command
            (inputs / name).unlink()
        second.kill()
        status, printed = finished(benchmark)

    assert status == 2 and f"{inputs / 'ü empty.stl'}: the file is empty" in printed
    rows = table(out / "runs.csv")
    assert [row["status"] for row in rows] == ["finished", "finished", "refused", "refused"]
    for run, row in zip(local, rows, strict=False):
        ours, theirs = packed(run.path), packed(out / row["folder"])
        assert ours["trajectory.csv"] == theirs["trajectory.csv"]
        ours, theirs = (json.loads(files["run.json"]) for files in (ours, theirs))
        assert {key for key in ours if ours[key] != theirs[key]} <= {"planning_seconds", "longest_replan_seconds"}


def test_a_sweep_trains_the_policies_that_a_local_training_does(head, tmp_path):
    pytest.importorskip("sb3_contrib")
    tiny = "{steps: 64, stomachs: 1, environments: 4, layers: [8], settings: {n_steps: 8, batch_size: 32%s}}"
    (tmp_path / "tiny.yaml").write_text(tiny % "")
    (tmp_path / "wrong.yaml").write_text(tiny % ", no_such_setting: 1")
    train, out = ["train", "policy", f"--recipe={tmp_path / 'tiny.yaml'}"], tmp_path / "sweep"
    with command(head, *train, "--recipe", tmp_path / "wrong.yaml", "--seeds=3", "--out", out) as sweep:
        CliRunner().invoke(app, [*train, "--seed=3", f"--out={tmp_path / 'local'}"], catch_exceptions=False)
        status, printed = finished(sweep)
    assert status == 2 and "no_such_setting" in printed
    good, bad = table(out / "sweep.csv")
    assert (good["status"], good["steps"], bad["status"]) == ("finished", "64", "refused")
    assert (out / good["policy"]).read_bytes() == (tmp_path / "local/policy.onnx").read_bytes()


def test_a_worker_with_other_source_is_refused(head, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "capsule_nav", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "capsule_nav/errors.py").open("a") as file:
        file.write("# edited\n")
    code = "from capsule_nav.benchmark.dispatch import Workers; from types import SimpleNamespace; import pathlib; "
    code += f"next(Workers(ray={head.address!r}).run([SimpleNamespace(path=pathlib.Path('none'), inputs=[])]))"
    # Ray hands its workers the command's working folder, but not its PYTHONPATH.
    (empty := tmp_path / "empty").mkdir()
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", code], cwd=empty, env=environment, capture_output=True, text=True)
    assert f"InputError: the Ray node {socket.gethostname()} has another version" in ended.stderr


class Tidying(NamedTuple):
    path: Path
    inputs: list

    def work(self, here):
        (here(self.path) / "old").rename(here(self.path) / "new")
        raise InputError(f"{here(self.inputs[0])}: is {here(self.inputs[0]).read_text()}")


def test_a_jobs_folder_goes_to_the_worker_and_only_the_changes_come_back(tmp_path, monkeypatch):
    job = Tidying(tmp_path, [Path("mine/a.stl")])
    monkeypatch.setattr("pickle.loads", lambda _: job)  # a test module cannot be imported by name
    unpack(tmp_path, {"old": b"1", "kept/file": b"2"})
    result, changes = work_apart(b"", packed(tmp_path), [b"bad"])
    assert (result, changes) == (Failure("refused", "mine/a.stl: is bad"), {"old": None, "new": b"1"})
    unpack(tmp_path, changes)
    assert packed(tmp_path) == {"new": b"1", "kept/file": b"2"}


def test_an_address_without_a_cluster_is_refused(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address, cause in ((f"127.0.0.1:{unheard.getsockname()[1]}", "no Ray cluster"), ("6379", "HOST:PORT")):
            with pytest.raises(InputError, match=cause):
                line = ["benchmark", "--generated=1", f"--out={tmp_path}", "--ray", address]
                CliRunner().invoke(app, line, catch_exceptions=False)
