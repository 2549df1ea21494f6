"""From triangles as people export them to one closed wall. Each step that changes something adds to `notes`."""

import numpy as np
import trimesh

from capsule_nav.anatomy.topology import components, mesh_of, outward, rim_edges, welded
from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

_MAX_FACES = 50_000  # up to here a surface is kept exactly
_DECIMATED_FACES = 24_000
_MIN_FACES = 6_000
_MAX_OPENING = 0.06  # across; a cardia or a pylorus is well under this
_SHELL_ROUNDNESS = 0.02  # volume / area^1.5: 0.094 for a ball, about 0.06 for a stomach, under 0.01 for its wall


def main_surface(vertices: Array, faces: Array, notes: list[str]) -> trimesh.Trimesh:
    """The triangles that make up the stomach, few enough to work with. Works in any units."""
    mesh = welded(vertices, faces)
    if len(mesh.faces) < 4:
        raise InputError("the mesh has too few triangles to enclose anything")
    if len(mesh.faces) > _MAX_FACES:
        notes.append(f"decimated from {len(mesh.faces)} triangles")
        mesh = _decimated(mesh)

    # Sheets end at edges that three faces share, so a fin on the wall is a sheet of its own.
    sheets = components(mesh.face_adjacency, len(mesh.faces))
    shares = np.bincount(sheets, mesh.area_faces) / mesh.area
    if not shares.max() > 0.2:
        return mesh  # loose patches, of which none is the stomach alone
    solid = mesh_of(mesh.vertices, mesh.faces[shares[sheets] > 0.02])
    owners = components(solid.edges, len(solid.vertices))[solid.faces[:, 0]]
    areas = np.bincount(owners, solid.area_faces)
    ranked = np.argsort(-areas)[: np.count_nonzero(areas > areas.max() / 2)]
    rivals = [mesh_of(solid.vertices, solid.faces[owners == owner]) for owner in ranked]

    if sum(len(rival.faces) for rival in rivals) < len(mesh.faces):
        notes.append("stray pieces dropped")
    if len(rivals) == 1:
        return rivals[0]
    if len(rivals) == 2 and _lines(rivals[1], rivals[0]):
        notes.append("inner of two walls taken")
        return rivals[1]
    if all(rival.is_watertight for rival in rivals):
        raise InputError(f"the mesh holds {len(rivals)} separate bodies of similar size; export the stomach alone")
    return mesh_of(solid.vertices, solid.faces[np.isin(owners, ranked)])


def closed_wall(mesh: trimesh.Trimesh, notes: list[str]) -> trimesh.Trimesh:
    """One closed, outward surface from a mesh in metres, on the same triangles wherever that is possible."""
    capped, widths = _capped(mesh)
    wall = outward(capped) if len(mesh.faces) <= _MAX_FACES else None
    if wall is None or wall.volume < _SHELL_ROUNDNESS * wall.area**1.5:
        from capsule_nav.anatomy.cavity import cavity_of  # scikit-image is slow to import

        notes.append("wall rebuilt around the cavity of a " + ("faulty mesh" if wall is None else "hollow shell"))
        return cavity_of(mesh)
    if widths:
        if max(widths) > _MAX_OPENING:
            raise InputError(
                f"the wall has an opening {max(widths) * 1e3:.0f} mm across, too wide for a cardia or pylorus; "
                "the file is truncated or the stomach is cut off"
            )
        notes.append(f"{len(widths)} opening{'s' * (len(widths) > 1)} closed (up to {max(widths) * 1e3:.0f} mm)")
    while len(wall.faces) < _MIN_FACES:
        wall = wall.subdivide()
    return wall


def _decimated(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    from fast_simplification import simplify

    # Its error thresholds are absolute, so every mesh goes in at the size of a stomach in millimetres.
    scale = 250 / mesh.scale
    # It stalls on exactly coplanar triangles, as subdivision leaves them; rounding breaks those ties.
    rounded = (mesh.vertices * scale).astype(np.float32).astype(np.float64)
    vertices, faces = simplify(rounded, mesh.faces, target_count=_DECIMATED_FACES)
    return welded(vertices / scale, faces)


def _lines(inner: trimesh.Trimesh, outer: trimesh.Trimesh) -> bool:
    """Whether one surface lies within the other, seen along their axes and diagonals."""
    directions = trimesh.creation.icosphere(1).vertices.T
    reach_inner, reach_outer = ((mesh.vertices @ directions).max(axis=0) for mesh in (inner, outer))
    return bool((reach_inner < reach_outer + 0.01 * outer.scale).all())


def _capped(mesh: trimesh.Trimesh) -> tuple[trimesh.Trimesh, list[float]]:
    """The mesh with a fan of triangles over each opening, and the openings' widths."""
    rim = rim_edges(mesh)
    if not len(rim) or np.bincount(rim.ravel()).max() > 2 or len(rim) > len(mesh.faces) / 2:
        return mesh, []
    opening = np.unique(components(rim, len(mesh.vertices))[rim[:, 0]], return_inverse=True)[1]
    rings = [mesh.vertices[rim[opening == index].ravel()] for index in range(opening.max() + 1)]
    centres = [ring.mean(axis=0) for ring in rings]
    widths = [2 * float(np.linalg.norm(ring - ring.mean(axis=0), axis=1).mean()) for ring in rings]
    faces = np.vstack([mesh.faces, np.column_stack([rim, len(mesh.vertices) + opening])])
    return trimesh.Trimesh(np.vstack([mesh.vertices, *centres]), faces, process=False), widths
