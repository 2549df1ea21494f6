"""Small symmetric systems inside kernels, where LAPACK's threads and exceptions would cost more than the work.

A matrix that is not positive definite gives NaN.
"""

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.vectors import Array


@kernel
def row_product(a: Array, i: int, b: Array, j: int, stop: int, start: int = 0) -> float:
    """a[i, start:stop] · b[j, start:stop]"""
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):  # a signed index is checked for wrapping, which bars SIMD
        total += a[i, k] * b[j, k]
    return total


@kernel
def factorize(matrix: Array) -> None:
    """Replaces the lower triangle, the only part read, by L with L Lᵀ = matrix."""
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = (matrix[i, j] - row_product(matrix, i, matrix, j, j)) / matrix[j, j]
        matrix[i, i] = np.sqrt(matrix[i, i] - row_product(matrix, i, matrix, i, i))


@kernel
def whiten(factor: Array, rows: Array) -> None:
    """Replaces each row v by L⁻¹ v."""
    for i in range(len(factor)):
        for index in range(len(rows)):
            rows[index, i] = (rows[index, i] - row_product(factor, i, rows, index, i)) / factor[i, i]


@kernel
def solve(factor: Array, vector: Array) -> None:
    """Replaces the vector by matrix⁻¹ vector."""
    whiten(factor, vector.reshape(1, -1))
    for i in range(len(factor) - 1, -1, -1):
        vector[i] /= factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * vector[i]


@kernel
def inverse_root(factor: Array, count: int) -> Array:
    """The first `count` rows of L⁻ᵀ. The product of two of them is an element of matrix⁻¹."""
    root = np.eye(count, len(factor))
    for i in range(len(factor)):
        for index in range(min(i + 1, count)):
            root[index, i] = (root[index, i] - row_product(factor, i, root, index, i, index)) / factor[i, i]
    return root


@kernel
def inverse_block(factor: Array, count: int) -> Array:
    """The first `count` rows and columns of matrix⁻¹."""
    root, block = inverse_root(factor, count), np.empty((count, count))
    for i in range(count):
        for j in range(i + 1):
            block[i, j] = block[j, i] = row_product(root, i, root, j, len(factor))
    return block
