"""Control of the arm, through ur_rtde: joint speeds, under the controller's watchdog."""

import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

import numpy as np

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.devices.arm_reader import ArmReader
from capsule_nav.devices.control_process import ControlProcess
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.robot_link import CYCLE, connect
from capsule_nav.devices.tool_pose import matched_angles, pose_gap
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import JointCommand
from capsule_nav.vectors import Array

STEP_TIMEOUT = 8.0  # ur_rtde takes four of them to stop somebody else's program
BRAKING = 1.0
MAX_GAP, MAX_TURN = 0.01, 0.02  # between nominal kinematics and the controller's, which are factory-calibrated
FULL_SPEED = 0.98
AT_REST = 0.005
STILL = np.zeros(6)


class ArmDriver:
    """Making one takes control, and ends any program that the robot runs. Use it from one thread.

    The first `send` or `hold` arms the watchdog; from then on, call one of them every period.
    """

    def __init__(self, rig: Rig, reader: ArmReader) -> None:
        self._rig, self._reader, self._model = rig, reader, arm_model(rig)
        self._watchdog = rig.safety.stale_after + rig.loop.period
        self._cycle = CYCLE[rig.devices.robot_model]
        self._fault: DeviceFault | None = None
        self._watched, self._last_time = False, -math.inf
        reader.check()
        if reader.newest.speed_slider < FULL_SPEED:
            raise DeviceFault(
                "speed-scaling", f"the speed slider is at {reader.newest.speed_slider:.0%}; set it to 100%"
            )
        self._robot = connect(rig, ControlProcess)
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise
        self._idle_reports = reader.idle_reports
        gc.freeze()  # collecting all that the libraries hold takes about as long as the watchdog allows

    def send(self, command: JointCommand) -> None:
        """Its time is on the host's clock. A command that is refused stops the arm, and the fault latches."""
        with self._latching():
            speeds = self._checked(command)
            self._last_time = command.time
            self._move(speeds)

    def hold(self) -> None:
        """Zero speed. This feeds the watchdog, whereas ur_rtde's `kickWatchdog` would overwrite commands."""
        with self._latching():
            self._move(STILL)

    def close(self) -> None:
        """Stop the arm and the program. If the link is dead, none of this arrives, and the watchdog does it."""
        self._fault = self._fault or DeviceFault("device-closed", "the arm has been released")
        deadline = time.monotonic() + BRAKING
        try:
            with suppress(DeviceFault):
                while self._watched and self._speed(STILL) and time.monotonic() < deadline:
                    time.sleep(self._rig.loop.period)
                    self._reader.check()
                    if np.abs(self._reader.newest.state.speeds).max() < AT_REST:
                        break
            self._ask("stopScript", timeout=BRAKING)
        finally:
            self._robot.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set_up(self) -> None:
        reader, devices = self._reader, self._rig.devices
        reader.matched_to = None
        self._demand("take the control script", "reuploadScript")
        self._await("start the control script", lambda: self._ask("isProgramRunning"))
        self._demand("set the payload", "setPayload", devices.payload_mass, list(devices.payload_centre))
        self._demand("set the TCP", "setTcp", [*self._model.mount, 0.0, 0.0, 0.0])
        set_at = time.monotonic()
        self._await("report its TCP", lambda: reader.newest.state.time > set_at + 2 * self._cycle)
        self._await("reach full speed scaling", lambda: reader.newest.speed_scaling >= FULL_SPEED)
        report = reader.newest
        gap, turn = pose_gap(self._model, report.state.angles, report.tool_pose)
        if not (gap <= MAX_GAP and turn <= MAX_TURN):
            raise DeviceFault(
                "kinematics-mismatch",
                f"the robot's TCP is {gap * 1e3:.0f} mm and {math.degrees(turn):.1f}° from where the rig's DH lengths "
                "put it in `base`; check the rig's `arm` section (a UR5e needs that of ur5e.yaml)",
            )
        matched_angles(self._model, report.state.angles, report.tool_pose)  # compiled here, not in the reader's thread
        reader.matched_to = self._model

    def _ask(self, method: str, *arguments: object, timeout: float = STEP_TIMEOUT) -> bool:
        try:
            return bool(self._robot.call(method, *arguments, timeout=timeout))
        except (ConnectionError, RuntimeError):
            return False

    def _demand(self, what: str, method: str, *arguments: object) -> None:
        if not self._ask(method, *arguments):
            self._refused(what)

    def _await(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STEP_TIMEOUT
        while not done():
            self._reader.check()
            if time.monotonic() > deadline:
                self._refused(what)
            time.sleep(self._cycle)

    def _refused(self, what: str) -> None:
        self._reader.check()
        raise DeviceFault("arm-refused", f"the robot did not {what}; see the pendant's log")

    @contextmanager
    def _latching(self) -> Iterator[None]:
        if self._fault:
            raise DeviceFault(self._fault.name, self._fault.advice)
        try:
            self._check_robot()
            yield
        except DeviceFault as fault:
            self._fault = fault
            self._speed(STILL)
            raise

    def _check_robot(self) -> None:
        self._reader.check()
        if self._reader.idle_reports != self._idle_reports:
            raise _program_stopped()
        if (scaling := self._reader.newest.speed_scaling) < FULL_SPEED:
            advice = f"the robot runs at {scaling:.0%} of the speed asked; check the slider and its safety limits"
            raise DeviceFault("speed-scaling", advice)

    def _checked(self, command: JointCommand) -> Array:
        arm, speeds = self._rig.arm, np.asarray(command.speeds, float)
        if speeds.shape != (6,) or not (np.abs(speeds) <= arm.joint_speed * (1 + 1e-6)).all():
            raise DeviceFault("bad-command", f"joint speeds must be six numbers within ±{arm.joint_speed:.2f} rad/s")
        angles = self._reader.newest.state.angles
        if ((np.abs(angles) >= arm.joint_range) & (angles * speeds > 0)).any():
            raise DeviceFault("bad-command", "a joint was told to go beyond arm.joint_range")
        age = time.monotonic() - command.time
        if not -self._cycle <= age <= self._rig.safety.stale_after or command.time < self._last_time:
            raise DeviceFault("stale-command", f"a command came out of order, or {age * 1e3:.0f} ms after its inputs")
        return speeds

    def _move(self, speeds: Array) -> None:
        if not self._watched:
            self._demand("arm its watchdog", "setWatchdog", 1 / self._watchdog)
            self._watched, speeds = True, STILL  # arming took some cycles, so the command is old by now
        if not self._speed(speeds):
            self._reader.check()
            raise _program_stopped()

    def _speed(self, speeds: Array) -> bool:
        # The robot looks for a new target only after `time`, so that is one cycle. It is no timeout.
        acceleration = self._rig.arm.joint_acceleration
        return self._ask("speedJ", speeds.tolist(), acceleration, self._cycle, timeout=self._watchdog)


def _program_stopped() -> DeviceFault:
    return DeviceFault(
        "program-stopped", "the robot's program was stopped, by its watchdog, the pendant or a lost link"
    )
