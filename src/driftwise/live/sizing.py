"""From target weights to numbers of shares."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.costs import Costs
from driftwise.engine.ledger import settle

FRACTIONS = 10**6  # of a share, in a fractional order
ROUNDING = 1e-12  # relative. 3 shares at 0.1 must not cost more than 0.3


class Trade(NamedTuple):
    position: int
    shares: float  # negative for a sale
    cash: float  # after it


def size_orders(
    shares: Floats, prices: Floats, weights: Floats, rates: Costs, cash: float, lots: int, min_order: float
) -> list[Trade]:
    """Sells, then buys, each largest first, in `lots` to a share. What `weights` leave of 1 stays in cash."""
    values = shares * prices
    wealth = cash + float(values.sum())
    if wealth == 0:
        return []
    kept, fees = wealth * settle(rates, values / wealth, weights, 1.0)[0], rates.fees
    lot_prices = prices / lots
    wanted = (kept * weights - values) / lot_prices
    least = np.maximum(np.ceil(min_order / lot_prices * (1 - ROUNDING)), 1)

    sold = np.minimum(np.round(np.maximum(-wanted, 0)), np.floor(shares * lots * (1 + ROUNDING))) / lots
    if lots > 1:  # a position that is closed leaves no dust
        sold = np.where(weights == 0, shares, np.minimum(sold, shares))
    sold[sold * prices < min_order * (1 - ROUNDING)] = 0
    trades = []
    for position in _largest_first(sold * prices):
        cash += float(sold[position] * prices[position] * (1 - fees[position]))
        trades.append(Trade(position, -float(sold[position]), cash))

    costs = lot_prices * (1 + fees)
    budget = max(cash - kept * max(1 - float(weights.sum()), 0), 0) + cash * ROUNDING
    bought = _buy(np.where(np.round(wanted) >= least, wanted, 0), costs, least, budget)
    for position in _largest_first(bought * lot_prices):
        cost = float(costs[position])
        count = min(float(bought[position]), math.floor(cash * (1 + ROUNDING) / cost))
        if count >= least[position]:
            cash = max(cash - count * cost, 0.0)
            trades.append(Trade(position, count / lots, cash))
    return trades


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
