"""The real ur_rtde against the emulated controller, which runs in another process."""

import socket
import time
from contextlib import closing
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.devices import arm_reader, robot_link
from capsule_nav.devices.arm_driver import ArmDriver
from capsule_nav.devices.arm_reader import ArmReader
from capsule_nav.devices.array_driver import ArrayDriver
from capsule_nav.devices.emulation import controller
from capsule_nav.devices.emulation.injection import Injection, parse_injection
from capsule_nav.devices.emulation.process import emulated_bench
from capsule_nav.devices.emulation.robot_server import RobotServer
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.tool_pose import pose_gap, tool_pose
from capsule_nav.errors import InputError
from capsule_nav.localization.pose_tracker import PoseTracker
from capsule_nav.signals import JointCommand

pytestmark = pytest.mark.real_time
TURN = np.array([0, 0, 0, 0, 0, 0.05])


class ByValue:
    """Lets a lambda cross to the emulator's process."""

    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        return cloudpickle.loads, (cloudpickle.dumps(self.function),)


@pytest.fixture(scope="module")
def running_bench(patient_rig, ball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unused")
    users = {"robot_address": "127.0.0.1", "serial_port": str(folder / "port"), "camera_source": str(folder / "video")}
    with emulated_bench(patient_rig.changed({"devices": users}), ball(0.04), camera=False) as bench:
        assert not any(getattr(bench.rig.devices, name) == value for name, value in users.items())
        yield bench


@pytest.fixture
def bench(running_bench, monkeypatch):
    """With a controller that has just been switched on."""
    rig = running_bench.rig
    monkeypatch.setattr(robot_link, "PAUSE", 0.01)

    def ask(question):
        return running_bench.ask(ByValue(question))

    def restart(emulator):
        emulator.robot.controller.stop()
        emulator.robot.controller.__init__(rig, emulator._drive)
        emulator.robot.hang_up()
        emulator.robot.frozen, controller.tool_pose = False, tool_pose

    ask(restart)
    return SimpleNamespace(
        rig=rig,
        ask=ask,
        get=lambda name: ask(lambda emulator: getattr(emulator.robot.controller, name)),
        set=lambda **values: ask(lambda emulator: vars(emulator.robot.controller).update(values)),
        speed=lambda: ask(lambda emulator: emulator.twin._arm_state().speeds[5]),
    )


@pytest.fixture
def reader(bench):
    with ArmReader(bench.rig) as reader:
        yield reader


@pytest.fixture
def turning(bench, reader, until):
    """A driver that has set wrist 3 turning."""
    with ArmDriver(bench.rig, reader) as driver:
        until(lambda: driver.send(JointCommand(time.monotonic(), TURN)) or reader.newest.state.speeds[5] == TURN[5])
        yield driver


def test_reading_takes_no_control_and_the_clocks_agree_well_enough_to_locate_the_capsule(bench, reader, until):
    tracker = PoseTracker(bench.rig)
    with ArrayDriver(bench.rig) as array:
        bench.ask(lambda emulator: emulator.inject("serial-noise"))
        until(lambda: array.statistics.lost_frames > 2)
        frame, states = until(array.read)[-1], reader.read() + until(reader.read)
    for state in states:
        tracker.add_arm(state)
    truth = bench.ask(lambda emulator: emulator.twin.truth())
    assert np.linalg.norm(tracker.locate(frame).position - truth.position) < 0.003
    assert np.diff([state.time for state in states]).min() > 0
    assert bench.get("uploads") == 0


def test_control_sets_the_robot_up_and_closing_stops_it(bench, reader, turning, until):
    assert bench.get("payload") == [1.2, 0, 0, 0.085] and bench.get("model").mount == (0, 0, 0.1)
    assert bench.get("watchdog") == pytest.approx(1.02)
    until(lambda: turning.hold() or bench.speed() == 0)
    turning.close()
    until(lambda: not bench.get("playing"))
    assert bench.get("safety") == controller.NORMAL
    with pytest.raises(DeviceFault, match="device-closed"):
        turning.hold()


def test_the_arm_keeps_its_speed_in_silence_until_the_watchdog_stops_it(bench, reader, turning, until):
    turning.send(JointCommand(last := time.monotonic(), TURN))
    start = reader.newest.state.angles[5]
    until(lambda: bench.speed() == 0)
    assert bench.get("stopped_at") - last > 1.0
    assert bench.ask(lambda emulator: emulator.twin._arm_state().angles[5]) - start > 0.2 * TURN[5]
    with pytest.raises(DeviceFault, match="protective-stop"):
        until(turning.hold)


def test_a_refused_command_stops_the_arm_and_latches(bench, turning, until):
    now = time.monotonic
    for name, age, speeds in (
        ("bad-command", 0, np.full(6, np.nan)),
        ("bad-command", 0, np.full(6, 100.0)),
        ("bad-command", 0, np.ones(5)),
        ("stale-command", 1.1, TURN),
        ("stale-command", 0.5, TURN),  # fresh, but older than the last
        ("stale-command", -5, TURN),
        ("stale-command", np.nan, TURN),
    ):
        turning._fault = None  # so that one connection serves every case
        until(lambda: turning.send(JointCommand(now(), TURN)) or bench.speed() == TURN[5])
        with pytest.raises(DeviceFault, match=name):
            turning.send(JointCommand(now() - age, speeds))
        with pytest.raises(DeviceFault, match=name):
            turning.send(JointCommand(now(), TURN))
        until(lambda: bench.speed() == 0)
        assert bench.get("playing")


def test_a_frozen_stream_is_a_fault_that_outlasts_it(bench, reader, turning, until):
    bench.ask(lambda emulator: emulator.inject("arm-freeze"))
    with pytest.raises(DeviceFault, match="arm-stale"):
        until(lambda: turning.send(JointCommand(time.monotonic(), TURN)))
    until(lambda: bench.speed() == 0)
    bench.ask(lambda emulator: setattr(emulator.robot, "frozen", False))
    for call in (reader.read, turning.hold):
        with pytest.raises(DeviceFault, match="arm-stale"):
            call()


def test_a_dropped_control_link_is_not_made_again_and_the_watchdog_stops_the_arm(bench, turning, until):
    bench.ask(lambda emulator: emulator.robot.hang_up(only_control=True))
    until(lambda: bench.speed() == 0)
    with pytest.raises(DeviceFault, match=r"protective-stop|program-stopped"):
        until(turning.hold)
    assert not bench.ask(lambda emulator: any(session.claimed for session in emulator.robot.sessions))
    assert bench.get("uploads") == 1 and not bench.get("playing")


def test_slowing_the_robot_is_a_fault(bench, reader, turning, until):
    bench.set(slider=0.5)
    with pytest.raises(DeviceFault, match=r"speed-scaling: .* 50%"):
        until(turning.hold)
    with pytest.raises(DeviceFault, match="slider is at 50%"):
        ArmDriver(bench.rig, reader)


def test_connecting_after_a_protective_stop_names_it(bench):
    bench.ask(lambda emulator: emulator.robot.controller.stop(controller.PROTECTIVE_STOP))
    with pytest.raises(DeviceFault, match=r"protective-stop: .* unlock it"):
        ArmReader(bench.rig)
    assert bench.get("uploads") == 0


def test_every_safety_state_has_a_name():
    names = "protective-stop recovery-mode safeguard-stop" + " emergency-stop" * 3
    for bit, name in enumerate(f"{names} safety-violation safety-fault safety-stop".split(), start=2):
        with pytest.raises(DeviceFault, match=name):
            arm_reader._check_safety(1 << bit | 1 << 10, arm_reader.RUNNING)
    with pytest.raises(DeviceFault, match="arm-not-ready"):
        arm_reader._check_safety(1, 3)


def test_a_second_owner_is_told_both_causes_and_disturbs_nothing(bench, reader):
    bench.set(version=controller.VERSIONS["ur5e"], remote=False)
    with pytest.raises(DeviceFault, match="arm-local-mode"):
        ArmDriver(bench.rig, reader)
    bench.set(remote=True)
    with ArmDriver(bench.rig, reader):
        with pytest.raises(DeviceFault, match=r"arm-in-use: .*fieldbus.*another RTDE client"):
            ArmDriver(bench.rig, reader)
        assert bench.get("playing") and bench.get("uploads") == 1


def test_a_pose_in_base_link_is_caught_before_any_motion(bench, reader):
    def turn_the_base(emulator):
        controller.tool_pose = lambda arm, angles: tool_pose(arm, angles + np.pi * np.eye(6)[0])

    bench.ask(turn_the_base)
    with pytest.raises(DeviceFault, match=r"kinematics-mismatch: .* 180.0°"):
        ArmDriver(bench.rig, reader)
    assert bench.speed() == 0


def test_the_magnet_is_placed_by_the_controllers_calibrated_pose(bench, reader, until):
    nominal = arm_model(bench.rig)
    bench.set(model=nominal._replace(a2=nominal.a2 - 0.002, d4=nominal.d4 + 0.001, mount=(0.0, 0.05, 0.2)))
    with ArmDriver(bench.rig, reader):
        reader.read()
        state, report = (until(reader.read) and until(reader.read))[-1], reader.newest
    assert pose_gap(nominal, report.state.angles, report.tool_pose)[0] > 0.002
    assert max(pose_gap(nominal, state.angles, report.tool_pose)) < 3e-5


def test_the_tool_pose_is_a_ur5s_at_its_zero(rig):
    flange = arm_model(rig)._replace(mount=(0.0, 0.0, 0.0))
    assert tool_pose(flange, np.zeros(6)) == pytest.approx([-0.81725, -0.19145, -0.005491, np.pi / 2, 0, 0])


def test_connecting_gives_up_on_a_silent_robot_and_busy_ports_are_named(rig, monkeypatch):
    monkeypatch.setattr(robot_link, "ANSWER_TIMEOUT", 0.05)
    monkeypatch.setattr(robot_link, "PAUSE", 0.01)
    with pytest.raises(DeviceFault, match="it has no default"):
        ArmReader(rig)
    robot = controller.Controller(rig, lambda speeds, stop: None)
    with closing(RobotServer(robot)) as silent:
        with pytest.raises(DeviceFault, match=r"arm-unreachable: .* after 3 attempts \(timed out\)"):
            ArmReader(rig.changed({"devices": {"robot_address": silent.address}}))
        with pytest.raises(InputError, match=r"cannot listen on ports 30004.*in use"):
            RobotServer(robot, [socket.inet_aton(silent.address)[3]])


def test_faults_are_given_as_name_at_seconds():
    assert parse_injection("arm-freeze@1e1") == Injection(10.0, "arm-freeze")
    for text in ("arm-freeze", "arm-freeze@nan", "arm-freeze@-1", "freeze@1"):
        with pytest.raises(InputError, match="--fault"):
            parse_injection(text)
