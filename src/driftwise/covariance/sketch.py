"""A moving average of outer products, kept as a few rows and a diagonal: rowsᵀ rows + diag(remainder).

Rotating two rows leaves their part of the sum unchanged. So each new vector is rotated against every row in turn,
and only what none of them takes up is cut down to its diagonal. The rows stay near the leading principal
components, in order. Time and memory are in proportion to rows × assets.
"""

import math

from driftwise.arrays import Floats
from driftwise.covariance.factor_form import inner
from driftwise.numerics.jit import kernel


@kernel
def absorb(rows: Floats, vector: Floats, turn: int) -> None:
    """Add the outer product of `vector`, and leave in it what belongs to the remainder. `turn` counts the calls."""
    for k in range(len(rows)):
        _rotate(rows[k], vector)
    # That leaves the rows slightly oblique. Straightening one a call keeps up with it.
    straightened = turn % (len(rows) - 1)
    for k in range(straightened + 1, len(rows)):
        _rotate(rows[straightened], rows[k])


@kernel
def _rotate(first: Floats, second: Floats) -> None:
    """Make two vectors orthogonal, with the first the longer (a step of one-sided Jacobi)."""
    gap, overlap = inner(first, first) - inner(second, second), 2.0 * inner(first, second)
    radius = math.sqrt(gap * gap + overlap * overlap)
    cosine = gap + radius if gap >= 0.0 else abs(overlap)
    sine = overlap if gap >= 0.0 else math.copysign(radius - gap, overlap)
    if radius < 1e-100:
        return
    length = math.sqrt(cosine * cosine + sine * sine)
    cosine, sine = cosine / length, sine / length
    for i in range(len(first)):
        first[i], second[i] = cosine * first[i] + sine * second[i], cosine * second[i] - sine * first[i]
