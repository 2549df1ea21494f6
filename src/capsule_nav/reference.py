"""The motion that the planner asks of the capsule, as a uniform cubic B-spline."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.vectors import ZERO, Array, Vec, add_scaled, clamp, heading_of

STEP = 0.02
# Columns after x, y, z. Yaw is not wrapped, so that it tells the wrist's winding. PARKED runs from 0, the EPM
# carrying the capsule, to 1, the EPM waiting high above it.
YAW, PITCH, PARKED = 3, 4, 5

Weights = tuple[float, float, float, float]


class Setpoint(NamedTuple):
    position: Vec
    velocity: Vec
    acceleration: Vec
    heading: Vec
    parked: float


@dataclass(frozen=True, eq=False)
class Reference:
    """Holds its first pose before `start` and its last after `end`."""

    start: float
    samples: Array  # (n, 6), one every STEP

    @property
    def end(self) -> float:
        return self.start + STEP * (len(self.samples) - 1)

    @property
    def times(self) -> Array:
        return self.start + STEP * np.arange(len(self.samples))

    @property
    def headings(self) -> Array:
        yaw, pitch = self.samples[:, YAW], self.samples[:, PITCH]
        return np.column_stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])

    def at(self, time: float) -> Setpoint:
        return setpoint_at(self.samples, time - self.start)

    def between(self, start: float, end: float) -> "Reference":
        """The same motion over another span."""
        first, last = round((start - self.start) / STEP), round((end - self.start) / STEP)
        return Reference(self.start + first * STEP, self.samples.take(range(first, last + 1), axis=0, mode="clip"))

    def then(self, samples: Array) -> "Reference":
        return Reference(self.start, np.vstack([self.samples, samples]))


@kernel
def basis(u: float) -> tuple[Weights, Weights, Weights]:
    """Weights of four control points at a fraction of the span between the middle two: value, slope, curvature."""
    v = 1.0 - u
    return (
        (v * v * v / 6.0, 2.0 / 3.0 - u * u * (1.0 - 0.5 * u), 2.0 / 3.0 - v * v * (1.0 - 0.5 * v), u * u * u / 6.0),
        (-0.5 * v * v, u * (1.5 * u - 2.0), v * (2.0 - 1.5 * v), 0.5 * u * u),
        (v, 3.0 * u - 2.0, 3.0 * v - 2.0, u),
    )


@kernel
def setpoint_at(samples: Array, elapsed: float) -> Setpoint:
    last = len(samples) - 1
    place = clamp(elapsed / STEP, -1.0, last + 1.0) + 1.0
    value, slope, curvature = basis(place - int(place))
    position, velocity, acceleration, rest = ZERO, ZERO, ZERO, ZERO
    for k in range(4):
        index = min(max(int(place) + k - 2, 0), last)
        point = (samples[index, 0], samples[index, 1], samples[index, 2])
        position = add_scaled(position, point, value[k])
        velocity = add_scaled(velocity, point, slope[k] / STEP)
        acceleration = add_scaled(acceleration, point, curvature[k] / STEP**2)
        rest = add_scaled(rest, (samples[index, YAW], samples[index, PITCH], samples[index, PARKED]), value[k])
    return Setpoint(position, velocity, acceleration, heading_of(rest[0], rest[1]), rest[2])
