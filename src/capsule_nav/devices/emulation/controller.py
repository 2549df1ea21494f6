"""A UR controller that runs ur_rtde's control script: its registers, its program and its watchdog."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.devices.arm_reader import PLAYING, RUNNING
from capsule_nav.devices.robot_link import CYCLE
from capsule_nav.devices.tool_pose import tool_pose
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState
from capsule_nav.vectors import Array

VERSIONS = {"ur5": (3, 15, 7, 0), "ur5e": (5, 11, 1, 0)}
NO_COMMAND, SPEED_J, SPEED_STOP, SET_PAYLOAD, SET_TCP, SET_WATCHDOG, STOP_SCRIPT = 0, 9, 15, 17, 29, 35, 255
READY, DONE, STOPPED = 1, 2, 1
NORMAL, PROTECTIVE_STOP = 1, 1 << 2 | 1 << 10  # safety status bits
COMMAND = "input_int_register_0"
UPTIME = 1234.5


class Controller:
    """The script is not interpreted; the commands that the driver uses are played from what it does."""

    def __init__(self, rig: Rig, drive: Callable[[Array, bool], None]) -> None:
        """`drive` is given each new target of joint speeds, which stays in force, and whether it is a stop."""
        self.version, self.cycle = VERSIONS[rig.devices.robot_model], CYCLE[rig.devices.robot_model]
        self.safety, self.mode, self.slider, self.remote = NORMAL, RUNNING, 1.0, True
        self.playing, self.uploads = False, 0
        self.payload: list[float] = []
        self.watchdog = math.inf
        self.stopped_at: float | None = None  # when a program last ended, on the host's clock
        self.model = arm_model(rig)._replace(mount=(0.0, 0.0, 0.0))
        self._drive, self._target = drive, np.zeros(6)
        self._inputs: dict[str, Any] = {COMMAND: NO_COMMAND}
        self._answer, self._written = 0, 0.0
        tool_pose(self.model, np.zeros(6))  # compiled before the clock runs

    def write(self, registers: dict[str, Any]) -> None:
        self._inputs.update(registers)
        if COMMAND in registers:
            self._written = time.monotonic()

    def play(self) -> None:
        self.stop()
        self.uploads += 1
        if self.safety == NORMAL and self.mode == RUNNING:
            self.playing, self._answer = True, READY

    def stop(self, safety: int | None = None) -> None:
        if self.playing or safety:
            self.stopped_at = time.monotonic()
        self.playing, self.watchdog, self.safety = False, math.inf, safety or self.safety
        self._aim(np.zeros(6), stop=True)

    def run_cycle(self, state: ArmState, now: float) -> dict[str, Any]:
        """Sample the inputs once, and give the outputs. All that was sent by `now`, on the host's clock, is written."""
        if now - self._written > self.watchdog:
            self.stop(PROTECTIVE_STOP)
        if self.playing:
            self._obey(self._inputs[COMMAND], state)
        return {
            "timestamp": UPTIME + state.time,
            "actual_q": state.angles,
            "actual_qd": state.speeds,
            "actual_TCP_pose": tool_pose(self.model, state.angles),
            "robot_mode": self.mode,
            "robot_status_bits": 1 | self.playing << 1,
            "runtime_state": PLAYING if self.playing else STOPPED,
            "safety_status_bits": self.safety,
            "speed_scaling": float(self.playing),
            "target_speed_fraction": self.slider,
            "output_int_register_0": self._answer,
        }

    def _obey(self, command: int, state: ArmState) -> None:
        values = [self._inputs.get(f"input_double_register_{index}", 0.0) for index in range(6)]
        if command == SPEED_J:
            self._aim(self.slider * np.array(values))
        if command in (NO_COMMAND, SPEED_J):
            self._answer = READY
        elif command == STOP_SCRIPT:
            self.stop()
        elif command == SPEED_STOP:
            self._aim(np.zeros(6))
            self._answer = READY if state.speeds.any() else DONE
        elif self._answer == READY:
            self._answer = DONE
            if command == SET_PAYLOAD:
                self.payload = values[:4]
            elif command == SET_TCP:
                self.model = self.model._replace(mount=tuple(values[:3]))
            elif command == SET_WATCHDOG:
                self.watchdog = 1 / values[0]

    def _aim(self, speeds: Array, stop: bool = False) -> None:
        if not np.array_equal(speeds, self._target):
            self._target = speeds
            self._drive(speeds, stop)
