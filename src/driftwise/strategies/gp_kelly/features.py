"""What gp-kelly knows of every asset at a close. Tables have a row a feature and a column an asset.

Features are free of units and of order 1, so that assets can be pooled.
"""

import math
from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.covariance.factor_form import add_multiple
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.simplex import dot, total

# The features of a part share one prior scale.
PARTS = {
    "reversal": "above_average",
    "trend": "move two_days week month season",
    "extremes": "below_peak above_trough move_size week_size move_sign week_sign move_in_big_week crash spike",
    "volatility": "level level_move level_week surge surge_move surge_week",
    "market": "market_level market_move market_week wild_market_move market_calm",
    "ticks": "tick stale_tick stale coarse_tick coarse_move",
    "factors": "explained_move explained_week",
    "own": "own_move own_week own_tick",
    "lead_lag": "follows_market follows_factors",
    "regime": "turbulent_move turbulent_week",
    "volume": "busy busy_move busy_week",
}
NAMES = " ".join(PARTS.values()).split()
FEATURES = len(NAMES)
ROW: Any = namedtuple("FeatureRows", NAMES)(*range(FEATURES))

# Each of the user's signals is one more part, in the rows after those: its value, and averages at these rates.
SIGNAL_RATES = (1.0, 0.2, 0.04)
QUARTILES_APART, LARGEST_SIGNAL = 1.35, 3.0  # in standard deviations, were it normal

# Drivers, to which each asset has a slope of its own, and the feature of each. The factors' moves come last.
OWN_MOVE, OWN_WEEK, OWN_TICK, MARKET_MOVE, FACTOR_MOVES = range(5)
FEATURE_OF_DRIVER = (ROW.own_move, ROW.own_week, ROW.own_tick, ROW.follows_market, ROW.follows_factors)
TREND_ROWS = (ROW.two_days, ROW.week, ROW.month, ROW.season)
SIZE_MEMORY, RECENT_SIZE_MEMORY, STALE_MEMORY = 60.0, 6.0, 100.0
TURBULENCE_MEMORY, USUAL_MEMORY = 15.0, 750.0
TREND_DECAYS = (0.5, 0.8, 0.95, 0.99)
WEEK_DECAY = TREND_DECAYS[1]
SCALE_PER_SIZE = (
    1.3  # a standard deviation over a mean absolute value, for tails a little heavier than normal
)
SMALLEST_SCALE = 1e-9
POOLED_SHARE, POOLED_PERIODS = 0.3, 5.0  # how far a scale is drawn to the market's mean: always, and at first


class FeatureTable(NamedTuple):
    """The model's inputs and outputs at one close. An asset with no price has zeros throughout."""

    features: Floats
    drivers: Floats
    scales: Floats  # the typical size of a return in excess of the market's
    forecasts: Floats  # of that return, in units of its scale


def parts_of_rows(signals: int) -> Ints:
    sizes = [len(names.split()) for names in PARTS.values()] + [len(SIGNAL_RATES)] * signals
    return np.repeat(np.arange(len(sizes)), sizes)


def empty_table(assets: int, features: int, factors: int, *leading: int) -> FeatureTable:
    rows = [(features,), (FACTOR_MOVES + factors,), (), ()]
    return FeatureTable(*(np.zeros((*leading, *each, assets)) for each in rows))


LARGEST_SCORE = 4.0  # returns have heavy tails, so no standardised move counts for more than this


@kernel
def clipped(score: float) -> float:
    return min(max(score, -LARGEST_SCORE), LARGEST_SCORE)


@kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def centre(scores: Floats, scales: Floats) -> None:
    """Shift `scores` so that the returns they stand for, scores × scales, sum to 0. A scale of 0 gives 0."""
    shift = dot(scores, scales) / total(scales)
    for i in range(len(scores)):
        scores[i] = scores[i] - shift if scales[i] > 0.0 else 0.0


class PricePaths(NamedTuple):
    """Running summaries of log returns. The decaying sums and the sizes are in excess of the market's."""

    returns: Floats  # the latest
    quoted: Floats  # 1 where there was a price then, or 0
    ages: Floats  # periods with a price
    sizes: Floats  # mean absolute values
    recent_sizes: Floats
    trends: Floats  # decaying sums, a row for each of TREND_DECAYS
    below_peak: Floats
    above_trough: Floats
    stale_shares: Floats  # how often the price has stood still: high where the tick is coarse
    last_ticks: Floats  # the sign of the last change
    market_size: Floats  # one entry, as are the next two
    turbulence: Floats  # the mean asset's recent size
    usual_turbulence: Floats


