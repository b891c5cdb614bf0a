"""Arithmetic on rows that run over assets."""

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, total

LARGEST_SCORE = 4.0  # returns have heavy tails, so no standardised move counts for more than this


@kernel
def clipped(score: float) -> float:
    return min(max(score, -LARGEST_SCORE), LARGEST_SCORE)


@kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def add_multiple(factor: float, source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def centre(scores: Floats, scales: Floats) -> None:
    """Shift `scores` so that the returns they stand for, scores × scales, sum to 0. A scale of 0 gives 0."""
    shift = dot(scores, scales) / total(scales)
    for i in range(len(scores)):
        scores[i] = scores[i] - shift if scales[i] > 0.0 else 0.0
