"""Bags and the real nodes: one that a killed recorder left, and that one played back."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import typer
from mcap.reader import make_reader

from capsule_nav.bags import topics
from capsule_nav.bags.opening import Choices, RecordedScan
from capsule_nav.bags.replay import replay
from capsule_nav.bags.views import bag_views
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.nodes.launching import REPLAY_ARGUMENTS, replay_arguments
from capsule_nav.nodes.table import graph_for
from capsule_nav.runs import folder
from capsule_nav.runs.trajectory import Trajectory

COMMAND = [sys.executable, "-c", "from capsule_nav.cli import main; main()"]
PATIENCE = 900  # a first run compiles


def rows(run):
    return (run / folder.TRAJECTORY).read_text().splitlines()


def replayed(bag, out, **choices):
    with RecordedScan(bag, Choices(**choices)) as scan:
        replay(scan, out)
    return out


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A scan with the camera, whose recorder is killed after two seconds of flight."""
    pytest.importorskip("rclpy")
    out, deadline = tmp_path_factory.mktemp("killed") / "scan é 1", time.monotonic() + PATIENCE
    with subprocess.Popen([*COMMAND, "scan", "--ros", "--planner", "policy", "--out", out]) as scan:
        try:
            while not ((out / folder.TRAJECTORY).exists() and len(rows(out)) > 200):
                assert scan.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            for child in Path(f"/proc/{scan.pid}/task/{scan.pid}/children").read_text().split():
                with suppress(OSError):
                    if Path(f"/proc/{child}/comm").read_text().strip() == "recorder":
                        os.kill(int(child), signal.SIGKILL)
            assert scan.wait(PATIENCE) == 3
        finally:
            scan.kill()
    return out


def test_a_killed_recorder_loses_under_a_second_and_its_bag_is_made_whole(killed):
    with (killed / folder.BAG / "bag.mcap").open("rb") as file:
        messages = make_reader(file, validate_crcs=True).iter_messages([topics.FIELD.full_name])
        end = max(message.log_time for _, _, message in messages) / 1e9 - 10
    summary = folder.read_summary(killed)
    assert (summary["status"], summary["fault"]) == ("fault", "recorder-died") and summary["coverage"] > 0
    assert end > summary["duration"] - 1.0
    assert (killed / folder.BAG / "metadata.yaml").exists()


@pytest.mark.parametrize("images", [True, False])
def test_a_replay_repeats_the_live_estimates_to_the_last_digit(killed, tmp_path, images):
    again = replayed(killed, tmp_path, images=images, truth=True)
    assert rows(again)[:95] == rows(killed)[:95]
    assert folder.read_summary(again)["landmarks"].keys() == {"fundus", "antrum"}
    assert (again / "frames").exists() == images


def test_the_live_nodes_give_what_the_offline_replay_gives(killed, tmp_path):
    words = replay_arguments({"bag": str(killed), "out": str(tmp_path / "rejoué 1"), "real_time": "false"})
    subprocess.run([*COMMAND, *words], check=True, timeout=PATIENCE)
    offline = replayed(killed, tmp_path / "offline")
    np.testing.assert_allclose(
        *(Trajectory.read(run / folder.TRAJECTORY).position for run in (tmp_path / "rejoué 1", offline)), atol=2e-6
    )
    assert folder.read_summary(tmp_path / "rejoué 1")["status"] == "interrupted"


def test_a_bag_gives_views_from_where_the_capsule_was(killed, rig):
    views, flight = list(bag_views(killed)), Trajectory.read(killed / folder.TRAJECTORY)
    assert len(views) > 20
    lens = flight.position + rig.capsule.half_length * flight.heading
    for view in views:
        assert np.linalg.norm(view.lens.position - lens[np.abs(flight.time - view.time).argmin()]) < 0.003


def test_a_replay_has_nothing_that_could_command_an_arm():
    graph = graph_for("replay")
    assert graph.keys() == {"player", "localization", "perception", "recorder"}
    used = {topic for node in graph.values() for topic in (*node.publishes, *node.subscribes)}
    assert not used & {topics.COMMAND, topics.WANTED, topics.TWIST, topics.SENT}
    assert "network" not in REPLAY_ARGUMENTS


def test_every_launch_argument_is_an_option_of_the_command():
    values = dict.fromkeys(REPLAY_ARGUMENTS, "x") | {"remap": "a:=b,c:=d", "bag": "-my bag", "images": "false"}
    words = replay_arguments(values | dict.fromkeys(("real_time", "rviz", "overwrite"), "true"))
    options = typer.main.get_command(app).commands["replay"].make_context("replay", words[1:]).params
    assert (str(options["bag"]), list(options["remap"]), options["images"]) == ("-my bag", ["a:=b", "c:=d"], False)
    assert all(options[name] for name in ("ros", "real_time", "rviz", "overwrite", "rig", "stomach"))
    with pytest.raises(InputError, match="bag:=PATH"):
        replay_arguments({})
