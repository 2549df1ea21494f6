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
from capsule_nav.sim.binding import bound
from capsule_nav.sim.dynamics import LONGEST_TICK, TwinModel, advance, capsule_centre, twin_model
from capsule_nav.sim.film import Film
from capsule_nav.sim.magnetometers import (
    CAPSULE,
    CAPSULE_MOMENT,
    CUBE_AXIS,
    EPM,
    EPM_MOMENT,
    HISTORY_COLUMNS,
    TIME,
    ArrayErrors,
    SimulatedArray,
)
from capsule_nav.sim.tether import start_with_tether
from capsule_nav.vectors import Array, load, normalized, scale, store

HISTORY_TICKS = 8  # that the array can look back on
# The history has further columns, for the truth and the arm's readings.
HEADING, UP, ANGLES, SPEEDS, COLUMNS = (HISTORY_COLUMNS + offset for offset in (0, 3, 6, 12, 18))
_POSITION, _HEADING, _UP, _EPM, _EPM_MOMENT = (slice(at, at + 3) for at in (CAPSULE, HEADING, UP, EPM, EPM_MOMENT))
_ANGLES, _SPEEDS = slice(ANGLES, SPEEDS), slice(SPEEDS, COLUMNS)


@dataclass(slots=True)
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
        self._filming = film is not None
        self._wall = with_peristalsis(wall, rig.disturbances.peristalsis)
        self._states, self._tether = start_with_tether(rig, self._model, self._wall, start_rng)
        self._array = SimulatedArray(rig, array_rng, array_errors)
        self._ticks_per_period = math.ceil(rig.loop.period / longest_tick - 1e-6)
        self.tick_time = rig.loop.period / self._ticks_per_period
        self._ticks, self._frames = 0, 0
        # The rig's settings are slow to look up.
        self._latency, self._frame_rate, disturbances = rig.loop.latency, rig.array.rate, rig.disturbances
        self._jitter, self._spread = disturbances.latency_jitter, disturbances.field
        self._dropped = disturbances.dropped_frames
        self._jig: dict[str, Array] = {}
        self._history = np.zeros((HISTORY_TICKS + self._ticks_per_period, COLUMNS))
        self._queue = self._states["queue"][0]
        self._use(self._model)
        self._forget_history()

    @property
    def time(self) -> float:
        return self._ticks * self.tick_time

    def truth(self) -> TrueState:
        return _signals(self._history[-1].copy(), self.time)[1]

    def at_rest(self, frames: int = 30) -> Readings:
        """The readings at time zero, after those of the last moments before it."""
        times = np.arange(1 - frames, 1) / self._rig.array.rate
        still = [np.column_stack([time + self._history[:, 0], self._history[:, 1:]]) for time in times]
        now, truth = self._arm_state(), self.truth()
        arm = [ArmState(float(time), now.angles, now.speeds) for time in times]
        return Readings(arm, list(map(self._array.read, times, still)), [truth], self._images(truth))

    def step(self, command: JointCommand | None) -> Readings:
        """Run for one control period. With no new command the arm keeps its last, as a real one does."""
        if command is not None:
            jitter = self._jitter and self._rng.uniform(0, self._jitter)
            self.command(command.speeds, command.time + self._latency + jitter)
        if self._spread:
            self._states["wrench_gain"] = 1 + self._rng.uniform(-self._spread, self._spread)
        return self._run(self._ticks_per_period, Readings([], [], [], []))

    def command(self, speeds: Array, due: float) -> None:
        now = self.time
        enqueue(self._queue, now, max(due, now), speeds)

    def tick(self, readings: Readings | None = None) -> Readings:
        """Run for `tick_time`, and add what it produced to the readings."""
        return self._run(1, readings or Readings())

    def place_arm(self, angles: Array) -> None:
        """Put the arm there at once, standing still."""
        self._states["angles"], self._states["speeds"], self._states["queue"] = angles, 0.0, empty_queue()
        self._advance_by(1e-9)
        self._forget_history()

    def remove_capsule(self) -> None:
        """From now on its magnet is gone."""
        self._use(self._model._replace(moment=0.0))
        self._history[:, CAPSULE_MOMENT:EPM] = 0.0

    def place_capsule(self, position: Array, heading: Array) -> None:
        """Put it back, held still by a jig, with its centre there."""
        self._use(twin_model(self._rig))
        keel = normalized(np.cross(heading, np.cross([1e-6, 0.0, -1.0], heading)))
        self._jig = {"mass_centre": position + self._model.mass_offset * keel, "heading": heading, "keel": keel}
        self._advance_by(1e-9)
        self._forget_history()

    def _run(self, ticks: int, readings: Readings) -> Readings:
        first, history, tick = self._ticks + 1, self._history, self.tick_time
        self._advance(ticks)
        for index in range(ticks):
            arm, truth = _signals(history[index - ticks].copy(), (first + index) * tick)
            readings.arm.append(arm)
            readings.truth.append(truth)
            if self._filming:
                readings.images += self._images(truth)
        read, rate = self._frames, self._frame_rate
        self._frames = int((truth.time + 1e-9) * rate)
        times = [number / rate for number in range(read + 1, self._frames + 1)]
        if dropped := self._dropped:
            times = [time for time in times if self._rng.random() >= dropped]
        if times:
            readings.frames += self._array.frames(times, history)
        return readings

    def _use(self, model: TwinModel) -> None:
        self._model, self._integrate = model, bound(_integrate, (model, self._wall, self._states), 0.0)
        self._remember = bound(_remember, (model, self._states, self._history), 0.0)
        self._fly_freely = bound(_fly_freely, (model, self._wall, self._states, self._history, self.tick_time), 0, 0)

    def _advance(self, ticks: int) -> None:
        """Moves the clock and the history on."""
        if self._is_free():
            self._fly_freely(self._ticks, ticks)
            self._ticks += ticks
            return
        for _ in range(ticks):
            self._ticks += 1
            self._advance_tick()
            self._remember(self.time)

    def _is_free(self) -> bool:
        """Whether the physics needs nothing but the kernel."""
        return self._tether is None and not self._jig

    def _advance_tick(self) -> None:
        """The physics of one tick, which another simulator replaces."""
        steps = self._tether.steps(self.tick_time) if self._tether else 1
        for _ in range(steps):
            if self._tether:
                self._tether.act(self._model, self._states, self.tick_time / steps)
            self._advance_by(self.tick_time / steps)

    def _advance_by(self, duration: float) -> None:
        self._integrate(duration)
        if self._jig:
            for name, value in (self._jig | {"velocity": 0.0, "spin": 0.0}).items():
                self._states[name] = value

    def _forget_history(self) -> None:
        for age in range(len(self._history) - 1, -1, -1):
            self._remember(self.time - age * self.tick_time)

    def _images(self, truth: TrueState) -> list[CameraFrame]:
        return self._film.frames(truth) if self._film else []

    def _arm_state(self) -> ArmState:
        return _signals(self._history[-1].copy(), self.time)[0]


