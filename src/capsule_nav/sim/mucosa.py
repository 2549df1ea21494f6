"""The wall's colour and relief at any point, from one table of smooth noise. The relief shades but has no depth."""

import math
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.jit import kernel
from capsule_nav.sim.appearance import Tissue
from capsule_nav.sim.wall_marks import EXTENT, GLOSS, PAINT, SLOPE, TINT, VEINS, Marks
from capsule_nav.vectors import Array, Vec, add, add_scaled, clamp, cross, dot, mix, normalized, row, scale, sub, unit

NORMAL, SIDE, UPRIGHT, FOLD, PROGRESS = 0, 3, 6, 9, 12  # the columns of `wall_chart`
_CELLS = 64
_WRAP = _CELLS - 1
_FOLD_STRETCH = 7.0  # how much longer than wide the folds are
_VEIN_TINT = (0.85, 0.5, 0.3)

Place = tuple[int, int, int, float, float]  # a triangle's vertices, and the weights of the second and third


@cache
def noise_table() -> Array:
    """Flattened from (cells, cells, cells, 4), and periodic: a value and its gradient, each of unit variance."""
    value = gaussian_filter(np.random.default_rng(0).standard_normal((_CELLS,) * 3, np.float32), 1.7, mode="wrap")
    table = np.stack([value, *(np.roll(value, -1, axis) - np.roll(value, 1, axis) for axis in range(3))], axis=-1)
    return (table / table.reshape(-1, 4)[::7].std(axis=0)).ravel()


def wall_chart(stomach: Stomach) -> Array:
    """For each vertex: its inward normal, and coordinates in which the stomach is a straight, short tube."""
    corners = stomach.vertices[stomach.faces]
    normals = np.zeros_like(stomach.vertices)
    inward = np.cross(corners[:, 2] - corners[:, 0], corners[:, 1] - corners[:, 0])
    np.add.at(normals, stomach.faces, inward[:, None])

    stations = np.linspace(0, 1, 40)
    weights = np.exp(-(((stations[:, None] - stomach.progress) / 0.07) ** 2)) + 1e-12
    line = gaussian_filter1d(weights @ stomach.vertices / weights.sum(axis=1, keepdims=True), 1, axis=0, mode="nearest")
    steps = np.gradient(line, axis=0)
    upright = np.linalg.svd(line - line.mean(axis=0))[2][2]
    along = np.cumsum(np.linalg.norm(steps, axis=1))
    columns = np.column_stack([line, normalized(np.cross(upright, steps) + 1e-12), along]).T
    local = np.column_stack([np.interp(stomach.progress, stations, column) for column in columns])
    offset, side = stomach.vertices - local[:, :3], local[:, 3:6]
    fold = (offset * side).sum(axis=1), offset @ upright, local[:, 6] / _FOLD_STRETCH
    uprights = np.broadcast_to(upright, side.shape)
    return np.column_stack([normalized(normals + 1e-20), side, uprights, *fold, stomach.progress])


@kernel
def _noise(table: Array, point: Vec, size: float, origin: Vec) -> tuple[float, Vec]:
    x, y, z = add_scaled(origin, point, 1.0 / size)
    i, j, k = int(x), int(y), int(z)  # the origin keeps all three positive
    u, v, w = np.float32(x - i), np.float32(y - j), np.float32(z - k)
    one = np.float32(1)
    value = along_x = along_y = along_z = np.float32(0)
    for corner in range(8):
        di, dj, dk = corner >> 2, (corner >> 1) & 1, corner & 1
        weight = (u if di else one - u) * (v if dj else one - v) * (w if dk else one - w)
        cell = 4 * ((((i + di) & _WRAP) * _CELLS + ((j + dj) & _WRAP)) * _CELLS + ((k + dk) & _WRAP))
        value += weight * table[cell]
        along_x += weight * table[cell + 1]
        along_y += weight * table[cell + 2]
        along_z += weight * table[cell + 3]
    return np.float64(value), (np.float64(along_x), np.float64(along_y), np.float64(along_z))


@kernel
def _at(chart: Array, place: Place, column: int) -> float:
    a, b, c, u, v = place
    return (1 - u - v) * chart[a, column] + u * chart[b, column] + v * chart[c, column]


@kernel
def _vector_at(chart: Array, place: Place, column: int) -> Vec:
    return _at(chart, place, column), _at(chart, place, column + 1), _at(chart, place, column + 2)


@kernel
def _profile_at(profiles: Array, mark: int, out: float, column: int) -> float:
    step = int(out)
    return profiles[mark, step, column] * (1 + step - out) + profiles[mark, step + 1, column] * (out - step)


