"""Each asset's volatility in the next period, in time proportional to the assets.

An asset's own level is a positive mix of moving averages of its absolute returns and of its falls. That is
scaled by how those averages stand across the whole market, and drawn toward the typical asset's level.

>>> returns = np.random.default_rng(0).normal(0, 0.02, (1000, 3))
>>> volatility_path(returns)[-500:].mean().round(2).item()
0.02
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftwise.arrays import Bools, Floats
from driftwise.covariance.tuning import LEARNING_RATE, Tuner, rates, start_tuner, tune
from driftwise.numerics.jit import kernel
from driftwise.numerics.portable import exp, log

HALF_LIVES = (2, 12, 50, 250, 3, 15)
RATES = rates(*HALF_LIVES)
AVERAGES = len(RATES)
OF_FALLS = np.array([False, False, False, False, True, True])
SLOWEST = int(np.argmax(HALF_LIVES))

# The settings: each average's log weight, the response to each average across the market, and the shrinkage.
MIX, RESPONSE, SHRINKAGE = 0, AVERAGES, 2 * AVERAGES
DEFAULTS = (-2.4, -1.6, -1.0, -0.8, -2.6, -2.0, 0.06, -0.2, -0.2, 0.0, 0.0, 0.2, 0.1)
_NAMES = [
    f"{'falls' if fall else 'moves'} over {life}" for life, fall in zip(HALF_LIVES, OF_FALLS, strict=True)
]
SETTING_NAMES = (
    *(f"log weight of {name}" for name in _NAMES),
    *(f"response to all assets' {name}" for name in _NAMES),
    "shrinkage of volatilities",
)
SHRINKAGE_UNIT = 0.2  # so that the same step size suits every setting

FIRST_GUESS = 0.01
FLOOR = 1e-7
OUTLIER = 8.0  # returns count for at most this many volatilities,
FIRST_MOVE = 0.1  # or for this much after a period without a move, when the volatility may have withered


class Volatility(NamedTuple):
    forecast: Floats  # the standard deviation of each asset's next return
    averages: Floats  # averages by assets
    counts: Floats  # the returns seen
    moved: Bools  # whether the last of those was not 0
    active: Bools  # which assets the latest period says something about: not new, halted or standing still
    slopes: Floats  # of the latest loss in each log forecast
    own: Floats  # the level from the asset's own averages
    excess: Floats  # its log, less the mean of those
    market: Floats  # how far each average stands above the slowest, over all assets
    tuner: Tuner


def start_volatility(assets: int, lr: float = LEARNING_RATE, settings: ArrayLike = DEFAULTS) -> Volatility:
    return Volatility(
        forecast=np.full(assets, FIRST_GUESS),
        averages=np.full((AVERAGES, assets), FIRST_GUESS),
        counts=np.zeros(assets),
        moved=np.zeros(assets, dtype=np.bool_),
        active=np.zeros(assets, dtype=np.bool_),
        slopes=np.zeros(assets),
        own=np.full(assets, FIRST_GUESS),
        excess=np.zeros(assets),
        market=np.zeros(AVERAGES),
        tuner=start_tuner(settings, lr),
    )


def volatility_path(returns: Floats, lr: float = LEARNING_RATE) -> Floats:
    """Periods by assets, as the returns are. Row t is the forecast for period t + 1, from the rows up to t."""
    returns = np.array(returns, dtype=np.float64, order="C")
    path = np.empty_like(returns)
    _fill_path(start_volatility(returns.shape[1], lr), returns, path)
    return path


@kernel
def _fill_path(state: Volatility, returns: Floats, path: Floats) -> None:
    forecast = state.forecast
    for t in range(len(returns)):
        update_volatility(state, returns[t])
        for i in range(len(forecast)):
            path[t, i] = forecast[i]


@kernel
def update_volatility(state: Volatility, returns: Floats) -> None:
    """Learn from one period's returns, NaN where there is no price, by each asset's own likelihood."""
    forecast, _, counts, moved, active, slopes, _, _, _, _ = state
    actives = mark_active(returns, counts, moved, active)
    for i in range(len(returns)):
        slopes[i] = (1.0 - min(abs(returns[i]) / forecast[i], OUTLIER) ** 2) / actives if active[i] else 0.0
    learn_volatility(state, returns, actives)


@kernel
def mark_active(returns: Floats, counts: Floats, moved: Bools, active: Bools) -> int:
    """Set `active` for these returns, and count it."""
    actives = 0
    for i in range(len(returns)):
        active[i] = counts[i] > 0 and not math.isnan(returns[i]) and (moved[i] or returns[i] != 0.0)
        actives += active[i]
    return actives


@kernel
def learn_volatility(state: Volatility, returns: Floats, actives: int) -> None:
    """Once `active` and `slopes` are set: tune, average and forecast."""
    forecast, averages, counts, moved, active, slopes, own, excess, market, tuner = state
    if actives:
        _fill_gradient(tuner.values, averages, own, excess, market, slopes, tuner.gradient)
        tune(tuner)
    _start_newcomers(averages, returns, counts, active, actives)
    _average(averages, returns, forecast, counts, moved)
    _forecast(tuner.values, averages, active, actives, own, excess, market, forecast)


@kernel
def _fill_gradient(
    settings: Floats,
    averages: Floats,
    own: Floats,
    excess: Floats,
    market: Floats,
    slopes: Floats,
    gradient: Floats,
) -> None:
    for i in range(len(slopes)):
        gradient[SHRINKAGE] -= slopes[i] * SHRINKAGE_UNIT * excess[i]
        for k in range(len(averages)):
            gradient[MIX + k] += slopes[i] * averages[k, i] / own[i]
            gradient[RESPONSE + k] += slopes[i] * market[k]
    for k in range(len(averages)):
        gradient[MIX + k] *= exp(settings[MIX + k])


@kernel
def _start_newcomers(averages: Floats, returns: Floats, counts: Floats, active: Bools, actives: int) -> None:
    """Until its first return an asset is the average active one. The very first take the period's mean move."""
    for k in range(len(averages)):
        level, count = 0.0, 0
        for i in range(len(returns)):
            if active[i] if actives else abs(returns[i]) > 0.0:
                level += averages[k, i] if actives else min(abs(returns[i]), FIRST_MOVE)
                count += 1
        for i in range(len(returns)):
            if count and counts[i] == 0:
                averages[k, i] = level / count


