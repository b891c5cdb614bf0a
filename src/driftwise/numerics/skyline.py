"""Symmetric positive definite matrices in which row i is zero before column first[i], and `first` never falls.

Dense, banded and block-diagonal matrices are all of this kind, and a Cholesky factor keeps the shape.
The lower triangle is packed row after row: entry (i, j) is at origin[i] + j.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel, vectorised


class Skyline(NamedTuple):
    first: Ints
    origin: Ints
    entries: int


@compiled
def skyline(first: Ints) -> Skyline:
    origin, entries = np.empty(len(first), dtype=np.int64), 0
    for i in range(len(first)):
        origin[i] = entries - first[i]
        entries += i + 1 - first[i]
    return Skyline(first, origin, entries)


@vectorised
def _dot(a: Floats, a_start: int, b: Floats, b_start: int, length: int) -> float:
    # Unsigned indices spare the test for negative ones, which would stop the loop from vectorising.
    result = 0.0
    for k in range(length):
        result += a[np.uint64(a_start + k)] * b[np.uint64(b_start + k)]
    return result


@kernel
def _add_multiple(factor: float, a: Floats, a_start: int, b: Floats, b_start: int, length: int) -> None:
    for k in range(length):
        b[np.uint64(b_start + k)] += factor * a[np.uint64(a_start + k)]


@kernel
def factorise(shape: Skyline, matrix: Floats) -> float:
    """Replace `matrix` with its Cholesky factor L, the diagonal stored as reciprocals.

    Returns the logarithm of the determinant, which is not finite if the matrix is not positive definite.
    """
    first, origin, _ = shape
    log_determinant = 0.0
    for i in range(len(first)):
        start, row = first[i], origin[i]
        for j in range(start, i):
            overlap = _dot(matrix, row + start, matrix, origin[j] + start, j - start)
            matrix[row + j] = (matrix[row + j] - overlap) * matrix[origin[j] + j]
        pivot = matrix[row + i] - _dot(matrix, row + start, matrix, row + start, i - start)
        log_determinant += math.log(pivot)
        matrix[row + i] = 1.0 / math.sqrt(pivot)
    return log_determinant


@kernel
def solve_lower(shape: Skyline, factor: Floats, vector: Floats, offset: int) -> None:
    """Multiply by L⁻¹ in place. `vector` holds the entries from `offset` on, and those before it are zero."""
    first, origin, _ = shape
    for i in range(offset, offset + len(vector)):
        start = max(first[i], offset)
        known = _dot(factor, origin[i] + start, vector, start - offset, i - start)
        vector[i - offset] = (vector[i - offset] - known) * factor[origin[i] + i]


@kernel
def solve_upper(shape: Skyline, factor: Floats, vector: Floats) -> None:
    """Multiply by the transpose of L⁻¹ in place."""
    first, origin, _ = shape
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factor[origin[i] + i]
        _add_multiple(-vector[i], factor, origin[i] + first[i], vector, first[i], i - first[i])


@compiled
def inverse_entries(shape: Skyline, factor: Floats) -> Floats:
    """The entries of the inverse that lie within the shape, by Takahashi's recurrence."""
    first, origin, entries = shape
    size = len(first)
    inverse, column, product = np.empty(entries), np.empty(size), np.empty(size)
    stop = size
    for j in range(size - 1, -1, -1):
        while first[stop - 1] > j:
            stop -= 1
        below, reciprocal = j + 1, factor[origin[j] + j]
        for i in range(below, stop):
            column[i] = factor[origin[i] + j] * reciprocal
            product[i] = _dot(inverse, origin[i] + below, column, below, i - j)
            _add_multiple(column[i], inverse, origin[i] + below, product, below, i - below)
        for i in range(below, stop):
            inverse[origin[i] + j] = -product[i]
        inverse[origin[j] + j] = reciprocal * reciprocal + _dot(column, below, product, below, stop - below)
    return inverse
