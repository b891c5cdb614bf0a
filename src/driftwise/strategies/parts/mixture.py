"""The wealth-weighted mixture of experts. Each expert is a row of portfolios and an entry of log wealths."""

import math

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise


@kernel
def compound(log_wealths: Floats, expert_weights: Floats, relatives: Floats) -> None:
    """Credit each expert with what its portfolio earned in the period, before fees."""
    for expert in range(len(log_wealths)):
        log_wealths[expert] += math.log(dot(expert_weights[expert], relatives))


@kernel
def blend(log_wealths: Floats, expert_weights: Floats, richest: int, weights: Floats) -> None:
    """As `weigh`, for experts that are fully invested: rounding cannot then build up."""
    weigh(log_wealths, expert_weights, richest, weights)
    normalise(weights)


@kernel
def weigh(log_wealths: Floats, expert_weights: Floats, richest: int, weights: Floats) -> None:
    """Fill `weights` with the experts' portfolios, averaged in proportion to their wealth.

    Only the `richest` experts count, and any tied with the last of them. 0 means all.
    """
    top, shares = -np.inf, 0.0
    for log_wealth in log_wealths:
        top = max(top, log_wealth)
    poorest = _ranked(log_wealths, richest) if 0 < richest < len(log_wealths) else -np.inf
    for i in range(len(weights)):
        weights[i] = 0.0
    for expert in range(len(log_wealths)):
        if log_wealths[expert] >= poorest:
            share = math.exp(log_wealths[expert] - top) if top > -np.inf else 1.0
            shares += share
            for i in range(len(weights)):
                weights[i] += share * expert_weights[expert, i]
    for i in range(len(weights)):
        weights[i] /= shares


@kernel
def _ranked(values: Floats, rank: int) -> float:
    """The value that comes at `rank`, counted from 1, in descending order."""
    level, reached = np.inf, 0
    for _ in range(rank):
        below = -np.inf
        for value in values:
            below = max(below, value) if value < level else below
        level = below
        for value in values:
            reached += value == level
        if reached >= rank:
            break
    return level
