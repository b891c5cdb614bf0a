"""From forecasts, trust and fees to the next portfolio."""

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled
from driftwise.numerics.simplex import normalise, total
from driftwise.strategies.parts.kelly.allocation import Choice, allocate
from driftwise.strategies.parts.kelly.evidence import calibration, trust
from driftwise.strategies.parts.kelly.model import Model
from driftwise.strategies.parts.kelly.planning import position_values, revise_persistence

# A weight may stray from the equal one by this many typical moves and fees, as shares of itself.
BAND_MOVES, BAND_FEES = 2.0, 20.0
WORST_FALL = 0.5  # no bet is so large that such a fall, in one period, would break the floor


@compiled
def choose_weights(
    model: Model, period: Period, kelly: float, spare: float, cap: float, weights: Floats
) -> None:
    """Bet the fraction kelly × trust × spare of what maximises growth, as a departure from equal weights."""
    size, scales = len(weights), model.now.scales
    realised = calibration(model.evidence)
    revise_persistence(model.plan, model.now, realised, period.fees, period.age)
    values = position_values(model.plan, model.posterior, model.now)
    stake, life = kelly * trust(model.evidence) * spare, 1.0 / (1.0 - model.plan.persistence[0])
    invested, equal, budget = total(period.holdings) > 0.0, 1.0 / size, 1.0

    risks, costs, held, caps = np.ones(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(size):
        held[i] = period.holdings[i] if invested else equal
        if period.tradable[i]:
            band = equal * (BAND_MOVES * scales[i] + BAND_FEES * period.fees[i])
            # The objective is multiplied through by the stake, which may be 0.
            values[i] *= stake * realised
            risks[i] = life * scales[i] ** 2 * (1.0 + model.variances[i])
            costs[i] = stake * period.fees[i] + band * risks[i]
            caps[i] = 1.0
        else:
            budget -= held[i]
    quoted = total(caps)
    if quoted > 0.0 and budget > 0.0:
        equal = budget / quoted
        for i in range(size):
            safe = equal * (1.0 + BAND_MOVES * scales[i] + BAND_FEES * period.fees[i]) + spare / WORST_FALL
            caps[i] *= min(safe, max(min(cap, period.limits[i]), equal))
        allocate(Choice(values, risks, costs, held, caps), equal, budget, weights)
    for i in range(size):
        if not (period.tradable[i] and budget > 0.0):
            weights[i] = held[i]
    normalise(weights)
