"""Orders: the last decision is made again from the actual holdings, and then sized."""

import logging
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.engine.orders import expect_holdings
from driftwise.engine.rules import CASH
from driftwise.engine.strategy import Period, Strategy, show
from driftwise.engine.trader import Trader
from driftwise.errors import InputError
from driftwise.live.book import Book
from driftwise.live.decision import Orders, by_asset
from driftwise.live.holdings import read_holdings
from driftwise.live.rows import label
from driftwise.live.sizing import FRACTIONS, size_orders
from driftwise.parameters import Parameter

logger = logging.getLogger("driftwise")

_MONEY = Parameter(0.0, low=0, kind=float)
FAR = 1.25  # a ratio of prices that one night does not explain
COLUMNS = ["asset", "side", "shares", "price", "value", "fee", "cash"]


def plan(
    book: Book,
    holdings: Any,
    cash: float | None,
    prices: Any,
    fractional: bool,
    min_order: float,
    decimal: Any,
) -> Orders:
    head, rules = book.head, book.rules
    min_order = _MONEY.checked(min_order, "min_order")
    cash = None if cash is None else _MONEY.checked(cash, "cash")
    shares, given, cash = read_holdings(holdings, cash, prices, head.assets, decimal)
    held = {asset: count for asset, count in shares.items() if count}
    for asset in [each for each in held if each not in head.weights and each not in given]:
        logger.warning("%s is not listed, so it is left out. To sell it, give its price.", asset)
        del held[asset]
    quotes = head.prices | given
    values = {asset: count * _price(quotes, asset) for asset, count in held.items()}
    wealth = cash + sum(values.values())
    if not 0 < wealth < np.inf:
        raise InputError("There is nothing to invest. Give holdings, or cash.")

    weights = head.weights  # a first purchase is of the account's portfolio, whatever the calendar
    if not values.keys().isdisjoint(weights):
        portions = {asset: value / wealth for asset, value in values.items()}
        weights = _decide(book, portions | ({CASH: cash / wealth} if rules.cash else {}))

    moves = book.row(head.last).moves[0]
    halted = {
        asset for asset, move in zip(head.assets, moves, strict=True) if asset in weights and not move > 0
    }
    traded = [each for each in head.assets if each not in halted and (each in held or weights.get(each))]
    free = wealth - sum(values.get(asset, 0.0) for asset in halted)
    _check_closes(book, [asset for asset in traded if asset not in given], given)
    costs = rules.costs_of(traded)
    fees = costs.fees
    trades = size_orders(
        _over(traded, held),
        np.array([_price(quotes, asset) for asset in traded]),
        _over(traded, weights) * (wealth / free if free > 0 else 0.0),
        costs,
        cash,
        FRACTIONS if fractional else 1,
        min_order,
    )

    rows = []
    for position, count, left in trades:
        asset, value = traded[position], abs(count) * quotes[traded[position]]
        side = "buy" if count > 0 else "sell"
        rows.append((asset, side, abs(count), quotes[asset], value, value * float(fees[position]), left))
    book.note("orders", weights, orders=[dict(zip(COLUMNS, row, strict=True)) for row in rows])
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"shares": float if fractional else int})
    return Orders(
        label(head.last, head.dated), by_asset(head, weights), table, trades[-1].cash if trades else cash
    )


def _check_closes(book: Book, unpriced: list[str], given: Mapping[str, float]) -> None:
    """Vendors adjust backwards, so the last close is a real price. That of an index or an old file is not."""
    head = book.head
    ratios = {
        each: given[each] / head.prices[each]
        for each in head.weights
        if head.prices.get(each) and each in given
    }
    far = [asset for asset, ratio in ratios.items() if not 1 / FAR < ratio < FAR]
    typical = np.median(list(ratios.values())) if ratios else 1.0
    if unpriced and not 1 / FAR < typical < FAR:
        raise InputError(
            f"Your prices are about {typical:.3g} times the data's last closes, so those cannot stand "
            f"in for real prices. Correct yours, or give a price for {', '.join(unpriced[:10])} too."
        )
    if 2 * len(far) <= len(ratios):  # else the data is an index, and says nothing of any price
        for asset in far:
            logger.warning(
                "Check your price of %s: it is %g, but the last close is %g.",
                asset,
                given[asset],
                head.prices[asset],
            )
    if unpriced and head.prices:
        logger.info("%d price(s) are the data's closes of %s.", len(unpriced), book.text(head.last))


def _price(quotes: Mapping[str, float], asset: str) -> float:
    if asset not in quotes:
        raise InputError(
            f"The account's data has returns and no prices. Give the price of {asset} in prices."
        )
    return quotes[asset]


def _over(assets: Any, amounts: Mapping[str, float]) -> Floats:
    return np.array([amounts.get(asset, 0.0) for asset in assets])


def _decide(book: Book, portions: Mapping[str, float]) -> dict[str, float]:
    """The weights at the last close, had the account held these shares of wealth there."""
    trader, ending, _ = book.before_last_close()
    strategy = trader.strategy
    trader.strategy = cast(Strategy, _Informed(strategy, trader, portions))
    trader.advance(ending.market(book.head.assets, book.head.dated))
    trader.portfolio.ledger.holdings[:] = _over(trader.assets, portions)
    return dict(zip(trader.assets, trader.next_weights().tolist(), strict=True))


class _Informed:
    """Stands in for a strategy, and shows it the actual holdings in place of the backtest's."""

    def __init__(self, strategy: Strategy, trader: Trader, portions: Mapping[str, float]) -> None:
        self._strategy, self._trader, self._portions = strategy, trader, portions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._strategy, name)

    def step(self, state: Any, period: Period) -> None:
        actual = _over(self._trader.assets, self._portions)
        expect_holdings(self._trader.portfolio.queue, period.number, actual, period.holdings)
        show(self._strategy, self._trader.assets, state, period)