def _signals(row: Array, time: float) -> tuple[ArmState, TrueState]:
    truth = TrueState(time, row[_POSITION], row[_HEADING], row[_UP], row[_EPM], row[_EPM_MOMENT])
    return ArmState(time, row[_ANGLES], row[_SPEEDS]), truth


@kernel
def _integrate(model: TwinModel, wall: Wall, states: Array, duration: float) -> None:
    advance(model, wall, states[0], duration)


@kernel
def _fly_freely(
    model: TwinModel, wall: Wall, states: Array, history: Array, tick: float, done: int, ticks: int
) -> None:
    for count in range(done + 1, done + ticks + 1):
        advance(model, wall, states[0], tick)
        _remember(model, states, history, count * tick)


@kernel
def _remember(model: TwinModel, states: Array, history: Array, time: float) -> None:
    """Append the present to the history, which the array samples."""
    for index in range(len(history) - 1):
        for column in range(COLUMNS):
            history[index, column] = history[index + 1, column]
    state, newest = states[0], history[-1]
    newest[TIME] = time
    store(newest, CAPSULE, capsule_centre(model, state))
    store(newest, CAPSULE_MOMENT, scale(load(state.heading, 0), model.moment))
    store(newest, EPM, load(state.epm, 0))
    store(newest, EPM_MOMENT, load(state.epm_moment, 0))
    store(newest, CUBE_AXIS, load(state.flange_axis, 0))
    store(newest, HEADING, load(state.heading, 0))
    store(newest, UP, scale(load(state.keel, 0), -1.0))
    for joint in range(6):
        newest[ANGLES + joint], newest[SPEEDS + joint] = state.angles[joint], state.speeds[joint]
