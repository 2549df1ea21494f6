"""Reading the triangles of STL, OBJ and PLY files, in whatever units they have."""

import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
from trimesh.exchange.ply import load_ply
from trimesh.geometry import triangulate_quads

from capsule_nav.anatomy.mesh_text import Piece, PlyElement, obj_pieces, ply_pieces, stl_pieces
from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

MESH_SUFFIXES = (".stl", ".obj", ".ply")
MAX_TRIANGLES = 5_000_000
MAX_BYTES = 1_500_000_000  # text STL takes up to 300 bytes for a triangle

_STL_HEADER_BYTES = 84
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_LONGEST_PLY_HEADER = 2**20


def read_mesh(path: Path) -> tuple[Array, Array]:
    """The file's vertices and triangles."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB; decimate the mesh")
    kind = path.suffix.lower()[1:]
    try:
        with warnings.catch_warnings(action="ignore"), path.open(encoding="utf-8-sig", errors="replace") as text:
            pieces = obj_pieces(text) if kind == "obj" else (_read_stl if kind == "stl" else _read_ply)(path, text)
            vertices, faces = _joined(pieces)
    except (ValueError, LookupError, TypeError, UnboundLocalError) as error:
        # The parser's own message may quote the file's header, and with it a patient's name.
        raise InputError(f"not a valid {kind.upper()} file: it is truncated, damaged or of another format") from error
    if not np.isfinite(vertices).all():
        raise InputError("the mesh has non-finite coordinates (NaN or infinity)")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("a face refers to a vertex that the file lacks; it is truncated or damaged")
    return vertices, faces


def _joined(pieces: Iterator[Piece]) -> tuple[Array, Array]:
    kept, counts = [], np.zeros(2, int)
    for vertices, faces in pieces:
        kept.append((vertices, faces))
        counts += len(vertices), len(faces)
        _check_counts(*counts)
    if not counts[1]:
        raise InputError("the file holds no triangles; it may be truncated, or a cloud of points")
    all_vertices, all_faces = zip(*kept, strict=True)
    return np.concatenate(all_vertices, dtype=np.float64), np.concatenate(all_faces, dtype=np.int64)


def _check_counts(vertices: int, triangles: int) -> None:
    if max(vertices / 3, triangles) > MAX_TRIANGLES:
        raise InputError(f"the mesh is larger than the limit of {MAX_TRIANGLES} triangles; decimate it")


def _read_stl(path: Path, text: TextIO) -> Iterator[Piece]:
    with path.open("rb") as file:
        header = file.read(_STL_HEADER_BYTES)
    # Binary files may begin with "solid" too, but below 16 million triangles their count ends in a zero byte.
    count = int.from_bytes(header[-4:], "little")
    size = _STL_HEADER_BYTES + _STL_TRIANGLE.itemsize * count
    if not header.endswith(b"\0") and path.stat().st_size != size:
        yield from stl_pieces(text)
        return
    if path.stat().st_size < size:
        raise InputError(f"the file is truncated: it has {path.stat().st_size} of {size} bytes")
    _check_counts(0, count)
    corners = np.fromfile(path, _STL_TRIANGLE, count, offset=_STL_HEADER_BYTES)["corners"]
    yield corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


def _read_ply(path: Path, text: TextIO) -> Iterator[Piece]:
    with path.open("rb") as file:
        header = file.read(_LONGEST_PLY_HEADER).partition(b"end_header")[0]
        # Comments may be in any encoding, and may name files for trimesh to open.
        lines = re.findall(rb"^[ \t]*((?:format|element|property)\s.*\n)", header, re.MULTILINE)
        elements = _ply_elements(lines)
        sizes = {element.name: element.size for element in elements}
        _check_counts(sizes["vertex"], sizes.get("face", 0))
        if b"ascii" in lines[0]:
            yield from ply_pieces(text, elements)
            return
        file.seek(len(header))
        content = io.BytesIO(b"".join([b"ply\n", *lines, file.read()]))
    loaded = load_ply(content, fix_texture=False, skip_materials=True)
    faces = triangulate_quads(loaded.get("faces", []))
    if len(faces) < sizes.get("face", 0):
        raise InputError(f"the file is truncated: it has {len(faces)} of {sizes['face']} faces")
    yield loaded["vertices"], faces


def _ply_elements(header: list[bytes]) -> list[PlyElement]:
    elements = []
    for keyword, *words in (line.decode().split() for line in header):
        if keyword == "element":
            elements.append(PlyElement(words[0], int(words[1]), {}))
        elif keyword == "property":
            elements[-1].properties[words[-1]] = " ".join(words[:-1])
    return elements
