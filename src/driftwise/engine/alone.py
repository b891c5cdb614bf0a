"""One strategy's own portfolio, which a wrapper keeps for each strategy inside it as if that traded alone."""

from collections.abc import Sequence

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.ledger import update_rates
from driftwise.engine.orders import any_short, copy_weights, is_no_order
from driftwise.engine.portfolio import Bar, Portfolio, Terms, close_period, empty_portfolio, open_period
from driftwise.engine.states import carry_over
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise


@kernel
def trade_alone(portfolio: Portfolio, terms: Terms, bar: Bar, weights: Floats) -> float:
    """Take its portfolio through the period, as the engine would. Returns its log wealth."""
    close_period(portfolio, terms, bar, open_period(portfolio, terms, bar, weights))
    update_rates(terms.costs, bar.latest_illiquidity, portfolio.ledger.log_wealth[0])
    return float(portfolio.ledger.log_wealth[0])


@kernel
def note_order(weights: Floats, short: bool, alone: Portfolio, wanted: Floats) -> int:
    """1 for an order, 0 for none, or -1 for weights that are no portfolio. With no order, what is held is wanted."""
    queue, clock, expected = alone.queue, alone.ledger.clock[0], alone.expected
    if not (queue.as_given and is_no_order(weights)):
        if not copy_weights(weights, short, wanted):
            return -1
        if queue.as_given or any_short(wanted) or normalise(wanted) > 0.0:
            return 1
    waiting = queue.as_given and queue.unplaced[0]  # for a close that is due
    copy_weights(queue.targets[(clock - 1) % len(queue.placed)] if waiting else expected, True, wanted)
    return 0


def resized(portfolio: Portfolio, old: Sequence[str], new: Sequence[str]) -> Portfolio:
    queue = portfolio.queue
    fresh = empty_portfolio(len(new), len(queue.placed) - 1, queue.from_holdings, queue.as_given)
    fresh.queue.illiquidity[:] = np.inf  # no order chosen before an asset listed can trade it
    carried: Portfolio = carry_over(portfolio, fresh, old, new)
    return carried
