"""The connected patches of wall that a scan missed."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from capsule_nav.anatomy.coverage import WallPoints
from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.vectors import Array

REACH = 2.5  # in mean spacings of the points: enough to bridge the gaps that sampling leaves


@dataclass(frozen=True, eq=False)
class Patch:
    area: float
    region: str  # that holds most of it
    position: Array  # its point nearest to its middle, in the `base` frame


def missed_patches(stomach: Stomach, points: WallPoints, missed: Array) -> list[Patch]:
    """Largest first. `missed` is a mask over the points."""
    positions, normals = points.positions[missed], points.normals[missed]
    regions, point_area = stomach.face_regions[points.faces[missed]], stomach.area / len(missed)
    pairs = KDTree(positions).query_pairs(REACH * np.sqrt(point_area), output_type="ndarray")
    # The two sides of a fold are close in space, but far apart along the wall.
    pairs = pairs[np.einsum("nd,nd->n", normals[pairs[:, 0]], normals[pairs[:, 1]]) > 0]
    links = coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(positions),) * 2)
    labels = connected_components(links, directed=False)[1]
    groups = np.split(np.argsort(labels), np.cumsum(np.bincount(labels)))[:-1]

    def patch(members: Array) -> Patch:
        own = positions[members]
        middle = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()]
        return Patch(len(members) * point_area, REGIONS[np.bincount(regions[members]).argmax()], middle)

    return [patch(members) for members in sorted(groups, key=len, reverse=True)]
