"""How well an earlier view's texture lands on this one's, for a given depth and motion, and what would improve it."""

import math
from functools import cache

import cv2
import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.optics import VIEW_SIZE, Pinhole, in_cone
from capsule_nav.vectors import Array, add, cross, dot, row, scale

CELLS = 12  # along each side of the view
# The terms whose products are summed over each cell: how the earlier texture changes with the logarithm of depth,
# with a turn and with a shift of the motion; the two textures; and 1.
BY_DEPTH, BY_MOTION, EARLIER, PRESENT, ONE = 0, slice(1, 7), 7, 8, 9
TERMS = 10
GRAIN, SHADING, CONTRAST = 0.7, 1.7, 4.0  # pixels: what is finer or broader than texture, and how far it is evened out
LEAST_CONTRAST = 0.005
RIM = 2.5  # pixels at the cone's edge that are left out
NEAREST = 1e-4


@cache
def _cone(size: int) -> tuple[Array, Array, Array]:
    """The mask, and what blurring leaves of it at the two widths that `texture` removes."""
    inside = in_cone(Pinhole(size, size, 1.0)).astype(np.uint8)
    mask = cv2.erode(inside, np.ones((3, 3), np.uint8), borderValue=0).astype(np.float32)
    return mask, _blurred(mask, GRAIN) + 1e-6, _blurred(mask, SHADING) + 1e-6


def _blurred(image: Array, width: float) -> Array:
    side = 2 * round(2.5 * width) + 1
    return cv2.GaussianBlur(image, (side, side), width)


def texture(image: Array, size: int = VIEW_SIZE) -> Array:
    """(size, size, 3): the wall's pattern without the capsule's light, and its slopes along rows and columns."""
    grey = cv2.resize(
        cv2.cvtColor(image.astype(np.float32), cv2.COLOR_BGR2GRAY), (size, size), interpolation=cv2.INTER_AREA
    )
    mask, fine, broad = _cone(size)
    light = np.log(grey + 8) * mask
    pattern = (_blurred(light, GRAIN) / fine - _blurred(light, SHADING) / broad) * mask
    pattern /= _blurred(np.abs(pattern), CONTRAST) + LEAST_CONTRAST
    slopes = (cv2.Sobel(pattern, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    return cv2.merge([pattern, *slopes])


def cell_sums(present: Array, earlier: Array, depth: Array, motion: Array, focal: float) -> Array:
    """(CELLS², TERMS, TERMS). `motion` is (3, 4), from the present optical frame to the earlier one."""
    terms = _terms(present, earlier, depth, motion, focal)
    return terms.transpose(0, 2, 1) @ terms.copy()


@kernel
def _terms(present: Array, earlier: Array, depth: Array, motion: Array, focal: float) -> Array:
    """(cells, pixels, TERMS) for every other pixel, as on a chessboard. They are 0 unless both cones hold it."""
    size = len(depth)
    side, middle, reach = size // CELLS, (size - 1) / 2, (size / 2 - RIM) ** 2
    terms, filled = np.zeros((CELLS**2, side**2 // 2, TERMS), np.float32), np.zeros(CELLS**2, np.int64)
    first, second, third = row(motion, 0), row(motion, 1), row(motion, 2)
    shift, cell_of = (motion[0, 3], motion[1, 3], motion[2, 3]), np.arange(size) // side
    for i in range(size):
        for j in range(i & 1, size, 2):
            if (i - middle) ** 2 + (j - middle) ** 2 > reach:
                continue
            point = scale((j - middle, i - middle, focal), depth[i, j] / focal)
            turned = (dot(first, point), dot(second, point), dot(third, point))
            x, y, z = add(turned, shift)
            zoom = focal / max(z, NEAREST)
            if not (z > NEAREST and (x * x + y * y) * zoom**2 < reach):
                continue
            value, across, down = _sample(earlier, x * zoom + middle, y * zoom + middle)
            by_point = (across * zoom, down * zoom, -(across * x + down * y) * zoom / z)
            cell = cell_of[i] * CELLS + cell_of[j]
            values = (
                dot(by_point, turned),
                *cross(turned, by_point),
                *by_point,
                value,
                np.float64(present[i, j, 0]),
                1.0,
            )
            for term in range(TERMS):
                terms[cell, filled[cell], term] = values[term]
            filled[cell] += 1
    return terms


@kernel
def _sample(image: Array, x: float, y: float) -> tuple[float, float, float]:
    j, i = math.floor(x), math.floor(y)
    first = second = third = 0.0
    for corner in range(4):
        di, dj = corner >> 1, corner & 1
        weight = (1 - abs(y - i - di)) * (1 - abs(x - j - dj))
        first += weight * image[i + di, j + dj, 0]
        second += weight * image[i + di, j + dj, 1]
        third += weight * image[i + di, j + dj, 2]
    return first, second, third


def correlations(sums: Array) -> Array:
    """Between the two textures, for each matrix of sums."""
    return sums[..., EARLIER, PRESENT] / np.sqrt(sums[..., EARLIER, EARLIER] * sums[..., PRESENT, PRESENT] + 1e-9)