def empty_paths(assets: int) -> PricePaths:
    shapes = {
        "trends": (len(TREND_DECAYS), assets),
    } | dict.fromkeys(("market_size", "turbulence", "usual_turbulence"), (1,))
    return PricePaths(*(np.zeros(shapes.get(name, (assets,))) for name in PricePaths._fields))


@kernel
def describe(paths: PricePaths, relatives: Floats, tradable: Bools, number: int, now: FeatureTable) -> None:
    """Take in a period, and write the scales, features and drivers to `now`."""
    returns, quoted = paths.returns, paths.quoted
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
    recent = dot(paths.recent_sizes, quoted) / count + SMALLEST_SCALE
    paths.turbulence[0] += (recent - paths.turbulence[0]) / min(number, TURBULENCE_MEMORY)
    paths.usual_turbulence[0] += (recent - paths.usual_turbulence[0]) / min(number, USUAL_MEMORY)
    turbulence = paths.turbulence[0] / paths.usual_turbulence[0]
    regime = clipped(3.0 * math.log(turbulence))
    mean_scale = SCALE_PER_SIZE * mean_size + SMALLEST_SCALE
    for i in range(len(relatives)):
        pooled = POOLED_SHARE + (1.0 - POOLED_SHARE) * POOLED_PERIODS / (POOLED_PERIODS + paths.ages[i])
        scale = SCALE_PER_SIZE * (paths.sizes[i] + pooled * (mean_size - paths.sizes[i])) + SMALLEST_SCALE
        now.scales[i] = scale * quoted[i]
        move = clipped((returns[i] - market) / scale) * quoted[i]
        _write_shape(paths, i, scale, move, now)
        _write_context(paths, i, scale, scale / mean_scale, market_move, now)
        _write_ticks(paths, i, returns[i] == 0.0, paths.stale_shares[i] - mean_stale, now)
        # What olmar and its kin bet on. Those who supply liquidity ask for more where volatility is unusually high.
        above = 0.35 * now.features[ROW.two_days, i] + 0.65 * now.features[ROW.week, i]
        now.features[ROW.above_average, i] = above * min(turbulence * scale / mean_scale, LARGEST_SCORE)
        now.features[ROW.turbulent_move, i] = regime * move
        now.features[ROW.turbulent_week, i] = regime * now.drivers[OWN_WEEK, i]


@kernel
def _extend(paths: PricePaths, i: int, change: float, excess: float) -> None:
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
def _write_shape(paths: PricePaths, i: int, scale: float, move: float, now: FeatureTable) -> None:
    """The latest move and the trends, then what bends the response to them."""
    features = now.features
    features[ROW.move, i] = move
    for row in range(len(TREND_DECAYS)):
        spread = scale / math.sqrt(1.0 - TREND_DECAYS[row] ** 2)
        features[TREND_ROWS[row], i] = clipped(paths.trends[row, i] / spread)
    week = features[ROW.week, i]
    now.drivers[OWN_MOVE, i], now.drivers[OWN_WEEK, i] = move, week

    features[ROW.below_peak, i] = clipped(paths.below_peak[i] / scale / 1.5)
    features[ROW.above_trough, i] = clipped(paths.above_trough[i] / scale / 1.5)
    features[ROW.move_size, i] = abs(move)
    features[ROW.week_size, i] = abs(week)
    features[ROW.move_sign, i] = move / (0.25 + abs(move))
    features[ROW.week_sign, i] = week / (0.25 + abs(week))
    features[ROW.move_in_big_week, i] = move * abs(week) / 1.5
    features[ROW.crash, i] = min(move + 2.0, 0.0)
    features[ROW.spike, i] = max(move - 2.0, 0.0)


