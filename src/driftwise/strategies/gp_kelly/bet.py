"""From forecasts to the portfolio that grows fastest after costs, and that risks only the wealth above a floor.

With e equal weights, it maximises stake · (values·w − costs) − ½ life · (w − e)ᵀΣ(w − e) within the limits.
`covariance.allocation` minimises ½ wᵀΣw + costs, so the rest is posed as risk. One more asset, whose weight is fixed
at 1, stands for e held short. One more factor, (1/ε − ε·values·w), has a half square of a constant less values·w.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.covariance.allocation import (
    BORROW,
    FEE,
    GROSS,
    GROUPS,
    HELD,
    IMPACT,
    LEAST,
    MOST,
    NET,
    SPECIFIC,
    Allocation,
    empty_allocation,
)
from driftwise.covariance.factor_form import inner
from driftwise.engine.costs import Costs
from driftwise.engine.ledger import holding_charges, paid, settle
from driftwise.engine.limits import Limits
from driftwise.engine.loop import LARGEST_MOVE
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import normalise, total
from driftwise.strategies.gp_kelly.features import copy
from driftwise.strategies.gp_kelly.forecaster import DEPTH, NOT_KEPT, slot_of, spacing

WORTHLESS = 1.0 / LARGEST_MOVE
# A weight may stray from the equal one by this many typical moves and fees, as shares of itself.
BAND_MOVES, BAND_FEES = 2.0, 20.0
WORST_FALL = 0.5  # no bet is so large that such a fall, in one period, would break the floor
OPPORTUNITY_MEMORY = 50.0
SWITCH_FEES, SWITCH_IMPACT = (
    2.6,
    4.0,
)  # a switch is a sale and a purchase, and a large one takes several periods
LEADING_FACTORS = 8  # the others count as specific risk
MODEL_ERROR = 0.1  # as a share of an asset's own variance, so that no hedge looks perfect
EPSILON = 0.01


class Cushion(NamedTuple):
    log_lead: Floats  # one entry: wealth over that of equal weights that pay no costs
    last_holdings: Floats
    ordered: Floats  # what each order left, in a ring like the forecaster's


def empty_cushion(assets: int) -> Cushion:
    return Cushion(np.zeros(1), np.zeros(assets), np.zeros((DEPTH, assets)))


def spare_share(cushion: Cushion, floor: float) -> float:
    """The share of wealth that lies above the floor."""
    return 1.0 - math.exp(min(math.log(floor) - cushion.log_lead.item(), 0.0)) if floor else 1.0


@compiled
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
    log_lead, last, ordered = cushion
    placed, lost, bought = np.zeros(len(wanted)), 0.0, total(last) > 0.0
    for i in range(len(placed)):
        last[i] *= relatives[i] / since_fill[i]
        if relatives[i] > WORTHLESS:
            placed[i] = holdings[i] / since_fill[i]
        else:  # a total loss leaves no trace, so there the order is believed
            lost += wanted[i]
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
        growth = max(inner(ordered[held], since_fill) / total(ordered[held]), WORTHLESS)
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
    return empty_allocation(LEADING_FACTORS + 1, assets + 1, groups)


@kernel
def pose_limits(
    problem: Allocation, limits: Limits, costs: Costs, holdings: Floats, scales: Floats, size: BetSize
) -> float:
    """Returns the equal weight among the assets that have a price. The others stay as they are."""
    terms, ranges, assets = problem.terms, problem.ranges, len(holdings)
    net, short = min(limits.leverage, 1.0), limits.short and limits.leverage > 1.0
    budget, quoted, invested = net, 0.0, total(holdings) != 0.0
    for i in range(assets):
        quoted += scales[i] > 0.0
        budget -= 0.0 if scales[i] > 0.0 else holdings[i]
    equal = max(budget, 0.0) / max(quoted, 1.0)
    for i in range(assets):
        safe = equal * (1.0 + BAND_MOVES * scales[i] + BAND_FEES * costs.fees[i]) + size.spare / WORST_FALL
        most = min(safe, max(size.cap, equal))
        least = -min(size.cap, size.spare / WORST_FALL) if short and i != costs.cash else 0.0
        terms[HELD, i] = equal if scales[i] > 0.0 and not invested else holdings[i]
        terms[LEAST, i] = min(max(least, limits.least[i]), limits.most[i])
        terms[MOST, i] = max(min(most, limits.most[i]), limits.least[i])
        if scales[i] == 0.0 or costs.impact[i] == math.inf:
            terms[LEAST, i] = terms[MOST, i] = terms[HELD, i]
        problem.group[i] = GROUPS + limits.group[i]
    terms[HELD, assets] = terms[LEAST, assets] = terms[MOST, assets] = 1.0
    ranges[NET, 0] = ranges[NET, 1] = net + 1.0
    ranges[GROSS, 1] = limits.leverage + 1.0 if short else math.inf
    for row in range(len(ranges) - GROUPS):
        for end in range(2):
            ranges[GROUPS + row, end] = limits.group_ranges[row, end]
    return equal


@compiled
def pose_growth(
    problem: Allocation,
    loadings: Floats,
    specific: Floats,
    scales: Floats,
    values: Floats,
    costs: Costs,
    equal: float,
    size: BetSize,
) -> None:
    """After `pose_limits`. The net weight is fixed, so only how assets' loadings differ from their mean matters."""
    posed, terms, assets = problem.loadings, problem.terms, len(scales)
    unit = (total(specific) + inner(scales, scales)) / (2.0 * assets)
    means, strengths, root = np.empty(len(loadings)), np.empty(len(loadings)), 1.0 / math.sqrt(unit)
    for k in range(len(loadings)):
        means[k] = total(loadings[k]) / assets
        strengths[k] = max(inner(loadings[k], loadings[k]) - assets * means[k] ** 2, 0.0)
    for row in range(LEADING_FACTORS):
        strongest = 0
        for k in range(len(loadings)):
            strongest = k if strengths[k] > strengths[strongest] else strongest
        strengths[strongest], posed[row, assets] = -1.0, 0.0
        for i in range(assets):
            posed[row, i] = root * (loadings[strongest, i] - means[strongest])
            posed[row, assets] -= posed[row, i] * (equal if scales[i] > 0.0 else terms[HELD, i])
    for i in range(assets):
        terms[SPECIFIC, i] = (specific[i] + MODEL_ERROR * scales[i] ** 2) / unit
    for k in range(len(loadings)):
        for i in range(assets if strengths[k] >= 0.0 else 0):
            terms[SPECIFIC, i] += (loadings[k, i] - means[k]) ** 2 / unit

    stake = size.stake / (size.life * unit)
    for i in range(assets):
        terms[SPECIFIC, i] = max(terms[SPECIFIC, i], 1e-4)
        band = equal * (BAND_MOVES * scales[i] + BAND_FEES * costs.fees[i])
        terms[FEE, i] = stake * costs.fees[i] + band * terms[SPECIFIC, i]
        terms[IMPACT, i] = stake * costs.impact[i] if costs.impact[i] < math.inf else 0.0
        terms[BORROW, i] = stake * size.years * costs.borrow
        posed[LEADING_FACTORS, i] = -EPSILON * (stake * size.belief * values[i] + equal * terms[SPECIFIC, i])
    posed[LEADING_FACTORS, assets] = 1.0 / EPSILON
