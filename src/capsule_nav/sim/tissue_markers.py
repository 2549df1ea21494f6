"""Where the paper's ex vivo protocol puts its markers: on fundus, body and antrum as 2 : 3 : 1, in facing pairs."""

import numpy as np

from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.vectors import Array

_PAIRS = [REGIONS.index(name) for name in ("body", "fundus", "antrum", "body", "fundus", "body")]


def marker_faces(stomach: Stomach, count: int, rng: np.random.Generator) -> Array:
    """Each pair is a place on the upper side, drawn by area within its region, and the place below it."""
    mesh, faces = stomach.mesh, []
    up, centres = mesh.face_normals[:, 2], mesh.triangles_center
    for region in np.resize(_PAIRS, (count + 1) // 2):
        within = stomach.face_regions == region
        chances = mesh.area_faces * within * np.where(up > 0, 1.0, 1e-9)
        upper = rng.choice(len(up), p=chances / chances.sum())
        aside = np.linalg.norm(centres[:, :2] - centres[upper, :2], axis=1)
        faces += [upper, np.argmin(aside + (up >= 0) + ~within)]
    return np.array(faces[:count], np.int64)
