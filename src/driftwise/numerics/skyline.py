"""Symmetric positive definite matrices in which row i is zero before column first[i], and `first` never falls.

Dense, banded and block-diagonal matrices are all of this kind, and a Cholesky factor keeps the shape.
The lower triangle is packed row after row: entry (i, j) is at origin[i] + j.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel, pasted
from driftwise.numerics.portable import log, sum_of_products

# An unsigned index spares Numba's test for a negative one, which costs more than the arithmetic.
at = np.uint64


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


@pasted
def _dot(a: Floats, a_start: int, b: Floats, b_start: int, length: int) -> float:
    return float(sum_of_products((a, b), (a_start, b_start), length))


@kernel
def factorise(shape: Skyline, matrix: Floats) -> float:
    """Replace `matrix` with its Cholesky factor L, the diagonal stored as reciprocals.

    Returns the logarithm of the determinant, which is not finite if the matrix is not positive definite.
    """
    first, origin, _ = shape
    log_determinant, product, stop = 0.0, 1.0, 0
    for j in range(len(first)):  # by columns, whose entries do not wait for one another
        while stop < len(first) and first[stop] <= j:
            stop += 1
        start, row = first[j], origin[j]
        pivot = matrix[row + j] - _dot(matrix, row + start, matrix, row + start, j - start)
        product *= pivot
        if not 1e-100 < product < 1e100:  # one logarithm serves many pivots
            log_determinant, product = log_determinant + log(product), 1.0
        reciprocal = matrix[row + j] = 1.0 / math.sqrt(pivot)
        for i in range(j + 1, stop):
            start, other = first[at(i)], origin[at(i)]
            overlap = _dot(matrix, other + start, matrix, row + start, j - start)
            matrix[at(other + j)] = (matrix[at(other + j)] - overlap) * reciprocal
    return log_determinant + log(product)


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
        solved, row = vector[i], origin[i]
        for j in range(first[i], i):
            vector[at(j)] -= solved * factor[at(row + j)]


@compiled
def inverse_entries(shape: Skyline, factor: Floats) -> tuple[Floats, Ints]:
    """The entries of the inverse that lie within the shape, by Takahashi's recurrence, and their rows' origins.

    Rows run on past the diagonal, so that each entry is one inner product.
    """
    first, origin, entries = shape
    size = len(first)
    inverse, rows, column = np.empty(2 * entries - size), np.empty(size, dtype=np.int64), np.empty(size)
    stop, end = size, len(inverse)
    for j in range(size - 1, -1, -1):
        while first[stop - 1] > j:
            stop -= 1
        row = rows[j] = end - stop
        end = row + first[j]
        below, reciprocal = j + 1, factor[origin[j] + j]
        for i in range(below, stop):
            column[at(i)] = -factor[at(origin[at(i)] + j)] * reciprocal
        diagonal = reciprocal * reciprocal
        for i in range(below, stop):
            entry = _dot(inverse, rows[at(i)] + below, column, below, stop - below)
            inverse[at(row + i)] = inverse[at(rows[at(i)] + j)] = entry
            diagonal += entry * column[at(i)]
        inverse[row + j] = diagonal
    return inverse, rows
