"""An order list: the holdings pass the gate, get a target, and are sized in shares."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.engine.rules import CASH
from driftwise.engine.trader import Trader
from driftwise.errors import DataError, InputError
from driftwise.live import gate
from driftwise.live.book import Book
from driftwise.live.head import Head, OrderList
from driftwise.live.holdings import Holdings, Vocabulary, read_holdings, read_prices
from driftwise.live.options import ExportOptions, OrderOptions
from driftwise.live.positions import record_holdings, worth
from driftwise.live.results import Orders, by_asset
from driftwise.live.rows import label
from driftwise.live.sizing import FRACTIONS, Trade, size_orders
from driftwise.live.targeting import Standing, Target, choose, lead, next_trade
from driftwise.markets.calendar import date_text

logger = logging.getLogger("driftwise")

COLUMNS = ["asset", "side", "shares", "price", "value", "fee", "cash", "present", "target", "date"]
UNFILLED = 0.05  # the share of a list's value that may be left when it counts as done


def vocabulary(head: Head, options: ExportOptions) -> Vocabulary:
    """What the account has been told of the user's files. Newly named columns join it."""
    head.columns |= options.named_columns
    return Vocabulary(head.aliases, head.roles, head.columns)


def plan(book: Book, holdings: Any, options: OrderOptions) -> Orders:
    head, rules, positions = book.head, book.rules, book.head.positions
    gate.hold(book, (question for question in head.questions if question.about_download))
    gate.check_date(book, options.as_of)
    trader = book.saved_trader()
    if trader is None:
        trader = book.catch_up()
        book.save()
    quotes, given = _take_in(book, holdings, options)

    shares = {
        asset: count for asset, count in positions.shares.items() if asset in head.weights or asset in given
    }
    for asset in positions.shares.keys() - shares.keys():
        logger.warning("%s is not listed, so it is left out. To sell it, give its price.", asset)
    _require_prices(head, shares, quotes, given)
    wealth = worth(shares, positions.cash, quotes)
    if not 0 < wealth < np.inf:
        raise InputError("There is nothing to invest. Give holdings or cash, or record a deposit.")
    present = {asset: count * quotes[asset] / wealth for asset, count in shares.items()}
    present |= {CASH: positions.cash / wealth} if rules.cash else {}

    user = _standing(head, _over(trader.assets, present), wealth)
    target = choose(book, trader, user, options.now)
    weights = dict(zip(trader.assets, target.weights.tolist(), strict=True))

    assets = [asset for asset in head.assets if asset in shares or weights.get(asset)]
    _require_prices(head, assets, quotes, given)
    trades = _size(book, trader, target, assets, quotes, options)
    close, orders, rows = label(head.last, head.dated), [], []
    for at, count, fee, cash in trades:
        asset, price = assets[at], quotes[assets[at]]
        orders.append({"asset": asset, "shares": count, "price": price, "fee": fee})
        money, parts = (
            (price, abs(count) * price, fee, cash),
            (present.get(asset, 0.0), weights.get(asset, 0.0)),
        )
        rows.append((asset, "buy" if count > 0 else "sell", abs(count), *money, *parts, date_text(close)))
    if orders or not user.filled:
        _remember(head, trader.clock, target, orders)
    positions.cause, head.questions = "", []
    book.note("orders", weights, orders=[dict(zip(COLUMNS, row, strict=True)) for row in rows])
    return Orders(
        close,
        "at the next open" if rules.fill == "open" else "at the next close" if lead(rules) else "now",
        f"{target.due or 'A delisted asset is sold'}."
        if orders
        else _why_none(book, trader, target, user, options),
        wealth,
        by_asset(head, present),
        by_asset(head, weights),
        pd.DataFrame(rows, columns=COLUMNS).astype({"shares": float if options.fractional else int}),
        trades[-1].cash if trades else positions.cash,
    )


def _standing(head: Head, held: Floats, wealth: float) -> Standing:
    """A trade is done once the holdings show it. Until then, so is the cause of one out of turn."""
    positions, listed = head.positions, head.positions.listed
    if not listed:
        return Standing(held, wealth, positions.cause, followed=False, filled=False)
    followed = _is_filled(listed, positions.shares)
    if followed and listed.whole:
        positions.done = max(positions.done, listed.clock)
    cause = positions.cause or (listed.cause if listed.orders and not followed else "")
    return Standing(
        held, wealth, cause, followed, followed and bool(listed.orders) and listed.close == head.last
    )


def _remember(head: Head, clock: int, target: Target, orders: list[dict[str, Any]]) -> None:
    positions, whole = head.positions, not target.due or bool(target.tradable.all())
    goal = dict(positions.shares)
    for order in orders:
        goal[order["asset"]] = goal.get(order["asset"], 0.0) + order["shares"]
    positions.listed = OrderList(head.last, clock, orders, goal, target.cause, whole)
    if whole and not orders:
        positions.done = clock


