"""Coverage behind folds of the wall that are too thin for the distance field, which lets sight through them."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from capsule_nav.anatomy.coverage import SIGHT_TOLERANCE, WallPoints, first_seen, frames_during
from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.jit import kernel
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, cross, dot, normalized, row, sub

PROBE = 0.75  # grid spacings behind the wall, where the field of a thick one has fallen by as much
AROUND = 0.1  # s either side of a frame, which decide whether it is sharp

Poses = tuple[Array, Array, Array]  # times, centres and headings
Spans = Sequence[tuple[float, float]]  # the times whose frames do not count


class ThinFolds:
    def __init__(self, rig: Rig, stomach: Stomach, wall: Wall, points: WallPoints, taken: Array | None = None) -> None:
        self._rig, self._wall, self._points, self._taken = rig, wall, points, taken
        mesh, depth = stomach.mesh, PROBE * wall.distance.spacing
        # The points catch large faces that are thin only in part, and the centres catch faces that got no point.
        faces = np.concatenate([points.faces, np.arange(len(mesh.faces))])
        places = np.vstack([points.positions, mesh.triangles_center])
        thin = _distances(wall.distance, places + depth * mesh.face_normals[faces]) > -depth / 2
        self._triangles = np.array(mesh.triangles[np.unique(faces[thin])])
        self._near = _within(rig.camera.range, places[thin], points.positions)

    def first_seen(self, poses: Poses, blind: Spans) -> Array:
        """As `coverage.first_seen`, with the lines of sight near a thin fold tested against its triangles."""
        seen_at = first_seen(self._rig, self._wall, self._points, *poses, blind, self._taken)
        doubted = self._near & np.isfinite(seen_at)
        doubted[doubted] = self._hidden(poses, np.flatnonzero(doubted), seen_at[doubted])
        if doubted.any():
            seen_at[doubted] = self._frame_by_frame(poses, blind, np.flatnonzero(doubted), seen_at[doubted].min())
        return seen_at

    def _frame_by_frame(self, poses: Poses, blind: Spans, chosen: Array, start: float) -> Array:
        points, frames = self._points, frames_during(self._rig, poses[0], self._taken)
        few = points._replace(
            positions=points.positions[chosen],
            normals=points.normals[chosen],
            faces=points.faces[chosen],
            bin_starts=np.searchsorted(chosen, points.bin_starts),
        )
        seen_at = np.full(len(chosen), np.inf)
        later = frames[frames > start]
        for time in later[_within(self._rig.camera.range, few.positions, self._lenses(poses, later))]:
            first, last = np.searchsorted(poses[0], (time - AROUND, time + AROUND))
            rows = slice(max(first - 1, 0), last + 1)
            times = first_seen(
                self._rig, self._wall, few, poses[0][rows], poses[1][rows], poses[2][rows], blind, np.array([time])
            )
            if len(tried := np.flatnonzero(np.isfinite(times) & np.isinf(seen_at))):
                tried = tried[~self._hidden(poses, chosen[tried], times[tried])]
                seen_at[tried] = times[tried]
        return seen_at

    def _lenses(self, poses: Poses, times: Array) -> Array:
        centres, headings = (np.transpose([np.interp(times, poses[0], axis) for axis in each.T]) for each in poses[1:])
        return centres + self._rig.capsule.half_length * normalized(headings)

    def _hidden(self, poses: Poses, chosen: Array, times: Array) -> Array:
        ends = self._points.positions[chosen] - SIGHT_TOLERANCE * self._points.normals[chosen]
        return _crosses(self._triangles, self._lenses(poses, times), ends)


def _within(distance: float, targets: Array, places: Array) -> Array:
    return np.isfinite(KDTree(targets).query(places, distance_upper_bound=distance)[0])


@kernel
def _distances(grid: Grid, places: Array) -> Array:
    distances = np.empty(len(places))
    for index in range(len(places)):
        distances[index] = sample(grid, row(places, index))[0]
    return distances


@kernel
def _crosses(triangles: Array, starts: Array, ends: Array) -> Array:
    """Which of the lines leave the lumen through one of the triangles."""
    crosses = np.zeros(len(starts), np.bool_)
    for line in range(len(starts)):
        start, ray = row(starts, line), sub(row(ends, line), row(starts, line))
        for triangle in triangles:
            a, b, c = sub(row(triangle, 0), start), sub(row(triangle, 1), start), sub(row(triangle, 2), start)
            # The ray as a mix of the corners: no weight is negative, and they add up to more than one.
            u, v, w = dot(ray, cross(b, c)), dot(ray, cross(c, a)), dot(ray, cross(a, b))
            if min(u, v, w) >= 0.0 and 0.0 < dot(a, cross(b, c)) < u + v + w:
                crosses[line] = True
                break
    return crosses
