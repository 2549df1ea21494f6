"""Laying a stomach on the simulated bench, by rotation and translation alone."""

from dataclasses import replace

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

_FLAT_ENOUGH = 1.1  # times the least depth
_MIN_SEPARATION = 5e-7  # two steps of a float32, anywhere within 4 m of the base


def place_on_bench(stomach: Stomach, rig: Rig, *, lay_flat: bool = True) -> Stomach:
    """The stomach with its long axis along base y, the fundus towards -y. Without `lay_flat`, z stays up."""
    tilt = _flattest_rotation(stomach.vertices) if lay_flat else np.eye(3)
    rotation = _turn_along_y(stomach, tilt) @ tilt
    vertices = _separated(stomach.mesh) @ rotation.T
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    vertices += np.array(rig.bench.stomach_position) - np.append((low + high)[:2] / 2, low[2])
    fundus, antrum = vertices[[stomach.progress.argmin(), stomach.progress.argmax()]]
    return replace(stomach, vertices=vertices, fundus=fundus, antrum=antrum)


def _flattest_rotation(vertices: Array) -> Array:
    """The rotation matrix that gives the least depth along z; none for a stomach that lies flat already."""
    hull = ConvexHull(vertices)
    corners, normals = vertices[hull.vertices], hull.equations[:, :3]
    depths = np.concatenate([np.ptp(corners @ some.T, axis=0) for some in np.array_split(normals, 32)])
    if np.ptp(corners[:, 2]) <= _FLAT_ENOUGH * depths.min():
        return np.eye(3)
    up = normals[depths.argmin()]
    return Rotation.align_vectors([[0, 0, 1]], [up if up[2] > 0 else -up])[0].as_matrix()


def _turn_along_y(stomach: Stomach, tilt: Array) -> Array:
    # The shape alone decides the turn, so RAS and LPS files, half a turn apart about z, give the same stomach.
    level = stomach.mesh.triangles_center @ tilt[:2].T
    long_axis = np.linalg.eigh(np.cov(level.T, aweights=stomach.mesh.area_faces))[1][:, -1]
    x, y = long_axis if long_axis @ tilt[:2] @ (stomach.antrum - stomach.fundus) > 0 else -long_axis
    return np.array([[y, -x, 0], [x, y, 0], [0, 0, 1]])


def _separated(mesh: trimesh.Trimesh) -> Array:
    """The vertices, with those that an STL file would fuse moved about a micrometre towards their neighbours."""
    vertices = np.array(mesh.vertices)
    for _ in range(20):
        crowded = np.unique(KDTree(vertices).query_pairs(_MIN_SEPARATION, output_type="ndarray"))
        if not len(crowded):
            break
        neighbours = mesh.edges_sparse.tocsr()[crowded]
        pull = neighbours @ vertices - neighbours.getnnz(axis=1)[:, None] * vertices[crowded]
        vertices[crowded] += 2 * _MIN_SEPARATION * trimesh.unitize(pull)
    return vertices
