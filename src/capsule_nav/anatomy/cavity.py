"""The space that a faulty mesh or a hollow shell encloses, found on a grid, where topology does not matter."""

import numpy as np
import trimesh
from scipy import ndimage
from skimage.segmentation import watershed

from capsule_nav.anatomy.voxels import largest_piece, smooth_surface
from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

_CELLS = 55  # across a cube with the volume of the convex hull: about 2 mm each
_PADDING = 4
_OUTSIDE, _INSIDE = 1, 2
_THICKEST_WALL = 0.012


def cavity_of(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """A closed, outward surface along the inside of the mesh, which spans each opening where it is narrowest."""
    pitch = float(np.cbrt(mesh.convex_hull.volume)) / _CELLS
    corner = mesh.bounds[0] - _PADDING * pitch
    samples = trimesh.sample.sample_surface(mesh, min(int(40 * mesh.area / pitch**2), 3_000_000), seed=0)[0]
    wall = np.zeros(np.ceil(mesh.extents / pitch).astype(int) + 2 * _PADDING, bool)
    wall[tuple(np.rint((samples - corner) / pitch).astype(int).T)] = True

    clearance = ndimage.distance_transform_edt(~wall)
    seeds = np.pad(_INSIDE * _enclosed_cores(clearance)[1:-1, 1:-1, 1:-1], 1, constant_values=_OUTSIDE)
    cavity = watershed(-clearance, seeds, mask=~wall) == _INSIDE
    if cavity.any():
        with_wall = largest_piece(cavity | (wall & ndimage.binary_dilation(cavity, np.ones((3, 3, 3)))))
        if (ndimage.distance_transform_edt(~with_wall)[wall] * pitch < _THICKEST_WALL).mean() > 0.95:
            # The surface runs through the middle of the wall's cells.
            return smooth_surface((with_wall + 1.0 * (cavity & with_wall)) / 2, pitch).apply_translation(corner)
    raise InputError("the surface encloses no whole stomach; parts of it are missing or the file is truncated")


def _enclosed_cores(clearance: Array) -> Array:
    """Where a ball is trapped, for the size of ball that is trapped in the most space."""
    best = np.zeros(clearance.shape, bool)
    for radius in (2, 3, 5, 7, 10, 14):
        spaces = ndimage.label(np.pad(clearance > radius, 1, constant_values=True))[0]
        cores = ((spaces > 0) & (spaces != spaces[0, 0, 0]))[1:-1, 1:-1, 1:-1]
        # The space between two thick walls traps a small ball too, but has no depth.
        if cores.any() and clearance[cores].max() > 5 and cores.sum() > best.sum():
            best = cores
    return best
