"""How large a forecast's errors should be, for each number of bars ahead.

The risk model's volatility gives the size of an ordinary next bar. To that this adds what it cannot know: how
volatility returns to its lasting level, aftershocks, the kind of each coming bar, and news that recurs every quarter.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.covariance.tuning import rates
from driftwise.covariance.volatility import FLOOR, OUTLIER, Volatility, start_volatility, update_volatility
from driftwise.forecasting.schedule import (
    AFTER_EVENT_DATE,
    CLOCK,
    EVENT,
    EVENT_KINDS,
    KINDS,
    NEWS,
    ORDINARY,
    Kinds,
)
from driftwise.forecasting.trend import REACH
from driftwise.numerics.jit import kernel

MEAN_SIZE = 0.76  # of an error, in volatilities

# Effects on the log scale: on the next bar, and the change with each tenfold horizon.
_CONSTANT = (-0.015, -0.039)
_REVERSION = 0.23  # only the change: of the log of the lasting level over the present one
_OWN_JUMPS = (-0.33, -0.18)  # a jump that other assets did not share tends to be the end of the news
_ECHO = 0.25  # of what past quarters say. Half of it where events are given, which say more.
_NEWS_REVERSION = 1.5  # on the variance of news, which depends little on how calm the market is
_LASTING_RATE, _JUMP_RATE = rates(250, 8)
_JUMP = 2.0  # volatilities
_LONE_JUMP = 3.0  # the most that counts where no other asset can show whether the market moved too

# A jump unsettles the next bars in proportion to its size. That lasts about a day, which may be many bars.
_DAILY_SHOCK, _INTRADAY_SHOCK, _SHOCK_KEPT, _LARGEST_SHOCK = 0.035, 0.3, 0.8, 30.0
_TRADING_DAYS, _INTRADAY = (230, 270), 500  # bars a year

# Firms report at the same time each year, and less exactly each quarter.
_QUARTERS = np.arange(1, 16)
_LAGS = np.round(62.9 * _QUARTERS).astype(np.int64)
_SPREADS = np.where(_QUARTERS % 4, 3, 2)  # bars on each side
_LAG_WEIGHTS = np.where(_QUARTERS % 4, 0.4, 1.0) * 0.92**_QUARTERS / (2 * _SPREADS + 1)
_REMEMBERED = 1024

_EVENT_SIZE = 2.0  # in ordinary bars, until events have been seen
_PRIOR_BARS, _POOL_BARS, _MOST_BARS = 2, 8, 500  # the weight of that guess, and of the pool against an asset


class Scales(NamedTuple):
    """Each array has one row an asset."""

    volatility: Volatility
    ordinary: Floats  # the latest errors, as they would have been on an ordinary bar
    counts: Ints
    lasting: Floats  # mean size
    jumps: Floats  # how far recent errors of its own went beyond _JUMP
    usual_news: Floats  # the mean size of errors of its own
    news: Floats  # a ring of the running sum of how far they exceeded that
    echoes: Floats  # a ring of what past quarters say of the next REACH bars
    kind_sizes: Floats  # by kind of bar, errors over an ordinary bar's. A last row pools all assets.
    kind_counts: Floats
    shocks: Floats  # the fading sum of squares of what errors had beyond _JUMP
    echo_weight: float
    shock_weight: float


def start_scales(assets: int, periods_per_year: float) -> Scales:
    sizes, counts = np.ones((assets + 1, KINDS)), np.zeros((assets + 1, KINDS))
    sizes[:, EVENT_KINDS] = _EVENT_SIZE
    counts[-1] = _PRIOR_BARS
    return Scales(
        volatility=start_volatility(assets),
        ordinary=np.zeros(assets),
        counts=np.zeros(assets, np.int64),
        lasting=np.zeros(assets),
        jumps=np.zeros(assets),
        usual_news=np.zeros(assets),
        news=np.zeros((assets, _REMEMBERED)),
        echoes=np.zeros((assets, REACH)),
        kind_sizes=sizes,
        kind_counts=counts,
        shocks=np.zeros(assets),
        echo_weight=_ECHO if _TRADING_DAYS[0] < periods_per_year < _TRADING_DAYS[1] else 0.0,
        shock_weight=_INTRADAY_SHOCK if periods_per_year >= _INTRADAY else _DAILY_SHOCK,
    )


@kernel
def update_scales(scales: Scales, errors: Floats, kinds: Kinds) -> None:
    """Learn from one bar's errors, which are NaN where there is no price."""
    volatility, ordinary, counts, lasting, jumps, usual_news, news, echoes, sizes, seen, shocks, _, _ = scales
    expected, total, priced = volatility.forecast, 0.0, 0
    for i in range(len(errors)):
        ordinary[i] = errors[i]
        for kind in kinds[i]:
            ordinary[i] /= _kind_size(sizes, seen, i, kind)
        if not math.isnan(errors[i]):
            total += _clipped(ordinary[i] / expected[i], OUTLIER / 2)
            priced += 1
    for i in range(len(errors)):
        if math.isnan(errors[i]):
            continue
        counts[i] += 1
        surprise = _clipped(ordinary[i] / expected[i], OUTLIER)
        own = abs(surprise - (total - _clipped(surprise, OUTLIER / 2)) / priced)
        rate = max(_LASTING_RATE, 1 / counts[i])
        lasting[i] += rate * (abs(surprise) * expected[i] - lasting[i])
        jumps[i] += _JUMP_RATE * (max(own - _JUMP, 0.0) * (1 - 1 / priced) - jumps[i])
        beyond = min(abs(ordinary[i]) / expected[i], _LARGEST_SHOCK) - _JUMP
        shocks[i] = _SHOCK_KEPT * shocks[i] + (max(beyond, 0.0) * expected[i]) ** 2
        usual_news[i] += rate * (own - usual_news[i])
        news[i, counts[i] % _REMEMBERED] = news[i, (counts[i] - 1) % _REMEMBERED] + own - usual_news[i]
        echoes[i, counts[i] % REACH] = _echo(news[i], counts[i] + REACH)
        if counts[i] > REACH and errors[i] != 0.0:
            for kind in kinds[i]:
                if kind != ORDINARY:
                    _learn_kind(sizes, seen, i, kind, abs(surprise))
        if counts[i] > REACH and volatility.moved[i]:
            ordinary[i] = _clipped(ordinary[i], (OUTLIER - (OUTLIER - _LONE_JUMP) / priced) * expected[i])
    update_volatility(volatility, ordinary)


