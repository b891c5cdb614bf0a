"""The covariance of the next period's returns, as compiled code that a strategy's step can call.

Returns are divided by their volatility forecasts. The covariance of those is a positive mix of parts:

- for each of three memories, a sketch's leading factor, its other factors, and its remainder;
- for each of two memories, the variance of what all other assets failed to explain of each asset's return, which
  is what the mix shrinks toward;
- a floor, which keeps it positive definite.

A part's log weight is a setting, plus a response to signals of the market's recent surprises. The averages are
OBBO's inner problem, solved exactly. Its outer loss is the next period's Gaussian negative log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.covariance.factor_form import FactorForm, add_multiple, factor_form, inner, solve
from driftwise.covariance.sketch import absorb
from driftwise.covariance.tuning import LEARNING_RATE, Tuner, rates, start_tuner, tune
from driftwise.covariance.volatility import (
    FIRST_GUESS,
    OUTLIER,
    Volatility,
    learn_volatility,
    mark_active,
    start_volatility,
)
from driftwise.numerics.jit import kernel

SKETCH_HALF_LIVES, RANKS = (300, 45, 10), (24, 12, 6)
SKETCH_RATES, SKETCHES, FACTORS = rates(*SKETCH_HALF_LIVES), len(RANKS), sum(RANKS)
FIRST_ROW = np.cumsum((0, *RANKS))
UNEXPLAINED_HALF_LIVES = (3, 30)
UNEXPLAINED_RATES = rates(*UNEXPLAINED_HALF_LIVES)

# The rows of `diagonals` are the sketches' remainders, the unexplained variances, and the floor.
UNEXPLAINED, DIAGONALS = SKETCHES, SKETCHES + len(UNEXPLAINED_RATES) + 1
# The parts are the leading factors, the other factors, and the diagonals. Each of these groups responds as one.
LEADING, OTHERS, DIAGONAL, PARTS = 0, SKETCHES, 2 * SKETCHES, 2 * SKETCHES + DIAGONALS
GROUP_OF_PART = np.repeat([0, 1, 2], [SKETCHES, SKETCHES, DIAGONALS])
PART_OF_ROW = np.concatenate([[LEADING + s] + [OTHERS + s] * (rank - 1) for s, rank in enumerate(RANKS)])

# Each signal is a fast or a slow average of one of three pieces of news, whose mean is near 0.
ASSET_SURPRISE, MARKET_SURPRISE, MARKET_MOVE = range(3)
NEWS_OF_SIGNAL = np.repeat([ASSET_SURPRISE, MARKET_SURPRISE, MARKET_MOVE], 2)
SIGNAL_HALF_LIVES = (2, 20, 4, 25, 3, 20)
SIGNAL_RATES = rates(*SIGNAL_HALF_LIVES)
SIGNALS = len(SIGNAL_RATES)

# The settings are each part's log weight, and then each group's response to each signal.
RESPONSE = PARTS
MIX_DEFAULTS = (-0.8, -1.4, -2.0, -0.75, -1.6, -2.5, -1.1, -1.6, -2.4, -2.0, -2.0, -6.5)
RESPONSE_DEFAULTS = (
    (0.7, 1.6, 0.33, 0.13, -0.64, -1.0),
    (0.8, 1.25, 0.28, 0.0, -0.1, -0.3),
    (1.0, 1.6, 0.23, -0.2, 0.0, -0.3),
)
VOLATILITY_DEFAULTS = (-2.4, -1.6, -1.0, -0.55, -2.6, -2.0, 0.06, -0.3, -0.3, 0.0, 0.0, 0.2, 0.15)
_GROUPS, _NEWS = (
    ("leading factor", "other factors", "remainder"),
    ("surprise", "market surprise", "market move"),
)
SETTING_NAMES = (
    *(f"log weight of {group} over {life}" for group in _GROUPS for life in SKETCH_HALF_LIVES),
    *(f"log weight of unexplained variance over {life}" for life in UNEXPLAINED_HALF_LIVES),
    "log floor",
    *(
        f"response of {group} to {_NEWS[news]} over {life}"
        for group in _GROUPS
        for news, life in zip(NEWS_OF_SIGNAL, SIGNAL_HALF_LIVES, strict=True)
    ),
)

FIRST_CORRELATION, FIRST_PERIODS = (
    0.3,
    10.0,
)  # the guess before any return, and the periods that it counts for
CLIP = 4.0  # in standard deviations, of what enters an average
MEAN_SIZE = 0.75  # of a return with unit variance and a market's tails
DOWNSIDE = 0.4  # how much more the faster sketches weigh a falling market, and how much less a rising one


class RiskState(NamedTuple):
    covariance: FactorForm  # the forecast
    volatility: Volatility
    rows: Floats  # of all the sketches
    diagonals: Floats
    signals: Floats
    mix: Floats  # the parts' weights in the forecast
    tuner: Tuner
    periods: Ints  # one entry: those learnt from
    scratch: Floats  # rows for the assets
    part_slopes: Floats  # scratch


def start_risk(assets: int, lr: float = LEARNING_RATE) -> RiskState:
    """The state before any return. `state.covariance` is the forecast, for the functions of `factor_form`."""
    rows = np.zeros((FACTORS, assets))
    rows[FIRST_ROW[:-1]] = math.sqrt(FIRST_CORRELATION)
    diagonals = np.full((DIAGONALS, assets), 1.0 - FIRST_CORRELATION)
    diagonals[-1] = 1.0
    return RiskState(
        covariance=factor_form(rows * FIRST_GUESS / math.sqrt(SKETCHES), diagonals[0] * FIRST_GUESS**2),
        volatility=start_volatility(assets, lr, VOLATILITY_DEFAULTS),
        rows=rows,
        diagonals=diagonals,
        signals=np.zeros(SIGNALS),
        mix=np.exp(MIX_DEFAULTS),
        tuner=start_tuner(np.r_[MIX_DEFAULTS, np.ravel(RESPONSE_DEFAULTS)], lr),
        periods=np.zeros(1, dtype=np.int64),
        scratch=np.zeros((5, assets)),
        part_slopes=np.zeros(PARTS),
    )


@kernel
def update_risk(state: RiskState, returns: Floats) -> None:
    """Learn from one period's simple returns, NaN where there is no price, and forecast the next period."""
    volatility, scratch = state.volatility, state.scratch
    scored, solved, precisions, before = scratch[0], scratch[1], scratch[2], scratch[3]
    active = mark_active(volatility, returns)
    for i in range(len(returns)):
        before[i] = volatility.forecast[i]
        bound = 2.0 * OUTLIER * before[i]
        scored[i] = min(max(returns[i], -bound), bound) if volatility.active[i] else math.nan
    if active:
        solve(state.covariance, scored, solved)
        _fill_gradients(state, scored, solved, precisions, active)
        tune(state.tuner)
        news = _learn_surprises(state, scored, solved, precisions, active)
        _standardise(state, returns, solved, scored)
        _learn_correlations(state, returns, scored, news, scratch[4])
        state.periods[0] += 1
        _start_newcomers(state, active)
    learn_volatility(volatility, returns, active)
    if active:
        _keep_covariances(state, before, active)
    _forecast(state)


