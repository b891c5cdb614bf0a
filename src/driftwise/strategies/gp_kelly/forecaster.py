"""Each period the forecaster learns from the forecasts that have come due, and then makes new ones."""

import math
from typing import NamedTuple

from driftwise.arrays import Bools, Floats
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.simplex import dot
from driftwise.strategies.gp_kelly.features import (
    FeatureTable,
    OwnSlopes,
    centre,
    clipped,
    copy,
    damp_factors,
    learn_slopes,
    write_departures,
)
from driftwise.strategies.gp_kelly.regression import (
    ROUND,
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
NO_HURDLE = -1.0
DECAY, RECENT_DECAY = 1.0 - 1.0 / 2000.0, 1.0 - 1.0 / 250.0
CALIBRATION_PRECISION = 20.0  # of a prior under which forecasts come true in full
FREEDOM = 3.0  # of the Student-t likelihood of a period
REVERSAL_DECAY = 0.7  # what a period leaves of the one edge that the prior expects
EVEN_ODDS = 2.0  # the t-statistic that earns a trust of a half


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


@kernel
def t_statistic(record: TrackRecord) -> float:
    squares = record.squared_scores[0]
    return record.scores[0] / math.sqrt(squares) if squares > 0.0 else 0.0


@kernel
def calibration(record: TrackRecord) -> float:
    """The share of recent forecasts that came true. It falls when an edge dies."""
    slope = (record.came_true[0] + CALIBRATION_PRECISION) / (record.promised[0] + CALIBRATION_PRECISION)
    return min(max(slope, 0.0), 1.0)


@kernel
def trust(t: float, hurdle: float) -> float:
    """Its odds are multiplied by exp(t²). With a hurdle: 0 up to it, and nearer to 1 the further it is cleared."""
    if hurdle == NO_HURDLE:
        return 0.5 + 0.5 * math.tanh(0.5 * (t * abs(t) - EVEN_ODDS**2))
    if hurdle == 0.0:
        return 1.0
    return 1.0 - (hurdle / t) ** 2 if t > hurdle else 0.0


class HoldingValue(NamedTuple):
    """A second regression on the same features, whose outcome is the discounted sum of the coming returns."""

    traces: Floats  # discounted sums of past features, which spare waiting for that sum
    cross: Floats
    coefficients: Floats
    values: Floats  # each asset's expected excess return over the life of a position


@kernel
def learn_values(
    holding: HoldingValue, features: Floats, outcomes: Floats, decay: float, discount: float
) -> None:
    traces, cross, _, _ = holding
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
    outcomes: Floats  # the latest


@kernel
def _measure(past: FeatureTable, relatives: Floats, tradable: Bools, outcomes: Floats) -> None:
    """Excess returns in the units of `past`, which loses the assets that have no price now.

    Both are weighed as under a Student-t likelihood, since turbulence strikes all assets at once.
    """
    features, drivers, scales, forecasts = past
    market = count = 0.0
    for i in range(len(scales)):
        if tradable[i] and scales[i] > 0.0:
            market += relatives[i]
            count += 1.0
        else:
            scales[i] = 0.0
    for i in range(len(scales)):
        outcomes[i] = clipped((relatives[i] - market / count) / scales[i]) if scales[i] > 0.0 else 0.0
    centre(outcomes, scales)
    root = math.sqrt((FREEDOM + 1.0) / (FREEDOM + dot(outcomes, outcomes) / (count + 1.0)))
    for i in range(len(scales)):
        outcomes[i] *= root
        forecasts[i] *= root if scales[i] > 0.0 else 0.0
    for table in (features, drivers):
        for row in range(len(table)):
            for i in range(len(scales)):
                table[row, i] *= root if scales[i] > 0.0 else 0.0


@kernel
def _score(record: TrackRecord, forecasts: Floats, outcomes: Floats) -> None:
    """A period is one observation, however many assets it has, since their errors are not independent."""
    product, square = dot(forecasts, outcomes), dot(forecasts, forecasts)
    record.came_true[0] = RECENT_DECAY * record.came_true[0] + product
    record.promised[0] = RECENT_DECAY * record.promised[0] + square
    gain = product / math.sqrt(square) if square > 1e-24 else 0.0
    record.scores[0] = DECAY * record.scores[0] + gain
    record.squared_scores[0] = DECAY * DECAY * record.squared_scores[0] + gain * gain


@deferred
def forecast(
    model: ReturnForecaster,
    now: FeatureTable,
    axes: Floats,
    relatives: Floats,
    tradable: Bools,
    age: int,
    delay: int,
    persistence: float,
) -> None:
    """Learn from `relatives`, which answer the forecasts of `delay` + 1 closes ago, and then fill `now` in."""
    slopes, regression, tuner, holding, record, ring, variances, used, outcomes = model
    slot = slot_of(age - 1 - delay, delay)
    if slot != NOT_KEPT:
        past = FeatureTable(ring.features[slot], ring.drivers[slot], ring.scales[slot], ring.forecasts[slot])
        _measure(past, relatives, tradable, outcomes)
        learn_slopes(slopes, past, outcomes)
        damp_factors(axes, past, outcomes)
        _score(record, past.forecasts, outcomes)
        absorb(regression, past.features, outcomes, past.forecasts)
        learn_values(holding, past.features, outcomes, regression.decay, persistence ** float(spacing(delay)))
    if age % (ROUND * spacing(delay)) == 1:
        refit(regression, tuner.log_scales)
        solve(regression, holding.cross, 1.0 / (1.0 - REVERSAL_DECAY * persistence), holding.coefficients)
        tune(tuner, regression, len(relatives))

    features, drivers, scales, forecasts = now
    write_departures(slopes, regression.coefficients, now, variances)
    for row in range(len(features)):
        for i in range(0 if used[row] else len(scales)):
            features[row, i] = 0.0
        centre(features[row], scales)
    predict(regression.coefficients, features, forecasts)
    predict(holding.coefficients, features, holding.values)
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