@kernel
def fill_scales(scales: Scales, i: int, kinds: Kinds, decades: Floats, out: Floats) -> None:
    """The scale of asset i's error after each coming bar, from their `kinds` and the log10 of their numbers."""
    volatility, _, counts, lasting, jumps, _, _, echoes, sizes, seen, shocks, echo_weight, shock_weight = (
        scales
    )
    now = volatility.forecast[i]
    gap = _clipped(math.log((lasting[i] / MEAN_SIZE + FLOOR) / now), 2.0)
    now *= (
        1 + 1.5 / max(counts[i], 1) if lasting[i] > 0 else 0.0
    )  # a volatility from few bars is itself in doubt
    if seen[i, EVENT] + seen[i, AFTER_EVENT_DATE]:
        echo_weight /= 2
    variance, echo, news_weight = 0.0, 0.0, math.exp(_NEWS_REVERSION * gap)
    for h in range(len(out)):
        news = max(_kind_size(sizes, seen, i, kinds[h, NEWS]) ** 2 - 1, 0.0)
        variance += _kind_size(sizes, seen, i, kinds[h, CLOCK]) ** 2 * (1 + news_weight * news)
        if h < REACH:
            echo += echo_weight * echoes[i, (counts[i] + h + 1) % REACH]
        per_bar = now * now + shock_weight * shocks[i] / math.sqrt(h + 1)
        near = min(decades[h], 1.0)  # the weights were fitted up to ten bars ahead
        effect = _CONSTANT[0] + _CONSTANT[1] * near + _REVERSION * decades[h] * gap + echo / (h + 1)
        effect += (_OWN_JUMPS[0] + _OWN_JUMPS[1] * near) * jumps[i] * fading(h)
        out[h] = math.sqrt(variance * per_bar) * math.exp(effect)


@kernel
def fading(h: int) -> float:
    """How much of a passing effect is left in the error after h + 1 bars."""
    return 1.0 if h < REACH else math.sqrt(REACH / (h + 1))


@kernel
def _kind_size(sizes: Floats, counts: Floats, i: int, kind: int) -> float:
    """A kind of bar's errors over an ordinary bar's. An asset's own record is drawn toward that of all."""
    if kind == ORDINARY:
        return 1.0
    own = counts[i, kind] / (counts[i, kind] + _POOL_BARS)
    return float(own * sizes[i, kind] + (1 - own) * sizes[-1, kind])


@kernel
def _learn_kind(sizes: Floats, counts: Floats, i: int, kind: int, surprise: float) -> None:
    size = surprise / MEAN_SIZE * _kind_size(sizes, counts, i, kind)
    for row in (i, len(sizes) - 1):
        counts[row, kind] = min(counts[row, kind] + 1, _MOST_BARS)
        sizes[row, kind] += (size - sizes[row, kind]) / counts[row, kind]


@kernel
def _echo(news: Floats, bar: int) -> float:
    echo = 0.0
    for k in range(len(_LAGS)):
        first, last = bar - _LAGS[k] - _SPREADS[k], bar - _LAGS[k] + _SPREADS[k]
        if first > REACH:
            echo += _LAG_WEIGHTS[k] * (news[last % _REMEMBERED] - news[(first - 1) % _REMEMBERED])
    return echo


@kernel
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