def _take_in(book: Book, holdings: Any, options: OrderOptions) -> tuple[dict[str, float], dict[str, float]]:
    """Bring the positions up to date, through the gate. Returns the prices to trade at, and those that were given."""
    head, positions, listed = book.head, book.head.positions, book.head.positions.listed
    words = vocabulary(head, options)
    given = {} if options.prices is None else read_prices(options.prices, head.assets, options.decimal, words)
    stated: Holdings | None = None
    if holdings is not None or (options.cash is not None and not positions.from_fills):
        if holdings is None and positions.shares:
            raise DataError(
                "The orders are held: cash alone does not say whether you still own the recorded shares. "
                "Give your holdings too, with only a CASH row if there are none, or record new money with "
                "`driftwise live deposit`."
            )
        stated = read_holdings(holdings, options.cash, head.assets, options.decimal, words)
    elif listed and listed.orders and not listed.reported and listed.close < head.last:
        raise DataError(
            f"The orders are held: nothing says whether those of {book.text(listed.close)} were filled. Give your "
            "holdings, or record the fills with `driftwise live fill` (--none if there were none)."
        )
    questions = list(gate.doubt_prices(head, given, stated.prices if stated else {}))
    if stated:
        questions += [
            *gate.doubt_holdings(stated.unknown),
            *gate.doubt_shares(head, stated.shares, stated.cash),
        ]
        questions += gate.doubt_counts(head, stated.shares, stated.cash, head.prices)
        questions += gate.doubt_absences(head, stated.shares, stated.cash)
    gate.hold(book, questions)

    quotes = head.prices | given
    positions.priced = not gate.is_index(head, given) if given else positions.priced
    if stated:
        if short := [asset for asset, count in stated.shares.items() if count < 0 and not book.rules.short]:
            raise InputError(
                f"The holding of {short[0]} must be 0 or more, since the account was made without short."
            )
        record_holdings(
            book, {asset: count for asset, count in stated.shares.items() if count}, stated.cash, quotes
        )
    elif options.cash is not None:
        record_holdings(book, positions.shares, options.cash, quotes)
    return quotes, given


def _require_prices(head: Head, assets: Any, quotes: Mapping[str, float], given: Mapping[str, float]) -> None:
    """Vendors adjust backwards, so a last close is a real price. That of an index is not."""
    if unpriced := [asset for asset in assets if asset not in quotes]:
        raise InputError(
            f"The account's data has returns and no prices. Give the price of {unpriced[0]} in prices."
        )
    if not head.positions.priced and (unpriced := [asset for asset in assets if asset not in given]):
        ratios = [given[each] / head.prices[each] for each in given if head.prices.get(each)]
        distance = f"are about {np.median(ratios):.3g} times" if ratios else "were far from"
        raise InputError(
            f"Your prices {distance} the data's last closes, so those cannot stand in for real prices. "
            f"Correct yours, or give a price for {', '.join(unpriced[:10])} too."
        )


def _is_filled(listed: OrderList, shares: Mapping[str, float]) -> bool:
    orders = {order["asset"]: order for order in listed.orders}
    misses = {
        asset: abs(listed.goal.get(asset, 0.0) - shares.get(asset, 0.0)) for asset in {*listed.goal, *shares}
    }
    if any(
        miss > UNFILLED * abs(listed.goal.get(asset, 0.0))
        for asset, miss in misses.items()
        if asset not in orders
    ):
        return False
    left = sum(misses.get(asset, 0.0) * order["price"] for asset, order in orders.items())
    return bool(left <= UNFILLED * sum(abs(order["shares"]) * order["price"] for order in orders.values()))


def _size(
    book: Book,
    trader: Trader,
    target: Target,
    assets: list[str],
    quotes: Mapping[str, float],
    options: OrderOptions,
) -> list[Trade]:
    """An asset that the model no longer lists is sold, due or not."""

    def by_name(values: Any) -> dict[str, Any]:
        return dict(zip(trader.assets, values, strict=True))

    positions, costs, tradable = (
        book.head.positions,
        book.rules.costs_of(assets),
        by_name(target.tradable & bool(target.due)),
    )
    costs.impact[:] = _over(assets, by_name(target.costs.impact))
    return size_orders(
        _over(assets, positions.shares),
        _over(assets, quotes),
        _over(assets, by_name(target.weights)),
        np.array([tradable.get(asset, True) for asset in assets], bool),
        costs,
        positions.cash,
        FRACTIONS if options.fractional else 1,
        options.min_order,
    )


def _why_none(book: Book, trader: Trader, target: Target, user: Standing, options: OrderOptions) -> str:
    if not target.due:
        why = "The orders of this close have been filled" if user.filled else "No trade is due"
    else:
        margins = [f"the band of {book.rules.band:.3g}"] if book.rules.band and not target.cause else []
        margins.append(f"the least order, {options.min_order:,.10g}," if options.min_order else "a share")
        why = f"Every asset that can be traded is within {' or '.join(margins)} of its target"
    return f"{why}. The next trade falls due {next_trade(book, trader)}."


def _over(assets: Sequence[str], amounts: Mapping[str, float]) -> Floats:
    return np.array([amounts.get(asset, 0.0) for asset in assets])