@kernel
def _average(averages: Floats, returns: Floats, forecast: Floats, counts: Floats, moved: Bools) -> None:
    for i in range(len(returns)):
        if math.isnan(returns[i]):
            continue
        size = min(abs(returns[i]), max(OUTLIER * forecast[i], 0.0 if moved[i] else FIRST_MOVE))
        fall = 2.0 * size if returns[i] < 0.0 else 0.0
        counts[i] += 1.0
        moved[i] = returns[i] != 0.0
        for k in range(len(averages)):
            rate = max(RATES[k], 1.0 / (counts[i] + 1.0))
            averages[k, i] += rate * ((fall if OF_FALLS[k] else size) - averages[k, i])


@kernel
def _forecast(
    settings: Floats,
    averages: Floats,
    active: Bools,
    actives: int,
    own: Floats,
    excess: Floats,
    market: Floats,
    forecast: Floats,
) -> None:
    for i in range(len(own)):
        own[i] = FLOOR
    common = 0.0
    for k in range(len(averages)):
        weight, ratios = exp(settings[MIX + k]), 0.0
        for i in range(len(own)):
            own[i] += weight * averages[k, i]
            if active[i]:
                ratios += (averages[k, i] + FLOOR) / (averages[SLOWEST, i] + FLOOR)
        if actives:
            market[k] = 2.0 * (ratios - actives) / (ratios + actives)  # near the log, and bounded
        common += settings[RESPONSE + k] * market[k]
    if actives:
        typical = 0.0
        for i in range(len(own)):
            excess[i] = log(own[i])
            typical += excess[i] / actives if active[i] else 0.0
        for i in range(len(own)):
            excess[i] = min(max(excess[i] - typical, -2.0), 2.0)
    for i in range(len(own)):
        forecast[i] = own[i] * exp(common - SHRINKAGE_UNIT * settings[SHRINKAGE] * excess[i])
