import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from capsule_nav.bags.decoding import message_types
from capsule_nav.bags.storage import Storage
from capsule_nav.runs import folder
from capsule_nav.runs.trajectory import Trajectory

PATIENCE = 900  # a first run compiles
COMMAND = [sys.executable, "-c", "from capsule_nav.cli import main; main()"]
PEER = Path(__file__).with_name("peer.py")


class Scan:
    """The command, as from a shell that has sourced a ROS install."""

    def __init__(self, out, *options, rig=None, silence=None):
        self.out, self.log, self.nodes, self.family = out, out.with_suffix(".log"), {}, {}
        if rig:
            out.with_suffix(".yaml").write_text(yaml.safe_dump(rig))
            options = (*options, "--rig", out.with_suffix(".yaml"))
        setup = f"from capsule_nav.nodes import crew; crew.SILENCE = {silence}; " if silence else ""
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "TMPDIR": str(out.parent)}
        with self.log.open("w") as log:
            command = [*COMMAND[:2], setup + COMMAND[2], "scan", "--out", out, *options]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)

    def wait_until(self, condition, running=True):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline and not (running and self.process.poll() is not None), self.said()
            time.sleep(0.1)

    def fly_for(self, seconds):
        self.wait_until(lambda: (self.out / folder.TRAJECTORY).exists() and (self.flight().time >= seconds).any())
        self.nodes = {_name(child): child for child in _children(self.process.pid)}
        descendants = [pid for node in self.nodes.values() for pid in (node, *_children(node))]
        self.family |= {pid: _name(pid) for pid in descendants}

    def flight(self):
        return Trajectory.read(self.out / folder.TRAJECTORY)

    def said(self):
        return self.log.read_text()

    @property
    def namespace(self):
        return self.said().partition("topics are under ")[2].partition("\n")[0] or "/capsule_nav"

    def operate(self, *request):
        done = subprocess.run([*COMMAND, *request, "--namespace", self.namespace], capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).strip()

    @contextmanager
    def peer(self, role):
        with subprocess.Popen([sys.executable, PEER, role, self.namespace], stdin=subprocess.PIPE) as process:
            yield process

    def survivors(self):
        return [pid for pid, name in self.family.items() if name and _name(pid) == name]

    def ending(self):
        status, summary = self.process.wait(PATIENCE), folder.read_summary(self.out)
        self.wait_until(lambda: not self.survivors(), running=False)
        return status, summary["status"], summary["fault"]

    def bag_counts(self):
        with Storage(self.out / folder.BAG) as bag:
            return Counter(stream.name for stream, _, _ in bag.records())

    def bagged(self, topic, run=""):
        with Storage(self.out / run / folder.BAG) as bag:
            found = [data for stream, _, data in bag.records() if stream.name == topic.full_name]
        return [message_types().deserialize_cdr(data, topic.type) for data in found]


def _children(pid):
    with suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def _name(pid):
    """None once the process has ended."""
    with suppress(OSError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
        return None if rest.startswith("Z") else name
    return None


@pytest.fixture(scope="session")
def running():
    pytest.importorskip("rclpy")

    @contextmanager
    def run(*arguments, **options):
        scan = Scan(*arguments, **options)
        try:
            yield scan
        finally:
            scan.process.kill()
            for pid in scan.survivors():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            scan.process.wait()

    return run