@kernel
def _write_context(
    paths: PricePaths, i: int, scale: float, relative_scale: float, market: float, now: FeatureTable
) -> None:
    """Volatility, against other assets and against the asset's own past, and the market's move."""
    features, move, week = now.features, now.drivers[OWN_MOVE, i], now.drivers[OWN_WEEK, i]
    level = clipped(2.0 * math.log(relative_scale))
    surge = clipped(3.0 * math.log((paths.recent_sizes[i] * SCALE_PER_SIZE / scale + 0.3) / 1.3))
    features[ROW.level, i] = level
    features[ROW.level_move, i] = level * move
    features[ROW.level_week, i] = level * week
    features[ROW.surge, i] = surge
    features[ROW.surge_move, i] = surge * move
    features[ROW.surge_week, i] = surge * week

    now.drivers[MARKET_MOVE, i] = market
    features[ROW.market_level, i] = market * level
    features[ROW.market_move, i] = market * move
    features[ROW.market_week, i] = market * week
    features[ROW.wild_market_move, i] = abs(market) * move
    features[ROW.market_calm, i] = market * 2.0 / relative_scale


@kernel
def _write_ticks(paths: PricePaths, i: int, still: bool, staleness: float, now: FeatureTable) -> None:
    features, tick, coarse = now.features, paths.last_ticks[i], clipped(8.0 * staleness)
    now.drivers[OWN_TICK, i] = tick
    features[ROW.tick, i] = 0.0 if still else tick
    features[ROW.stale_tick, i] = 2.0 * still * tick
    features[ROW.stale, i] = 2.0 * still
    features[ROW.coarse_tick, i] = coarse * tick
    features[ROW.coarse_move, i] = coarse * now.drivers[OWN_MOVE, i]


FACTOR_MEMORY = 250.0
NO_VARIANCE = 1e-9
PLAIN_VARIANCE = 2.5  # the most that is left along an axis. Independent assets have 1


class FieldAverages(NamedTuple):
    """Running summaries of the volume and of the user's signals."""

    volumes: Floats
    volumes_seen: Floats
    log_spreads: Floats  # by signal
    spreads_seen: Floats
    signals: Floats  # standardised: signals by rates by assets


def empty_averages(assets: int, signals: int) -> FieldAverages:
    shapes = (assets,), (assets,), (signals,), (signals,), (signals, len(SIGNAL_RATES), assets)
    return FieldAverages(*(np.zeros(shape) for shape in shapes))


