"""From forecasts to the growth-optimal portfolio under fees, to second order, that risks only wealth above a floor.

It maximises Σ value·x − ½ risk·(x − equal)² − cost·|x − held| over the simplex, below a cap. Given the budget's
multiplier, each asset has an interval within which it is left alone, and is otherwise traded to the nearer end.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.ledger import settle
from driftwise.engine.loop import LARGEST_MOVE
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot, normalise, total
from driftwise.strategies.gp_kelly.features import copy
from driftwise.strategies.gp_kelly.forecaster import (
    DEPTH,
    NOT_KEPT,
    ReturnForecaster,
    calibration,
    position_values,
    revise_persistence,
    slot_of,
    spacing,
    trust,
)

WORTHLESS = 1.0 / LARGEST_MOVE


class Cushion(NamedTuple):
    log_lead: Floats  # one entry: wealth over that of equal weights that pay no fees
    last_holdings: Floats
    ordered: Floats  # what each order left, in the forecaster's ring
    floor: float


def empty_cushion(assets: int, floor: float) -> Cushion:
    return Cushion(np.zeros(1), np.zeros(assets), np.zeros((DEPTH, assets)), floor)


@compiled
def _before_the_moves(period: Period, wanted: Floats) -> Floats:
    """The portfolio that the last order left. A total loss leaves no trace, so there the order is believed."""
    placed, lost = np.zeros(len(wanted)), 0.0
    for i in range(len(placed)):
        if period.relatives[i] > WORTHLESS:
            placed[i] = period.holdings[i] / period.relatives[i]
        else:
            lost += wanted[i]
    if normalise(placed) > 0.0:
        for i in range(len(placed)):
            placed[i] = placed[i] * max(1.0 - lost, 0.0) if period.relatives[i] > WORTHLESS else wanted[i]
    return placed


@compiled
def follow_lead(cushion: Cushion, period: Period, wanted: Floats) -> None:
    """Work the lead out from the holdings, since the rules of trading may have changed or dropped an order."""
    relatives, lag, placed = period.relatives, period.lag, _before_the_moves(period, wanted)
    if total(cushion.last_holdings) > 0.0:  # the first purchase is no bet: equal weights must be bought too
        cushion.log_lead[0] += math.log(settle(period.costs, cushion.last_holdings, placed, 1.0)[0])
    copy(period.holdings, cushion.last_holdings)
    normalise(cushion.last_holdings)

    newest, held = slot_of(period.age - 1, lag), slot_of(period.age - 1 - lag, lag)
    if newest != NOT_KEPT:
        copy(placed, cushion.ordered[newest])
    if held != NOT_KEPT and total(cushion.ordered[held]) > 0.0:
        growth = dot(cushion.ordered[held], relatives) / total(cushion.ordered[held])
        cushion.log_lead[0] += spacing(lag) * math.log(growth * len(relatives) / total(relatives))


@kernel
def spare_share(cushion: Cushion) -> float:
    """The share of wealth that lies above the floor."""
    if cushion.floor == 0.0:
        return 1.0
    return max(1.0 - cushion.floor * math.exp(-cushion.log_lead[0]), 0.0)


BISECTIONS = 80
TOLERANCE = 1e-14


class BetTerms(NamedTuple):
    """The terms of the objective, by asset. Risks are positive, and the caps sum to the budget or more."""

    values: Floats
    risks: Floats
    costs: Floats
    held: Floats
    caps: Floats


@kernel
def _respond(choice: BetTerms, equal: float, price: float, weights: Floats) -> float:
    values, risks, costs, held, caps = choice
    for i in range(len(weights)):
        give = 1.0 / risks[i]
        buy_up_to = equal + (values[i] - price - costs[i]) * give
        sell_down_to = equal + (values[i] - price + costs[i]) * give
        weights[i] = max(min(max(held[i], buy_up_to), sell_down_to, caps[i]), 0.0)
    return total(weights)


@compiled
def allocate(choice: BetTerms, equal: float, budget: float, weights: Floats) -> None:
    """Write the best weights that sum to `budget`, by bisection on its multiplier."""
    low, high = np.inf, -np.inf
    for i in range(len(weights)):
        if choice.caps[i] > 0.0:
            low = min(low, choice.values[i] - choice.costs[i] - choice.risks[i])
            high = max(high, choice.values[i] + choice.costs[i] + choice.risks[i])
    for _ in range(BISECTIONS):
        price = 0.5 * (low + high)
        excess = _respond(choice, equal, price, weights) - budget
        if abs(excess) <= TOLERANCE:
            return
        low, high = (price, high) if excess > 0.0 else (low, price)
    _respond(choice, equal, low, weights)


# A weight may stray from the equal one by this many typical moves and fees, as shares of itself.
BAND_MOVES, BAND_FEES = 2.0, 20.0
WORST_FALL = 0.5  # no bet is so large that such a fall, in one period, would break the floor


@compiled
def choose_weights(
    model: ReturnForecaster, period: Period, kelly: float, spare: float, cap: float, weights: Floats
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
        allocate(BetTerms(values, risks, costs, held, caps), equal, budget, weights)
    for i in range(size):
        if not (period.tradable[i] and budget > 0.0):
            weights[i] = held[i]
    normalise(weights)
