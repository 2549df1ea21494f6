"""Goals on their topic, with real rclpy."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.bags import topics
from capsule_nav.runs import folder

CLICKER = Path(__file__).with_name("clicker.py")


def test_a_clicked_point_is_flown_to_and_recorded_and_a_doubtful_one_refused(running, rig, tmp_path):
    x, y, z = point = generate_stomach(0, rig).fundus.tolist()
    with running(tmp_path / "run", "--ros", "--planner", "policy", "--no-perception", "--real-time") as scan:
        scan.fly_for(0.1)
        command, pipe = [sys.executable, CLICKER, scan.namespace], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as clicker:

            def click(*goal):
                print(json.dumps(goal), file=clicker.stdin, flush=True)
                return clicker.stdout.readline()

            assert "s old" in click(point, "base", 60)
            assert "no stamp" in click(point, "base", None)
            # On a busy machine, a goal can grow old on its way.
            scan.wait_until(lambda: "unknown frame" in click(point, "map", 0))
            scan.wait_until(lambda: "twin: flying to goal" in click([-x, -y, z], "base_link", 0))

        def held():
            return [goal for goal in folder.read_summary(scan.out).get("goals", ()) if goal["held"] is not None]

        scan.wait_until(held)
        scan.wait_until(lambda: "mm from the wall" in scan.operate("goto", "--live", "--point=-0.56,0,0.3")[1])
        assert scan.operate("resume") == (0, "twin: scanning")
        scan.wait_until(lambda: held()[0]["state"] == "left")
        scan.process.terminate()
        assert scan.ending() == (130, "interrupted", None)
    (goal,) = held()
    assert goal["reached"] and math.dist(goal["point"], point) < 1e-6
    assert np.linalg.norm(scan.flight().position - goal["viewpoint"][:3], axis=1).min() < 0.001
    assert {each.header.frame_id for each in scan.bagged(topics.GOAL)} == {"base", "map", "base_link"}
    assert "goto" in {each.status[0].message for each in scan.bagged(topics.OPERATION)}
