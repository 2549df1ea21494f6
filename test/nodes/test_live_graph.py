"""The real drivers' nodes against the emulators, on the wall clock.

So that a busy machine changes nothing, the time-outs are long, and the EPM descends so slowly that the capsule stays
on the wall. `capsule-nav study faults` measures the delays, in flight.
"""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml

from capsule_nav.arm.servo import retreat_clearance
from capsule_nav.bags import readers, topics
from capsule_nav.runs import folder

pytest.importorskip("rtde_control")
pytestmark = pytest.mark.real_time

PATIENT = {"safety": {"stale_after": 1.0}, "profiles": {"gentle": {"speed": 0.005}}}
STUDY = """
import pickle, sys
from pathlib import Path
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.nodes import fault_study
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.rig import load_rig
from capsule_nav.settings.scan import ProfileName, ScanOptions

out = Path(sys.argv[1])
rig = load_rig(out / "rig.yaml")
job = ScanJob(rig, generate_stomach(0, rig), ScanOptions(profile=ProfileName.GENTLE), "", backend="emulated")
rows = [row for row in fault_study.ROWS if row.injected in sys.argv[2:]]
(out / "trials").write_bytes(pickle.dumps(list(fault_study.study_faults(job, out, rows, [1.5]))))
"""


def test_nothing_moves_unasked_and_a_fault_latches_until_reset(running, tmp_path):
    def hear(words, times=1):
        """After any other fault the scan would wait for a reset, and the test for ever."""
        scan.wait_until(lambda: scan.said().count(words) == times or re.search("Latched: (?!second)", scan.said()))
        assert scan.said().count(words) == times, scan.said()

    options = ("--backend", "emulated", "--operated", "--planner", "policy", "--no-perception")
    with running(tmp_path / "run", *options, rig=PATIENT) as scan:
        hear("Ready.")
        assert scan.operate("start") == (2, "error: cannot start: the arm is not armed; you may arm")
        with scan.peer("stranger"):
            hear("Latched: second-publisher")
        status, answer = scan.operate("arm")
        assert status == 2 and "second-publisher is latched" in answer
        assert scan.operate("reset")[0] == 0
        hear("Ready.", times=2)

        assert scan.operate("arm") == (0, "emulated: arming")
        hear("Armed.")
        refusal = "error: the goal is refused: the arm waits for the start"
        scan.wait_until(lambda: scan.operate("goto", "--live", "--point=-0.56,0,0.1") == (2, refusal))
        assert len(scan.flight().time) == 0
        assert scan.operate("start") == (0, "emulated: scanning")
        scan.fly_for(1.5)
        scan.process.kill()
        assert scan.ending()[1:] == ("interrupted", None)

    first = folder.read_summary(scan.out / "attempt-1")
    assert (first["fault"], first["operation"]["emulator"]["starts"]) == ("second-publisher", [])
    assert any(readers.read_command(each).speeds[0] == 1 for each in scan.bagged(topics.COMMAND, "attempt-1"))
    assert not scan.bagged(topics.SENT, "attempt-1")
    assert folder.read_summary(scan.out)["forecast"] == first["forecast"]

    # The nodes have retreated the EPM by themselves, with their command dead.
    flight, job = scan.flight(), folder.read_job(scan.out)
    assert flight.time[0] == 0 and np.diff(flight.time).max() <= 0.01
    assert np.linalg.norm(flight.epm[0] - flight.position[0]) == pytest.approx(0.3, abs=0.005)
    assert flight.epm[-1, 2] > job.stomach.top + retreat_clearance(job.flown_rig) - 0.01 > flight.epm[:, 2].min()
    assert folder.read_summary(scan.out)["latency"]["cycles"] > 10


def test_faults_are_answered_and_named(tmp_path):
    names = ["protective-stop", "controller-crash", "safety-died", "arm_driver-died", "recorder-died"]
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(PATIENT))
    subprocess.run([sys.executable, "-c", STUDY, tmp_path, *names], check=True, timeout=900)
    trials = pickle.loads((tmp_path / "trials").read_bytes())
    outcomes = [(each.row.injected, each.fault, each.responded, each.readable, each.restarted) for each in trials]
    assert outcomes == [(name, name.replace("-crash", "-died"), True, True, False) for name in names]
    for name in names:
        assert folder.read_summary(next(tmp_path.glob(f"{name}-*")))["operation"]["late_kernels"] == []
