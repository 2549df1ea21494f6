"""3-vectors as tuples, which kernels keep in registers where arrays would be allocated."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsule_nav.jit import kernel

Array = NDArray[Any]
Vec = tuple[float, float, float]

ZERO: Vec = (0.0, 0.0, 0.0)
UP: Vec = (0.0, 0.0, 1.0)


def as_vec(values: Any) -> Vec:
    """Any three numbers as a vector, outside kernels."""
    return float(values[0]), float(values[1]), float(values[2])


def normalized(vectors: Array) -> Array:
    """Unit vectors along the last axis, outside kernels."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@kernel
def load(values: Array, start: int) -> Vec:
    return values[start], values[start + 1], values[start + 2]


@kernel
def store(values: Array, start: int, a: Vec) -> None:
    values[start], values[start + 1], values[start + 2] = a


@kernel
def row(table: Array, index: int) -> Vec:
    return table[index, 0], table[index, 1], table[index, 2]


@kernel
def add(a: Vec, b: Vec) -> Vec:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(a: Vec, factor: float) -> Vec:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def add_scaled(a: Vec, b: Vec, factor: float) -> Vec:
    """a + factor · b"""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@kernel
def mix(a: Vec, weight_a: float, b: Vec, weight_b: float) -> Vec:
    return add_scaled(scale(a, weight_a), b, weight_b)


@kernel
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: Vec) -> float:
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Vec) -> Vec:
    """The direction of a vector; zero stays zero."""
    return scale(a, 1.0 / math.sqrt(dot(a, a) + 1e-60))


@kernel
def clipped(a: Vec, length: float) -> Vec:
    """The vector, shortened to at most this length."""
    size = norm(a)
    return scale(a, length / size) if size > length else a


@kernel
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def heading_of(yaw: float, pitch: float) -> Vec:
    """Unit vector at a yaw about z from +x, and a pitch above level."""
    level = math.cos(pitch)
    return level * math.cos(yaw), level * math.sin(yaw), math.sin(pitch)