@kernel
def _fill_gradients(
    state: RiskState, returns: Floats, solved: Floats, precisions: Floats, active: int
) -> None:
    """The loss per asset has the slope (Σ⁻¹ − uuᵀ) / 2m in the covariance, where u = Σ⁻¹r is `solved`."""
    covariance, volatility, slopes = state.covariance, state.volatility, state.part_slopes
    for part in range(PARTS):
        slopes[part] = 0.0
    for i in range(len(returns)):
        precisions[i] = 1.0
    for k in range(FACTORS):
        slope = 1.0 - inner(covariance.loadings[k], solved) ** 2
        for j in range(k, FACTORS):
            slope -= covariance.triangle[j, k] ** 2
        slopes[PART_OF_ROW[k]] += slope
        row = covariance.whitened[k]
        for i in range(len(returns)):
            precisions[i] -= row[i] * row[i]
    for i in range(len(returns)):
        if volatility.active[i]:
            precisions[i] = max(precisions[i], 1e-12) / covariance.specific[i]
            volatility.slopes[i] = (1.0 - returns[i] * solved[i]) / active
            slope = (precisions[i] - solved[i] ** 2) * volatility.forecast[i] ** 2
            for d in range(DIAGONALS):
                slopes[DIAGONAL + d] += slope * state.mix[DIAGONAL + d] * state.diagonals[d, i]
    gradient = state.tuner.gradient
    for part in range(PARTS):
        gradient[part] = 0.5 * slopes[part] / active
        add_multiple(gradient[RESPONSE + SIGNALS * GROUP_OF_PART[part] :], gradient[part], state.signals)


@kernel
def _learn_surprises(
    state: RiskState, returns: Floats, solved: Floats, precisions: Floats, active: int
) -> tuple[float, float]:
    """Update the signals and the unexplained variances. Returns the period's turbulence and the market's move."""
    volatility, leading = state.volatility, state.rows[0]
    sizes = squares = move = along = length = 0.0
    for i in range(len(returns)):
        if not volatility.active[i]:
            continue
        surprise = min(abs(solved[i]) / math.sqrt(precisions[i]), CLIP)  # given all the other assets
        unexplained = surprise**2 / (precisions[i] * volatility.forecast[i] ** 2)
        for d in range(len(UNEXPLAINED_RATES)):
            rate = max(UNEXPLAINED_RATES[d], 1.0 / (volatility.counts[i] + 2.0))
            state.diagonals[UNEXPLAINED + d, i] += rate * (unexplained - state.diagonals[UNEXPLAINED + d, i])
        standardised = min(max(returns[i] / volatility.forecast[i], -CLIP), CLIP)
        sizes += surprise
        squares += surprise**2
        move += standardised
        along += standardised * leading[i]
        length += leading[i] ** 2
    market = min(abs(along) / (length + 1e-12), 2.0 * CLIP)
    news = (sizes / active / MEAN_SIZE - 1.0, market / MEAN_SIZE - 1.0, move / active)
    for s in range(SIGNALS):
        state.signals[s] += SIGNAL_RATES[s] * (news[NEWS_OF_SIGNAL[s]] - state.signals[s])
    return squares / active, move


