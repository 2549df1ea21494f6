"""The magnetometer array of the twin."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.cube import cube_field
from capsule_nav.magnetics.dipole import dipole_field
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArrayFrame
from capsule_nav.sim.binding import bound
from capsule_nav.sim.lane_table import LANES, get, put
from capsule_nav.vectors import Array, Vec, add, as_vec, clamp, dot, load, row, sub

RATE_SPREAD = 0.01  # of the sensors' own oscillators, as a relative standard deviation
AGE_JITTER = 1e-4  # firmware learns a sample's time only by polling the data-ready flag

# The columns of a history: the time, the capsule's position and moment, the EPM's centre and moment, the cube's z axis.
TIME, CAPSULE, CAPSULE_MOMENT, EPM, EPM_MOMENT, CUBE_AXIS, HISTORY_COLUMNS = 0, 1, 4, 7, 10, 13, 16
# A table of lanes has a history's five vectors at one sensor's time, then that sensor's place and the field there.
_PLACE, _FIELD, _TABLE_SIZE = 5, 6, 21 * LANES

_SENSOR = np.dtype(
    [
        ("position", "f8", 3),
        ("axes", "f8", (3, 3)),
        ("offset", "f8", 3),
        ("period", "f8"),
        ("phase", "f8"),
        ("sampled", "f8"),  # when it took the sample that it holds
        ("held", "f8", 3),
        ("is_new", "?"),
        ("alive", "?"),
    ],
    align=True,
)


class _Shared(NamedTuple):
    earth: Vec
    edge: float
    noise: float
    full_scale: float
    resolution: float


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
        array, known = rig.array, load_calibration(rig)
        rotation = Rotation.from_rotvec(errors.turn).as_matrix() @ known.rotation
        axes = known.responses @ (rotation @ Rotation.from_rotvec(errors.alignments).as_matrix()).transpose(0, 2, 1)
        sensors = np.zeros(array.count, _SENSOR)
        sensors["position"] = known.array_position + errors.shift + known.sensors @ rotation.T
        sensors["axes"] = axes * (1.0 + errors.gains[:, :, None])
        # The calibration's offsets include the Earth's field, which here passes through the true axes instead.
        sensors["offset"] = errors.offsets + known.offsets - (known.channel_axes @ array.earth_field).reshape(-1, 3)
        sensors["alive"] = ~np.isin(np.arange(array.count), rig.disturbances.dead_sensors)
        sensors["period"] = (1.0 + rng.normal(0.0, RATE_SPREAD, array.count)) / array.sensor_rate
        sensors["phase"], sensors["sampled"] = rng.uniform(0.0, sensors["period"]), np.nan
        shared = _Shared(as_vec(array.earth_field), rig.epm.edge, array.noise, array.full_scale, array.resolution)
        self._clock, self._count, self._rng = float(errors.clock + known.clock_offset), array.count, rng
        self._read = bound(_read, (shared, sensors), np.empty(1), np.empty((1, 1)), np.empty((1, 1, 1)))

    def read(self, time: float, history: Array) -> ArrayFrame:
        return next(self.frames([time], history))

    def frames(self, times: Sequence[float], history: Array) -> Iterator[ArrayFrame]:
        """Those read out at these true times.

        `history` has the last few true states in rising time. Samples from outside its span see the nearest state.
        """
        noise = self._rng.standard_normal((len(times), self._count, 4))  # on three axes, and on the age
        fields, ages = self._read(np.array(times, float), np.ascontiguousarray(history, float), noise)
        return map(ArrayFrame, [time + self._clock for time in times], fields, ages)


@kernel
def _read(shared: _Shared, sensors: Array, times: Array, history: Array, noise: Array) -> tuple[Array, Array]:
    count, differences = len(sensors), _divided_differences(history)
    readings, ages, table = np.empty((len(times), count, 3)), np.empty((len(times), count)), np.zeros(_TABLE_SIZE)
    for frame in range(len(times)):
        for first in range(0, count, LANES):
            lanes = min(count - first, LANES)
            for lane in range(lanes):
                sensor = sensors[first + lane]
                sampled = sensor.phase + math.floor((times[frame] - sensor.phase) / sensor.period) * sensor.period
                sensor.is_new, sensor.sampled = sensor.alive and sampled != sensor.sampled, sampled
                ages[frame, first + lane] = max(
                    times[frame] - sampled + AGE_JITTER * noise[frame, first + lane, 3], 0.0
                )
                _interpolate(differences, len(history), sampled, table, lane)
                put(table, _PLACE, lane, load(sensor.position, 0))
            _find_fields(table, lanes, shared.edge)
            for lane in range(lanes):
                sensor, field = sensors[first + lane], add(get(table, _FIELD, lane), shared.earth)
                for axis in range(3):
                    value = dot(row(sensor.axes, axis), field) + sensor.offset[axis]
                    value += shared.noise * noise[frame, first + lane, axis]
                    counts = np.rint(clamp(value, -shared.full_scale, shared.full_scale) / shared.resolution)
                    if sensor.is_new:
                        sensor.held[axis] = counts * shared.resolution
                    readings[frame, first + lane, axis] = sensor.held[axis]
    return readings, ages


@kernel
def _find_fields(table: Array, lanes: int, edge: float) -> None:
    for lane in range(min((lanes + 3) // 4 * 4, LANES)):  # whole vector instructions
        place = get(table, _PLACE, lane)
        capsule = dipole_field(sub(place, get(table, CAPSULE // 3, lane)), get(table, CAPSULE_MOMENT // 3, lane))
        offset, moment = sub(place, get(table, EPM // 3, lane)), get(table, EPM_MOMENT // 3, lane)
        put(table, _FIELD, lane, add(capsule, cube_field(offset, moment, get(table, CUBE_AXIS // 3, lane), edge)))


@kernel
def _divided_differences(history: Array) -> Array:
    """Newton's, by order, first row and column. Those that a short history lacks are zero."""
    differences = np.zeros((4, len(history) + 2, HISTORY_COLUMNS))
    for first in range(len(history)):
        for column in range(HISTORY_COLUMNS):
            differences[0, first, column] = history[first, column]
    for order in range(1, 4):
        for first in range(len(history) - order):
            span = history[first + order, TIME] - history[first, TIME]
            for column in range(HISTORY_COLUMNS):
                rise = differences[order - 1, first + 1, column] - differences[order - 1, first, column]
                differences[order, first, column] = rise / span
    return differences


@kernel
def _interpolate(differences: Array, rows: int, time: float, table: Array, lane: int) -> None:
    """A cubic through the nearest four rows: a chord across 10 ms would misplace the EPM by more than the noise."""
    time, first = clamp(time, differences[0, 0, TIME], differences[0, rows - 1, TIME]), 0
    for later in range(2, rows - 2):
        first += differences[0, later, TIME] < time
    nodes = differences[0, first, TIME], differences[0, first + 1, TIME], differences[0, first + 2, TIME]
    for column in range(1, HISTORY_COLUMNS):
        value = differences[3, first, column]
        for order in (2, 1, 0):
            value = differences[order, first, column] + (time - nodes[order]) * value
        table[(column - 1) * LANES + lane] = value
