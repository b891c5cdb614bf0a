"""Points of the simplex: non-negative vectors that sum to 1."""

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled, vectorised


def uniform(size: int) -> Floats:
    return np.full(size, 1.0 / size)


@vectorised
def dot(a: Floats, b: Floats) -> float:
    """The inner product, without the call overhead and the SciPy import of Numba's `np.dot`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def normalise(vector: Floats) -> float:
    """Scale in place to sum 1, unless the sum is not positive. Returns the sum before scaling."""
    total = 0.0
    for value in vector:
        total += value
    if total > 0.0:
        for i in range(len(vector)):
            vector[i] /= total
    return total


@compiled
def project(vector: Floats) -> None:
    """Replace `vector` with its Euclidean projection onto the simplex (Michelot's algorithm)."""
    # Measured from the largest entry, the threshold lies in [-1, 0), so huge entries cannot absorb the 1.
    largest = -np.inf
    for value in vector:
        largest = max(largest, value)
    for i in range(len(vector)):
        vector[i] -= largest
    threshold = -1.0
    support = len(vector) + 1
    while True:
        total, count = 0.0, 0
        for value in vector:
            above = value > threshold
            total += value if above else 0.0
            count += above
        if count >= support:
            break
        support = count
        threshold = (total - 1.0) / count
    for i in range(len(vector)):
        vector[i] = max(vector[i] - threshold, 0.0)
