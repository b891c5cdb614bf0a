"""How hard each asset is to trade, from its past alone: its volatility over the root of the money traded in it."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import deferred, kernel

RETURNS_KEPT, BARS_KEPT = 252, 20


class RollingMean(NamedTuple):
    values: Floats  # a ring for each asset, which moves on only when that asset has a value
    sums: Floats
    counts: Floats


class Liquidity(NamedTuple):
    squared_returns: RollingMean
    money_traded: RollingMean


def empty_liquidity(assets: int) -> Liquidity:
    rings = (np.zeros((assets, length)) for length in (RETURNS_KEPT, BARS_KEPT))
    return Liquidity(*(RollingMean(ring, np.zeros(assets), np.zeros(assets)) for ring in rings))


NO_LIQUIDITY = empty_liquidity(0)  # where there is no impact


@deferred
def observe(liquidity: Liquidity, moves: Floats, money: Floats) -> None:
    """Take in a bar. NaN is no value."""
    for i in range(len(moves)):
        _add(liquidity.squared_returns, RETURNS_KEPT, i, (moves[i] - 1.0) ** 2)
        _add(liquidity.money_traded, BARS_KEPT, i, money[i])


@deferred
def measure(liquidity: Liquidity, cash: int, illiquidity: Floats) -> None:
    """It is infinite for an asset that has had no return yet, or no volume lately."""
    squares, money = liquidity
    for i in range(len(illiquidity)):
        variance = squares.sums[i] / min(squares.counts[i], RETURNS_KEPT)
        ratio = variance * min(money.counts[i], BARS_KEPT) / money.sums[i]
        illiquidity[i] = math.sqrt(ratio) if ratio >= 0.0 else math.inf
    if cash >= 0:
        illiquidity[cash] = 0.0


@kernel
def _add(mean: RollingMean, length: int, i: int, value: float) -> None:
    if value >= 0.0:
        slot = int(mean.counts[i]) % length
        oldest, mean.values[i, slot] = mean.values[i, slot], value
        mean.sums[i] += value - oldest
        mean.counts[i] += 1.0
        if oldest > mean.sums[i]:  # what is left would be mostly rounding
            mean.sums[i] = 0.0
            for each in range(length):
                mean.sums[i] += mean.values[i, each]
