"""The directions in which assets move together, by incremental principal components."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled
from driftwise.numerics.simplex import dot
from driftwise.strategies.parts.kelly.layout import FACTOR_MOVES, FACTORS, OWN_MOVE, Snapshot
from driftwise.strategies.parts.kelly.rows import clipped, copy

MEMORY = 250.0
TREND_DECAY = 0.8
NO_VARIANCE = 1e-9


class Factors(NamedTuple):
    axes: Floats  # a row a factor, whose length is the variance along it
    trends: Floats  # decaying sums of the moves that the factors explain


def empty_factors(assets: int, count: int) -> Factors:
    return Factors(np.zeros((count, assets)), np.zeros(assets))


@compiled
def decompose(factors: Factors, number: int, now: Snapshot) -> None:
    """Write the factors' moves, and the share of each asset's move that they explain, to `now`."""
    moves, rest = now.signals[OWN_MOVE], np.empty(len(now.scales))
    copy(moves, rest)
    rate = max(1.0 / MEMORY, 2.0 / (number + 2.0))
    for k in range(len(factors.axes)):
        axis = factors.axes[k]
        variance, score = math.sqrt(dot(axis, axis)), 0.0
        if variance > NO_VARIANCE:
            along = dot(axis, rest) / variance
            score = clipped(along / math.sqrt(variance))
            for i in range(len(rest)):
                explained = along * axis[i] / variance
                axis[i] += rate * (along * rest[i] - axis[i])
                rest[i] -= explained
        else:  # the first move that the earlier factors leave unexplained starts this one
            length = math.sqrt(dot(rest, rest))
            for i in range(len(rest)):
                axis[i], rest[i] = length * rest[i], 0.0
        for i in range(len(rest)):
            now.signals[FACTOR_MOVES + k, i] = score
    for i in range(len(rest)):
        explained = moves[i] - rest[i]
        factors.trends[i] = TREND_DECAY * factors.trends[i] + explained
        now.features[FACTORS, i] = 1.5 * explained
        now.features[FACTORS + 1, i] = factors.trends[i]
