"""The covariance of the next period's returns, as compiled code that a strategy's step can call.

Returns are divided by their volatility forecasts. The covariance of those is a positive mix of parts:

- for each of three memories, a sketch's leading factor, its other factors, and its remainder;
- the assets' trends, as one more factor, since what rose together tends to fall together;
- the variance that the other assets failed to explain, which is what the mix shrinks toward;
- a floor, which keeps it positive definite.

A part's log weight is a setting, plus a response to signals of the market's recent surprises. The averages are
OBBO's inner problem, solved exactly. Its outer loss is the next period's Gaussian negative log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.covariance import sketch, surprises
from driftwise.covariance.factor_form import FactorForm, add_multiple, factor_form, solve
from driftwise.covariance.sketch import SKETCHES, keep_covariances, learn_sketches, start_newcomers
from driftwise.covariance.surprises import CLIP, SIGNALS, learn_signals, learn_surprises
from driftwise.covariance.tuning import LEARNING_RATE, Tuner, rates, start_tuner, tune
from driftwise.covariance.volatility import (
    FIRST_GUESS,
    OUTLIER,
    Volatility,
    learn_volatility,
    mark_active,
    start_volatility,
)
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.portable import exp
from driftwise.numerics.simplex import dot

FACTORS = sketch.ROWS + 1  # the last is the trend
WARM_UP = 20  # periods whose forecasts are too rough to rely on
TREND_RATE = float(rates(30)[0])
DIAGONALS = (
    SKETCHES + len(surprises.HALF_LIVES) + 2
)  # remainders, unexplained variances, recurring shocks, floor
BYTES_AN_ASSET = 8 * (3 * FACTORS + int(surprises.LAGS.max()) + 30)

# The parts come in three groups, each of which responds to the signals as one.
_GROUPS = {
    "leading factors": [f"leading factor over {life}" for life in sketch.HALF_LIVES],
    "other factors": [*(f"other factors over {life}" for life in sketch.HALF_LIVES), "trend"],
    "diagonals": [
        *(f"remainder over {life}" for life in sketch.HALF_LIVES),
        *(f"unexplained over {life}" for life in surprises.HALF_LIVES),
        "recurring shocks",
        "floor",
    ],
}
GROUP_OF_PART = np.repeat(np.arange(len(_GROUPS)), [len(parts) for parts in _GROUPS.values()])
PARTS = len(GROUP_OF_PART)
FIRST_DIAGONAL = PARTS - DIAGONALS
PART_OF_ROW = np.concatenate(
    [*([s] + [SKETCHES + s] * (rank - 1) for s, rank in enumerate(sketch.RANKS)), [FIRST_DIAGONAL - 1]]
)

# The settings are each part's log weight, and then each group's response to each signal.
SETTING_NAMES = (
    *(f"log weight of {part}" for parts in _GROUPS.values() for part in parts),
    *(
        f"response of {group} to {surprises.NEWS[news]} over {life}"
        for group in _GROUPS
        for news, life in zip(surprises.NEWS_OF_SIGNAL, surprises.SIGNAL_HALF_LIVES, strict=True)
    ),
)
MIX_DEFAULTS = (-0.8, -1.4, -2.0, -0.75, -1.6, -2.5, -4.2, -1.1, -1.6, -2.4, -2.0, -2.0, -0.7, -6.5)
RESPONSE_DEFAULTS = (
    (0.7, 1.6, 0.33, 0.13, -0.64, -1.0),
    (0.8, 1.25, 0.28, 0.0, -0.1, -0.3),
    (1.0, 1.6, 0.23, -0.2, 0.0, -0.3),
)
VOLATILITY_DEFAULTS = (-2.4, -1.6, -1.0, -0.55, -2.6, -2.0, 0.06, -0.3, -0.3, 0.0, 0.0, 0.2, 0.15)


class RiskState(NamedTuple):
    covariance: FactorForm  # the forecast
    volatility: Volatility
    tuner: Tuner
    rows: Floats  # factors by assets
    diagonals: Floats
    shocks: Floats  # a ring of periods by assets
    signals: Floats
    mix: Floats  # the parts' weights in the forecast
    periods: Ints  # one entry: those learnt from
    scratch: Floats  # rows for the assets


def start_risk(assets: int, lr: float = LEARNING_RATE) -> RiskState:
    """The state before any return. `state.covariance` is the forecast, for the functions of `factor_form`."""
    rows, remainders = sketch.start_sketches(assets)
    rows = np.vstack([rows, np.zeros(assets)])
    unexplained = np.full((len(surprises.HALF_LIVES), assets), remainders[0])
    return RiskState(
        covariance=factor_form(rows * FIRST_GUESS / math.sqrt(SKETCHES), remainders[0] * FIRST_GUESS**2),
        volatility=start_volatility(assets, lr / 2, VOLATILITY_DEFAULTS),
        tuner=start_tuner(np.r_[MIX_DEFAULTS, np.ravel(RESPONSE_DEFAULTS)], lr),
        rows=rows,
        diagonals=np.vstack([remainders, unexplained, np.zeros(assets), np.ones(assets)]),
        shocks=np.zeros((surprises.LAGS.max(), assets)),
        signals=np.zeros(SIGNALS),
        mix=np.exp(MIX_DEFAULTS),
        periods=np.zeros(1, dtype=np.int64),
        scratch=np.zeros((4, assets)),
    )


@deferred
def update_risk(state: RiskState, returns: Floats) -> None:
    """Learn from one period's simple returns, NaN where there is no price, and forecast the next period."""
    # Helpers get only the arrays that they use: passing the whole state makes compiling several times as slow.
    covariance, volatility, tuner, rows, diagonals, shocks, signals, mix, periods, scratch = state
    loadings, specific, _, whitened, triangle, factorised, _ = covariance
    forecast, _, counts, moved, active, slopes, _, _, _, _ = volatility
    standardised, solved, precisions, before = scratch[0], scratch[1], scratch[2], scratch[3]
    sketches = rows[: sketch.ROWS]

    actives, newcomers = mark_active(returns, counts, moved, active), False
    for i in range(len(returns)):
        newcomers |= counts[i] == 0
        before[i] = forecast[i]
        bound = 2.0 * OUTLIER * before[i]
        standardised[i] = min(max(returns[i], -bound), bound) if active[i] else math.nan
    if actives:
        solve(covariance, standardised, solved)
        for i in range(len(returns)):
            slopes[i] = (1.0 - standardised[i] * solved[i]) / actives if active[i] else 0.0
        _score_factors(loadings, whitened, triangle, solved, tuner.gradient, precisions, standardised)
        _standardise(returns, forecast, specific, standardised, solved, precisions)
        _score_diagonals(diagonals, mix, signals, solved, precisions, active, actives, tuner.gradient)
        tune(tuner)

        sizes, squares = learn_surprises(
            shocks, diagonals[SKETCHES:], solved, precisions, counts, active, periods[0]
        )
        move = learn_signals(signals, sizes / actives, standardised, rows[0], active)
        learn_sketches(
            sketches, diagonals, standardised, returns, periods[0], squares / actives, move, solved
        )
        for i in range(len(returns)):
            rows[-1, i] += math.sqrt(2.0 * TREND_RATE) * standardised[i] - TREND_RATE * rows[-1, i]
        if newcomers:
            start_newcomers(sketches, diagonals, counts, active, actives)
        periods[0] += 1
    learn_volatility(volatility, returns, actives)
    if actives:
        keep_covariances(sketches, diagonals, before, forecast, active, actives)
    _forecast(tuner.values, signals, rows, diagonals, forecast, mix, loadings, specific)
    factorised[0] = -1