@kernel
def product(a: Vec, b: Vec) -> Vec:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def _line(value: float, width: float, blur: float) -> float:
    """A line where `value` crosses zero. Blur spreads it and keeps its weight, so that it does not flicker."""
    sharpness = 1.0 / (width + blur)
    return max(1.0 - (value * sharpness) ** 2, 0.0) * width * sharpness


@kernel
def surface(
    tissue: Tissue, marks: Marks, table: Array, chart: Array, place: Place, point: Vec, footprint: float
) -> tuple[Vec, Vec, float]:
    """Albedo, inward normal and relative gloss, with detail finer than `footprint` averaged out."""
    normal, progress = unit(_vector_at(chart, place, NORMAL)), _at(chart, place, PROGRESS)
    mottle, drift = _noise(table, point, tissue.mottle_size, tissue.origin)
    paleness = clamp((progress - 0.55) / 0.3, 0.0, 1.0)
    albedo = mix(tissue.colour, 1 - paleness, tissue.antrum_colour, paleness)
    flush = tissue.mottle * mottle
    albedo = product(albedo, (1 + flush, 1 + flush, 1 + 0.4 * flush))
    slope, gloss = scale(drift, 0.03), 1.0

    folded = clamp(min(progress - 0.1, 0.85 - progress) / 0.14, 0.0, 1.0) * tissue.fold_slope
    if folded > 0.0:
        wavy = add_scaled(_vector_at(chart, place, FOLD), drift, 0.0004)
        height, rise = _noise(table, wavy, tissue.fold_size, tissue.origin)
        crest = 1.0 / (1.0 + 1.5 * height * height)  # round ridges where the noise crosses zero
        across = mix(_vector_at(chart, place, SIDE), rise[0], _vector_at(chart, place, UPRIGHT), rise[1])
        slope = add_scaled(slope, across, -2.0 * folded * height * crest * crest)
        shade = 0.55 * folded * (1 - crest)
        albedo = product(albedo, (1 - shade, 1 - shade, 1 - 0.7 * shade))

    trunk, twigs = _noise(table, point, tissue.vessel_size, tissue.origin)
    blur = 0.3 * footprint / tissue.vessel_size
    vessel = _line(trunk, 0.14, blur) * clamp(0.7 + 0.6 * drift[0], 0.0, 1.0)
    vessel = max(vessel, 0.6 * _line(twigs[0] + twigs[1], 0.22, 2 * blur) * clamp(1.2 - abs(trunk), 0.0, 1.0))
    vessel *= tissue.vessels * (1 - 0.6 * paleness)
    albedo = mix(albedo, 1 - vessel, product(albedo, tissue.vessel_tint), vessel)

    resolved = clamp(1.4 - 0.2 * footprint / tissue.pit_size, 0.0, 1.0)
    slope = add_scaled(slope, twigs, 0.5 * tissue.roughness)
    if resolved > 0.0:
        pit, tilt = _noise(table, point, tissue.pit_size, tissue.origin)
        pit *= resolved * tissue.pits
        albedo = product(albedo, (1 + pit, 1 + pit, 1 + 0.6 * pit))
        slope = add_scaled(slope, tilt, resolved * tissue.roughness)

    centres, reach, axes, outlines, profiles = marks
    for mark in range(len(reach)):
        offset = sub(point, row(centres, mark))
        if dot(offset, offset) >= reach[mark] ** 2:
            continue
        first, second = row(axes, mark), (axes[mark, 3], axes[mark, 4], axes[mark, 5])
        turn = (math.atan2(dot(offset, second), dot(offset, first)) / (2 * math.pi) + 0.5) * (outlines.shape[1] - 1)
        step = min(int(turn), outlines.shape[1] - 2)
        radius = outlines[mark, step] * (1 + step - turn) + outlines[mark, step + 1] * (turn - step)
        out = math.sqrt(dot(offset, offset)) / (radius * EXTENT) * (profiles.shape[1] - 1)
        if out >= profiles.shape[1] - 1:
            continue
        albedo = (
            albedo[0] * _profile_at(profiles, mark, out, TINT) + _profile_at(profiles, mark, out, PAINT),
            albedo[1] * _profile_at(profiles, mark, out, TINT + 1) + _profile_at(profiles, mark, out, PAINT + 1),
            albedo[2] * _profile_at(profiles, mark, out, TINT + 2) + _profile_at(profiles, mark, out, PAINT + 2),
        )
        vein = _profile_at(profiles, mark, out, VEINS) * _line(trunk + drift[1], 0.35, blur)
        albedo = mix(albedo, 1 - vein, product(albedo, _VEIN_TINT), vein)
        slope = add_scaled(slope, unit(offset), _profile_at(profiles, mark, out, SLOPE))
        gloss += _profile_at(profiles, mark, out, GLOSS)
    return albedo, unit(add(normal, cross(normal, cross(normal, slope)))), max(gloss, 0.0)
