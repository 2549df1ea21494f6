"""Reading the triangles of STL, OBJ and PLY files, in whatever units they have."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import trimesh

from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

MESH_SUFFIXES = (".stl", ".obj", ".ply")
MAX_TRIANGLES = 3_000_000
MAX_BYTES = 151_000_000
MAX_TEXT_STL_BYTES = 600_000_000  # read line by line, and five times as wordy as the other formats

_STL_HEADER_BYTES = 84
_STL_TRIANGLE_BYTES = 50


def read_mesh(path: Path) -> tuple[Array, Array]:
    """Vertices and faces as the file has them."""
    kind = path.suffix.lower()[1:]
    try:
        with warnings.catch_warnings(action="ignore"):
            vertices, faces = {"stl": _read_stl, "obj": _read_obj, "ply": _read_ply}[kind](path)
    except (ValueError, LookupError, TypeError, UnboundLocalError) as error:
        # The parser's own message may quote the file's header, and with it a patient's name.
        raise InputError(f"not a valid {kind.upper()} file: it is truncated, damaged or of another format") from error
    if not len(faces):
        raise InputError("the file holds no triangles; it may be truncated, or a cloud of points")
    if len(faces) > MAX_TRIANGLES:
        raise InputError(f"the mesh has {len(faces)} triangles and the limit is {MAX_TRIANGLES}; decimate it")
    if not np.isfinite(vertices).all():
        raise InputError("the mesh has non-finite coordinates (NaN or infinity)")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("a face refers to a vertex that the file lacks; it is truncated or damaged")
    return vertices, faces


def _read_stl(path: Path) -> tuple[Array, Array]:
    with path.open("rb") as file:
        header = file.read(_STL_HEADER_BYTES)
    # Binary files may begin with "solid" too, but below 16 million triangles their count ends in a zero byte.
    if not header.endswith(b"\0"):
        return _read_text_stl(path)
    _check_size(path, MAX_BYTES)
    size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * int.from_bytes(header[-4:], "little")
    if path.stat().st_size < size:
        raise InputError(f"the file is truncated: it has {path.stat().st_size} of {size} bytes")
    return _parse(path.read_bytes()[:size], "stl")


def _read_text_stl(path: Path) -> tuple[Array, Array]:
    # trimesh would hold five copies of the text at once.
    _check_size(path, MAX_TEXT_STL_BYTES)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (line for line in file if line.lstrip().startswith(("vertex", "VERTEX")))
        vertices = np.loadtxt(lines, usecols=(1, 2, 3), ndmin=2)
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        if len(vertices) and b"endsolid" not in file.read().lower():
            raise InputError("the file is truncated: it ends before 'endsolid'")
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def _read_obj(path: Path) -> tuple[Array, Array]:
    _check_size(path, MAX_BYTES)
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ").replace("\t", " ")
    # Materials, textures and normals would make trimesh split the surface and open further files.
    geometry = re.sub(r"/\S*", "", "\n".join(re.findall(r"^ *([vf] [^#\n]*)", text, re.MULTILINE)))
    vertices, faces = _parse(geometry.encode(), "obj", maintain_order=True)
    # OBJ has neither counts nor an end mark.
    if not text.endswith("\n") and len(np.unique(faces)) < len(vertices):
        raise InputError("the file is truncated: it ends within a line, before every vertex has a face")
    return vertices, faces


def _read_ply(path: Path) -> tuple[Array, Array]:
    _check_size(path, MAX_BYTES)
    header, mark, body = path.read_bytes().partition(b"end_header")
    lines = re.findall(rb"^[ \t]*((?:format|element|property)\s.*\n)", header, re.MULTILINE)
    vertices, faces = _parse(b"".join([b"ply\n", *lines, mark, body]), "ply", fix_texture=False, skip_materials=True)
    promised = re.search(rb"element\s+face\s+(\d+)", header)
    if promised and len(faces) < int(promised[1]):
        raise InputError(f"the file is truncated: it has {len(faces)} of {int(promised[1])} faces")
    return vertices, faces


def _parse(content: bytes, kind: str, **options: bool) -> tuple[Array, Array]:
    loaded = trimesh.exchange.load.mesh_loaders[kind](io.BytesIO(content), **options)
    part = next(iter(loaded.get("geometry", {}).values()), loaded)
    faces = trimesh.geometry.triangulate_quads(part.get("faces", []))
    return np.asarray(part.get("vertices", []), np.float64), np.asarray(faces, np.int64)


def _check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise InputError(f"the file is larger than the limit of {limit // 10**6} MB; decimate the mesh")
