"""From forecasts to the portfolio that grows fastest after costs, and that risks only the wealth above a floor.

With e equal weights, it maximises stake · (values·w − costs) − ½ √life · (w − e)ᵀΣ(w − e) within the limits.
A position shrinks as it ages, so its risk does not count for its whole life.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.covariance.factor_form import FactorForm, add_multiple
from driftwise.engine.costs import Costs
from driftwise.engine.ledger import holding_charges, paid, settle
from driftwise.engine.limits import Limits
from driftwise.engine.loop import LARGEST_MOVE
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise, total
from driftwise.strategies.gp_kelly.features import copy
from driftwise.strategies.gp_kelly.forecaster import DEPTH, NOT_KEPT, slot_of, spacing
from driftwise.strategies.parts.allocation import (
    FEE,
    GAIN,
    HELD,
    LEAST,
    MOST,
    PRICE,
    SPECIFIC,
    Allocation,
    allocate,
    empty_allocation,
    pose_trading,
)

WORTHLESS = 1.0 / LARGEST_MOVE
# A weight may stray from the equal one by this many typical moves and fees, as shares of itself.
BAND_MOVES, BAND_FEES = 2.0, 20.0
WORST_FALL = 0.5  # no bet is so large that such a fall, in one period, would break the floor
OPPORTUNITY_MEMORY = 50.0
SWITCH_FEES = 2.6  # a switch is a sale and a purchase
SWITCH_IMPACT = 4.0  # and a large one takes several periods
LEADING_FACTORS = 8  # the others count as specific risk
MODEL_ERROR = 0.1  # as a share of an asset's own variance, so that no hedge looks perfect


class Cushion(NamedTuple):
    log_lead: Floats  # one entry: wealth over that of equal weights that pay no costs
    last_holdings: Floats
    ordered: Floats  # what each order left, in a ring like the forecaster's
    placed: Floats  # what the latest left


def empty_cushion(assets: int) -> Cushion:
    return Cushion(np.zeros(1), np.zeros(assets), np.zeros((DEPTH, assets)), np.zeros(assets))


@kernel
def spare_share(cushion: Cushion, floor: float) -> float:
    """The share of wealth that lies above the floor."""
    return 1.0 - math.exp(min(math.log(floor) - cushion.log_lead[0], 0.0)) if floor else 1.0


@kernel
def follow_lead(
    cushion: Cushion,
    costs: Costs,
    holdings: Floats,
    wanted: Floats,
    relatives: Floats,
    since_fill: Floats,
    age: int,
    lag: int,
    years: float,
) -> None:
    """Work the lead out from the holdings, since the rules of trading may have changed or dropped an order."""
    log_lead, last, ordered, placed = cushion
    lost, bought = 0.0, total(last) > 0.0
    for i in range(len(placed)):
        last[i] *= relatives[i] / since_fill[i]
        placed[i] = holdings[i] / since_fill[i] if relatives[i] > WORTHLESS else 0.0
        lost += (
            0.0 if relatives[i] > WORTHLESS else wanted[i]
        )  # a total loss leaves no trace, so believe the order
    if normalise(placed) > 0.0:
        for i in range(len(placed)):
            placed[i] = placed[i] * max(1.0 - lost, 0.0) if relatives[i] > WORTHLESS else wanted[i]
    if bought:  # the first purchase is no bet: equal weights must be bought too
        before_fill = normalise(last)
        kept = settle(costs, last, placed, 1.0)[0] - paid(holding_charges(costs, placed, years))
        log_lead[0] += math.log(max(before_fill * kept, WORTHLESS))
    copy(holdings, last)
    normalise(last)

    newest, held = slot_of(age - 1, lag), slot_of(age - 1 - lag, lag)
    if newest != NOT_KEPT:
        copy(placed, ordered[newest])
    if held != NOT_KEPT and total(ordered[held]) > 0.0:
        growth = max(dot(ordered[held], since_fill) / total(ordered[held]), WORTHLESS)
        log_lead[0] += spacing(lag) * math.log(growth * len(relatives) / total(relatives))


@kernel
def life_under_costs(
    opportunity: Floats, forecasts: Floats, scales: Floats, share: float, costs: Costs, age: int
) -> float:
    """Positions last as long as a switch is dear beside the best edge on offer, of which `opportunity` is the mean."""
    best = switch = 0.0
    for i in range(len(scales)):
        best = max(best, share * forecasts[i] * scales[i])
        switch += SWITCH_FEES * costs.fees[i] + (
            SWITCH_IMPACT * costs.impact[i] if costs.impact[i] < math.inf else 0.0
        )
    opportunity[0] += (best - opportunity[0]) / min(age, OPPORTUNITY_MEMORY)
    return 1.0 + switch / len(scales) / opportunity[0] if switch > 0.0 else 1.0


class BetSize(NamedTuple):
    stake: float
    belief: float  # the share of the values that is expected to come true
    life: float  # of a position, in periods
    years: float  # the same
    spare: float
    cap: float


def empty_problem(assets: int, groups: int) -> Allocation:
    return empty_allocation(LEADING_FACTORS, assets, groups)


@kernel
def _pose_risk(problem: Allocation, covariance: FactorForm, scales: Floats) -> float:
    """Returns its unit. The net weight is fixed, so only how assets' loadings differ from their mean matters."""
    loadings, specific, strengths = covariance.loadings, covariance.specific, covariance.scratch
    own, assets = problem.terms[SPECIFIC], len(scales)
    unit = (total(specific) + dot(scales, scales)) / (2.0 * assets)
    for k in range(len(loadings)):
        strengths[k] = dot(loadings[k], loadings[k]) - total(loadings[k]) ** 2 / assets
    for i in range(assets):
        own[i] = specific[i] + MODEL_ERROR * scales[i] ** 2
    for k in range(len(loadings)):
        row, mean, stronger = loadings[k], total(loadings[k]) / assets, 0
        for other in range(len(loadings)):
            stronger += (strengths[other] > strengths[k]) | (strengths[other] == strengths[k]) & (other < k)
        if stronger < LEADING_FACTORS:
            for i in range(assets):
                problem.loadings[stronger, i] = (row[i] - mean) / math.sqrt(unit)
        else:
            for i in range(assets):
                own[i] += (row[i] - mean) ** 2
    for i in range(assets):
        own[i] = max(own[i] / unit, 1e-4)
    return unit


