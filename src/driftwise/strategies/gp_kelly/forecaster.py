"""Each period the forecaster learns from the forecasts that have come due, and then makes new ones."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot, total
from driftwise.strategies.gp_kelly.features import (
    FEATURES,
    FeatureTable,
    OwnSlopes,
    PricePaths,
    PrincipalAxes,
    centre,
    clipped,
    copy,
    decompose,
    describe,
    learn_slopes,
    write_departures,
)
from driftwise.strategies.gp_kelly.regression import (
    PriorTuner,
    Regression,
    absorb,
    add_variances,
    correlate,
    decay_of,
    moments_of,
    predict,
    refit,
    solve,
    tune,
)

DEPTH = 6  # of the ring in which snapshots wait out a lag. Under a longer one it keeps evenly spaced closes
NOT_KEPT = -1


@kernel
def spacing(lag: int) -> int:
    return lag // DEPTH + 1


@kernel
def slot_of(close: int, lag: int) -> int:
    if close < 1 or close % spacing(lag):
        return NOT_KEPT
    return close // spacing(lag) % min(lag + 1, DEPTH)


@kernel
def _copy_rows(source: Floats, target: Floats) -> None:
    for row in range(len(target)):
        copy(source[row], target[row])


@kernel
def keep(now: FeatureTable, ring: FeatureTable, slot: int) -> None:
    _copy_rows(now.features, ring.features[slot])
    _copy_rows(now.drivers, ring.drivers[slot])
    copy(now.scales, ring.scales[slot])
    copy(now.forecasts, ring.forecasts[slot])


DECAY, RECENT_DECAY = 1.0 - 1.0 / 1000.0, 1.0 - 1.0 / 250.0
CALIBRATION_PRECISION = 4.0  # of a prior under which forecasts come true in full


class TrackRecord(NamedTuple):
    sums: Floats  # decaying, of the periods' scores and of their squares
    recent: Floats  # sums that decay faster, of forecast × outcome and of forecast²
    hurdle: float


@kernel
def score(evidence: TrackRecord, forecasts: Floats, outcomes: Floats) -> None:
    """A period is one observation, however many assets it has, since their errors are not independent."""
    product, square = dot(forecasts, outcomes), dot(forecasts, forecasts)
    evidence.recent[0] = RECENT_DECAY * evidence.recent[0] + product
    evidence.recent[1] = RECENT_DECAY * evidence.recent[1] + square
    gain = product / math.sqrt(square) if square > 1e-24 else 0.0
    evidence.sums[0] = DECAY * evidence.sums[0] + gain
    evidence.sums[1] = DECAY * DECAY * evidence.sums[1] + gain * gain


@kernel
def t_statistic(evidence: TrackRecord) -> float:
    return evidence.sums[0] / math.sqrt(evidence.sums[1]) if evidence.sums[1] > 0.0 else 0.0


@kernel
def calibration(evidence: TrackRecord) -> float:
    """The share of recent forecasts that came true. It falls within months when an edge dies."""
    slope = (evidence.recent[0] + CALIBRATION_PRECISION) / (evidence.recent[1] + CALIBRATION_PRECISION)
    return float(min(max(slope, 0.0), 1.0))


@kernel
def trust(evidence: TrackRecord) -> float:
    """0 up to the hurdle, and nearer to 1 the further it is cleared."""
    statistic = t_statistic(evidence)
    if evidence.hurdle == 0.0:
        return 1.0
    return 1.0 - (evidence.hurdle / statistic) ** 2 if statistic > evidence.hurdle else 0.0


OPPORTUNITY_MEMORY = 50.0


class HoldingValue(NamedTuple):
    """A second regression on the same features, whose outcome is the discounted sum of the coming returns."""

    traces: Floats  # discounted sums of past features, which spare waiting for that sum
    cross: Floats
    opportunity: Floats  # one entry: the running mean of the best forecast
    persistence: Floats  # one entry: the chance that a position is kept for another period
    longest_persistence: float


def empty_plan(assets: int, horizon: float) -> HoldingValue:
    return HoldingValue(
        np.zeros((FEATURES, assets)), np.zeros(FEATURES), np.zeros(1), np.zeros(1), 1.0 - 1.0 / horizon
    )


@compiled
def learn_values(plan: HoldingValue, features: Floats, outcomes: Floats, decay: float, spacing: int) -> None:
    discount, cross = plan.persistence[0] ** float(spacing), np.empty(FEATURES)
    for row in range(FEATURES):
        for i in range(len(outcomes)):
            plan.traces[row, i] = discount * plan.traces[row, i] + features[row, i]
    correlate(plan.traces, outcomes, cross)
    for row in range(FEATURES):
        plan.cross[row] = decay * plan.cross[row] + cross[row]


@kernel
def revise_persistence(
    plan: HoldingValue, now: FeatureTable, calibration: float, fees: Floats, number: int
) -> None:
    """Positions last as long as a switch, a sale and a purchase, is dear beside the edge on offer."""
    best = 0.0
    for i in range(len(fees)):
        best = max(best, calibration * now.forecasts[i] * now.scales[i])
    plan.opportunity[0] += (best - plan.opportunity[0]) / min(number, OPPORTUNITY_MEMORY)
    switch = 2.0 * total(fees) / len(fees)
    persistence = switch / (switch + plan.opportunity[0]) if switch > 0.0 else 0.0
    plan.persistence[0] = min(persistence, plan.longest_persistence)


@compiled
def position_values(plan: HoldingValue, posterior: Regression, now: FeatureTable) -> Floats:
    """Each asset's expected excess return over the life of a position."""
    coefficients, values = np.empty(FEATURES), np.empty(len(now.scales))
    copy(plan.cross, coefficients)
    solve(posterior, coefficients)
    predict(coefficients, now.features, values)
    for i in range(len(values)):
        values[i] *= now.scales[i]
    return values


