"""A generated stomach as the largest files that users bring: a scanner's mesh, and a whole-body CT's labels."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import trimesh
from fast_simplification import simplify
from scipy import ndimage

from capsule_nav.anatomy.distance_field import signed_distance
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.settings.rig import load_rig
from capsule_nav.vectors import Array

MESHES: dict[str, dict[str, Any]] = {
    "binary.stl": {"file_type": "stl"},
    "text.stl": {"file_type": "stl_ascii"},
    "text.obj": {"file_type": "obj", "include_normals": True},
    "binary.ply": {"file_type": "ply"},
    "text.ply": {"file_type": "ply", "encoding": "ascii"},
}
LABEL_MAPS = ("uint8.nii", "int16.nii.gz", "float32.nii.gz", "float64.nii.gz", "int16.nrrd", "float32.nrrd")
LAYERED, LAYERS = "layered.seg.nrrd", 3
STOMACH_LABEL = 1
SUBDIVISIONS, ROUGHNESS = 4, 0.05  # the latter as a share of an edge
FIELD_OF_VIEW = (0.42, 0.36, 0.36)  # along z, y and x
ORGANS, ORGAN_GRID = 117, (12, 10, 10)


def write_inputs(folder: Path, seed: int, triangles: int, pixels: int, slices: int) -> None:
    stomach, rng = generate_stomach(seed, load_rig()), np.random.default_rng(seed)
    _write_meshes(folder, stomach, triangles, rng)
    _write_label_maps(folder, stomach, (slices, pixels, pixels), rng)


def _write_meshes(folder: Path, stomach: Stomach, triangles: int, rng: np.random.Generator) -> None:
    """In millimetres."""
    coarse = simplify(stomach.vertices * 1e3, stomach.faces, target_count=-(-triangles // 4**SUBDIVISIONS) + 1)
    mesh = trimesh.Trimesh(*coarse).subdivide(iterations=SUBDIVISIONS)
    mesh.vertices += rng.normal(0.0, ROUGHNESS * np.sqrt(mesh.area / len(mesh.faces)), mesh.vertices.shape)
    for name, options in MESHES.items():
        mesh.export(folder / name, **options)


def _write_label_maps(folder: Path, stomach: Stomach, shape: tuple[int, int, int], rng: np.random.Generator) -> None:
    """`shape` is along z, y and x. Other organs fill most of the volume."""
    spacing = np.divide(FIELD_OF_VIEW, shape)
    inside = _voxels_inside(stomach, shape, spacing)
    organs = rng.choice([0, *range(STOMACH_LABEL + 1, ORGANS)], ORGAN_GRID).astype(np.uint8)
    organs = organs[np.ix_(*(np.arange(size) * cells // size for size, cells in zip(shape, ORGAN_GRID, strict=True)))]
    labels = np.where(inside, np.uint8(STOMACH_LABEL), organs)
    for name in LABEL_MAPS:
        _write(folder / name, labels.astype(name.partition(".")[0]), spacing)
    layers = [organs, *[np.zeros_like(organs)] * (LAYERS - 2), inside * np.uint8(STOMACH_LABEL)]
    _write(folder / LAYERED, np.stack(layers, axis=-1), spacing)


def _voxels_inside(stomach: Stomach, shape: tuple[int, int, int], spacing: Array) -> Array:
    grid = signed_distance(stomach.vertices, stomach.faces, 0.002)
    step = spacing / grid.spacing
    box = tuple((np.array(grid.values.T.shape) / step).astype(int))
    inside = ndimage.affine_transform(grid.values.T, np.diag(step), output_shape=box, order=1) > 0
    spare = np.subtract(shape, box)
    return np.pad(inside, np.column_stack([spare // 2, spare - spare // 2]))


def _write(path: Path, voxels: Array, spacing: Array) -> None:
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing(1e3 * spacing[::-1])
    sitk.WriteImage(image, path, useCompression=path.suffix != ".nii")
