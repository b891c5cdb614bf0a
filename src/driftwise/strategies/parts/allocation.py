"""The portfolio with the least risk and cost, net of gains, within limits, for a covariance in factor form.

With h the holdings, it minimises

    ½ wᵀΣw + Σ (fee |w − h| + impact |w − h|^1.5 + borrow max(−w, 0) − gain w − barrier log w)

within a range for each weight, for the net and the gross weight, and for each group's net weight. Given a price for
each factor and each of those sums, every weight can be found alone. Newton's method finds the prices, starting from
the last answer, in a few steps that each take time in proportion to the assets.

A sum's price has a ceiling. So limits that cannot all hold give way, the net weight first.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.covariance.factor_form import add_multiple, project
from driftwise.engine.costs import Costs
from driftwise.engine.limits import Limits
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.simplex import dot

NET, GROSS, GROUPS = 0, 1, 2  # the order of the sums
# The rows of `terms`. The caller fills in those up to MOST.
SPECIFIC, GAIN, HELD, FEE, IMPACT, BORROW, LEAST, MOST, WEIGHT, RESPONSE, PRICE, PRICE_STEP = range(12)
# The rows of `dual`, whose columns are the factors and then the sums.
PRICES, GRADIENT, STEP, CEILING = range(4)

TOLERANCE, ROUNDING = 1e-11, 1e-15
DAMPING = 1e-11
MOST_STEPS = 300


class Allocation(NamedTuple):
    """A problem and the room to solve it, in a unit that makes the variances near 1."""

    loadings: Floats  # factors by assets
    terms: Floats  # by asset; the answer is the row WEIGHT
    group: Ints  # each asset's row of `ranges`, or any larger number for no group
    ranges: Floats  # the least and the most of each sum
    dual: Floats
    moving: Ints  # the columns of `dual` that a step may move
    exposures: Floats  # of those to each asset that responds to its price
    hessian: Floats


def empty_allocation(factors: int, assets: int, groups: int) -> Allocation:
    """With no costs and no limits."""
    size, terms = factors + GROUPS + groups, np.zeros((PRICE_STEP + 1, assets))
    terms[SPECIFIC], terms[LEAST], terms[MOST] = 1.0, -np.inf, np.inf
    return Allocation(
        np.zeros((factors, assets)),
        terms,
        np.full(assets, GROUPS + groups),
        np.tile([-np.inf, np.inf], (GROUPS + groups, 1)),
        np.zeros((CEILING + 1, size)),
        np.zeros(size, dtype=np.int64),
        np.zeros((size, assets)),
        np.zeros((size, size)),
    )


@kernel
def pose_trading(
    problem: Allocation, limits: Limits, costs: Costs, free: Bools, scale: float, years: float
) -> None:
    """Once `terms[HELD]` is set: the costs times `scale`, for positions that last `years`, and the limits.

    All wealth is invested, as far as the limits allow. What is not `free`, or could not fill, stays as it is.
    """
    terms, ranges, short = problem.terms, problem.ranges, limits.short and limits.leverage > 1.0
    for i in range(len(free)):
        least, most, priced = limits.least[i], limits.most[i], costs.impact[i] < math.inf
        terms[FEE, i], terms[BORROW, i] = scale * costs.fees[i], scale * years * costs.borrow
        terms[IMPACT, i] = scale * costs.impact[i] if priced else 0.0
        terms[LEAST, i] = least if short and i != costs.cash else min(max(least, 0.0), most)
        terms[MOST, i] = most
        if not (free[i] and priced):
            terms[LEAST, i] = terms[MOST, i] = terms[HELD, i]
        problem.group[i] = GROUPS + limits.group[i]
    ranges[NET, 0] = ranges[NET, 1] = min(limits.leverage, 1.0)
    ranges[GROSS, 1] = limits.leverage if short else math.inf
    for row in range(min(len(ranges) - GROUPS, len(limits.group_ranges))):
        for end in range(2):
            ranges[GROUPS + row, end] = limits.group_ranges[row, end]


@deferred
def allocate(problem: Allocation, barrier: float) -> int:
    """Leave the minimiser in `terms[WEIGHT]`. Returns the steps that it took."""
    loadings, terms, group, ranges, dual, moving, exposures, hessian = problem
    _start(loadings, terms, ranges, dual, barrier)
    for steps in range(MOST_STEPS):
        _price_assets(loadings, group, dual[PRICES], terms[PRICE])
        add_multiple(terms[PRICE], -1.0, terms[GAIN])
        _respond(terms, barrier, dual[PRICES, len(loadings) + GROSS], 0.0, 0.0)
        count = _fill_gradient(loadings, terms, group, ranges, dual, moving)
        if count == 0:
            return steps
        _fill_hessian(loadings, terms, group, moving[:count], exposures, hessian)
        _newton_step(hessian, moving[:count], dual)
        _price_assets(loadings, group, dual[STEP], terms[PRICE_STEP])
        if not _advance(terms, barrier, ranges, dual):
            return steps
    return MOST_STEPS


@kernel
def _start(loadings: Floats, terms: Floats, ranges: Floats, dual: Floats, barrier: float) -> None:
    factors, assets = loadings.shape
    steepest = assets * barrier
    for i in range(assets):
        costs = terms[FEE, i] + terms[IMPACT, i] + terms[BORROW, i]
        steepest = max(steepest, terms[SPECIFIC, i] + abs(terms[GAIN, i]) + costs)
    largest = 0.0
    for k in range(factors):
        dual[PRICES, k] = dot(loadings[k], terms[WEIGHT])
        dual[CEILING, k] = math.inf
        largest += dot(loadings[k], loadings[k])
    for c in range(factors, dual.shape[1]):
        ceiling = (steepest + largest) * (100.0 if c == factors + NET else 300.0)
        dual[CEILING, c] = ceiling
        bound = ranges[c - factors, 1 if dual[PRICES, c] > 0.0 else 0]
        if not (abs(dual[PRICES, c]) < 0.1 * ceiling and math.isfinite(bound)):
            dual[PRICES, c] = 0.0


@kernel
def _price_assets(loadings: Floats, group: Ints, prices: Floats, out: Floats) -> None:
    sums = prices[len(loadings) :]
    for i in range(len(out)):
        out[i] = sums[NET] + (sums[group[i]] if group[i] < len(sums) else 0.0)
    for k in range(len(loadings)):
        add_multiple(out, prices[k], loadings[k])


@kernel
def _respond(
    terms: Floats, barrier: float, gross_price: float, gross_step: float, length: float
) -> tuple[float, float]:
    """Each best weight, and how fast it falls with its price, at `length` along the step. Returns their part of
    the dual's slope along the step, and of its curvature.
    """
    slope = curvature = 0.0
    gross_price += length * gross_step
    for i in range(terms.shape[1]):
        price = terms[PRICE, i] + length * terms[PRICE_STEP, i]
        smooth = terms[SPECIFIC, i], terms[HELD, i], terms[FEE, i], terms[IMPACT, i], barrier
        weight, response = _best_weight(price + gross_price, smooth)
        if weight <= 0.0:
            weight, response = 0.0, 0.0
            if terms[LEAST, i] < 0.0:
                short = _best_weight(price - gross_price - terms[BORROW, i], smooth)
                weight, response = short if short[0] < 0.0 else (0.0, 0.0)
        if not terms[LEAST, i] < weight < terms[MOST, i]:
            weight, response = min(max(weight, terms[LEAST, i]), terms[MOST, i]), 0.0
        terms[WEIGHT, i], terms[RESPONSE, i] = weight, response
        rise = terms[PRICE_STEP, i] + math.copysign(1.0, weight) * gross_step
        slope += rise * weight
        curvature += rise * rise * response
    return slope, curvature


@kernel
def _best_weight(price: float, smooth: tuple[float, float, float, float, float]) -> tuple[float, float]:
    """For one asset with no limits, and the inverse of the curvature there."""
    specific, held, fee, impact, barrier = smooth
    if barrier > 0.0:
        return _best_weight_over_barrier(price, smooth)
    pull = -specific * held - price
    side, excess = math.copysign(1.0, pull), abs(pull) - fee
    if excess < 0.0:
        return held, 0.0
    if impact == 0.0:
        return -(price + side * fee) / specific, 1.0 / specific
    # Impact shortens the trade. The slope is quadratic in the root of its size.
    radical = math.sqrt(0.5625 * impact * impact + specific * excess)
    root = excess / (0.75 * impact + radical)
    return held + side * root * root, root / radical


@deferred
def _best_weight_over_barrier(
    price: float, smooth: tuple[float, float, float, float, float]
) -> tuple[float, float]:
    specific, held, fee, impact, barrier = smooth
    pull = barrier / held - specific * held - price if held > 0.0 else math.inf
    if abs(pull) < fee:
        return held, 0.0
    side = math.copysign(1.0, pull)
    price += side * fee
    root = math.sqrt(price * price + 4.0 * specific * barrier)
    weight = 2.0 * barrier / (root + price) if price > 0.0 else (root - price) / (2.0 * specific)
    curvature = specific + barrier / weight**2
    if impact == 0.0 or weight == held:
        return weight, 1.0 / curvature
    low, high = math.sqrt(max(-held, 0.0)), math.sqrt(abs(weight - held))
    root = high
    for _ in range(100):
        weight = held + side * root * root
        push = barrier / weight
        curvature = specific + push / weight
        slope = side * (specific * weight + price - push) + 1.5 * impact * root
        low, high = (root, high) if slope < 0.0 else (low, root)
        change = slope / (2.0 * root * curvature + 1.5 * impact)
        if abs(change) * root < 1e-16 + 1e-15 * abs(weight):
            break
        root = root - change if low < root - change < high else 0.5 * (low + high)
    return weight, root / (root * curvature + 0.75 * impact)


@kernel
def _fill_gradient(
    loadings: Floats, terms: Floats, group: Ints, ranges: Floats, dual: Floats, moving: Ints
) -> int:
    """Of the dual. Lists the prices that may move and counts them, or returns 0 at the optimum."""
    factors, weights, prices, gradient = len(loadings), terms[WEIGHT], dual[PRICES], dual[GRADIENT]
    sums, tolerance = gradient[factors:], TOLERANCE
    for c in range(len(sums)):
        sums[c] = 0.0
    for i in range(len(weights)):
        tolerance += ROUNDING * abs(prices[factors + NET]) * terms[RESPONSE, i]
        sums[NET] += weights[i]
        sums[GROSS] += abs(weights[i])
        if group[i] < len(sums):
            sums[group[i]] += weights[i]
    count, largest = 0, 0.0
    for c in range(len(prices)):
        if c < factors:
            gradient[c] = dot(loadings[c], weights) - prices[c]
        else:
            least, most = ranges[c - factors, 0], ranges[c - factors, 1]
            bound = (
                most if prices[c] > 0.0 else least if prices[c] < 0.0 else min(max(gradient[c], least), most)
            )
            gradient[c] -= bound
            slack = prices[c] == 0.0 and abs(gradient[c]) < tolerance and least < most
            if slack or (abs(prices[c]) >= dual[CEILING, c] and gradient[c] * prices[c] >= 0.0):
                continue
        moving[count] = c
        count += 1
        largest = max(largest, abs(gradient[c]))
    return count if largest >= tolerance else 0


@kernel
def _fill_hessian(
    loadings: Floats, terms: Floats, group: Ints, moving: Ints, exposures: Floats, hessian: Floats
) -> None:
    """The lower triangle of minus the dual's Hessian, in the prices that move."""
    factors, responsive = len(loadings), 0
    for i in range(len(group)):
        if terms[RESPONSE, i] > 0.0:
            root = math.sqrt(terms[RESPONSE, i])
            for k in range(factors):
                exposures[k, responsive] = root * loadings[k, i]
            for row in range(factors, len(moving)):
                total = moving[row] - factors
                exposure = math.copysign(root, terms[WEIGHT, i]) if total == GROSS else root
                exposures[row, responsive] = exposure if total < GROUPS or total == group[i] else 0.0
            responsive += 1
    for row in range(len(moving)):
        project(exposures[: row + 1], exposures[row, :responsive], hessian[row])
        hessian[row, row] += 1.0 if row < factors else DAMPING * (1.0 + hessian[row, row])