class ReturnForecaster(NamedTuple):
    paths: PricePaths
    factors: PrincipalAxes
    slopes: OwnSlopes
    posterior: Regression
    tuner: PriorTuner
    plan: HoldingValue
    evidence: TrackRecord
    now: FeatureTable
    waiting: FeatureTable  # a ring of earlier ones
    variances: Floats  # of the forecasts in `now`
    used: Floats  # 1 for each feature, or 0 if its part is left out


@compiled
def _outcomes(past: FeatureTable, period: Period) -> Floats:
    """Excess returns in the units of `past`, which loses the assets that have no price now."""
    outcomes, market, count = np.zeros(len(past.scales)), 0.0, 0
    for i in range(len(outcomes)):
        if period.tradable[i] and past.scales[i] > 0.0:
            market += period.relatives[i]
            count += 1
        else:
            past.scales[i] = past.forecasts[i] = 0.0
            for row in range(FEATURES):
                past.features[row, i] = 0.0
    for i in range(len(outcomes)):
        if past.scales[i] > 0.0:
            outcomes[i] = clipped((period.relatives[i] - market / count) / past.scales[i])
    centre(outcomes, past.scales)
    return outcomes


@kernel
def _discount_if_wild(past: FeatureTable, outcomes: Floats) -> None:
    """Weigh a period as a Student-t likelihood would: turbulence strikes all assets at once."""
    count = 1.0
    for scale in past.scales:
        count += scale > 0.0
    root = math.sqrt(2.0 / (1.0 + dot(outcomes, outcomes) / count))
    for i in range(len(outcomes)):
        outcomes[i] *= root
    for row in range(FEATURES):
        for i in range(len(outcomes)):
            past.features[row, i] *= root
    for row in range(len(past.drivers)):
        for i in range(len(outcomes)):
            past.drivers[row, i] *= root


@compiled
def learn(model: ReturnForecaster, period: Period) -> None:
    """Score, tune and only then fit, so that the first two always see data that is new to the model."""
    slot, ring = slot_of(period.age - 1 - period.lag, period.lag), model.waiting
    if slot != NOT_KEPT:
        past = FeatureTable(ring.features[slot], ring.drivers[slot], ring.scales[slot], ring.forecasts[slot])
        outcomes = _outcomes(past, period)
        _discount_if_wild(past, outcomes)
        unseen = moments_of(past.features, outcomes)
        score(model.evidence, past.forecasts, outcomes)
        tune(model.tuner, model.posterior, unseen)
        decay = decay_of(model.tuner.hyper)
        absorb(model.posterior, unseen, decay)
        learn_values(model.plan, past.features, outcomes, decay, spacing(period.lag))
        learn_slopes(model.slopes, past, outcomes)
    refit(model.posterior, model.tuner.hyper)


@compiled
def forecast(model: ReturnForecaster, period: Period) -> None:
    """Fill `model.now` in, for the first period in which an order placed at this close is held."""
    now, posterior = model.now, model.posterior
    describe(model.paths, period.relatives, period.tradable, period.age, now)
    decompose(model.factors, period.age, now)
    write_departures(model.slopes, posterior.coefficients, now, model.variances)
    for row in range(FEATURES):
        centre(now.features[row], now.scales)
        if not model.used[row]:
            for i in range(len(now.scales)):
                now.features[row, i] = 0.0
    predict(posterior.coefficients, now.features, now.forecasts)
    add_variances(posterior, now.features, model.variances)
    slot = slot_of(period.age, period.lag)
    if slot != NOT_KEPT:
        keep(now, model.waiting, slot)
