"""One simulated bench, seen from outside as its devices: joint commands in, arm states and array frames out."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from capsule_nav.anatomy.wall import Wall, with_peristalsis
from capsule_nav.arm.motion import empty_queue, enqueue
from capsule_nav.jit import kernel
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, JointCommand, TrueState
from capsule_nav.sim.dynamics import LONGEST_TICK, TwinModel, advance, capsule_centre, twin_model
from capsule_nav.sim.film import Film
from capsule_nav.sim.magnetometers import ArrayErrors, SimulatedArray
from capsule_nav.sim.tether import start_with_tether
from capsule_nav.vectors import Array, load, normalized, scale, store

HISTORY_TICKS = 8


@dataclass(frozen=True, slots=True)
class Readings:
    """What some time on the bench produced, oldest first."""

    arm: list[ArmState] = field(default_factory=list)
    frames: list[ArrayFrame] = field(default_factory=list)
    truth: list[TrueState] = field(default_factory=list)  # for the scoring alone
    images: list[CameraFrame] = field(default_factory=list)


class Bench(Protocol):
    """A simulator that the loop can step."""

    @property
    def time(self) -> float: ...

    def at_rest(self) -> Readings: ...

    def step(self, command: JointCommand | None) -> Readings: ...


class Twin:
    def __init__(
        self,
        rig: Rig,
        wall: Wall,
        seed: int,
        film: Film | None = None,
        array_errors: ArrayErrors | None = None,
        longest_tick: float = LONGEST_TICK,
    ) -> None:
        """Without a `film` it makes no images."""
        rig = rig.as_simulated()
        start_rng, array_rng, self._rng = np.random.default_rng(seed).spawn(3)
        self._rig, self._model, self._film = rig, twin_model(rig), film
        self._wall = with_peristalsis(wall, rig.disturbances.peristalsis)
        self._states, self._tether = start_with_tether(rig, self._model, self._wall, start_rng)
        self._array = SimulatedArray(rig, array_rng, array_errors)
        self._ticks_per_period = math.ceil(rig.loop.period / longest_tick - 1e-6)
        self.tick_time = rig.loop.period / self._ticks_per_period
        self._ticks, self._frames = 0, 0
        self._jig: dict[str, Array] = {}
        self._history = np.zeros((HISTORY_TICKS, 16))
        self._forget_history()

    @property
    def time(self) -> float:
        return self._ticks * self.tick_time

    def at_rest(self, frames: int = 30) -> Readings:
        """The readings at time zero, after those of the last moments before it."""
        times = np.arange(1 - frames, 1) / self._rig.array.rate
        still = [np.column_stack([time + self._history[:, 0], self._history[:, 1:]]) for time in times]
        now, truth = self._arm_state(), self._truth()
        arm = [ArmState(float(time), now.angles, now.speeds) for time in times]
        return Readings(arm, list(map(self._array.read, times, still)), [truth], self._images(truth))

    def step(self, command: JointCommand | None) -> Readings:
        """Run for one control period. With no new command the arm keeps its last, as a real one does."""
        disturbances, readings = self._rig.disturbances, Readings()
        if command is not None:
            jitter = self._rng.uniform(0, disturbances.latency_jitter)
            self.command(command.speeds, command.time + self._rig.loop.latency + jitter)
        self._states["wrench_gain"] = 1 + self._rng.uniform(-disturbances.field, disturbances.field)
        for _ in range(self._ticks_per_period):
            self.tick(readings)
        return readings

    def command(self, speeds: Array, due: float) -> None:
        enqueue(self._states["queue"][0], self.time, max(due, self.time), speeds)

    def tick(self, readings: Readings | None = None) -> Readings:
        """Run for `tick_time`, and add what it produced to the readings."""
        readings = readings or Readings()
        self._ticks += 1
        self._advance()
        _remember(self._model, self._states, self.time, self._history)
        readings.arm.append(self._arm_state())
        readings.truth.append(self._truth())
        readings.images.extend(self._images(readings.truth[-1]))
        while (time := (self._frames + 1) / self._rig.array.rate) <= self.time + 1e-9:
            self._frames += 1
            if self._rng.random() >= self._rig.disturbances.dropped_frames:
                readings.frames.append(self._array.read(time, self._history))
        return readings

    def place_arm(self, angles: Array) -> None:
        """Put the arm there at once, standing still."""
        self._states["angles"], self._states["speeds"], self._states["queue"] = angles, 0.0, empty_queue()
        self._advance_by(1e-9)
        self._forget_history()

    def remove_capsule(self) -> None:
        """From now on its magnet is gone."""
        self._model = self._model._replace(moment=0.0)
        self._history[:, 4:7] = 0.0

    def place_capsule(self, position: Array, heading: Array) -> None:
        """Put it back, held still by a jig, with its centre there."""
        self._model = twin_model(self._rig)
        keel = normalized(np.cross(heading, np.cross([1e-6, 0.0, -1.0], heading)))
        self._jig = {"mass_centre": position + self._model.mass_offset * keel, "heading": heading, "keel": keel}
        self._advance_by(1e-9)
        self._forget_history()

    def _advance_by(self, duration: float) -> None:
        _advance(self._model, self._wall, self._states, duration)
        if self._jig:
            for name, value in (self._jig | {"velocity": 0.0, "spin": 0.0}).items():
                self._states[name] = value

    def _advance(self) -> None:
        """The physics of one tick, which another simulator replaces."""
        if self._tether is None:
            self._advance_by(self.tick_time)
            return
        for _ in range(steps := self._tether.steps(self.tick_time)):
            self._tether.act(self._model, self._states, self.tick_time / steps)
            self._advance_by(self.tick_time / steps)

    def _forget_history(self) -> None:
        for age in range(HISTORY_TICKS - 1, -1, -1):
            _remember(self._model, self._states, self.time - age * self.tick_time, self._history)

    def _images(self, truth: TrueState) -> list[CameraFrame]:
        return self._film.frames(truth) if self._film else []

    def _arm_state(self) -> ArmState:
        return ArmState(self.time, self._states["angles"][0].copy(), self._states["speeds"][0].copy())

    def _truth(self) -> TrueState:
        newest = self._history[-1].copy()
        heading, keel = self._states["heading"][0].copy(), self._states["keel"][0].copy()
        return TrueState(self.time, newest[1:4], heading, -keel, newest[7:10], newest[10:13])


@kernel
def _advance(model: TwinModel, wall: Wall, states: Array, duration: float) -> None:
    advance(model, wall, states[0], duration)


@kernel
def _remember(model: TwinModel, states: Array, time: float, history: Array) -> None:
    """Append both magnets' poses to the history that the array samples."""
    for index in range(len(history) - 1):
        for column in range(history.shape[1]):
            history[index, column] = history[index + 1, column]
    state, newest = states[0], history[-1]
    newest[0] = time
    store(newest, 1, capsule_centre(model, state))
    store(newest, 4, scale(load(state.heading, 0), model.moment))
    store(newest, 7, load(state.epm, 0))
    store(newest, 10, load(state.epm_moment, 0))
    store(newest, 13, load(state.flange_axis, 0))
