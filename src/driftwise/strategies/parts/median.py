"""The geometric median of the last few prices."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import dot

MOST_ROUNDS = 200
TOLERANCE = 1e-9
COINCIDENT = 1e-15


class PriceWindow(NamedTuple):
    prices: Floats  # window by assets: a ring
    ordered: Floats  # assets by window: each asset's prices, ascending
    pull: Floats  # scratch


def unit_prices(window: int, assets: int) -> PriceWindow:
    return PriceWindow(np.ones((window, assets)), np.ones((assets, window)), np.zeros(assets))


@kernel
def replace_price(window: PriceWindow, row: int, asset: int, price: float) -> None:
    """Overwrite a price, and keep the order in one pass without branches."""
    ordered, gone, below = window.ordered[asset], window.prices[row, asset], -np.inf
    for k in range(len(ordered) - 1):
        kept = ordered[k] if ordered[k] < gone else ordered[k + 1]
        ordered[k] = min(kept, max(below, price))
        below = kept
    ordered[-1] = max(below, price)
    window.prices[row, asset] = price


@kernel
def geometric_median(window: PriceWindow, median: Floats) -> None:
    """Vardi and Zhang's form of Weiszfeld's iteration, from each asset's own median."""
    prices, pull, count = window.prices, window.pull, len(window.prices)
    for i in range(len(median)):
        median[i] = 0.5 * (window.ordered[i, (count - 1) // 2] + window.ordered[i, count // 2])
        pull[i] = 0.0
    for _ in range(MOST_ROUNDS):
        closeness, coincident = 0.0, 0
        for row in range(count):
            point = prices[row]
            distance = _distance(point, median)
            if distance < COINCIDENT:
                coincident += 1
                continue
            inverse = 1.0 / distance
            closeness += inverse
            for i in range(len(median)):
                pull[i] += inverse * (point[i] - median[i])
        size = 1.0 / closeness
        if coincident:
            strength = math.sqrt(dot(pull, pull))
            if strength <= coincident:
                return
            size *= 1.0 - coincident / strength
        settled = _is_small(pull, size, median)
        for i in range(len(median)):
            median[i] += size * pull[i]
            pull[i] = 0.0
        if settled:
            return


@vectorised
def _distance(a: Floats, b: Floats) -> float:
    squares = 0.0
    for i in range(len(a)):
        squares += (a[i] - b[i]) * (a[i] - b[i])
    return math.sqrt(squares)


@vectorised
def _is_small(pull: Floats, size: float, median: Floats) -> bool:
    margin = 0.0
    for i in range(len(pull)):
        margin += TOLERANCE * median[i] - size * abs(pull[i])
    return margin >= 0.0