@kernel
def _standardise(state: RiskState, returns: Floats, solved: Floats, out: Floats) -> None:
    """Returns over their volatilities. A missing one is taken to be what the others lead one to expect."""
    loadings, missing = state.covariance.loadings, False
    for i in range(len(returns)):
        missing |= math.isnan(returns[i])
        out[i] = 0.0
    for k in range(FACTORS if missing else 0):
        add_multiple(out, inner(loadings[k], solved), loadings[k])
    for i in range(len(returns)):
        value = out[i] if math.isnan(returns[i]) else returns[i]
        out[i] = min(max(value / state.volatility.forecast[i], -CLIP), CLIP)


@kernel
def _learn_correlations(
    state: RiskState, returns: Floats, standardised: Floats, news: tuple[float, float], vector: Floats
) -> None:
    turbulence, move = news
    for s in range(SKETCHES):
        rows, remainder = state.rows[FIRST_ROW[s] : FIRST_ROW[s + 1]], state.diagonals[s]
        rate = max(SKETCH_RATES[s], 1.0 / (state.periods[0] + 1.0 + FIRST_PERIODS))
        weight = 2.0 / (1.0 + turbulence)  # as under heavy tails
        if s > 0:
            weight *= 1.0 - math.copysign(DOWNSIDE, move)
        kept, added = math.sqrt(1.0 - rate), math.sqrt(rate * weight)
        for k in range(len(rows)):
            for i in range(len(vector)):
                rows[k, i] *= kept
        for i in range(len(vector)):
            vector[i] = added * standardised[i]
        absorb(rows, vector, state.periods[0])
        for i in range(len(vector)):
            if not math.isnan(returns[i]):
                remainder[i] += vector[i] ** 2 - rate * remainder[i]


@kernel
def _start_newcomers(state: RiskState, active: int) -> None:
    """Until its first return an asset has the active assets' mean loadings, and their mean variance."""
    volatility, assets = state.volatility, state.rows.shape[1]
    newcomers = False
    for i in range(assets):
        newcomers |= volatility.counts[i] == 0
    for s in range(SKETCHES if newcomers else 0):
        spread = 0.0
        for k in range(FIRST_ROW[s], FIRST_ROW[s + 1]):
            row, mean = state.rows[k], 0.0
            for i in range(assets):
                mean += row[i] / active if volatility.active[i] else 0.0
            for i in range(assets):
                spread += (row[i] - mean) ** 2 if volatility.active[i] else 0.0
                if volatility.counts[i] == 0:
                    row[i] = mean
        for i in range(assets):
            spread += state.diagonals[s, i] if volatility.active[i] else 0.0
        for i in range(assets):
            if volatility.counts[i] == 0:
                state.diagonals[s, i] = spread / active


@kernel
def _keep_covariances(state: RiskState, before: Floats, active: int) -> None:
    """The faster sketches remember covariances, and the slowest correlations. So one asset's jump in volatility
    does not pass for a jump in its beta. They still follow the volatility of the market as a whole.
    """
    volatility, changes, common = state.volatility, before, 0.0
    for i in range(len(changes)):
        changes[i] = before[i] / volatility.forecast[i]
        common += changes[i] / active if volatility.active[i] else 0.0
    for i in range(len(changes)):
        changes[i] = changes[i] / common if volatility.active[i] else 1.0
        for s in range(1, SKETCHES):
            state.diagonals[s, i] *= changes[i] ** 2
    for k in range(FIRST_ROW[1], FACTORS):
        for i in range(len(changes)):
            state.rows[k, i] *= changes[i]


@kernel
def _forecast(state: RiskState) -> None:
    covariance, values, volatilities = state.covariance, state.tuner.values, state.volatility.forecast
    for part in range(PARTS):
        response = inner(state.signals, values[RESPONSE + SIGNALS * GROUP_OF_PART[part] :])
        state.mix[part] = math.exp(values[part] + response)
    for k in range(FACTORS):
        scale = math.sqrt(state.mix[PART_OF_ROW[k]])
        for i in range(len(volatilities)):
            covariance.loadings[k, i] = scale * state.rows[k, i] * volatilities[i]
    for i in range(len(volatilities)):
        specific = 0.0
        for d in range(DIAGONALS):
            specific += state.mix[DIAGONAL + d] * state.diagonals[d, i]
        covariance.specific[i] = specific * volatilities[i] ** 2
    covariance.factorised[0] = -1
