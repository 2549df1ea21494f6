"""A stomach's wall, with its two ends and its regions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from capsule_nav.signals import Placement

REGIONS = ("fundus", "body", "antrum")
_REGION_BORDERS = (0.3, 0.7)  # in progress
_END_SHARE = 0.45  # of the longest path: how much of each end is compared for girth


@dataclass(frozen=True, eq=False)
class Stomach:
    """One closed surface with outward faces, in metres in the base frame."""

    vertices: NDArray[np.float64]
    faces: NDArray[np.int64]
    fundus: NDArray[np.float64]
    antrum: NDArray[np.float64]
    progress: NDArray[np.float64]  # per vertex: 0 at the fundus, 1 at the antrum
    face_regions: NDArray[np.int64]  # per face: an index into REGIONS

    @classmethod
    def from_mesh(cls, vertices: Any, faces: Any) -> Self:
        """Finds the ends and regions of a closed, outward surface in one piece. Moves nothing."""
        vertices, faces = np.array(vertices, np.float64, order="C"), np.array(faces, np.int64, order="C")
        from_fundus, from_antrum = _distances_from_ends(trimesh.Trimesh(vertices, faces, process=False))
        progress = from_fundus / (from_fundus + from_antrum)
        regions = np.digitize(progress[faces].mean(axis=1), _REGION_BORDERS)
        return cls(vertices, faces, vertices[progress.argmin()], vertices[progress.argmax()], progress, regions)

    def moved(self, placement: Placement) -> Self:
        fundus, antrum = placement.apply(np.array([self.fundus, self.antrum]))
        return replace(self, vertices=placement.apply(self.vertices), fundus=fundus, antrum=antrum)

    @cached_property
    def mesh(self) -> trimesh.Trimesh:
        return trimesh.Trimesh(self.vertices, self.faces, process=False)

    @property
    def volume(self) -> float:
        return float(self.mesh.volume)

    @property
    def area(self) -> float:
        return float(self.mesh.area)

    @property
    def top(self) -> float:
        return float(self.vertices[:, 2].max())

    @property
    def bottom(self) -> float:
        return float(self.vertices[:, 2].min())


def _distances_from_ends(mesh: trimesh.Trimesh) -> list[NDArray[np.float64]]:
    """Distances along the wall from the two ends of the longest path, the fatter end first."""
    # Links across each pair of faces take most of the zigzag out of paths along edges.
    links = np.vstack([mesh.face_adjacency_edges, mesh.face_adjacency_unshared])
    links = links[trimesh.grouping.unique_rows(np.sort(links, axis=1))[0]]
    lengths = np.linalg.norm(mesh.vertices[links[:, 0]] - mesh.vertices[links[:, 1]], axis=1)
    graph = csr_matrix((lengths, tuple(links.T)), shape=(len(mesh.vertices),) * 2)

    sweeps = [np.linalg.norm(mesh.vertices - mesh.centroid, axis=1)]
    for _ in range(4):
        sweeps.append(dijkstra(graph, directed=False, indices=sweeps[-1].argmax()))

    def wall_near_end(distances: NDArray[np.float64]) -> float:
        return float(mesh.area_faces[distances[mesh.faces].mean(axis=1) < _END_SHARE * distances.max()].sum())

    return sorted(sweeps[-2:], key=wall_near_end, reverse=True)