@kernel
def _newton_step(hessian: Floats, moving: Ints, dual: Floats) -> None:
    """By Cholesky's method, in place."""
    step = dual[STEP]
    for row in range(len(moving)):
        line = hessian[row]
        for column in range(row):
            line[column] = (line[column] - dot(line[:column], hessian[column])) * hessian[column, column]
        line[row] = 1.0 / math.sqrt(max(line[row] - dot(line[:row], line), 1e-14 * line[row]))
        step[row] = (dual[GRADIENT, moving[row]] - dot(line[:row], step)) * line[row]
    for row in range(len(moving) - 1, -1, -1):
        step[row] *= hessian[row, row]
        add_multiple(step, -step[row], hessian[row, :row])
    row = len(moving) - 1
    for c in range(len(step) - 1, -1, -1):  # spread out, from the end so that nothing is overwritten
        step[c] = step[row] if moving[row] == c else 0.0
        row -= moving[row] == c
        at_edge = dual[PRICES, c] == 0.0 or abs(dual[PRICES, c]) >= dual[CEILING, c]
        if at_edge and dual[CEILING, c] < math.inf and step[c] * dual[GRADIENT, c] <= 0.0:
            step[c] = 0.0


@kernel
def _advance(terms: Floats, barrier: float, ranges: Floats, dual: Floats) -> bool:
    """Move the prices along the step, to near the dual's peak or to where one meets 0 or its ceiling."""
    prices, step, factors = dual[PRICES], dual[STEP], dual.shape[1] - len(ranges)
    first_slope, own_curvature = dot(step, dual[GRADIENT]), dot(step[:factors], step)
    if not first_slope > 1e-26:
        return False
    length, blocked, stop = 1.0, -1, 0.0
    for c in range(factors, len(prices)):
        crossing = prices[c] * step[c] < 0.0 and ranges[c - factors, 0] < ranges[c - factors, 1]
        edge = 0.0 if crossing else math.copysign(dual[CEILING, c], step[c])
        if step[c] != 0.0 and (edge - prices[c]) / step[c] < length:
            length, blocked, stop = (edge - prices[c]) / step[c], c, edge
    gross = prices[factors + GROSS], step[factors + GROSS]
    offset = first_slope
    for i in range(terms.shape[1]):
        offset -= terms[PRICE_STEP, i] * terms[WEIGHT, i] + gross[1] * abs(terms[WEIGHT, i])
    low, high = 0.0, length
    for attempt in range(100):
        slope, curvature = _respond(terms, barrier, gross[0], gross[1], length)
        slope += offset - length * own_curvature
        if slope >= -1e-6 * first_slope and (attempt == 0 or slope <= 0.1 * first_slope):
            break
        blocked = -1
        low, high = (length, high) if slope > 0.0 else (low, length)
        length += slope / (curvature + own_curvature)
        if not low < length < high:
            length = 0.5 * (low + high) if low > 0.0 else 0.1 * high
        if high - low < 1e-9 * high:
            break
    add_multiple(prices, length, step)
    if blocked >= 0:
        prices[blocked] = stop
    return length > 1e-30
