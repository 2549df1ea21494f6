"""Laying a stomach on the bench, by rotation and translation alone."""

from dataclasses import replace

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.settings.registration import BenchRegistration
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array

_FLAT_ENOUGH = 1.1  # times the least depth
_MIN_SEPARATION = 5e-7  # two steps of a float32, anywhere within 4 m of the base
_ARRAY_REACH = 0.2  # from the stomach's middle to the nearest sensor


def place_on_bench(stomach: Stomach, rig: Rig, *, lay_flat: bool = True) -> Stomach:
    return placed(stomach, simulated_placement(stomach, rig, lay_flat))


def placed(stomach: Stomach, placement: Placement) -> Stomach:
    vertices = placement.apply(_separated(stomach.mesh))
    fundus, antrum = vertices[[stomach.progress.argmin(), stomach.progress.argmax()]]
    return replace(stomach, vertices=vertices, fundus=fundus, antrum=antrum)


def simulated_placement(stomach: Stomach, rig: Rig, lay_flat: bool) -> Placement:
    """Turns the long axis along base y, the fundus towards -y. Without `lay_flat`, z stays up."""
    tilt = _flattest_rotation(stomach.vertices) if lay_flat else np.eye(3)
    rotation = _turn_along_y(stomach, tilt) @ tilt
    vertices = stomach.vertices @ rotation.T
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return Placement(rotation, 1.0, np.array(rig.bench.stomach_position) - np.append((low + high)[:2] / 2, low[2]))


def registered_placement(stomach: Stomach, registration: BenchRegistration, rig: Rig) -> Placement:
    """Raises InputError if it puts the stomach far from the array, under it or around it."""
    placement = Placement(Rotation.from_rotvec(registration.rotation).as_matrix(), 1.0, np.array(registration.shift))
    mesh, sensors = stomach.moved(placement).mesh, load_calibration(rig).sensor_positions
    middle = mesh.bounds.mean(axis=0)
    distance = np.linalg.norm(sensors - middle, axis=1).min()
    if distance > _ARRAY_REACH or middle[2] < sensors[:, 2].min() or mesh.contains(sensors).any():
        raise InputError(
            f"the registration puts the stomach's middle at {np.round(middle, 3).tolist()} m, which is not over the "
            f"array at {np.round(sensors.mean(axis=0), 3).tolist()} m; both must be in `base`, not `base_link`"
        )
    return placement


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
