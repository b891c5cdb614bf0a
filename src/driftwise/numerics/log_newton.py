"""Newton's method for the log-optimal portfolio of a few assets. Each step solves a quadratic on the simplex."""

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel, vectorised
from driftwise.numerics.simplex_qp import Face, minimise

PADDING = 32  # periods are padded with flat ones to a multiple of this, so that SIMD loops have no remainder
LAST_STEP = 1e-5  # in any period's growth. The error that is left is about its square
MOST_STEPS = 200


@compiled
def optimise_shortlist(relatives: Floats, rows: Ints, assets: Ints, inverse: Floats, weights: Floats) -> None:
    """Optimise the weights of `assets`, among which are all that are held. Keeps `inverse` at each row's 1 / b·x."""
    size, periods = len(assets), -(-len(rows) // PADDING) * PADDING
    ratios, change = np.empty((size, periods)), np.empty(periods)  # x / b·x, and the step's effect on b·x
    curvature, slope, target = np.empty((size, size)), np.empty(size), np.empty(size)
    integers = np.empty(size + 1, dtype=np.int64)
    face = Face(integers[:1], integers[1:], np.empty((size, size)), np.empty((2, size)))
    for k in range(len(rows)):
        row, scale = relatives[np.uint64(rows[k])], inverse[k]
        for j in range(size):
            ratios[j, k] = row[np.uint64(assets[j])] * scale
    for j in range(size):
        for k in range(len(rows), periods):
            ratios[j, k] = 1.0

    for _ in range(MOST_STEPS):
        for j in range(size):
            target[j], slope[j] = weights[assets[j]], _excess(ratios[j])
            for i in range(j + 1):
                curvature[i, j] = curvature[j, i] = _excess_product(ratios[i], ratios[j])
        face.size[0] = 0
        minimise(face, curvature, slope, target)
        length, last = _step_towards(target, ratios, change)
        for j in range(size):
            weights[assets[j]] = (1.0 - length) * weights[assets[j]] + length * target[j]
        for k in range(len(inverse)):
            inverse[k] *= change[k]
        if last:
            break
        for j in range(size):
            for k in range(periods):
                ratios[j, k] *= change[k]


@kernel
def _step_towards(target: Floats, ratios: Floats, change: Floats) -> tuple[float, bool]:
    """How far to go, and whether this step is the last. Fills `change` with the old growths over the new."""
    for k in range(len(change)):
        change[k] = 0.0
    for j in range(len(target)):
        weight = target[j]
        for k in range(len(change) if weight > 0.0 else 0):
            change[k] += weight * ratios[j, k]
    moved = halved = 0
    for k in range(len(change)):
        moved += abs(change[k] - 1.0) > LAST_STEP
        halved += change[k] < 0.5
    # A Newton step that at most halves any period's growth is sure to raise the objective.
    length = 0.5 if halved else 1.0
    for k in range(len(change)):
        change[k] = 1.0 / (1.0 - length + length * change[k])
    return length, moved == 0


@vectorised
def _excess(ratios: Floats) -> float:
    total = 0.0
    for k in range(len(ratios)):
        total += ratios[k] - 1.0
    return total


@vectorised
def _excess_product(first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(len(first)):
        total += (first[k] - 1.0) * (second[k] - 1.0)
    return total
