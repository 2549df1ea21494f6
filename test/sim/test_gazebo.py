import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from capsule_nav.errors import InputError
from capsule_nav.optics import in_cone
from capsule_nav.perception.frame_check import FrameCheck
from capsule_nav.runs.gazebo import gazebo_bench
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import JointCommand
from capsule_nav.sim.film import true_lens
from capsule_nav.sim.gazebo.install import check_gazebo, gazebo_environment, is_installed
from capsule_nav.sim.gazebo.process import GazeboError
from capsule_nav.sim.scripted_bench import angles_for
from capsule_nav.vectors import normalized

needs_gazebo = pytest.mark.skipif(not is_installed(), reason="no Gazebo: make install-gazebo")


@pytest.fixture(scope="module")
def job(rig, stomach):
    return ScanJob(rig, stomach, ScanOptions(seed=3), "")


@pytest.fixture(scope="module")
def blind(job):
    return replace(job, options=replace(job.options, perception=False))


def played(bench, commands):
    return [bench.at_rest(), *(bench.step(JointCommand(bench.time, speeds)) for speeds in commands)]


def test_without_gazebo_the_message_says_how_to_get_it(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPSULE_NAV_GAZEBO", str(tmp_path))
    with pytest.raises(InputError, match=r"make gazebo.*micromamba create"):
        check_gazebo(rig)


def test_what_gazebo_cannot_do_is_refused(rig, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(InputError, match="DISPLAY"):
        check_gazebo(rig, gui=True)
    with pytest.raises(InputError, match="rigid"):
        check_gazebo(rig.changed({"disturbances": {"peristalsis": {"depth": 0.005}}}, "test"))


def test_gazebo_keeps_to_loopback_and_apart_from_a_ros_install(tmp_path, monkeypatch):
    inherited = ("GZ_RELAY", "GZ_CONFIG_PATH", "GZ_SIM_SYSTEM_PLUGIN_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
    for name in (*inherited, "GZ_IP", "GZ_PARTITION"):
        monkeypatch.setenv(name, "elsewhere")
    first, second = gazebo_environment(tmp_path), gazebo_environment(tmp_path)
    assert "elsewhere" not in first.values()
    assert first["GZ_IP"] == "127.0.0.1"
    assert first["GZ_PARTITION"] != second["GZ_PARTITION"]


@needs_gazebo
def test_the_arm_and_the_capsule_move_as_the_twins_do(blind):
    """The magnet comes down and turns, until the capsule has turned with it and has left the floor."""
    start = blind.twin().at_rest()
    epm, moment = start.truth[0].epm - (0, 0, 0.15), normalized(start.truth[0].epm_moment)
    change = angles_for(blind.rig, np.array([[*epm, *moment]]))[0] - start.arm[-1].angles + 0.5 * np.eye(6)[5]
    commands = [change / 0.8] * 40 + [np.zeros(6)] * 40
    with gazebo_bench(blind) as bench:
        ours = played(bench, commands)
    twins = played(blind.twin(), commands)
    for one, other in zip(ours, twins, strict=True):
        np.testing.assert_allclose(one.arm[-1].angles, other.arm[-1].angles, atol=1e-6)
        np.testing.assert_allclose(one.truth[-1].epm, other.truth[-1].epm, atol=1e-6)
        np.testing.assert_allclose(one.truth[-1].epm_moment, other.truth[-1].epm_moment, atol=1e-3)
        assert [frame.time for frame in one.frames] == [frame.time for frame in other.frames]
    rises = [
        np.array([each.truth[-1].position[2] - run[0].truth[0].position[2] for each in run]) for run in (ours, twins)
    ]
    lift_offs = [np.flatnonzero(rise > 0.02)[0] for rise in rises]
    assert abs(lift_offs[0] - lift_offs[1]) <= 1
    assert ours[-1].truth[-1].heading @ twins[-1].truth[-1].heading > 0.99
    assert blind.stomach.mesh.contains([ours[-1].truth[-1].position])  # the ceiling held


@needs_gazebo
def test_frames_are_usable_show_what_the_twins_do_and_repeat(job, tmp_path, monkeypatch):
    (tmp_path / "a b & é").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a b & é"))
    runs = []
    for _ in range(2):
        with gazebo_bench(job) as bench:
            runs.append(played(bench, np.zeros((15, 6))))
    assert not list(tmp_path.glob("*/*"))
    frames, again = ([frame for readings in run for frame in readings.images] for run in runs)
    np.testing.assert_array_equal([frame.image for frame in frames], [frame.image for frame in again])
    assert frames[0].time == 0.0
    np.testing.assert_allclose(np.diff([frame.time for frame in frames[1:]]), 1 / 30, atol=1e-3)
    check = FrameCheck(job.rig)
    assert [check.trouble(frame) for frame in frames] == [None] * 9

    def detail(image):
        grey = np.log(image[32:112, 88:168, 2] + 20.0)
        return (cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)).ravel()

    camera = job.camera()
    twins = camera.render(true_lens(job.rig, runs[0][-1].truth[-1]), 0.0)[0]
    assert np.corrcoef(detail(frames[-1].image), detail(twins))[0, 1] > 0.7
    assert not frames[-1].image[~in_cone(camera.model)].any()


@needs_gazebo
@pytest.mark.skipif(not shutil.which("ss"), reason="only ss shows the device that a socket is bound to")
def test_gazebo_listens_on_loopback_alone(blind):
    with gazebo_bench(blind) as bench:
        listening = subprocess.run(["ss", "-Hlnptu"], capture_output=True, text=True, check=True).stdout.splitlines()
    addresses = [line.split()[4] for line in listening if f"pid={bench.gazebo.pid}," in line]
    assert any(address.endswith(":10317") for address in addresses)
    assert all(address.startswith(("127.0.0.1:", "0.0.0.0%lo:")) for address in addresses)


@needs_gazebo
def test_a_dead_gazebo_is_an_error(blind):
    with gazebo_bench(blind) as bench, pytest.raises(GazeboError):
        os.kill(bench.gazebo.pid, signal.SIGKILL)
        played(bench, np.zeros((2, 6)))


@needs_gazebo
def test_gazebo_and_its_files_do_not_outlive_a_killed_owner(blind, tmp_path):
    code = """
import glob, os, pickle, sys
from capsule_nav.runs.gazebo import gazebo_bench
bench = gazebo_bench(pickle.load(sys.stdin.buffer))
print(bench.gazebo.pid, len(glob.glob("capsule_nav_*", root_dir=os.environ["TMPDIR"])), flush=True)
os.kill(os.getpid(), 9)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    owner = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(blind), stdout=subprocess.PIPE, env=environment
    )
    pid, folders = map(int, owner.stdout.split())
    assert folders == 1
    deadline = time.monotonic() + 60
    with suppress(FileNotFoundError, ProcessLookupError):
        while Path(f"/proc/{pid}/cmdline").read_bytes():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert not list(tmp_path.glob("capsule_nav_*"))
