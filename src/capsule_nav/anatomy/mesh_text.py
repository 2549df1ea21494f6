"""The text forms of STL, OBJ and PLY, read a block at a time. trimesh is slow, and holds many copies of the text.

A file that is not of its form raises ValueError or LookupError.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, count, islice
from typing import NamedTuple, TextIO

import numpy as np
from trimesh.geometry import triangulate_quads

from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

BLOCK_CHARACTERS, BLOCK_LINES = 2**21, 50_000

Piece = tuple[Array, Array]  # further vertices, and further triangles as indices into all vertices
_LINE_END = -(2**31)
_NO_VERTICES, _NO_FACES = np.empty((0, 3)), np.empty((0, 3), np.int64)


class PlyElement(NamedTuple):
    name: str
    size: int
    properties: dict[str, str]  # the type of each, such as "float" or "list uchar int"


def stl_pieces(file: TextIO) -> Iterator[Piece]:
    # A vertex is written about six times, and looking it up costs less than parsing it.
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    corners, ended = np.empty(0, np.int64), False
    for block in map(str.lower, _blocks(file)):
        known, lines = len(numbers), re.findall(r"vertex[ \t](.*)", re.sub(r"solid.*", "", block))
        corners = np.append(corners, np.fromiter(map(numbers.__getitem__, lines), np.int64))
        new = list(islice(reversed(numbers), len(numbers) - known))[::-1]
        whole, corners = np.split(corners, [len(corners) // 3 * 3])
        ended = block.rfind("endsolid") > block.rfind("endfacet") or (ended and not lines)
        yield _vertices(new), whole.reshape(-1, 3)
    if numbers and (len(corners) or not ended):
        raise InputError("the file is truncated: it ends before 'endsolid'")


def obj_pieces(file: TextIO) -> Iterator[Piece]:
    total, highest, block = 0, -1, ""
    for block in _blocks(file):
        lines = re.findall(r"\n[ \t]*([vf][ \t][^#\n]*)", "\n" + block.replace("\\\n", " "))
        is_vertex = np.array([line[0] == "v" for line in lines], bool)
        vertices = _vertices(list(compress(lines, is_vertex.tolist())), (1, 2, 3))
        values, starts, lengths = _rows([line[2:] for line in lines if line[0] == "f"], int)
        # Indices count from one, or else back from the newest vertex.
        so_far = total + np.repeat(np.cumsum(is_vertex)[~is_vertex], lengths + 1)
        triangles = _triangles(np.where(values < 0, values + so_far, values - 1), starts, lengths)
        total, highest = total + len(vertices), triangles.max(initial=highest)
        yield vertices, triangles
    # OBJ has neither counts nor an end mark.
    if not block.endswith("\n") and total and highest < total - 1:
        raise InputError("the file is truncated: it ends within a line, before every vertex has a face")


def ply_pieces(file: TextIO, elements: list[PlyElement]) -> Iterator[Piece]:
    lines = filter(str.strip, file)
    next((line for line in lines if "end_header" in line), None)
    for element in elements:
        for done in range(0, element.size, BLOCK_LINES):
            wanted = min(BLOCK_LINES, element.size - done)
            if len(block := list(islice(lines, wanted))) < wanted:
                raise InputError(f"the file is truncated: it lacks some of its {element.size} {element.name} lines")
            if element.name == "vertex":
                vertices = _vertices(block, map(list(element.properties).index, "xyz"))
                single = element.properties["x"] in ("float", "float32")
                yield vertices.astype(np.float32) if single else vertices, _NO_FACES
            elif element.name == "face":
                yield _NO_VERTICES, _ply_triangles(block, element.properties)


def _ply_triangles(lines: list[str], properties: dict[str, str]) -> Array:
    values, starts, lengths = _rows(lines, float if re.search("float|double", "".join(properties.values())) else int)
    ends = starts + lengths
    for name, kind in properties.items():
        sizes = values[starts].astype(np.int64) if "list" in kind else np.zeros_like(starts)
        if ((sizes < 0) | (starts + sizes >= ends)).any():
            raise ValueError("a face is cut short")
        if name in ("vertex_indices", "vertex_index"):
            return _triangles(values, starts + 1, sizes)
        starts = starts + sizes + 1
    raise ValueError("the faces have no vertices")


def _blocks(file: TextIO) -> Iterator[str]:
    """Whole lines, with those that a backslash joins."""
    while block := file.read(BLOCK_CHARACTERS):
        parts = [block, file.readline()]
        while parts[-1] and (parts[-2][-1:] + parts[-1]).endswith("\\\n"):
            parts.append(file.readline())
        yield "".join(parts)


def _vertices(lines: list[str], columns: Iterable[int] = (0, 1, 2)) -> Array:
    vertices = np.loadtxt(lines, usecols=tuple(columns), ndmin=2) if lines else _NO_VERTICES
    if len(vertices) < len(lines):
        raise ValueError("a vertex has no coordinates")
    return vertices


def _rows(lines: list[str], dtype: type) -> tuple[Array, Array, Array]:
    """The numbers of lines of any length with a mark after each line, and where each begins and how long it is."""
    words = f" {_LINE_END} ".join([*lines, ""]).split()
    # In OBJ, a slash adds a corner's texture and normal.
    values: Array = np.loadtxt(words, dtype, comments="/", ndmin=1)
    ends = np.flatnonzero(values == _LINE_END)
    lengths = np.diff(ends, prepend=-1) - 1
    return values, ends - lengths, lengths


def _triangles(values: Array, starts: Array, sizes: Array) -> Array:
    polygons = (values[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes[sizes > 2]))
    return np.concatenate([_NO_FACES, *(triangulate_quads(alike.astype(np.int64)) for alike in polygons)])
