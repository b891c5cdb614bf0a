"""Features of each asset's own price path. All are free of units and of order 1, so assets can be pooled."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot, total
from driftwise.strategies.parts.kelly.layout import (
    EXTREMES,
    MARKET,
    MARKET_MOVE,
    OWN_MOVE,
    OWN_TICK,
    OWN_WEEK,
    TICKS,
    TREND,
    VOLATILITY,
    Snapshot,
)
from driftwise.strategies.parts.kelly.rows import clipped

SIZE_MEMORY, RECENT_SIZE_MEMORY, STALE_MEMORY = 60.0, 6.0, 100.0
TREND_DECAYS = (0.5, 0.8, 0.95, 0.99)
WEEK_DECAY = TREND_DECAYS[1]
SCALE_PER_SIZE = (
    1.3  # a standard deviation over a mean absolute value, for tails a little heavier than normal
)
SMALLEST_SCALE = 1e-9
POOLED_SHARE, POOLED_PERIODS = 0.3, 5.0  # how far a scale is drawn to the market's mean: always, and at first


class Paths(NamedTuple):
    """Running summaries of log returns. The decaying sums and the sizes are in excess of the market's."""

    ages: Floats  # periods with a price
    sizes: Floats  # mean absolute values
    recent_sizes: Floats
    trends: Floats  # decaying sums, a row for each of TREND_DECAYS
    below_peak: Floats
    above_trough: Floats
    stale_shares: Floats  # how often the price has stood still: high where the tick is coarse
    last_ticks: Floats  # the sign of the last change
    market_size: Floats  # one entry


def empty_paths(assets: int) -> Paths:
    shapes = {"trends": (len(TREND_DECAYS), assets), "market_size": (1,)}
    return Paths(*(np.zeros(shapes.get(name, (assets,))) for name in Paths._fields))


@compiled
def describe(paths: Paths, relatives: Floats, tradable: Bools, number: int, now: Snapshot) -> None:
    """Take in a period, and write the scales, features and signals to `now`."""
    returns, quoted = np.empty(len(relatives)), np.empty(len(relatives))
    for i in range(len(relatives)):
        returns[i], quoted[i] = math.log(relatives[i]), tradable[i]
    count = max(total(quoted), 1.0)
    market = dot(returns, quoted) / count
    paths.market_size[0] += (abs(market) - paths.market_size[0]) / min(number, SIZE_MEMORY)
    market_move = clipped(market / (SCALE_PER_SIZE * paths.market_size[0] + SMALLEST_SCALE))

    for i in range(len(relatives)):
        if tradable[i]:
            _extend(paths, i, returns[i], returns[i] - market)
    mean_size, mean_stale = dot(paths.sizes, quoted) / count, dot(paths.stale_shares, quoted) / count
    mean_scale = SCALE_PER_SIZE * mean_size + SMALLEST_SCALE
    for i in range(len(relatives)):
        pooled = POOLED_SHARE + (1.0 - POOLED_SHARE) * POOLED_PERIODS / (POOLED_PERIODS + paths.ages[i])
        scale = SCALE_PER_SIZE * (paths.sizes[i] + pooled * (mean_size - paths.sizes[i])) + SMALLEST_SCALE
        now.scales[i] = scale * quoted[i]
        move = clipped((returns[i] - market) / scale) * quoted[i]
        _write_shape(paths, i, scale, move, now)
        _write_context(paths, i, scale, scale / mean_scale, market_move, now)
        _write_ticks(paths, i, returns[i] == 0.0, paths.stale_shares[i] - mean_stale, now)


@kernel
def _extend(paths: Paths, i: int, change: float, excess: float) -> None:
    paths.ages[i] += 1.0
    age = paths.ages[i]
    paths.sizes[i] += (abs(excess) - paths.sizes[i]) / min(age, SIZE_MEMORY)
    paths.recent_sizes[i] += (abs(excess) - paths.recent_sizes[i]) / min(age, RECENT_SIZE_MEMORY)
    for row in range(len(TREND_DECAYS)):
        paths.trends[row, i] = TREND_DECAYS[row] * paths.trends[row, i] + excess
    paths.below_peak[i] = max(WEEK_DECAY * paths.below_peak[i] - change, 0.0)
    paths.above_trough[i] = max(WEEK_DECAY * paths.above_trough[i] + change, 0.0)
    paths.stale_shares[i] += ((change == 0.0) - paths.stale_shares[i]) / min(age, STALE_MEMORY)
    if change != 0.0:
        paths.last_ticks[i] = math.copysign(1.0, change)


@kernel
def _write_shape(paths: Paths, i: int, scale: float, move: float, now: Snapshot) -> None:
    """The latest move and the trends, then what bends the response to them."""
    features = now.features
    features[TREND, i] = move
    for row in range(len(TREND_DECAYS)):
        spread = scale / math.sqrt(1.0 - TREND_DECAYS[row] ** 2)
        features[TREND + 1 + row, i] = clipped(paths.trends[row, i] / spread)
    week = features[TREND + 2, i]
    now.signals[OWN_MOVE, i], now.signals[OWN_WEEK, i] = move, week

    features[EXTREMES, i] = clipped(paths.below_peak[i] / scale / 1.5)
    features[EXTREMES + 1, i] = clipped(paths.above_trough[i] / scale / 1.5)
    features[EXTREMES + 2, i] = abs(move)
    features[EXTREMES + 3, i] = abs(week)
    features[EXTREMES + 4, i] = move / (0.25 + abs(move))
    features[EXTREMES + 5, i] = week / (0.25 + abs(week))
    features[EXTREMES + 6, i] = move * abs(week) / 1.5
    features[EXTREMES + 7, i] = min(move + 2.0, 0.0)
    features[EXTREMES + 8, i] = max(move - 2.0, 0.0)


@kernel
def _write_context(
    paths: Paths, i: int, scale: float, relative_scale: float, market: float, now: Snapshot
) -> None:
    """Volatility, against other assets and against the asset's own past, and the market's move."""
    features, move, week = now.features, now.signals[OWN_MOVE, i], now.signals[OWN_WEEK, i]
    level = clipped(2.0 * math.log(relative_scale))
    surge = clipped(3.0 * math.log((paths.recent_sizes[i] * SCALE_PER_SIZE / scale + 0.3) / 1.3))
    for row, volatility in ((VOLATILITY, level), (VOLATILITY + 3, surge)):
        features[row, i] = volatility
        features[row + 1, i] = volatility * move
        features[row + 2, i] = volatility * week

    now.signals[MARKET_MOVE, i] = market
    features[MARKET, i] = market * level
    features[MARKET + 1, i] = market * move
    features[MARKET + 2, i] = market * week
    features[MARKET + 3, i] = abs(market) * move
    features[MARKET + 4, i] = market * 2.0 / relative_scale


@kernel
def _write_ticks(paths: Paths, i: int, still: bool, staleness: float, now: Snapshot) -> None:
    features, tick, coarse = now.features, paths.last_ticks[i], clipped(8.0 * staleness)
    now.signals[OWN_TICK, i] = tick
    features[TICKS, i] = 0.0 if still else tick
    features[TICKS + 1, i] = 2.0 * still * tick
    features[TICKS + 2, i] = 2.0 * still
    features[TICKS + 3, i] = coarse * tick
    features[TICKS + 4, i] = coarse * now.signals[OWN_MOVE, i]
