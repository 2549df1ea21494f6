from dataclasses import replace

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.cli import app
from capsule_nav.devices.arm_driver import ArmDriver
from capsule_nav.devices.arm_reader import RobotReport
from capsule_nav.devices.array_driver import LineStatistics
from capsule_nav.devices.checkup import Observation
from capsule_nav.devices.findings import findings
from capsule_nav.devices.tool_pose import tool_pose
from capsule_nav.settings.files import CONFIG_FOLDER, read_yaml
from capsule_nav.settings.rig import load_rig
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, PoseFix

ANGLES = np.array([0.0, -1.4, 1.5, -1.6, -1.5, 0.3])


def frames(rate=150, noise=0.4e-6, sensor_3=None):
    fields = np.random.default_rng(0).normal(1e-4, noise, (100, 25, 3))
    fields[:, 3] = fields[:, 3] if sensor_3 is None else sensor_3
    return [ArrayFrame(index / rate, field, np.zeros(25)) for index, field in enumerate(fields)]


def states(rate):
    return [ArmState(index / rate, ANGLES, np.zeros(6)) for index in range(50)]


def report(rig, slider=1.0):
    return RobotReport(states(125)[0], tool_pose(arm_model(rig), ANGLES), slider, 0.0, False)


def test_each_trouble_gives_one_thing_to_fix(rig):
    healthy = Observation(
        arm=states(125),
        report=report(rig),
        frames=frames(),
        image=CameraFrame(0.0, np.full((144, 256, 3), 90, np.uint8)),
        camera_rate=30.0,
        fixes=[PoseFix(0.0, np.zeros(3), np.eye(3)[0], np.eye(6))] * 10,
        delays=[0.002] * 10,
    )
    assert {finding.verdict for finding in findings(rig, healthy)} == {"ok"}
    for change, advice in (
        ({"arm": states(500)}, "robot_model"),
        ({"report": report(rig, slider=0.3)}, "slider at 30%"),
        ({"report": report(load_rig(CONFIG_FOLDER / "ur5e.yaml"))}, "DH lengths"),
        ({"frames": frames(rate=76)}, "76 frames a second"),
        ({"frames": frames(noise=3e-6)}, "array.noise"),
        ({"frames": frames(sensor_3=0.0)}, "stuck sensors: 3"),
        ({"frames": frames(sensor_3=1.2e-3)}, "saturated sensors: 3"),
        ({"line": LineStatistics(90, 10, 500)}, "10.0% of frames lost"),
        ({"camera_rate": 10.0}, "camera.frame_rate"),
        ({"image": CameraFrame(0.0, np.zeros((144, 256, 3), np.uint8))}, "black"),
        ({"fixes": [None] * 10}, "calibrate again"),
        ({"delays": [0.02] * 10}, "20.0 ms"),
    ):
        (problem,) = (found for found in findings(rig, replace(healthy, **change)) if found.verdict == "FIX")
        assert advice in problem.text


def test_with_nothing_plugged_in_it_names_every_part(tmp_path):
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"devices": {"serial_port": str(tmp_path / "array")}}))
    result = CliRunner().invoke(app, ["doctor", "--rig", str(tmp_path / "rig.yaml"), "--seconds", "1"])
    assert result.exit_code == 1
    for advice in ("calibration", "devices.robot_address", "udev rule", "devices.camera_source"):
        assert any(line.startswith("FIX") and advice in line for line in result.output.splitlines())


@pytest.mark.real_time
def test_it_examines_an_emulated_ur5e_bench_without_taking_control(tmp_path, monkeypatch):
    monkeypatch.delattr(ArmDriver, "_set_up")
    settings = read_yaml(CONFIG_FOLDER / "ur5e.yaml") | {"safety": {"stale_after": 2.0}}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(settings))
    arguments = ["doctor", "--backend", "emulated", "--rig", str(tmp_path / "rig.yaml"), "--seconds", "1"]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    # The verdicts on rates and latency depend on this machine's load, so only their presence is checked.
    for text in ("a ur5e sends 500", "TCP is 0.0 mm", "stuck sensors: none", "hold the cone", "m in `base`", "95th"):
        assert text in output
