"""The twin in real time, behind the three devices' protocols. Give it a process apart from the drivers."""

import gc
import math
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.devices.emulation.array_port import ArrayPort
from capsule_nav.devices.emulation.camera_stream import CAMERA_DELAY, CameraStream
from capsule_nav.devices.emulation.controller import PROTECTIVE_STOP, Controller
from capsule_nav.devices.emulation.robot_server import RobotServer
from capsule_nav.devices.lens import write_ideal_calibration
from capsule_nav.devices.robot_link import CYCLE, HOST_LATENCY
from capsule_nav.optics import camera_model
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, TrueState
from capsule_nav.sim.twin import Readings, Twin
from capsule_nav.vectors import Array

LONGEST_TICK = 0.004

OnTruth = Callable[[list[TrueState], list[ArmState]], None]


def emulated_twin(rig: Rig, wall: Wall, seed: int) -> Twin:
    """A twin whose tick divides the robot's cycle."""
    tick = min(CYCLE[rig.devices.robot_model], LONGEST_TICK)
    return Twin(rig.changed({"loop": {"rate": 50.0}}), wall, seed, longest_tick=tick)


class Emulator:
    """`devices` is the rig's section for the drivers: it names the emulated devices, and none of the user's."""

    def __init__(
        self,
        rig: Rig,
        twin: Twin,
        on_truth: OnTruth = lambda truth, arm: None,
        stomach: Stomach | None = None,
        seed: int = 0,
        start_method: str = "spawn",
    ) -> None:
        """`on_truth` gets every tick's rows once a period, on the host's clock. Without a `stomach`, no camera."""
        self.twin, self._rig, self._on_truth = twin, rig, on_truth
        self.injected: dict[str, float] = {}  # when each fault began, on the host's clock
        self._pending: deque[str] = deque()
        self._frames: deque[ArrayFrame] = deque()
        controller = Controller(rig, self._drive)
        self._ticks_per_cycle, self._ticks = round(controller.cycle / twin.tick_time), 0
        if not math.isclose(self._ticks_per_cycle * twin.tick_time, controller.cycle):
            raise ValueError("the twin's tick must divide the robot's cycle; make it with emulated_twin")
        self._delay = max(rig.loop.latency - HOST_LATENCY - controller.cycle / 2, 0.0)  # the half is spent waiting
        self._drive(np.zeros(6), True)  # these compile before the clock runs
        twin.at_rest(1)
        first = twin.tick().truth[-1]
        with ExitStack() as stack:
            # First, so that a forked renderer holds none of the other devices open.
            camera = CameraStream(rig, stomach, seed, first, start_method) if stomach else None
            self._camera = stack.enter_context(closing(camera)) if camera else None
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capsule-nav-")))
            self.robot = stack.enter_context(closing(RobotServer(controller)))
            self.array = stack.enter_context(closing(ArrayPort(rig, folder / "array", np.random.default_rng(seed))))
            write_ideal_calibration(camera_model(rig), folder / "camera.yaml")
            self._resources = stack.pop_all()
        self.devices = rig.devices.model_copy(
            update={
                "robot_address": self.robot.address,
                "serial_port": str(self.array.path),
                "camera_source": self._camera and self._camera.url,
                "camera_calibration": folder / "camera.yaml",
                "camera_delay": CAMERA_DELAY,
            }
        )

    @property
    def stopped_at(self) -> float | None:
        """When the robot last stopped by itself, on the host's clock."""
        return self.robot.controller.stopped_at

    def run(self, stop: Callable[[], bool]) -> None:
        """`stop` is asked once a period. When the host holds this process up, it catches up afterwards."""
        twin = self.twin
        gc.freeze()  # a full collection would look like a frozen robot
        self.epoch = time.monotonic() - twin.time
        while not stop():
            while self._pending:
                self._inject(self._pending.popleft())
            readings = Readings()
            for _ in range(round(self._rig.loop.period / twin.tick_time)):
                self._tick(readings)
            truth = [replace(state, time=self.epoch + state.time) for state in readings.truth]
            self._on_truth(truth, [replace(state, time=self.epoch + state.time) for state in readings.arm])

    def inject(self, name: str) -> None:
        """From any thread. The fault begins between two periods."""
        self._pending.append(name)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tick(self, readings: Readings) -> None:
        # The tick is worked out ahead of its time, so that its readings leave punctually.
        self.twin.tick(readings)
        self._frames.extend(readings.frames)
        readings.frames.clear()
        # A frame leaves at the time of its stamp, so the twin's error of the array's clock becomes a transport delay.
        while self._frames and self._frames[0].time <= self.twin.time:
            self._wait_until(self._frames[0].time)
            self.array.send(self._frames.popleft())
        self._wait_until(self.twin.time)
        self._ticks += 1
        if self._ticks % self._ticks_per_cycle == 0:
            self.robot.run_cycle(readings.arm[-1])
        if self._camera:
            self._camera.follow(readings.truth[-1], self.epoch)

    def _wait_until(self, twin_time: float) -> None:
        time.sleep(max(self.epoch + twin_time - time.monotonic(), 0.0))

    def _drive(self, speeds: Array, stop: bool) -> None:
        self.twin.command(speeds, self.twin.time + (0.0 if stop else self._delay))

    def _inject(self, name: str) -> None:
        self.injected[name] = time.monotonic()
        match name:
            case "serial-loss":
                self.array.close()
            case "serial-noise":
                self.array.noisy = True
            case "camera-loss" if self._camera:
                self._camera.cut()
            case "capsule-lost":
                self.twin.remove_capsule()
            case "arm-freeze":
                self.robot.frozen = True
            case "protective-stop":
                self.robot.controller.stop(PROTECTIVE_STOP)
