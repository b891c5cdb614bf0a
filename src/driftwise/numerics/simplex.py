"""Points of the simplex: non-negative vectors that sum to 1."""

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.portable import sum_of_products


def uniform(size: int) -> Floats:
    return np.full(size, 1.0 / size)


@kernel
def dot(a: Floats, b: Floats) -> float:
    """The inner product, without the call overhead and the SciPy import of Numba's `np.dot`."""
    return float(sum_of_products((a, b), (0, 0), len(a)))


@kernel
def total(vector: Floats) -> float:
    return float(sum_of_products((vector,), (0,), len(vector)))


@kernel
def normalise(vector: Floats) -> float:
    """Scale in place to sum 1, unless the sum is not positive. Returns the sum before scaling."""
    before = total(vector)
    if before > 0.0:
        for i in range(len(vector)):
            vector[i] /= before
    return before


@vectorised
def _sum_above(vector: Floats, threshold: float) -> tuple[float, int]:
    result, count = 0.0, 0
    for i in range(len(vector)):
        result += vector[i] if vector[i] > threshold else 0.0
        count += vector[i] > threshold
    return result, count


@kernel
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
        above, count = _sum_above(vector, threshold)
        if count >= support:
            break
        support = count
        threshold = (above - 1.0) / count
    for i in range(len(vector)):
        vector[i] = max(vector[i] - threshold, 0.0)
