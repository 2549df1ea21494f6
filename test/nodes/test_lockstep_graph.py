"""The nodes on real rclpy, in simulated time: the flight, the bag, the operator, and every way in which a scan ends."""

import json
import os
import signal
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import make_reader

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.bags import readers, topics
from capsule_nav.nodes.rehearsal import SKETCH
from capsule_nav.nodes.table import UNBAGGED, graph_for
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.scan import ScanOptions

GRAPH = graph_for("twin")
LOOPBACK = "0100007F"  # 127.0.0.1, as /proc writes it
QUICK = ("--ros", "--planner", "policy", "--no-perception")


def bound_addresses(pid):
    held = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [table for kind in ("udp", "tcp") for table in Path(f"/proc/{pid}/net").glob(f"{kind}*")]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in held}


def assert_kept_what_it_flew(scan):
    assert folder.read_summary(scan.out)["coverage"] > 0
    assert scan.bag_counts()[topics.TRUTH.full_name] >= len(scan.flight().time) > 3


@pytest.fixture(scope="module")
def scans(running, tmp_path_factory):
    """A whole scan with the default options. Beside it flies a twin of it, until Ctrl-C."""
    root = tmp_path_factory.mktemp("scans")
    with running(root / "whole", "--ros") as whole, running(root / "beside", "--ros", "--real-time") as beside:
        whole.fly_for(0.1)
        sockets = {name: bound_addresses(node) for name, node in whole.nodes.items()}
        beside.fly_for(2.0)
        os.killpg(beside.process.pid, signal.SIGINT)
        yield SimpleNamespace(whole=whole, beside=beside, sockets=sockets, endings=(whole.ending(), beside.ending()))


def test_the_nodes_scan_the_wall_and_find_the_landmarks(scans):
    assert scans.endings[0] == (0, "finished", None)
    summary = folder.read_summary(scans.whole.out)
    assert summary["coverage"] > 0.98
    markers = scans.whole.bagged(topics.LANDMARKS)[-1].markers
    shown = {each.ns: [each.pose.position.x, each.pose.position.y, each.pose.position.z] for each in markers}
    assert shown.keys() == {"fundus", "antrum"}
    np.testing.assert_allclose([summary["landmarks"][name] for name in shown], list(shown.values()), atol=0.002)


def test_the_nodes_lift_off_as_one_process_does(scans, rig):
    """Later, the rounding in the messages and the JPEG frames change the plan."""
    job = ScanJob(rig, generate_stomach(0, rig), ScanOptions(), "")
    steps = list(islice(fly(job, planner=job.planner(first_pass=partial(job.first_pass, effort=SKETCH))), 20))
    angles = [state.angles for step in steps for state in step.arm]
    np.testing.assert_allclose(scans.whole.flight().angles[: len(angles)], angles, atol=1e-5)
    # A percept takes effect in the same cycle, too.
    in_force = [
        readers.time_at(readers.nanoseconds(each.time_ref)) for each in scans.whole.bagged(topics.PERCEPT_CYCLE)
    ]
    np.testing.assert_allclose(in_force[:20], [step.percept.time for step in steps], atol=1e-8)


def test_two_scans_at_once_fly_the_same_flight(scans):
    whole, beside = ((scan.out / folder.TRAJECTORY).read_text() for scan in (scans.whole, scans.beside))
    assert whole.startswith(beside)


def test_every_socket_is_on_loopback(scans):
    assert scans.sockets == {name: {LOOPBACK} for name in GRAPH}


@pytest.mark.parametrize("backend", ["twin", "gazebo", "emulated", "hardware"])
def test_only_safety_commands_the_arm_and_only_the_recorder_sees_the_truth(backend):
    graph = graph_for(backend)
    assert [name for name, node in graph.items() if topics.COMMAND in node.publishes] == ["safety"]
    assert {name for name, node in graph.items() if {topics.TRUTH, topics.TRUE_JOINTS} & {*node.subscribes}} <= {
        "recorder"
    }


