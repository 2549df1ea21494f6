"""Which parts of the wall a camera has seen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall, dent, is_clear
from capsule_nav.jit import kernel
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, Vec, add_scaled, as_vec, dot, normalized, row, sub

BIN_SIZE = 0.012
# Sight lines end this far inside the lumen, so that the distance field's own error hides nothing.
SIGHT_TOLERANCE = 0.0003


class View(NamedTuple):
    range: float
    half_angle: float
    lens_offset: float  # from the capsule's centre


def camera_view(rig: Rig) -> View:
    return View(rig.camera.range, rig.camera.field_of_view / 2, rig.capsule.half_length)


class WallPoints(NamedTuple):
    """Points that each stand for the same area of wall, sorted into cubic bins."""

    positions: Array
    normals: Array  # outward
    faces: Array
    bin_starts: Array  # the first point of each bin, z fastest, then the number of points
    bin_counts: tuple[int, int, int]
    origin: Vec


def sample_wall(stomach: Stomach, count: int, seed: int = 0) -> WallPoints:
    mesh, rng = stomach.mesh, np.random.default_rng(seed)
    origin, extent = mesh.bounds[0], mesh.extents
    # Equal steps of area along a Z-order curve spread the points far more evenly than random draws.
    cells = ((mesh.triangles_center - origin) / extent.max() * 1023).astype(np.int64)
    order = np.argsort(sum((cells >> bit & 1) @ [1, 2, 4] << 3 * bit for bit in range(10)), kind="stable")
    area = np.cumsum(mesh.area_faces[order])
    faces = order[np.searchsorted(area, (np.arange(count) + rng.random()) / count * area[-1])]
    positions = np.einsum("nk,nkd->nd", rng.dirichlet((1, 1, 1), count), mesh.triangles[faces])
    nx, ny, nz = (int(length / BIN_SIZE) + 1 for length in extent)
    bins = np.ravel_multi_index(((positions - origin) / BIN_SIZE).astype(int).T, (nx, ny, nz), mode="clip")
    order = np.argsort(bins, kind="stable")
    starts = np.searchsorted(bins[order], np.arange(nx * ny * nz + 1))
    faces = faces[order]
    return WallPoints(positions[order], np.array(mesh.face_normals[faces]), faces, starts, (nx, ny, nz), as_vec(origin))


@kernel
def in_sight(wall: Wall, lens: Vec, point: Vec, normal: Vec, time: float) -> bool:
    """Whether a wall point faces the lens with nothing in between."""
    if dot(sub(point, lens), normal) <= 0.0:
        return False
    return is_clear(wall, lens, add_scaled(point, normal, -SIGHT_TOLERANCE), -0.25 * SIGHT_TOLERANCE, time)


@kernel
def look(wall: Wall, points: WallPoints, view: View, centre: Vec, heading: Vec, time: float, seen_at: Array) -> int:
    """Take one sharp frame. Writes `time` to `seen_at` (inf while unseen) for new points, and returns their number."""
    lens = add_scaled(centre, heading, view.lens_offset)
    cosine = math.cos(view.half_angle)
    # The smallest ball around the cone of view.
    middle = sub(add_scaled(lens, heading, view.range * min(cosine, 0.5 / cosine)), points.origin)
    radius = view.range * max(math.sqrt(1.0 - cosine * cosine), min(cosine, 0.5 / cosine)) + wall.wave_depth
    nx, ny, nz = points.bin_counts
    first_x, end_x = _bins(middle[0], radius, nx)
    first_y, end_y = _bins(middle[1], radius, ny)
    new = 0
    for x in range(first_x, end_x):
        for y in range(first_y, end_y):
            left = radius**2 - _to_bin(middle[0], x) ** 2 - _to_bin(middle[1], y) ** 2
            if left < 0.0:
                continue
            column, (first_z, end_z) = (x * ny + y) * nz, _bins(middle[2], math.sqrt(left), nz)
            for index in range(points.bin_starts[column + first_z], points.bin_starts[column + end_z]):
                if seen_at[index] <= time:
                    continue
                point = row(points.positions, index)
                if wall.wave_depth != 0.0:
                    point = add_scaled(point, row(points.normals, index), -dent(wall, point, time)[0])
                ray = sub(point, lens)
                squared, ahead = dot(ray, ray), dot(ray, heading)
                # One test, which is nearly always false, and so costs no mispredicted branches.
                framed = max(squared - view.range**2, squared * cosine * cosine - ahead * abs(ahead)) <= 0.0
                if framed and in_sight(wall, lens, point, row(points.normals, index), time):
                    seen_at[index] = time
                    new += 1
    return new


@kernel
def _to_bin(coordinate: float, index: int) -> float:
    return max(abs(coordinate - (index + 0.5) * BIN_SIZE) - 0.5 * BIN_SIZE, 0.0)


@kernel
def _bins(middle: float, radius: float, count: int) -> tuple[int, int]:
    first = min(max(int((middle - radius) / BIN_SIZE), 0), count)
    return first, min(max(int((middle + radius) / BIN_SIZE) + 1, first), count)


@kernel
def _look_along(
    wall: Wall, points: WallPoints, view: View, times: Array, centres: Array, headings: Array, seen_at: Array
) -> None:
    for frame in range(len(times)):
        look(wall, points, view, row(centres, frame), row(headings, frame), times[frame], seen_at)


def frames_during(rig: Rig, times: Array, taken: Array | None = None) -> Array:
    """When frames were taken in a flight. If `taken` does not say, they come at the frame rate from time zero."""
    if taken is not None:
        return taken[(taken >= times[0]) & (taken <= times[-1])]
    rate = rig.camera.frame_rate
    return np.arange(math.ceil(times[0] * rate), times[-1] * rate) / rate


def first_seen(
    rig: Rig,
    wall: Wall,
    points: WallPoints,
    times: Array,
    centres: Array,
    headings: Array,
    blind: Sequence[Sequence[float]] = (),
    taken: Array | None = None,
) -> Array:
    """When each point was first in a sharp frame of this flight; inf if never.

    `blind` holds the start and end of each time in which the frames showed nothing, and `taken` their times.
    """

    def at(values: Array, when: Array) -> Array:
        return np.column_stack([np.interp(when, times, column) for column in values.T])

    camera, exposure, frames = rig.camera, 1 / 30, frames_during(rig, times, taken)
    before, after = frames - exposure / 2, frames + exposure / 2
    travel = np.linalg.norm(at(centres, after) - at(centres, before), axis=1)
    turn_cosine = np.sum(normalized(at(headings, after)) * normalized(at(headings, before)), axis=1)
    sharp = (travel <= camera.sharp_speed * exposure) & (turn_cosine >= math.cos(camera.sharp_turn_rate * exposure))
    for start, end in blind:
        sharp &= (frames <= start) | (frames >= end)
    frames, seen_at = frames[sharp], np.full(len(points.positions), np.inf)
    _look_along(wall, points, camera_view(rig), frames, at(centres, frames), normalized(at(headings, frames)), seen_at)
    return seen_at


def time_to_cover(seen_at: Array, share: float) -> float | None:
    """When coverage reached this share; None if it never did."""
    time = float(np.quantile(seen_at, share, method="higher"))
    return time if math.isfinite(time) else None
