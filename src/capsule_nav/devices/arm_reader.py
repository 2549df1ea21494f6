"""The arm's state, through ur_rtde. Reading never disturbs the robot or the program that it runs."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsule_nav.arm.kinematics import ArmModel
from capsule_nav.devices.clock import DeviceClock
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.feed import Feed
from capsule_nav.devices.robot_link import CYCLE, connect
from capsule_nav.devices.tool_pose import matched_angles
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState
from capsule_nav.vectors import Array

POLL = 0.0005
CONFIRMATIONS = 6  # polls; after this process was held up, ur_rtde's thread needs a moment to catch up
RUNNING, PLAYING = 7, 2  # a robot mode, and a program's runtime state
VARIABLES = [
    "timestamp",
    "actual_q",
    "actual_qd",
    "actual_TCP_pose",
    "robot_mode",
    "runtime_state",
    "safety_status_bits",
    "speed_scaling",
    "target_speed_fraction",
]
# By their safety status bits, gravest first. Bits 0 and 1 are the normal and the reduced mode.
STOPS = (
    ((5, 6, 7), "emergency-stop", "an emergency stop is pressed; release it, and power the arm on at the pendant"),
    ((9,), "safety-fault", "the robot's safety system has a fault; see the pendant's log"),
    ((8,), "safety-violation", "the robot broke one of its safety limits; see the pendant's log"),
    ((4,), "safeguard-stop", "a safeguard input has stopped the robot; clear the area and reset it"),
    ((2,), "protective-stop", "the robot made a protective stop; find the cause, and unlock it at the pendant"),
    ((3,), "recovery-mode", "the arm is outside its safety limits; move it back at the pendant"),
    ((10,), "safety-stop", "the robot's safety system has stopped it; see the pendant"),
)


@dataclass(frozen=True, slots=True)
class RobotReport:
    state: ArmState  # as the encoders give it
    tool_pose: Array  # of whichever TCP is set: position and rotation vector, in `base`
    speed_slider: float
    speed_scaling: float  # with the slider; a robot that runs no program may report 0
    playing: bool


class ArmReader(Feed[ArmState]):
    newest: RobotReport

    def __init__(self, rig: Rig) -> None:
        super().__init__(kept=4096)
        self.idle_reports = 0  # how many have shown no program playing
        self.matched_to: ArmModel | None = None  # set once the robot's TCP is known to be this model's EPM
        self._stale_after, self._cycle = rig.safety.stale_after, CYCLE[rig.devices.robot_model]
        self._clock, self._stamp, self._doubts = DeviceClock(), -math.inf, 0
        self._robot = connect(rig, _receive_interface)
        self._start(DeviceFault("arm-stale", "the robot sends no state"))

    def read(self, timeout: float = 0.0) -> list[ArmState]:
        """The states since the last call, oldest first and on the host's clock. Waits up to `timeout` for one."""
        return self._take(timeout)

    def _poll(self) -> None:
        if self._robot.getTimestamp() != self._stamp:
            self._fetch()
        age = time.monotonic() - self.newest.state.time
        self._doubts = self._doubts + 1 if age > self._stale_after and self._settled else 0
        if self._doubts >= CONFIRMATIONS:
            raise DeviceFault(
                "arm-stale", f"the robot's newest state is {age * 1e3:.0f} ms old; check it and its cable"
            )
        # Waking a little early lets the clock's offset fall to the true one.
        time.sleep(max(self._cycle - POLL - age, POLL))

    def _fetch(self) -> None:
        robot, stamp = self._robot, -math.inf
        while (newer := robot.getTimestamp()) > stamp:  # until all the values are of one packet
            stamp, arrival = newer, time.monotonic()
            motion = np.array([robot.getActualQ(), robot.getActualQd(), robot.getActualTCPPose()])
        _check_safety(robot.getSafetyStatusBits(), robot.getRobotMode())
        if not (stamp > self._stamp and np.isfinite(motion).all()):
            raise DeviceFault("arm-invalid", "the robot's clock ran backwards, or its state is not finite; restart it")
        self._stamp = stamp
        self._clock.observe(stamp, arrival)
        state = ArmState(self._clock.host_time(stamp), motion[0], motion[1])
        slider, playing = robot.getTargetSpeedFraction(), robot.getRuntimeState() == PLAYING
        self.idle_reports += not playing
        self.newest = RobotReport(state, motion[2], slider, slider * robot.getSpeedScaling(), playing)
        if (model := self.matched_to) is not None:
            state = ArmState(state.time, matched_angles(model, state.angles, motion[2]), state.speeds)
        self._deliver([state])

    def _release(self) -> None:
        self._robot.disconnect()


def _receive_interface(address: str) -> Any:
    try:
        from rtde_receive import RTDEReceiveInterface
    except ImportError as error:
        raise DeviceFault("arm-unavailable", "ur_rtde is not installed; install capsule_nav[bench]") from error
    return RTDEReceiveInterface(address, variables=VARIABLES)


def _check_safety(status: int, mode: int) -> None:
    if status >> 2:
        for bits, name, advice in STOPS:
            if any(status >> bit & 1 for bit in bits):
                raise DeviceFault(name, advice)
    if mode != RUNNING:
        raise DeviceFault("arm-not-ready", f"the robot is in mode {mode}; power it on and release its brakes")