@kernel
def choose(
    problem: Allocation,
    covariance: FactorForm,
    scales: Floats,
    values: Floats,
    limits: Limits,
    costs: Costs,
    holdings: Floats,
    tradable: Bools,
    size: BetSize,
) -> None:
    """Leave the best weights in `problem`."""
    terms, neutral = problem.terms, problem.terms[PRICE]  # a row that the solver overwrites
    budget, count, invested = min(limits.leverage, 1.0), 0.0, total(holdings) != 0.0
    for i in range(len(scales)):
        count += tradable[i]
        budget -= 0.0 if tradable[i] else holdings[i]
    equal = max(budget, 0.0) / max(count, 1.0)
    for i in range(len(scales)):
        neutral[i] = equal if tradable[i] else holdings[i]
        terms[HELD, i] = holdings[i] if invested else neutral[i]
    stake = size.stake / (math.sqrt(size.life) * _pose_risk(problem, covariance, scales))
    pose_trading(problem, limits, costs, tradable, stake, size.years)
    for i in range(len(scales)):
        band, safe = equal * (BAND_MOVES * scales[i] + BAND_FEES * costs.fees[i]), size.spare / WORST_FALL
        least, most = terms[LEAST, i], terms[MOST, i]
        terms[LEAST, i] = min(max(-min(size.cap, safe), least), most)
        terms[MOST, i] = max(min(equal + band + safe, max(size.cap, equal), most), least)
        terms[FEE, i] += band * terms[SPECIFIC, i]
        terms[GAIN, i] = stake * size.belief * values[i] + terms[SPECIFIC, i] * neutral[i]
    for k in range(LEADING_FACTORS):
        add_multiple(terms[GAIN], dot(problem.loadings[k], neutral), problem.loadings[k])
    allocate(problem, 0.0)
