"""One scan as nodes, in Gazebo where that is installed, with a listener in rviz2's place."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from capsule_nav.arm.description import robot_description
from capsule_nav.bags import topics
from capsule_nav.bags.readers import JOINT_NAMES
from capsule_nav.errors import InputError
from capsule_nav.nodes.live_coverage import LiveCoverage
from capsule_nav.nodes.network import on_loopback
from capsule_nav.nodes.table import graph_for
from capsule_nav.nodes.viewer import LAYOUT, PROGRAMS, check_viewer, viewer_arguments
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import Percept, Placement, Registration
from capsule_nav.sim.gazebo.install import is_installed
from capsule_nav.sim.twin import Twin

MANAGER = yaml.safe_load(LAYOUT.read_text())["Visualization Manager"]
DISPLAYS = {display["Name"]: display for display in MANAGER["Displays"] if "Topic" in display}


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    pytest.importorskip("rclpy")
    root = tmp_path_factory.mktemp("watched")
    with on_loopback():
        environment = os.environ | {"ROS_DOMAIN_ID": "57"}
        listen = [sys.executable, Path(__file__).with_name("rviz_listener.py"), root / "heard.json"]
        command = [sys.executable, "-c", "from capsule_nav.cli import main; main()", "scan", "--out", root / "run"]
        options = ["--seed", "2", "--ros", "--backend", "gazebo" if is_installed() else "twin"]
        with subprocess.Popen(listen, stdin=subprocess.PIPE, env=environment):
            subprocess.run([*command, *options], env=environment, check=True, timeout=1800)
    return SimpleNamespace(
        summary=folder.read_summary(root / "run"), heard=json.loads((root / "heard.json").read_text())
    )


@pytest.mark.skipif(not is_installed(), reason="no Gazebo: make install-gazebo")
def test_the_nodes_scan_a_stomach_in_gazebo(scan, stomach):
    summary = scan.summary
    assert (summary["backend"], summary["status"], summary["limits_broken"]) == ("gazebo", "finished", [])
    assert summary["coverage"] >= 0.98
    assert summary["t97"] <= 25
    for name in ("fundus", "antrum"):
        assert np.linalg.norm(summary["landmarks"][name] - getattr(stomach, name)) < 0.02


def test_every_display_gets_messages_in_a_frame_that_rviz_can_place(scan, rig):
    links = {link.get("name") for link in ElementTree.fromstring(robot_description(rig)).iter("link")}
    assert scan.heard.keys() == DISPLAYS.keys()
    for name, heard in scan.heard.items():
        # Latched markers outlive tf's memory, so only the fixed frame will do for them.
        allowed = links if name == "Camera" else {MANAGER["Global Options"]["Fixed Frame"]}
        assert heard["frames"] and set(heard["frames"]) <= allowed & links, name


def test_the_view_shows_the_scan(scan):
    assert scan.heard["Coverage"]["seen"] == pytest.approx(scan.summary["coverage"], abs=0.02)
    assert scan.heard["Flown path"]["points"] > 100
    assert scan.heard["Camera"]["mean"] > 10
    state, *labels = scan.heard["State"]["texts"]
    assert "% seen" in state
    assert sorted(labels) == ["antrum", "fundus"]


@pytest.mark.parametrize("backend", ["twin", "gazebo", "emulated", "hardware", "replay"])
def test_every_back_end_publishes_what_the_view_needs(backend):
    published = {topic.full_name for node in graph_for(backend).values() for topic in node.publishes}
    assert {display["Topic"]["Value"] for display in DISPLAYS.values()} | {topics.JOINTS.full_name} <= published


@pytest.mark.parametrize("program", PROGRAMS)
def test_ros_reads_the_viewers_arguments_as_meant(rig, tmp_path, program):
    pytest.importorskip("rclpy")
    code = """
import json, rclpy
rclpy.init()
node = rclpy.create_node("viewer", automatically_declare_parameters_from_overrides=True)
values = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
print(json.dumps(values | {name: node.resolve_topic_name(name) for name in ("joint_states", "/tf", "/clock")}))
"""
    words = viewer_arguments(tmp_path, rig, "/capsule_nav_2", sim_time=True)[program]
    with on_loopback():
        environment = os.environ | {"ROS_DOMAIN_ID": "58"}
        read = json.loads(subprocess.check_output([sys.executable, "-c", code, *words], env=environment))
    assert read["use_sim_time"] is True
    for name in ("joint_states", "/tf", "/clock"):
        assert read[name] == f"/capsule_nav_2/{name.lstrip('/')}"
    if program == "robot_state_publisher":
        moving = ElementTree.fromstring(read["robot_description"]).findall("joint[@type='revolute']")
        assert [joint.get("name") for joint in moving] == JOINT_NAMES


def test_the_layout_follows_a_second_scan_to_its_namespace(rig, tmp_path):
    arguments = viewer_arguments(tmp_path, rig, "/capsule_nav_2", sim_time=True)
    displays = yaml.safe_load(Path(arguments["rviz2"][1]).read_text())["Visualization Manager"]["Displays"]
    names = [display[key]["Value"] for display in displays for key in display if key.endswith("Topic")]
    assert "/capsule_nav_2/robot_description" in names
    assert all(name.startswith("/capsule_nav_2/") for name in names)


def test_without_rviz_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"apt install .*ros-jazzy-rviz2"):
        check_viewer()


def test_live_coverage_moves_with_the_registration_and_skips_blind_times(rig, ball):
    stomach, shift = ball(0.04), np.array([0.03, 0.0, 0.0])
    job = ScanJob(rig, stomach, ScanOptions(), "")
    coverage, arm = LiveCoverage(job), Twin(rig, job.wall, 0).at_rest().arm[-1]

    def hover(start, heading, registration, trouble=None, sigma=0.0):
        for time in start + np.arange(25) / 50:
            pose = SimpleNamespace(time=time, position=stomach.mesh.centroid + shift, heading=np.array(heading))
            pose.lost, pose.covariance = False, sigma**2 * np.eye(6)
            percept = Percept(time, trouble, {}, registration)
            coverage.add(SimpleNamespace(capsule=pose, arm=[arm], reference=True, percept=percept))
        coverage.update()
        return coverage.points.positions[coverage.seen] - stomach.mesh.centroid - shift

    assert not len(hover(0.0, (1, 0, 0), Registration(0, Placement(), 0.1)))  # the lens is outside the planned wall
    found = Registration(1, Placement(shift=shift), 0.1)
    hover(0.5, (1, 0, 0), found)
    ahead = hover(1.0, (0, 1, 0), found, "dark")
    assert len(ahead) > 100 and ahead[:, 0].min() > 0.03
    assert hover(1.5, (0, 1, 0), found)[:, 1].max() > 0.039
    hover(2.0, (0, 0, 1), found, sigma=0.02)
    assert hover(2.5, (-1, 0, 0), found)[:, 2].max() < 0.03  # the top, at 0.04, was only seen in doubt
