"""ABO's moving window of portfolios and responses, and the Gaussian process's view of it."""

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bayesopt.gp import Observations, Points
from driftwise.numerics.draws import draw
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.portable import log
from driftwise.numerics.simplex import normalise

# What a period of the window held, where it was not the single asset of that index.
NOTHING, MIXTURE = -1, -2


@kernel
def random_mixture(seed: int, period: int, weights: Floats) -> None:
    """Uniform on the simplex, and the same whenever it is asked for, so that the window need not store it."""
    for i in range(len(weights)):
        weights[i] = -log(draw(seed, period, i + 1))
    normalise(weights)


@kernel
def append(held: Ints, responses: Floats, holding: int, response: float) -> None:
    for i in range(len(held) - 1):
        held[i], responses[i] = held[i + 1], responses[i + 1]
    held[-1], responses[-1] = holding, response


@compiled
def observations(
    held: Ints, responses: Floats, latest: int, assets: int, seed: int
) -> tuple[Observations, Points]:
    """The window, whose last entry is period `latest`, and the vertices of the simplex in the same form.

    There is a block for each asset, or a single one while the window holds a mixture.
    """
    dense, size = False, 0
    for holding in held:
        dense |= holding == MIXTURE
        size += holding != NOTHING
    width = assets if dense else 1

    next_row = np.zeros(assets + 1, dtype=np.int64)  # a counting sort by block
    for holding in held:
        if holding != NOTHING:
            next_row[1 if dense else holding + 1] += 1
    for block in range(assets):
        next_row[block + 1] += next_row[block]

    points = Points(np.zeros((size, width)), np.empty(size, dtype=np.int64))
    times, sorted_responses = np.empty(size, dtype=np.int64), np.empty(size)
    for i, holding in enumerate(held):
        if holding != NOTHING:
            block = 0 if dense else holding
            row = next_row[block]
            next_row[block] += 1
            points.blocks[row], times[row], sorted_responses[row] = (
                block,
                latest + 1 + i - len(held),
                responses[i],
            )
            if holding == MIXTURE:
                random_mixture(seed, times[row], points.values[row])
            else:
                points.values[row, holding - block] = 1.0

    vertices = Points(np.zeros((assets, width)), np.empty(assets, dtype=np.int64))
    for asset in range(assets):
        vertices.blocks[asset] = 0 if dense else asset
        vertices.values[asset, asset - vertices.blocks[asset]] = 1.0
    return Observations(points, times, sorted_responses), vertices