def test_the_emulated_graph_is_that_of_the_bench_and_the_emulator():
    assert {name: node for name, node in graph_for("emulated").items() if name not in ("emulator", "recorder")} == {
        name: node for name, node in graph_for("hardware").items() if name != "recorder"
    }


def test_the_bag_holds_every_topic_whole(scans, rig):
    scan, flight = scans.whole, scans.whole.flight()
    counts, cycles = scan.bag_counts(), round(flight.time[-1] * rig.loop.rate)
    assert counts.keys() | {topics.GOAL_ANSWER.full_name} == {
        topic.full_name for node in GRAPH.values() for topic in node.publishes if topic not in UNBAGGED
    }
    expected = {topics.TRUTH: len(flight.time), topics.COMMAND: cycles, topics.CAPSULE: cycles + 1}
    assert {topic: counts[topic.full_name] for topic in expected} == expected
    assert counts[topics.IMAGE.full_name] == pytest.approx(flight.time[-1] * rig.camera.frame_rate, abs=2)
    with (scan.out / folder.BAG / "bag.mcap").open("rb") as file:
        assert make_reader(file, validate_crcs=True).get_summary().statistics.message_count == counts.total()
    assert json.loads(scan.bagged(topics.CONFIGURATION)[0].data)["configuration"] == rig.model_dump(mode="json")
    corners = [(point.x, point.y, point.z) for point in scan.bagged(topics.STOMACH)[0].points]
    np.testing.assert_allclose(corners, folder.read_job(scan.out).stomach.mesh.triangles.reshape(-1, 3), atol=1e-6)


def test_ctrl_c_keeps_the_run_and_leaves_no_process(scans):
    assert scans.endings[1] == (130, "interrupted", None)
    assert_kept_what_it_flew(scans.beside)


def test_the_operator_pauses_steers_hands_back_and_aborts(running, tmp_path):
    rig = {"joystick": {"timeout": 1.0}, "disturbances": {"occlusions": [[0.5, 0.2]]}}
    with running(tmp_path / "run", "--ros", "--planner", "policy", "--real-time", rig=rig) as scan:
        scan.fly_for(0.1)
        assert scan.operate("pause") == (0, "twin: paused")
        scan.fly_for(scan.flight().time[-1] + 2.5)

        def turn(since):
            heading = scan.flight().heading[since:]
            return np.unwrap(np.arctan2(heading[:, 1], heading[:, 0]))[-1] - np.arctan2(heading[0, 1], heading[0, 0])

        with scan.peer("joystick"):
            scan.wait_until(partial(lambda since: turn(since) > 0.5, len(scan.flight().time) - 1))
        scan.wait_until(lambda: scan.operate("resume") == (0, "twin: scanning"))
        assert scan.operate("abort") == (0, "twin: landing")
        assert scan.ending() == (3, "fault", "aborted")
    states = dict.fromkeys(message.status[0].message for message in scan.bagged(topics.OPERATION))
    assert list(states)[:3] == ["scanning", "paused", "manual"]
    assert scan.flight().parked[-1] > 0.99
    assert "occluded" in {each.status[0].message for each in scan.bagged(topics.DIAGNOSTICS)}


def test_the_nodes_end_with_a_killed_command(running, tmp_path):
    with running(tmp_path / "run", *QUICK) as scan:
        scan.fly_for(0.1)
        scan.process.kill()
        assert scan.ending() == (-signal.SIGKILL, "interrupted", None)
        assert_kept_what_it_flew(scan)


def test_a_silent_node_is_a_named_fault(running, tmp_path):
    with running(tmp_path / "run", *QUICK, silence=4.0) as scan:
        scan.fly_for(0.1)
        os.kill(scan.nodes["controller"], signal.SIGSTOP)
        assert scan.ending() == (3, "fault", "controller-silent")
        assert_kept_what_it_flew(scan)
