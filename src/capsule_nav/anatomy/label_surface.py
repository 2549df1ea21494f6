"""From the voxels of a stomach in CT to a smooth wall. Each step that changes something adds to `notes`."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import trimesh
from scipy import ndimage

from capsule_nav.anatomy.voxels import largest_piece, smooth_surface
from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

_CELLS = 45  # across a cube of the stomach's volume
_MAX_CELLS = 8_000_000
_SMOOTHING = 0.0015
_MAX_SWELLING = 0.005
_TUNNEL_RADII = (0.003, 0.006, 0.009)
_MARGIN = _MAX_SWELLING + max(_TUNNEL_RADII) + 0.003


@dataclass(frozen=True)
class Drawing:
    """A stomach as it was drawn, cropped to its box."""

    mask: Array
    axes: Array  # columns: the step along each index, in metres
    start: Array  # the indices at which the box begins

    @classmethod
    def from_mask(cls, mask: Array, axes: Array, notes: list[str]) -> Self:
        """Keeps the largest piece, and refuses one that the scan has cut off."""
        box = _box(mask)
        pieces = ndimage.label(mask[box], np.ones((3, 3, 3)))[0]
        sizes = np.bincount(pieces[mask[box]])
        piece = np.zeros_like(mask)
        piece[box] = pieces == sizes.argmax()
        _check_whole(piece, axes)
        if sizes.max() < 0.75 * sizes.sum():
            share = sizes.max() / sizes.sum()
            raise InputError(f"the label is in separate pieces, the largest with {share:.0%} of it; join them")
        if len(sizes) > 2:
            notes.append("islands dropped")
        box = _box(piece)
        return cls(piece[box], axes, np.array([side.start for side in box]))

    @property
    def volume(self) -> float:
        return float(np.count_nonzero(self.mask) * abs(np.linalg.det(self.axes)))

    @cached_property
    def points(self) -> Array:
        """The centres of the outer voxels, in metres."""
        return np.argwhere(self.mask & ~ndimage.binary_erosion(self.mask)) @ self.axes.T

    @property
    def wall_origin(self) -> Array:
        """Where the origin of `wall_of`'s result lies, from the label map's first voxel."""
        return self.axes @ self.start + self.points.min(axis=0) - _MARGIN


def wall_of(drawing: Drawing, capsule_radius: float, volume: float, notes: list[str]) -> trimesh.Trimesh:
    """The smoothed wall without spurs or tunnels, swollen towards `volume` if it holds less."""
    pitch = float(np.cbrt(drawing.volume)) / _CELLS
    solid = _resampled(drawing, pitch)
    trimmed = _without_spurs(solid, capsule_radius / pitch)
    # A flattened stomach is thinner than the capsule in many places, so it has to swell before it is trimmed.
    flattened = trimmed.sum() < 0.9 * solid.sum()
    if volume > drawing.volume:
        solid, swelling = _swollen(solid if flattened else trimmed, volume / pitch**3, _MAX_SWELLING / pitch)
        trimmed = _without_spurs(solid, capsule_radius / pitch) if flattened else solid
        notes.append(f"smoothed, trimmed of spurs and swollen by {swelling * pitch * 1e3:.0f} mm")
    else:
        notes.append("smoothed and trimmed of spurs")
    if trimmed.sum() <= 0.75 * solid.sum():
        raise InputError("the capsule has no room: much of the stomach is thinner than it; distend it with --volume")

    wall = smooth_surface(trimmed, pitch)
    if wall.euler_number == 2:
        return wall
    for radius in _TUNNEL_RADII:
        plugged = smooth_surface(~_opened(~trimmed, radius / pitch), pitch)
        if plugged.euler_number == 2:
            notes.append("tunnels filled")
            return plugged
    notes.append("a wide tunnel through it kept")
    return wall


def _box(mask: Array) -> tuple[slice, ...]:
    spans = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(span[0], span[-1] + 1) for span in spans)


def _check_whole(mask: Array, axes: Array) -> None:
    """A map cropped to its labels touches the border too, but only with a dome that widens quickly."""
    for axis, way in itertools.product(range(3), (1, -1)):
        planes = np.moveaxis(mask, axis, 0)[::way]
        spacing = np.linalg.norm(axes[:, axis])
        contact, further_in = planes[0].sum(), planes[min(round(0.01 / spacing) or 1, len(planes) - 1)].sum()
        area = contact * abs(np.linalg.det(axes)) / spacing
        if area > 4e-4 and contact > 0.6 * further_in:
            raise InputError(f"the stomach is cut off by the edge of the scan, over {area * 1e4:.0f} cm²")


def _resampled(drawing: Drawing, pitch: float) -> Array:
    """The drawing, smoothed, on a cubic grid along the patient's axes."""
    spacing = np.linalg.norm(drawing.axes, axis=0)
    mask = np.pad(drawing.mask, 1).astype(np.float32)
    blurred = ndimage.gaussian_filter(mask, np.maximum(_SMOOTHING / spacing, 0.5), mode="constant")
    points = drawing.points
    corner = points.min(axis=0) - _MARGIN
    shape = np.ceil((points.max(axis=0) + _MARGIN - corner) / pitch).astype(int)
    if shape.prod() > _MAX_CELLS:
        raise InputError("the label is too thin and spread out to be a stomach")
    to_index = np.linalg.inv(drawing.axes)
    return ndimage.affine_transform(blurred, to_index * pitch, to_index @ corner + 1, tuple(shape), order=1) > 0.5


def _without_spurs(solid: Array, radius: float) -> Array:
    """The largest piece that a ball sweeps. Holes are filled first, or the ball would widen them."""
    return largest_piece(_opened(largest_piece(solid), radius))


def _opened(solid: Array, radius: float) -> Array:
    """The cells that a ball of this radius, in cells, can cover from within the solid."""
    centres = ndimage.distance_transform_edt(solid) > radius + 0.5
    return solid & (ndimage.distance_transform_edt(~centres) <= radius + 1) if centres.any() else centres


def _swollen(solid: Array, cells: float, limit: float) -> tuple[Array, float]:
    """The solid grown evenly to this many cells, but by no more than `limit`, and how far it grew."""
    distances = ndimage.distance_transform_edt(~solid)
    reach = min(limit, float(np.quantile(distances, min(1.0, cells / solid.size))))
    return solid | (distances < reach), reach
