"""The twin's devices and hidden errors, with Gazebo moving the arm and the capsule and taking the pictures."""

import math
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame, TrueState
from capsule_nav.sim.binding import bound
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.dynamics import CONTACT_STEP
from capsule_nav.sim.gazebo.camera import Developer
from capsule_nav.sim.gazebo.coupling import absorb, write_order
from capsule_nav.sim.gazebo.install import check_gazebo
from capsule_nav.sim.gazebo.process import LAMP, ORDER_SIZE, GazeboProcess
from capsule_nav.sim.gazebo.textures import write_wall
from capsule_nav.sim.gazebo.world import write_bands, write_robot, write_world
from capsule_nav.sim.twin import Twin

SETTLING = 0.6  # before time zero: the capsule beds into Gazebo's wall, and the exposure settles
LONGEST_LAG = 0.02  # from a frame's time until it is asked for
WARM_UP = 0.3  # of that, for Gazebo's renderer, which starts in its own time


class GazeboBench(Twin):
    """`camera` gives the wall its look and the frames their sensor. It renders nothing."""

    def __init__(
        self,
        rig: Rig,
        stomach: Stomach,
        wall: Wall,
        seed: int,
        camera: SimulatedCamera,
        filming: bool,
        gui: bool = False,
    ) -> None:
        check_gazebo(rig, gui)
        super().__init__(rig, wall, seed)
        self._steps_per_tick = math.ceil(self.tick_time / CONTACT_STEP - 1e-6)
        self._step, self._steps = self.tick_time / self._steps_per_tick, 1  # Gazebo's first places the arm
        self._filming, self._order = filming, np.zeros(ORDER_SIZE)
        self._developer = Developer(camera)
        self._newest_stamp, self._origin = -math.inf, 0.0
        self._taken: list[CameraFrame] = []
        with ExitStack() as undo:
            folder = Path(mkdtemp(prefix="capsule_nav_"))
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
            write_robot(folder, self._rig, self._model, self._states, filming)
            if filming or gui:
                write_wall(folder, stomach, camera.appearance.tissue, camera.marks)
            frictions = write_bands(folder, self._model, stomach, wall, self._states)
            write_world(folder, self.truth(), self._step, frictions, filming, gui)
            self.gazebo = GazeboProcess(folder, self._states["angles"][0], gui)
            undo.callback(self.close)
            model, state = self._model, self.gazebo.state
            self._write_order = bound(write_order, (model, self._states), state, self._step, self._order)
            self._absorb = bound(absorb, (model.arm.mount, model.mass_offset, self._states), state)
            self._settle()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.gazebo.close()

    def _settle(self) -> None:
        period = 1 / self._rig.camera.frame_rate
        ticks = math.ceil(max(SETTLING, WARM_UP + 4 * period) / self.tick_time)
        self._origin = self._steps * self._step + ticks * self.tick_time
        self._states["time"] = -ticks * self.tick_time
        self._order[LAMP] = self._developer.lamp * self._filming
        self._absorb(self.gazebo.state)
        for _ in range(ticks):
            self._advance_tick()
        self._forget_history()
        # Nothing moves, so the newest picture is also that of time zero.
        self._taken = [CameraFrame(0.0, frame.image) for frame in self._taken[-1:]]

    def _is_free(self) -> bool:
        return False

    def _advance_tick(self) -> None:
        for _ in range(self._steps_per_tick):
            self._write_order(self.gazebo.state, self._step, self._order)
            self._absorb(self.gazebo.step(self._order))
        self._steps += self._steps_per_tick
        if self._filming:
            self._collect(self._steps * self._step)

    def _collect(self, now: float) -> None:
        """Takes only the frames that must have been rendered, so that a run does not depend on how long that takes."""
        period = 1 / self._rig.camera.frame_rate
        # Late, so that rendering overlaps the control loop's work, but in time to set the lamp for the next frame.
        lag = min(period - self.tick_time - 5 * self._step, LONGEST_LAG)
        while now >= max(self._newest_stamp, WARM_UP) + period + lag:
            self._newest_stamp, rgb = self.gazebo.next_image()
            if self._newest_stamp > WARM_UP:
                time = self._newest_stamp - self._origin
                self._taken.append(CameraFrame(time, self._developer.develop(rgb, time)))
                self._order[LAMP] = self._developer.lamp

    def _images(self, truth: TrueState) -> list[CameraFrame]:
        taken, self._taken = self._taken, []
        return [frame for frame in taken if frame.time >= 0.0]