@kernel
def _middle(ordered: Floats) -> tuple[float, float]:
    """The median of the finite values, and the distance between their quartiles, or further out if those tie."""
    first, last = 0, len(ordered) - 1
    while first < last and not math.isfinite(ordered[first]):
        first += 1
    while first < last and not math.isfinite(ordered[last]):
        last -= 1
    tail = (last - first + 1) // 4
    while tail and ordered[first + tail] == ordered[last - tail]:
        tail //= 2
    median = (ordered[(first + last) // 2] + ordered[(first + last + 1) // 2]) / 2.0
    return median, ordered[last - tail] - ordered[first + tail]


@deferred
def describe_fields(
    averages: FieldAverages, volumes: Floats, signals: Floats, ordered: Floats, now: FeatureTable
) -> None:
    """After `describe`. `ordered` is each signal sorted. Units, levels and a few wild values do not matter, and a
    missing value counts as a usual one.
    """
    features, drivers, scales, _ = now
    for i in range(len(volumes)):
        busy = 0.0
        if 0.0 < volumes[i] < math.inf:
            averages.volumes_seen[i] = min(averages.volumes_seen[i] + 1.0, SIZE_MEMORY)
            averages.volumes[i] += (volumes[i] - averages.volumes[i]) / averages.volumes_seen[i]
            busy = clipped(2.5 * math.log((volumes[i] / averages.volumes[i] + 0.05) / 0.9))
        features[ROW.busy, i] = busy
        features[ROW.busy_move, i] = busy * drivers[OWN_MOVE, i]
        features[ROW.busy_week, i] = busy * drivers[OWN_WEEK, i]
    for k in range(len(signals)):
        median, spread = _middle(ordered[k])
        if spread > 0.0:
            averages.spreads_seen[k] = min(averages.spreads_seen[k] + 1.0, SIZE_MEMORY)
            averages.log_spreads[k] += (math.log(spread) - averages.log_spreads[k]) / averages.spreads_seen[k]
        unit = math.exp(averages.log_spreads[k]) / QUARTILES_APART
        for i in range(len(scales)):
            known = spread > 0.0 and math.isfinite(signals[k, i])
            score = (
                min(max((signals[k, i] - median) / unit, -LARGEST_SIGNAL), LARGEST_SIGNAL) if known else 0.0
            )
            for j in range(len(SIGNAL_RATES)):
                averages.signals[k, j, i] += SIGNAL_RATES[j] * (score - averages.signals[k, j, i])
                features[FEATURES + len(SIGNAL_RATES) * k + j, i] = averages.signals[k, j, i]


class PrincipalAxes(NamedTuple):
    axes: Floats  # a row a factor, whose length is the variance along it
    trends: Floats  # decaying sums of the moves that the factors explain
    rest: Floats  # of the latest moves


def empty_factors(assets: int, count: int) -> PrincipalAxes:
    return PrincipalAxes(np.zeros((count, assets)), np.zeros(assets), np.zeros(assets))


@kernel
def decompose(factors: PrincipalAxes, number: int, now: FeatureTable) -> None:
    """Write the factors' moves, and the share of each asset's move that they explain, to `now`."""
    moves, rest = now.drivers[OWN_MOVE], factors.rest
    copy(moves, rest)
    rate = max(1.0 / FACTOR_MEMORY, 2.0 / (number + 2.0))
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
            now.drivers[FACTOR_MOVES + k, i] = score
    for i in range(len(rest)):
        explained = moves[i] - rest[i]
        factors.trends[i] = WEEK_DECAY * factors.trends[i] + explained
        now.features[ROW.explained_move, i] = 1.5 * explained
        now.features[ROW.explained_week, i] = factors.trends[i]


@kernel
def damp_factors(axes: Floats, past: FeatureTable, outcomes: Floats) -> None:
    """Assets that move together are less evidence than their number, so shrink all along the strong axes."""
    for k in range(len(axes)):
        axis = axes[k]
        variance = math.sqrt(dot(axis, axis))
        if variance > PLAIN_VARIANCE:
            cut = (1.0 - math.sqrt(PLAIN_VARIANCE / variance)) / variance**2
            for row in past.features:
                add_multiple(row, -cut * dot(axis, row), axis)
            for row in (past.forecasts, outcomes):
                add_multiple(row, -cut * dot(axis, row), axis)


SLOPE_DECAY = 1.0 - 1.0 / 750.0
PRIOR_PERIODS = 250.0  # the prior on a departure is worth this many periods of data
GAIN = 15.0  # brings a departure's forecast to the size of the other features


class OwnSlopes(NamedTuple):
    products: Floats  # decaying sums of driver × outcome
    squares: Floats  # and of signal²


def empty_slopes(assets: int, factors: int) -> OwnSlopes:
    shape = (FACTOR_MOVES + factors, assets)
    return OwnSlopes(np.zeros(shape), np.zeros(shape))


@kernel
def learn_slopes(slopes: OwnSlopes, past: FeatureTable, outcomes: Floats) -> None:
    products, squares = slopes
    for row in range(len(products)):
        for i in range(len(outcomes)):
            driver = past.drivers[row, i] if past.scales[i] > 0.0 else 0.0
            products[row, i] = SLOPE_DECAY * products[row, i] + driver * outcomes[i]
            squares[row, i] = SLOPE_DECAY * squares[row, i] + driver * driver


@kernel
def write_departures(slopes: OwnSlopes, coefficients: Floats, now: FeatureTable, variances: Floats) -> None:
    """Write what the departures forecast as features, and the variance that they add to the pooled forecast."""
    products, squares = slopes
    for i in range(len(variances)):
        variances[i] = 0.0
        for feature in FEATURE_OF_DRIVER:
            now.features[feature, i] = 0.0
    for row in range(len(products)):
        feature = FEATURE_OF_DRIVER[min(row, FACTOR_MOVES)]  # the factors share one
        common = total(products[row]) / (total(squares[row]) + PRIOR_PERIODS)
        for i in range(len(variances)):
            driver, variance = GAIN * now.drivers[row, i], 1.0 / (squares[row, i] + PRIOR_PERIODS)
            now.features[feature, i] += driver * (products[row, i] - common * squares[row, i]) * variance
            variances[i] += (coefficients[feature] * driver) ** 2 * variance
