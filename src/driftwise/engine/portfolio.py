"""One portfolio's way through one period: order, fill, and only then the prices. Mixtures run it for each member."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.engine.costs import Charges, Costs
from driftwise.engine.ledger import (
    NO_CHARGES,
    Ledger,
    count_unpriced,
    delist,
    empty_ledger,
    holding_charges,
    paid,
    revalue,
    trade,
    update_rates,
)
from driftwise.engine.limits import Limits, keep_limits, limits_of
from driftwise.engine.orders import (
    Queue,
    apply_order,
    empty_queue,
    make_feasible,
    place,
    stays_due,
    worth_trading,
)
from driftwise.engine.rules import Rules
from driftwise.numerics.jit import pasted


class Terms(NamedTuple):
    """The rules, as arrays over the listed assets."""

    costs: Costs
    limits: Limits
    band: float
    delist_after: int
    at_open: bool


def terms_of(rules: Rules, assets: Sequence[str]) -> Terms:
    costs, limits = rules.costs_of(assets), limits_of(rules, assets)
    return Terms(costs, limits, rules.band, rules.delist_after, rules.fill == "open")


class Bar(NamedTuple):
    """One period of the market, by listed asset."""

    moves: Floats  # NaN where there is no price
    to_open: Floats  # the open over the last price, where orders fill at the open. NaN where there is none
    illiquidity: Floats  # as known at the close before
    latest_illiquidity: Floats  # at this close, once the period is over
    due: bool  # whether weights were chosen at the close before
    years: float


class Portfolio(NamedTuple):
    ledger: Ledger
    queue: Queue
    expected: Floats  # the holdings once the queue has filled
    sold: Floats  # at the latest delisting
    order: Floats  # this and the rest are room to work in
    scratch: Floats
    tradable: Bools


def empty_portfolio(assets: int, lag: int, from_holdings: bool, as_given: bool) -> Portfolio:
    expected, order, scratch = (np.zeros(assets) for _ in range(3))
    queue, sold = empty_queue(lag, assets, from_holdings, as_given), np.full(assets, np.nan)
    return Portfolio(empty_ledger(assets), queue, expected, sold, order, scratch, np.zeros(assets, np.bool_))


class Fill(NamedTuple):
    valid: bool  # whether the weights were a portfolio
    overnight: float  # the growth of wealth before the trade
    turnover: float
    charges: Charges


@pasted
def expect_holdings(portfolio: Portfolio, terms: Terms, expected: Floats) -> None:
    """What will be held once the orders placed before the latest close have filled, if prices stand still."""
    queue, clock, rows = portfolio.queue, portfolio.ledger.clock[0], len(portfolio.queue.placed)
    for i in range(len(expected)):
        expected[i] = portfolio.ledger.holdings[i]
    for later in range(clock + 1, clock + rows):
        if queue.placed[later % rows]:
            apply_order(queue, later % rows, expected, expected)
            if (
                queue.from_holdings and terms.limits.binding
            ):  # else each order would undo what a limit will cut
                keep_limits(terms.limits, expected, portfolio.tradable, terms.costs.cash)


@pasted
def open_period(portfolio: Portfolio, terms: Terms, bar: Bar, weights: Floats) -> Fill:
    """Order `weights`, and fill the order whose turn it is. Of the period's prices it reads only the opens."""
    ledger, queue, _, _, order, scratch, tradable = portfolio
    holdings, costs, limits, rows = ledger.holdings, terms.costs, terms.limits, len(queue.placed)
    newest = ledger.clock[0] % rows if rows > 1 else 0
    oldest = newest + 1 if newest + 1 < rows else 0
    if not place(queue, newest, weights, limits.short, bar.due):
        return Fill(False, 1.0, 0.0, NO_CHARGES)
    if queue.from_holdings:
        expect_holdings(portfolio, terms, queue.bases[newest])

    overnight = 1.0
    for i in range(len(tradable)):
        tradable[i] = ledger.unpriced[i] == 0
    if terms.at_open:
        for i in range(len(tradable)):
            tradable[i] = bar.to_open[i] > 0.0
        overnight = revalue(holdings, bar.to_open, 0.0)
    if costs.impact_scale > 0.0:
        for i in range(len(tradable)):
            queue.illiquidity[newest, i] = bar.illiquidity[i]
            tradable[i] &= queue.illiquidity[oldest, i] < math.inf
        update_rates(costs, queue.illiquidity[oldest], ledger.log_wealth[0] + math.log(overnight))

    apply_order(queue, oldest, holdings, order)
    due = stays_due(queue, queue.placed[oldest], order, holdings, tradable) | queue.placed[oldest]
    if due and overnight > 0.0 and ledger.log_wealth[0] > -math.inf:
        free = make_feasible(limits, costs.cash, queue.as_given, order, holdings, tradable)
        if free > 0.0 and worth_trading(limits, costs.cash, terms.band, order, holdings, tradable):
            for i in range(len(tradable)):
                position = holdings[i]
                scratch[i] = position if tradable[i] else 0.0
            turnover, charges = trade(costs, holdings, tradable, scratch, order, free)
            return Fill(True, overnight, turnover, charges)
    return Fill(True, overnight, 0.0, NO_CHARGES)


@pasted
def close_period(portfolio: Portfolio, terms: Terms, bar: Bar, fill: Fill) -> tuple[float, Charges, bool]:
    """Apply the period's prices. Returns its log growth, what holding cost, and whether an asset has left."""
    ledger, holdings = portfolio.ledger, portfolio.ledger.holdings
    charges = holding_charges(terms.costs, holdings, bar.years)
    for i in range(len(holdings) if terms.at_open else 0):
        portfolio.scratch[i] = bar.moves[i] / bar.to_open[i] if bar.to_open[i] > 0.0 else bar.moves[i]
    growth, left = revalue(holdings, portfolio.scratch if terms.at_open else bar.moves, paid(charges)), False
    if count_unpriced(ledger.unpriced, bar.moves):
        survives, left = delist(
            terms.costs, holdings, ledger.unpriced, bar.moves, terms.delist_after, portfolio.sold
        )
        growth *= survives
    log_growth = math.log(growth * fill.overnight * max(1.0 - paid(fill.charges), 0.0))
    ledger.log_wealth[0] += log_growth
    ledger.clock[0] += 1
    expect_holdings(portfolio, terms, portfolio.expected)
    return log_growth, charges, left
