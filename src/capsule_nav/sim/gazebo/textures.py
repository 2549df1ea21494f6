"""The twin's mucosa, baked into the textures of a mesh that Gazebo can draw."""

from pathlib import Path

import cv2
import numpy as np
import trimesh
import xatlas

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.jit import kernel
from capsule_nav.sim.appearance import Tissue
from capsule_nav.sim.mucosa import NORMAL, SIDE, noise_table, surface, wall_chart
from capsule_nav.sim.wall_marks import Marks
from capsule_nav.vectors import Array, add_scaled, cross, dot, mix, row, sub, unit

TEXEL = 0.0002
ROUGHNESS = 0.4
CHART_TEXELS = 40_000  # larger charts take xatlas seconds
GUTTER = 8  # texels around each chart, so that coarser levels of the texture do not bleed
_SUBPIXEL_BITS = 4


def write_wall(folder: Path, stomach: Stomach, tissue: Tissue, marks: Marks) -> None:
    """wall.obj with inward faces, and its maps: wall.png, normals.png and roughness.png."""
    chart, atlas = wall_chart(stomach), xatlas.Atlas()
    atlas.add_mesh((stomach.vertices - stomach.vertices.mean(0)) / TEXEL, stomach.faces[:, ::-1])
    cutting, packing = xatlas.ChartOptions(), xatlas.PackOptions()
    cutting.max_chart_area = CHART_TEXELS
    packing.texels_per_unit, packing.padding, packing.blockAlign = 1.0, GUTTER, True
    packing.rotate_charts = False  # it mirrors them too, which would turn their relief over
    atlas.generate(cutting, packing)
    originals, faces, uvs = atlas[0]
    corners = (uvs * (atlas.width, atlas.height) - 0.5)[faces]

    owners = _owners(corners, (atlas.height, atlas.width))
    colours, relief = np.zeros((2, *owners.shape, 3), np.uint8)
    roughness = np.zeros(owners.shape, np.uint8)
    look = tissue, marks, noise_table(), chart
    _bake(*look, stomach.vertices, originals[faces], corners, owners, colours, relief, roughness)
    for name, image in {"wall.png": colours, "normals.png": relief, "roughness.png": roughness}.items():
        (folder / name).write_bytes(cv2.imencode(".png", image[::-1], [cv2.IMWRITE_PNG_COMPRESSION, 0])[1].tobytes())
    xatlas.export(str(folder / "wall.obj"), stomach.vertices[originals], faces, uvs, chart[originals, NORMAL:SIDE])


def write_band(path: Path, stomach: Stomach, chosen: Array) -> None:
    """Some faces of the wall, turned inwards, as Gazebo's contact needs them."""
    band = trimesh.Trimesh(stomach.vertices, stomach.faces[chosen, ::-1], process=False)
    band.remove_unreferenced_vertices()
    band.export(path, include_normals=True)


def _owners(corners: Array, shape: tuple[int, int]) -> Array:
    """The face that each texel lies in, or near; -1 far from all."""
    owners = np.full(shape, -1, np.int32)
    for face, triangle in enumerate(np.rint(corners * 2**_SUBPIXEL_BITS).astype(np.int32)):
        cv2.fillConvexPoly(owners, triangle, face, shift=_SUBPIXEL_BITS)
    empty = (owners < 0).astype(np.uint8)
    distance, nearest = cv2.distanceTransformWithLabels(empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.where(distance <= GUTTER, owners[owners >= 0][nearest.astype(int) - 1], -1)


@kernel
def _bake(
    tissue: Tissue,
    marks: Marks,
    table: Array,
    chart: Array,
    vertices: Array,
    faces: Array,
    corners: Array,
    owners: Array,
    colours: Array,
    relief: Array,
    roughness: Array,
) -> None:
    """Colours are sRGB, and the relief is in the tangent space of the texture's axes. Both are in BGR order."""
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            face = owners[y, x]
            if face < 0:
                continue
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            bx, by = corners[face, 1, 0] - corners[face, 0, 0], corners[face, 1, 1] - corners[face, 0, 1]
            cx, cy = corners[face, 2, 0] - corners[face, 0, 0], corners[face, 2, 1] - corners[face, 0, 1]
            px, py, area = x - corners[face, 0, 0], y - corners[face, 0, 1], bx * cy - cx * by
            if abs(area) < 1e-6:
                px, py, area = 0.0, 0.0, 1.0
            u, v = (px * cy - cx * py) / area, (bx * py - px * by) / area
            first, second = sub(row(vertices, b), row(vertices, a)), sub(row(vertices, c), row(vertices, a))
            point = add_scaled(add_scaled(row(vertices, a), first, u), second, v)
            albedo, normal, gloss = surface(tissue, marks, table, chart, (a, b, c, u, v), point, TEXEL)
            # An opening has no sheen. Ogre cannot turn that off, but can narrow it to nothing.
            roughness[y, x] = round(255 * ROUGHNESS * min(max(gloss, 0.1), 1.0))

            smooth = unit(add_scaled(mix(row(chart, a), 1 - u - v, row(chart, b), u), row(chart, c), v))
            along_x = mix(first, cy / area, second, -by / area)
            tangent = unit(add_scaled(along_x, smooth, -dot(along_x, smooth)))
            local = dot(normal, smooth), dot(normal, cross(smooth, tangent)), dot(normal, tangent)
            for channel in range(3):
                colours[y, x, channel] = round(255 * min(max(albedo[channel], 0.0), 1.0) ** (1 / 2.2))
                relief[y, x, channel] = round(127.5 * (1.0 + min(max(local[channel], -1.0), 1.0)))
