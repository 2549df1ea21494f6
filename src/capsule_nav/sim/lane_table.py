"""Vectors side by side in one flat table, a row to each component, so that a loop over the lanes vectorises.

With the row's length known when compiling, LLVM can see that no two lanes overlap.
"""

from capsule_nav.jit import kernel
from capsule_nav.vectors import Array, Vec

LANES = 32


@kernel
def get(table: Array, vector: int, lane: int) -> Vec:
    first = 3 * vector * LANES + lane
    return table[first], table[first + LANES], table[first + 2 * LANES]


@kernel
def put(table: Array, vector: int, lane: int, a: Vec) -> None:
    first = 3 * vector * LANES + lane
    table[first], table[first + LANES], table[first + 2 * LANES] = a
