"""The forecaster: each period it learns from the forecasts that have come due, then makes new ones."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot
from driftwise.strategies.parts.kelly.delay import NOT_KEPT, keep, slot_of, spacing
from driftwise.strategies.parts.kelly.evidence import Evidence, score
from driftwise.strategies.parts.kelly.factors import Factors, decompose
from driftwise.strategies.parts.kelly.features import Paths, describe
from driftwise.strategies.parts.kelly.layout import FEATURES, Snapshot
from driftwise.strategies.parts.kelly.planning import Plan, learn_values
from driftwise.strategies.parts.kelly.posterior import (
    Posterior,
    absorb,
    add_variances,
    moments_of,
    predict,
    refit,
)
from driftwise.strategies.parts.kelly.rows import centre, clipped
from driftwise.strategies.parts.kelly.slopes import Slopes, learn_slopes, write_departures
from driftwise.strategies.parts.kelly.tuning import Tuner, decay_of, tune


class Model(NamedTuple):
    paths: Paths
    factors: Factors
    slopes: Slopes
    posterior: Posterior
    tuner: Tuner
    plan: Plan
    evidence: Evidence
    now: Snapshot
    waiting: Snapshot  # a ring of earlier ones
    variances: Floats  # of the forecasts in `now`
    used: Floats  # 1 for each feature, or 0 if its part is left out


@compiled
def _outcomes(past: Snapshot, period: Period) -> Floats:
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
def _discount_if_wild(past: Snapshot, outcomes: Floats) -> None:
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
    for row in range(len(past.signals)):
        for i in range(len(outcomes)):
            past.signals[row, i] *= root


@compiled
def learn(model: Model, period: Period) -> None:
    """Score, tune and only then fit, so that the first two always see data that is new to the model."""
    slot, ring = slot_of(period.age - 1 - period.lag, period.lag), model.waiting
    if slot != NOT_KEPT:
        past = Snapshot(ring.features[slot], ring.signals[slot], ring.scales[slot], ring.forecasts[slot])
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
def forecast(model: Model, period: Period) -> None:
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