@kernel
def _score_factors(
    loadings: Floats,
    whitened: Floats,
    triangle: Floats,
    solved: Floats,
    gradient: Floats,
    precisions: Floats,
    expected: Floats,
) -> None:
    """Twice the loss has the slope Σ⁻¹ − uuᵀ in the covariance, where u = Σ⁻¹r is `solved`. Also leaves the diagonal
    of Σ⁻¹ times the specific variances, and the returns that the factors lead one to expect.
    """
    for i in range(len(solved)):
        precisions[i], expected[i] = 1.0, 0.0
    for k in range(len(loadings)):
        factor, row = dot(loadings[k], solved), whitened[k]
        add_multiple(expected, factor, loadings[k])
        slope = 1.0 - factor**2
        for j in range(k, len(loadings)):
            slope -= triangle[j, k] ** 2
        gradient[PART_OF_ROW[k]] += slope
        for i in range(len(solved)):
            precisions[i] -= row[i] * row[i]


@kernel
def _standardise(
    returns: Floats,
    volatilities: Floats,
    specific: Floats,
    expected: Floats,
    solved: Floats,
    precisions: Floats,
) -> None:
    """Measure everything in volatilities. `expected` becomes the returns, and stands in for those that are missing."""
    for i in range(len(returns)):
        value = expected[i] if math.isnan(returns[i]) else returns[i]
        expected[i] = min(max(value / volatilities[i], -CLIP), CLIP)
        solved[i] *= volatilities[i]
        precisions[i] = max(precisions[i], 1e-12) * volatilities[i] ** 2 / specific[i]


@kernel
def _score_diagonals(
    diagonals: Floats,
    mix: Floats,
    signals: Floats,
    solved: Floats,
    precisions: Floats,
    active: Bools,
    actives: int,
    gradient: Floats,
) -> None:
    """Complete the gradient of the loss per asset."""
    for i in range(len(active)):
        if active[i]:
            slope = precisions[i] - solved[i] ** 2
            for d in range(len(diagonals)):
                gradient[FIRST_DIAGONAL + d] += slope * mix[FIRST_DIAGONAL + d] * diagonals[d, i]
    for part in range(len(mix)):
        gradient[part] *= 0.5 / actives
        add_multiple(gradient[PARTS + SIGNALS * GROUP_OF_PART[part] :], gradient[part], signals)


@kernel
def _forecast(
    settings: Floats,
    signals: Floats,
    rows: Floats,
    diagonals: Floats,
    volatilities: Floats,
    mix: Floats,
    loadings: Floats,
    specific: Floats,
) -> None:
    for part in range(len(mix)):
        mix[part] = exp(settings[part] + dot(signals, settings[PARTS + SIGNALS * GROUP_OF_PART[part] :]))
    for k in range(len(rows)):
        scale, row, loading = math.sqrt(mix[PART_OF_ROW[k]]), rows[k], loadings[k]
        for i in range(len(volatilities)):
            loading[i] = scale * row[i] * volatilities[i]
    for i in range(len(volatilities)):
        total = 0.0
        for d in range(len(diagonals)):
            total += mix[FIRST_DIAGONAL + d] * diagonals[d, i]
        specific[i] = total * volatilities[i] ** 2
