"""Signed distance to a closed mesh, sampled on a grid."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array, Vec, add_scaled, as_vec, clamp, cross, dot, mix, norm, row, scale, sub, unit

MARGIN = 0.008
SAMPLES_PER_CELL = 3


class Grid(NamedTuple):
    values: Array  # float32, indexed x, y, z
    origin: Vec
    spacing: float
    # A grid that has been moved: its own axes in the base frame, and the factor on its values, which are lengths.
    axes: tuple[Vec, Vec, Vec] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    gain: float = 1.0
    is_moved: bool = False

    def positions(self, nodes: Array) -> Array:
        """Of nodes given by their three indices."""
        return nodes @ np.array(self.axes) * self.spacing + self.origin

    def moved(self, placement: Placement) -> "Grid":
        x, y, z = map(as_vec, np.array(self.axes) @ placement.rotation.T)
        origin, factor = as_vec(placement.apply(np.array(self.origin))), float(placement.scale)
        return Grid(self.values, origin, self.spacing * factor, (x, y, z), self.gain * factor, True)


@kernel
def sample(grid: Grid, point: Vec) -> tuple[float, Vec]:
    """Trilinear value and gradient. Beyond the grid, those of its edge."""
    values, per_metre, (along_i, along_j, along_k) = grid.values, 1.0 / grid.spacing, grid.axes
    place = scale(sub(point, grid.origin), per_metre)
    x, y, z = (dot(place, along_i), dot(place, along_j), dot(place, along_k)) if grid.is_moved else place
    i, j, k = _cell(x, values.shape[0]), _cell(y, values.shape[1]), _cell(z, values.shape[2])
    x, y, z = clamp(x - i, 0.0, 1.0), clamp(y - j, 0.0, 1.0), clamp(z - k, 0.0, 1.0)
    rise_00, rise_01 = values[i, j, k + 1] - values[i, j, k], values[i, j + 1, k + 1] - values[i, j + 1, k]
    rise_10 = values[i + 1, j, k + 1] - values[i + 1, j, k]
    rise_11 = values[i + 1, j + 1, k + 1] - values[i + 1, j + 1, k]
    v00, v01 = values[i, j, k] + z * rise_00, values[i, j + 1, k] + z * rise_01
    v10, v11 = values[i + 1, j, k] + z * rise_10, values[i + 1, j + 1, k] + z * rise_11
    v0, v1 = v00 + y * (v01 - v00), v10 + y * (v11 - v10)
    along_y = (1 - x) * (v01 - v00) + x * (v11 - v10)
    along_z = (1 - x) * (rise_00 + y * (rise_01 - rise_00)) + x * (rise_10 + y * (rise_11 - rise_10))
    value, slope = v0 + x * (v1 - v0), scale((v1 - v0, along_y, along_z), per_metre)
    if grid.is_moved:
        slope = add_scaled(mix(along_i, slope[0], along_j, slope[1]), along_k, slope[2])
        return value * grid.gain, scale(slope, grid.gain)
    return value, slope


@kernel
def _cell(coordinate: float, nodes: int) -> int:
    return min(max(int(coordinate), 0), nodes - 2)


def signed_distance(vertices: Array, faces: Array, spacing: float) -> Grid:
    """Positive inside the mesh."""
    # The odd shifts keep grid lines off the edges of meshes that were themselves made on a grid.
    origin = as_vec(vertices.min(0) - MARGIN - spacing * np.array([0.0137, 0.0291, 0.0419]))
    shape = tuple(np.ceil((vertices.max(0) + MARGIN - origin) / spacing).astype(int) + 1)
    triangles = np.ascontiguousarray((vertices[faces] - origin) / spacing)
    to_wall = np.full((*shape, 3), 1e4, np.float32)
    _seed_near_the_wall(triangles, to_wall)
    for _ in range(4):
        _spread(to_wall)
        to_wall = np.ascontiguousarray(-to_wall[::-1, ::-1, ::-1])  # the next pass runs the other way
    crossings = np.zeros(shape, np.uint8)
    _count_crossings(triangles, crossings)
    inside = np.cumsum(crossings, axis=2, dtype=np.uint8) & 1
    distance = np.sqrt(np.einsum("...i,...i", to_wall, to_wall)) * np.float32(spacing)
    return Grid(np.where(inside, distance, -distance), origin, spacing)


@kernel
def _seed_near_the_wall(triangles: Array, to_wall: Array) -> None:
    """Give the corners of each cell that the wall crosses their offset to it, in cells."""
    nearest = np.full(to_wall.shape[:3], np.float32(1e8))
    for triangle in triangles:
        a = row(triangle, 0)
        ab, ac = sub(row(triangle, 1), a), sub(row(triangle, 2), a)
        normal = unit(cross(ab, ac))
        steps = int(SAMPLES_PER_CELL * max(norm(ab), norm(ac))) + 1
        for u in range(steps + 1):
            for v in range(steps + 1 - u):
                point = add_scaled(a, mix(ab, u, ac, v), 1.0 / steps)
                for corner in range(8):
                    i, j = int(point[0]) + (corner & 1), int(point[1]) + (corner >> 1 & 1)
                    k = int(point[2]) + (corner >> 2)
                    offset = sub(point, (float(i), float(j), float(k)))
                    if dot(offset, offset) < nearest[i, j, k]:
                        nearest[i, j, k] = dot(offset, offset)
                        foot = scale(normal, dot(offset, normal))
                        on_triangle = norm(sub(foot, offset)) * SAMPLES_PER_CELL < 1.0
                        to_wall[i, j, k] = foot if on_triangle else offset


@kernel
def _spread(to_wall: Array) -> None:
    """One raster pass in which each node takes over the wall point of an earlier neighbour, if that is nearer."""
    for i in range(1, to_wall.shape[0]):
        for j in range(1, to_wall.shape[1] - 1):
            for k in range(1, to_wall.shape[2] - 1):
                x, y, z = to_wall[i, j, k, 0], to_wall[i, j, k, 1], to_wall[i, j, k, 2]
                best = x * x + y * y + z * z
                for neighbour in range(13):
                    di, dj, dk = neighbour // 9 - 1, neighbour // 3 % 3 - 1, neighbour % 3 - 1
                    u = to_wall[i + di, j + dj, k + dk, 0] + np.float32(di)
                    v = to_wall[i + di, j + dj, k + dk, 1] + np.float32(dj)
                    w = to_wall[i + di, j + dj, k + dk, 2] + np.float32(dk)
                    if u * u + v * v + w * w < best:
                        x, y, z, best = u, v, w, u * u + v * v + w * w
                to_wall[i, j, k, 0], to_wall[i, j, k, 1], to_wall[i, j, k, 2] = x, y, z


@kernel
def _count_crossings(triangles: Array, crossings: Array) -> None:
    """Count, at each node, the triangles that its vertical line crosses between it and the node below."""
    for triangle in triangles:
        a, b, c = row(triangle, 0), row(triangle, 1), row(triangle, 2)
        ab, ac = sub(b, a), sub(c, a)
        area = ab[0] * ac[1] - ab[1] * ac[0]
        for i in range(math.ceil(min(a[0], b[0], c[0])), int(max(a[0], b[0], c[0])) + 1):
            for j in range(math.ceil(min(a[1], b[1], c[1])), int(max(a[1], b[1], c[1])) + 1):
                u = ((i - a[0]) * ac[1] - (j - a[1]) * ac[0]) / area
                v = ((j - a[1]) * ab[0] - (i - a[0]) * ab[1]) / area
                if u >= 0.0 and v >= 0.0 and u + v <= 1.0:
                    crossings[i, j, math.ceil(a[2] + u * ab[2] + v * ac[2])] += 1
