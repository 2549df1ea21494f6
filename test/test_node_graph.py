"""The nodes on real rclpy: the flight, the bag, and every way in which a scan ends."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from capsule_nav.nodes.table import CAPSULE, COMMAND, CONFIGURATION, JOINTS, STOMACH, TRUTH, graph_for
from capsule_nav.runs import folder
from capsule_nav.runs.trajectory import Trajectory

pytest.importorskip("rclpy")

GRAPH = graph_for("twin")
LOOPBACK = "0100007F"  # 127.0.0.1, as /proc writes it
PATIENCE = 900  # a first run compiles


class Scan:
    """The command, as from a shell that has sourced a ROS install."""

    def __init__(self, out, *options, silence=None):
        self.out, self.nodes = out, {}
        setup = f"from capsule_nav.nodes import supervisor; supervisor.SILENCE = {silence}; " if silence else ""
        command = [sys.executable, "-c", setup + "from capsule_nav.cli import main; main()", "scan", "--out", out]
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "TMPDIR": str(out.parent)}
        self.process = subprocess.Popen([*command, *options], env=environment, start_new_session=True)

    def fly_for(self, seconds):
        def flown():
            assert self.process.poll() is None
            return (self.out / folder.TRAJECTORY).exists() and (self.flight().time >= seconds).any()

        wait_until(flown)
        children = map(int, Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split())
        self.nodes = {name: child for child in children for name in GRAPH if name in command_line(child)}
        assert self.nodes.keys() == GRAPH.keys()

    def flight(self):
        return Trajectory.read(self.out / folder.TRAJECTORY)

    def survivors(self):
        return [name for name, node in self.nodes.items() if name in command_line(node)]

    def ending(self):
        status, summary = self.process.wait(PATIENCE), folder.read_summary(self.out)
        return status, summary["status"], summary["fault"], self.survivors()


@contextmanager
def running(*arguments, **options):
    scan = Scan(*arguments, **options)
    try:
        yield scan
    finally:
        scan.process.kill()
        for name in scan.survivors():
            os.kill(scan.nodes[name], signal.SIGKILL)
        scan.process.wait()


def command_line(pid):
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return []


def bound_addresses(pid):
    held = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [table for kind in ("udp", "tcp") for table in Path(f"/proc/{pid}/net").glob(f"{kind}*")]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in held}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def bag_counts(run):
    with (run / folder.BAG / "bag.mcap").open("rb") as file:
        return Counter(channel.topic for _, channel, _ in make_reader(file, validate_crcs=True).iter_messages())


def assert_kept_what_it_flew(scan):
    assert folder.read_summary(scan.out)["coverage"] > 0
    assert bag_counts(scan.out)[TRUTH.full_name] >= len(scan.flight().time) > 3


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A whole scan as nodes and in one process. Beside the first flies a twin of it, until Ctrl-C."""
    root = tmp_path_factory.mktemp("scans")
    with running(root / "single") as single:
        assert single.process.wait(PATIENCE) == 0
    with running(root / "whole", "--ros") as whole, running(root / "beside", "--ros", "--real-time") as beside:
        whole.fly_for(0.1)
        sockets = {name: bound_addresses(node) for name, node in whole.nodes.items()}
        beside.fly_for(2.0)
        os.killpg(beside.process.pid, signal.SIGINT)
        beside.process.wait(PATIENCE)
        whole.process.wait(PATIENCE)
        yield SimpleNamespace(single=single, whole=whole, beside=beside, sockets=sockets)


def test_the_nodes_cover_what_one_process_covers(scans):
    assert scans.whole.ending() == (0, "finished", None, [])
    nodes, single = (folder.read_summary(scan.out)["coverage"] for scan in (scans.whole, scans.single))
    assert nodes == pytest.approx(single, abs=0.01)
    # Until the plan begins, which rounding can change, the flights are the same.
    np.testing.assert_allclose(scans.whole.flight().angles[:30], scans.single.flight().angles[:30], atol=1e-5)


def test_two_scans_at_once_fly_the_same_flight(scans):
    whole, beside = ((scan.out / folder.TRAJECTORY).read_text() for scan in (scans.whole, scans.beside))
    assert whole.startswith(beside)


def test_every_socket_is_on_loopback(scans):
    assert scans.sockets == {name: {LOOPBACK} for name in GRAPH}


def test_only_the_recorder_sees_the_truth():
    assert [name for name, node in GRAPH.items() if TRUTH in node.subscribes] == ["recorder"]


def test_the_bag_holds_every_topic_whole(scans, rig):
    out, flight = scans.whole.out, scans.whole.flight()
    counts, cycles = bag_counts(out), round(flight.time[-1] * rig.loop.rate)
    assert counts.keys() == {topic.full_name for node in GRAPH.values() for topic in node.publishes}
    assert [counts[topic.full_name] for topic in (TRUTH, COMMAND, CAPSULE)] == [len(flight.time), cycles, cycles + 1]
    with AnyReader([Path(out / folder.BAG)]) as bag:
        assert bag.start_time > 0
        last = {connection.topic: (data, connection.msgtype) for connection, _, data in bag.messages()}
        last = {topic: bag.deserialize(*stored) for topic, stored in last.items()}
    np.testing.assert_allclose(last[JOINTS.full_name].position, flight.angles[-1], atol=1e-6)
    assert json.loads(last[CONFIGURATION.full_name].data)["configuration"] == rig.model_dump(mode="json")
    corners = [(point.x, point.y, point.z) for point in last[STOMACH.full_name].points]
    np.testing.assert_allclose(corners, folder.read_job(out).stomach.mesh.triangles.reshape(-1, 3), atol=1e-6)


def test_ctrl_c_keeps_the_run_and_leaves_no_process(scans):
    assert scans.beside.ending() == (130, "interrupted", None, [])
    assert_kept_what_it_flew(scans.beside)


def test_the_nodes_end_with_a_killed_command(tmp_path):
    with running(tmp_path / "run", "--ros") as scan:
        scan.fly_for(0.1)
        scan.process.kill()
        wait_until(lambda: not scan.survivors())
        assert scan.ending() == (-signal.SIGKILL, "interrupted", None, [])
        assert_kept_what_it_flew(scan)


def test_a_silent_node_is_a_named_fault(tmp_path):
    with running(tmp_path / "run", "--ros", silence=4.0) as scan:
        scan.fly_for(0.1)
        os.kill(scan.nodes["controller"], signal.SIGSTOP)
        assert scan.ending() == (3, "fault", "controller-silent", [])
        assert_kept_what_it_flew(scan)


def test_a_dead_node_is_a_named_fault_even_the_recorder(tmp_path):
    with running(tmp_path / "run", "--ros") as scan:
        scan.fly_for(0.1)
        os.kill(scan.nodes["recorder"], signal.SIGKILL)
        assert scan.ending() == (3, "fault", "recorder-died", [])
        assert folder.read_summary(scan.out)["coverage"] > 0
