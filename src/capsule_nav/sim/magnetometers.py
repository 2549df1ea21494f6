"""The magnetometer array of the twin."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.cube import cube_field
from capsule_nav.magnetics.dipole import dipole_field
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArrayFrame
from capsule_nav.vectors import Array, Vec, add, as_vec, dot, load, row, sub

RATE_SPREAD = 0.01  # of the sensors' own oscillators, as a relative standard deviation
AGE_JITTER = 1e-4  # firmware learns a sample's time only by polling the data-ready flag


@dataclass(frozen=True)
class ArrayErrors:
    """How the true array differs from the rig and its calibration."""

    offsets: Array  # (sensors, 3)
    gains: Array  # (sensors, 3) relative errors
    alignments: Array  # (sensors, 3) rotation vectors, sensor to array
    shift: Array  # of the array's origin, in the base frame
    turn: Array  # rotation vector in the base frame, about the array's origin
    clock: float  # how far the array's clock is ahead of the arm's

    @classmethod
    def drawn(cls, rig: Rig, rng: np.random.Generator) -> "ArrayErrors":
        """What is left after calibration, by the rig's `hidden_errors`."""
        hidden, shape = rig.hidden_errors, (rig.array.count, 3)
        return cls(
            offsets=rng.normal(0.0, hidden.sensor_offset, shape),
            gains=rng.normal(0.0, hidden.sensor_gain, shape),
            alignments=np.zeros(shape),
            shift=np.zeros(3),
            turn=np.zeros(3),
            clock=rng.normal(0.0, hidden.array_clock),
        )


class SimulatedArray:
    """Free-running sensors, each read for its latest sample. A dead one reads zero."""

    def __init__(self, rig: Rig, rng: np.random.Generator, errors: ArrayErrors | None = None) -> None:
        self.errors = errors = errors or ArrayErrors.drawn(rig, rng)
        self._array, self._edge, self._rng = rig.array, rig.epm.edge, rng
        count = rig.array.count
        known = load_calibration(rig)
        rotation = Rotation.from_rotvec(errors.turn).as_matrix() @ known.rotation
        self._positions = known.array_position + errors.shift + known.sensors @ rotation.T
        axes = known.responses @ (rotation @ Rotation.from_rotvec(errors.alignments).as_matrix()).transpose(0, 2, 1)
        self._axes = np.ascontiguousarray(axes * (1.0 + errors.gains[:, :, None]))
        self._earth = as_vec(rig.array.earth_field)
        # The calibration's offsets include the Earth's field, which here passes through the true axes instead.
        self._offsets = errors.offsets + known.offsets - (known.channel_axes @ self._earth).reshape(-1, 3)
        self._clock = errors.clock + known.clock_offset
        self._alive = np.ones(count, dtype=bool)
        self._alive[list(rig.disturbances.dead_sensors)] = False
        self._periods = (1.0 + rng.normal(0.0, RATE_SPREAD, count)) / rig.array.sensor_rate
        self._phases = rng.uniform(0.0, self._periods)
        self._sampled = np.full(count, np.nan)
        self._held = np.zeros((count, 3))

    def read(self, time: float, history: Array) -> ArrayFrame:
        """The frame read out at this true time.

        `history` is (n, 16), the last few true states in rising time: t, the capsule's position and moment, the EPM's
        centre and moment, and the cube's z axis. Samples from outside its span see the nearest state.
        """
        array = self._array
        sampled = self._phases + np.floor((time - self._phases) / self._periods) * self._periods
        noise = self._rng.standard_normal((array.count, 4))
        field = _sense(history, sampled, self._positions, self._axes, self._earth, self._edge)
        field += self._offsets + array.noise * noise[:, :3]
        field = np.rint(field.clip(-array.full_scale, array.full_scale) / array.resolution) * array.resolution
        self._held = np.where((self._alive & (sampled != self._sampled))[:, None], field, self._held)
        self._sampled = sampled
        age = np.maximum(time - sampled + AGE_JITTER * noise[:, 3], 0.0)
        return ArrayFrame(time + self._clock, self._held.copy(), age)


@kernel
def _sense(history: Array, times: Array, positions: Array, axes: Array, earth: Vec, edge: float) -> Array:
    readings, state = np.empty((len(times), 3)), np.empty(16)
    for sensor in range(len(times)):
        _interpolate(history, times[sensor], state)
        position = row(positions, sensor)
        capsule = dipole_field(sub(position, load(state, 1)), load(state, 4))
        epm = cube_field(sub(position, load(state, 7)), load(state, 10), load(state, 13), edge)
        for axis in range(3):
            readings[sensor, axis] = dot(row(axes[sensor], axis), add(add(capsule, epm), earth))
    return readings


@kernel
def _interpolate(history: Array, time: float, state: Array) -> None:
    """A cubic through the nearest four rows: a chord across 10 ms would misplace the EPM by more than the noise."""
    time = min(max(time, history[0, 0]), history[-1, 0])
    first = max(0, min(np.searchsorted(history[:, 0], time) - 2, len(history) - 4))
    last = min(first + 4, len(history))
    state[:] = 0.0
    for index in range(first, last):
        weight = 1.0
        for other in range(first, last):
            if other != index:
                weight *= (time - history[other, 0]) / (history[index, 0] - history[other, 0])
        for column in range(16):
            state[column] += weight * history[index, column]
