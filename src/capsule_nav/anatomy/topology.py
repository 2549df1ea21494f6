"""How the triangles of a mesh hang together, at the speed that millions of them need."""

import numpy as np
import trimesh
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from capsule_nav.vectors import Array


def welded(vertices: Array, faces: Array) -> trimesh.Trimesh:
    """The mesh with one vertex at each position, and without repeated or collapsed faces."""
    first, rank = _distinct_rows(vertices)
    faces = rank[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return mesh_of(vertices[first], faces[np.sort(_distinct_rows(np.sort(faces, axis=1))[0])])


def mesh_of(vertices: Array, faces: Array) -> trimesh.Trimesh:
    """A mesh of these faces and of the vertices that they use."""
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return trimesh.Trimesh(vertices[used], (np.cumsum(used) - 1)[faces], process=False)


def components(links: Array, count: int) -> Array:
    """The connected component of each of `count` nodes."""
    graph = coo_matrix((np.ones(len(links), bool), tuple(links.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def rim_edges(mesh: trimesh.Trimesh) -> Array:
    """The edges that belong to one face only."""
    return mesh.edges[np.bincount(mesh.edges_unique_inverse)[mesh.edges_unique_inverse] == 1]


def outward(mesh: trimesh.Trimesh) -> trimesh.Trimesh | None:
    """The mesh with every face outward, or None unless it is one closed surface with an inside."""
    if not mesh.is_watertight:
        return None
    # Each face is two nodes, as it is and flipped. Neighbours agree if they run along their edge in opposite ways.
    count = len(mesh.faces)
    one, other = np.argsort(mesh.edges_unique_inverse).reshape(-1, 2).T
    links = np.column_stack([one // 3, other // 3 + count * (mesh.edges[one, 0] == mesh.edges[other, 0])])
    sides = components(np.vstack([links, (links + count) % (2 * count)]), 2 * count)
    if sides.max() != 1 or sides[0] == sides[count]:
        return None
    faces = np.where(sides[:count, None] == sides[0], mesh.faces, mesh.faces[:, ::-1])
    inside_out = np.linalg.det(mesh.vertices[faces] - mesh.centroid).sum() < 0
    return trimesh.Trimesh(mesh.vertices, faces[:, ::-1] if inside_out else faces, process=False)


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """As np.unique's index and inverse along axis 0, several times faster."""
    order = np.lexsort(table.T)
    ordered = table[order]
    is_new = np.ones(len(table), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    rank = np.empty(len(table), np.int64)
    rank[order] = np.cumsum(is_new) - 1
    return order[is_new], rank
