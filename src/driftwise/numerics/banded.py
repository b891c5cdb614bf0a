"""Many symmetric positive definite banded systems at once, in time linear in their size.

The systems lie along the last axis, so that the recurrences, which are serial within one system, use SIMD
across them. `bands[j, i, s]` is entry (i, i − j) of system s, and is ignored where i < j.
"""

import math

from driftwise.arrays import Floats
from driftwise.numerics.jit import vectorised


@vectorised
def factorise(bands: Floats) -> int:
    """Replace each matrix with L of its LDLᵀ, holding 1/D on the diagonal.

    Returns the first system that is not positive definite, or -1.
    """
    width, size, systems = bands.shape
    for i in range(size):
        reach = min(width - 1, i)
        # Row i holds L·D until all its entries are known.
        for j in range(reach - 1, 0, -1):
            for k in range(j + 1, reach + 1):
                for s in range(systems):
                    bands[j, i, s] -= bands[k, i, s] * bands[k - j, i - j, s]
        for j in range(1, reach + 1):
            for s in range(systems):
                entry = bands[j, i, s] * bands[0, i - j, s]
                bands[0, i, s] -= entry * bands[j, i, s]
                bands[j, i, s] = entry
        failures = 0
        for s in range(systems):
            failures += not bands[0, i, s] > 0.0
            bands[0, i, s] = 1.0 / bands[0, i, s]
        if failures:
            for s in range(systems):
                if not 0.0 < bands[0, i, s] < math.inf:
                    return s
    return -1


@vectorised
def solve(factors: Floats, vectors: Floats) -> None:
    """Replace each column of `vectors` with the solution of its system, given what `factorise` left."""
    width, size, systems = factors.shape
    for i in range(size):
        for j in range(1, min(width, i + 1)):
            for s in range(systems):
                vectors[i, s] -= factors[j, i, s] * vectors[i - j, s]
    for i in range(size - 1, -1, -1):
        for s in range(systems):
            vectors[i, s] *= factors[0, i, s]
        for j in range(1, min(width, size - i)):
            for s in range(systems):
                vectors[i, s] -= factors[j, i + j, s] * vectors[i + j, s]
