"""From target weights to numbers of shares."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.engine.costs import Costs
from driftwise.engine.ledger import settle, trade_charges

FRACTIONS = 10**6  # of a share, in a fractional order
ROUNDING = 1e-12  # relative. 3 shares at 0.1 must not cost more than 0.3


class Trade(NamedTuple):
    position: int
    shares: float  # negative for a sale
    fee: float  # every cost of trading
    cash: float  # after it


def size_orders(
    shares: Floats,
    prices: Floats,
    weights: Floats,
    tradable: Bools,
    costs: Costs,
    cash: float,
    lots: int,
    min_order: float,
) -> list[Trade]:
    """Sales, then purchases, each largest first, in `lots` to a share.

    What `weights` leave of 1 stays in cash, and only what they exceed it by is borrowed.
    """
    values = shares * prices
    wealth = cash + float(values.sum())
    if wealth <= 0 or not tradable.any():
        return []
    held = values / wealth
    movable, aim = np.where(tradable, held, 0.0), np.where(tradable, weights, 0.0)
    kept = wealth * settle(costs, held, weights, 1.0)[0]
    lot_prices = prices / lots
    wanted = (kept * aim - movable * wealth) / lot_prices
    rates = _rates(costs, movable, wanted * lot_prices / wealth)
    least = np.maximum(np.ceil(min_order / lot_prices * (1 - ROUNDING)), 1)
    reserve = kept * (1 - float(weights.sum()))
    floor = reserve if reserve < -1e-9 * wealth else 0.0

    # Sales and the covering of short positions round to the nearest, and never pass zero by it.
    whole_lots = np.floor(np.abs(shares) * lots * (1 + ROUNDING))
    reducing = (wanted < 0) | ((wanted > 0) & (shares < 0) & (weights <= 0))
    most = np.where((weights < 0) & (wanted < 0), np.inf, whole_lots)
    fixed = np.where(reducing, np.minimum(np.round(np.abs(wanted)), most), 0.0)
    fixed[fixed < least] = 0
    fixed *= np.sign(wanted)
    proceeds = lot_prices * (1 - rates)
    short_of = floor - cash + float(fixed @ lot_prices + np.abs(fixed) @ (lot_prices * rates))
    for at in np.argsort(
        (wanted - fixed) * lot_prices, kind="stable"
    ).tolist():  # rounding leaves no overdraft
        if short_of > ROUNDING * wealth and tradable[at] and shares[at] > 0 and whole_lots[at] >= least[at]:
            sold = min(max(math.ceil(short_of / proceeds[at]) - fixed[at], least[at]), whole_lots[at])
            short_of -= (sold + fixed[at]) * proceeds[at]
            fixed[at] = -sold
    counts = fixed / lots
    if lots > 1:  # a position that is closed leaves no dust
        counts = np.where(tradable & (weights == 0) & (np.abs(values) >= min_order), -shares, counts)

    trades: list[Trade] = []

    def add(at: int, count: float) -> float:
        fee = abs(count) * float(prices[at] * rates[at])
        left = cash - count * float(prices[at]) - fee
        trades.append(Trade(at, count, fee, 0.0 if -2 * ROUNDING * wealth < left < 0 else left))
        return trades[-1].cash

    for at in [*_largest_first(-counts * prices), *_largest_first(counts * prices)]:
        cash = add(at, float(counts[at]))
    outlays = lot_prices * (1 + rates)
    budget = max(cash - reserve, 0) + abs(cash) * ROUNDING
    bought = _buy(
        np.where(~reducing & (fixed == 0) & (np.round(wanted) >= least), wanted, 0), outlays, least, budget
    )
    for at in _largest_first(bought * lot_prices):
        count = min(float(bought[at]), math.floor((cash - floor) * (1 + ROUNDING) / outlays[at]))
        if count >= least[at]:
            cash = add(at, count / lots)
    return trades


def _rates(costs: Costs, held: Floats, changes: Floats) -> Floats:
    """What each trade is charged for a unit of its value, by the engine's own formula."""
    rates, target = costs.fees.copy(), held.copy()
    for at in np.flatnonzero(np.abs(changes) > 1e-9).tolist():
        target[at] += changes[at]
        rates[at] = float(
            f"{sum(trade_charges(costs, held, target, 1.0)[0]) / abs(target[at] - held[at]):.12g}"
        )
        target[at] = held[at]
    return rates


def _buy(wanted: Floats, costs: Floats, least: Floats, budget: float) -> Floats:
    """Lots rounded down, after sharing out any shortfall. What is left goes to those furthest below target."""
    needed = float(wanted @ costs)
    bought = np.floor(wanted * (budget / needed if needed > budget else 1.0))
    bought[bought < least] = 0
    budget -= float(bought @ costs)
    for position in _largest_first((wanted - bought) * costs):
        count = min(round(wanted[position]), bought[position] + max(budget, 0) // costs[position])
        if count >= least[position]:
            budget -= (count - bought[position]) * costs[position]
            bought[position] = count
    return bought


def _largest_first(values: Floats) -> list[int]:
    return [position for position in np.argsort(-values, kind="stable").tolist() if values[position] > 0]
