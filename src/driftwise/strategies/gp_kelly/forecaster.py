"""Each period the forecaster learns from the forecasts that have come due, and then makes new ones."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot
from driftwise.strategies.gp_kelly.features import (
    FeatureTable,
    OwnSlopes,
    centre,
    clipped,
    copy,
    learn_slopes,
    write_departures,
)
from driftwise.strategies.gp_kelly.regression import (
    PriorTuner,
    Regression,
    absorb,
    predict,
    refit,
    solve,
    tune,
)

DEPTH = 6  # of the ring in which tables wait out a delay. Under a longer one it keeps evenly spaced closes
NOT_KEPT = -1
DECAY, RECENT_DECAY = 1.0 - 1.0 / 2000.0, 1.0 - 1.0 / 250.0
CALIBRATION_PRECISION = 20.0  # of a prior under which forecasts come true in full
EVEN_ODDS = 2.25  # the t-statistic that earns a trust of a half


@kernel
def spacing(lag: int) -> int:
    return lag // DEPTH + 1


@kernel
def slot_of(close: int, lag: int) -> int:
    if close < 1 or close % spacing(lag):
        return NOT_KEPT
    return close // spacing(lag) % min(lag + 1, DEPTH)


class TrackRecord(NamedTuple):
    """Decaying sums over periods that the model had not seen. Each has one entry."""

    scores: Floats
    squared_scores: Floats
    came_true: Floats  # forecast × outcome, which decays faster
    promised: Floats  # and forecast²


def t_statistic(record: TrackRecord) -> float:
    squares = record.squared_scores.item()
    return record.scores.item() / math.sqrt(squares) if squares > 0.0 else 0.0


def calibration(record: TrackRecord) -> float:
    """The share of recent forecasts that came true. It falls when an edge dies."""
    slope = (record.came_true.item() + CALIBRATION_PRECISION) / (
        record.promised.item() + CALIBRATION_PRECISION
    )
    return min(max(slope, 0.0), 1.0)


def trust(record: TrackRecord, hurdle: float | None) -> float:
    """Its odds are multiplied by exp(t²). With a hurdle: 0 up to it, and nearer to 1 the further it is cleared."""
    t = t_statistic(record)
    if hurdle is None:
        return 0.5 + 0.5 * math.tanh(0.5 * (t * abs(t) - EVEN_ODDS**2))
    if hurdle == 0.0:
        return 1.0
    return 1.0 - (hurdle / t) ** 2 if t > hurdle else 0.0


class HoldingValue(NamedTuple):
    """A second regression on the same features, whose outcome is the discounted sum of the coming returns."""

    traces: Floats  # discounted sums of past features, which spare waiting for that sum
    cross: Floats
    values: Floats  # each asset's expected excess return over the life of a position


@kernel
def learn_values(
    holding: HoldingValue, features: Floats, outcomes: Floats, decay: float, discount: float
) -> None:
    traces, cross, _ = holding
    for row in range(len(features)):
        for i in range(len(outcomes)):
            traces[row, i] = discount * traces[row, i] + features[row, i]
        cross[row] = decay * cross[row] + dot(traces[row], outcomes)


class ReturnForecaster(NamedTuple):
    slopes: OwnSlopes
    regression: Regression
    tuner: PriorTuner
    holding: HoldingValue
    record: TrackRecord
    waiting: FeatureTable  # a ring of earlier tables
    variances: Floats  # that the own slopes add to the latest forecasts
    used: Bools  # by feature


@compiled
def _outcomes(past: FeatureTable, relatives: Floats, tradable: Bools) -> Floats:
    """Excess returns in the units of `past`, which loses the assets that have no price now.

    Both are weighed as under a Student-t likelihood, since turbulence strikes all assets at once.
    """
    features, drivers, scales, forecasts = past
    outcomes, market, count = np.zeros(len(scales)), 0.0, 0.0
    for i in range(len(scales)):
        if tradable[i] and scales[i] > 0.0:
            market += relatives[i]
            count += 1.0
        else:
            scales[i] = 0.0
    for i in range(len(scales)):
        outcomes[i] = clipped((relatives[i] - market / count) / scales[i]) if scales[i] > 0.0 else 0.0
    centre(outcomes, scales)
    root = math.sqrt(2.0 / (1.0 + dot(outcomes, outcomes) / (count + 1.0)))
    for i in range(len(scales)):
        outcomes[i] *= root
        forecasts[i] *= root if scales[i] > 0.0 else 0.0
    for table in (features, drivers):
        for row in range(len(table)):
            for i in range(len(scales)):
                table[row, i] *= root if scales[i] > 0.0 else 0.0
    return outcomes


@kernel
def _score(record: TrackRecord, forecasts: Floats, outcomes: Floats) -> None:
    """A period is one observation, however many assets it has, since their errors are not independent."""
    product, square = dot(forecasts, outcomes), dot(forecasts, forecasts)
    record.came_true[0] = RECENT_DECAY * record.came_true[0] + product
    record.promised[0] = RECENT_DECAY * record.promised[0] + square
    gain = product / math.sqrt(square) if square > 1e-24 else 0.0
    record.scores[0] = DECAY * record.scores[0] + gain
    record.squared_scores[0] = DECAY * DECAY * record.squared_scores[0] + gain * gain


@compiled
def forecast(
    model: ReturnForecaster,
    now: FeatureTable,
    relatives: Floats,
    tradable: Bools,
    age: int,
    delay: int,
    persistence: float,
) -> None:
    """Learn from `relatives`, which answer the forecasts of `delay` + 1 closes ago, and then fill `now` in."""
    slopes, regression, tuner, holding, record, ring, variances, used = model
    slot = slot_of(age - 1 - delay, delay)
    if slot != NOT_KEPT:
        past = FeatureTable(ring.features[slot], ring.drivers[slot], ring.scales[slot], ring.forecasts[slot])
        outcomes = _outcomes(past, relatives, tradable)
        _score(record, past.forecasts, outcomes)
        tune(tuner, regression, len(outcomes))
        absorb(regression, past.features, outcomes, past.forecasts)
        learn_values(holding, past.features, outcomes, regression.decay, persistence ** float(spacing(delay)))
        learn_slopes(slopes, past, outcomes)
    refit(regression, tuner.log_scales)

    features, drivers, scales, forecasts = now
    write_departures(slopes, regression.coefficients, now, variances)
    for row in range(len(features)):
        for i in range(0 if used[row] else len(scales)):
            features[row, i] = 0.0
        centre(features[row], scales)
    predict(regression.coefficients, features, forecasts)
    worth = np.empty(len(features))
    solve(regression.shape, regression.factor, holding.cross, worth)
    predict(worth, features, holding.values)
    for i in range(len(scales)):
        holding.values[i] *= scales[i]

    slot = slot_of(age, delay)
    if slot != NOT_KEPT:
        for row in range(len(features)):
            copy(features[row], ring.features[slot, row])
        for row in range(len(drivers)):
            copy(drivers[row], ring.drivers[slot, row])
        copy(scales, ring.scales[slot])
        copy(forecasts, ring.forecasts[slot])
