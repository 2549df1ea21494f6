"""Between solids on a grid and their surfaces."""

import numpy as np
import trimesh
from scipy import ndimage
from skimage.measure import marching_cubes

from capsule_nav.vectors import Array


def largest_piece(solid: Array) -> Array:
    """The largest connected piece of a solid, with its cavities filled."""
    pieces = ndimage.label(solid)[0]
    piece = solid & (pieces == np.bincount(pieces[solid], minlength=1).argmax())
    spaces = ndimage.label(np.pad(~piece, 1, constant_values=True))[0]
    return (spaces != spaces[0, 0, 0])[1:-1, 1:-1, 1:-1]


def surface_of(depth: Array, pitch: float) -> trimesh.Trimesh:
    """The outward surface of the largest piece in which `depth`, roughly a distance, is positive."""
    # Values near zero would put several vertices on one grid point and leave slivers between them.
    size = np.maximum(np.abs(depth), 0.04 * pitch) / pitch
    field = np.pad(np.where(largest_piece(depth > 0), size, -size), 1, constant_values=-1)
    vertices, faces, _, _ = marching_cubes(field, 0.0, gradient_direction="ascent")
    return trimesh.Trimesh((vertices.astype(np.float64) - 1) * pitch, faces, process=False)


def smooth_surface(filling: Array, pitch: float) -> trimesh.Trimesh:
    """The surface of a solid, given as each cell's filled share, in about 18,000 triangles and without steps."""
    step = float(np.cbrt(filling.sum())) / 32
    blurred = ndimage.gaussian_filter(filling.astype(np.float32), 0.7 * step, mode="constant")
    shape = tuple(int(size / step) + 1 for size in filling.shape)
    coarse = ndimage.affine_transform(blurred, np.eye(3) * step, output_shape=shape, order=1)
    return surface_of((coarse - 0.5) * 2 * step * pitch, step * pitch)
