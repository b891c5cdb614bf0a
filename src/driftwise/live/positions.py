"""Following the user's money: through fills, deposits, splits, and each statement of holdings."""

import hashlib
import itertools
import json
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.errors import InputError
from driftwise.live.book import Book
from driftwise.live.gate import FAR, INCOME, apart
from driftwise.live.head import Head, Positions, Rescaling

logger = logging.getLogger("driftwise")

SLIPPAGE = 0.03  # the share of the trades between two statements by which cash may change, beyond INCOME
DUST = 1e-9  # of a share


class Execution(NamedTuple):
    """An order as it was filled."""

    asset: str
    shares: float  # negative for a sale
    price: float
    fee: float
    date: str = ""


def worth(shares: Mapping[str, float], cash: float, prices: Mapping[str, float]) -> float:
    return cash + sum(count * prices.get(asset, math.nan) for asset, count in shares.items())


def revalue(book: Book, flow: float = 0.0) -> None:
    """Value the positions at the last close. The `flow` of money in or out, which they include, is no return."""
    head, positions = book.head, book.head.positions
    value = worth(positions.shares, positions.cash, head.prices) if positions.priced else math.nan
    if math.isnan(value):
        positions.value = 0.0
    elif value or positions.value:
        if positions.value > 0:
            positions.growth *= (value - flow) / positions.value
        positions.value = value
        book.file.delete("marks", head.last)
        book.file.put("marks", [(head.last, json.dumps([positions.growth, value]).encode())])


def record_split(head: Head, asset: str, ratio: float) -> None:
    positions, listed, earlier = head.positions, head.positions.listed, head.rescalings.pop(asset, None)
    for shares in (positions.shares, listed.goal if listed else {}):
        if asset in shares:
            shares[asset] *= ratio
    for order in listed.orders if listed else ():
        if order["asset"] == asset:
            order["shares"], order["price"] = order["shares"] * ratio, order["price"] / ratio
    unseen = earlier.factor if earlier and not earlier.shown else 1.0
    if apart(ratio * unseen, 1.0) > 1e-9:  # else the vendor has taken it back
        head.rescalings[asset] = Rescaling(ratio * unseen, split=True)


def record_money(book: Book, amount: float, income: bool) -> None:
    """Money in, or out if negative. `income` is a return, as dividends and charges are."""
    positions = book.head.positions
    value = worth(positions.shares, positions.cash, book.head.prices)
    if positions.priced and value + amount < 0:
        raise InputError(
            f"The recorded positions are worth {value:,.2f}, so {-amount:,.2f} cannot be withdrawn."
        )
    positions.cash += amount
    if not income:
        positions.owed = max(positions.owed - amount, 0.0)
        positions.cause = "Money has come in" if amount > 0 else "Money is to go out"
    revalue(book, 0.0 if income else amount)
    book.note("income" if income else "deposit" if amount > 0 else "withdrawal", amount=amount)


def record_fills(book: Book, fills: Sequence[Execution] | None, from_file: bool) -> list[Execution]:
    """None stands for the latest orders as listed. Returns those that are new."""
    head, positions, listed = book.head, book.head.positions, book.head.positions.listed
    if fills is None:
        if not listed:
            raise InputError("No orders have been listed, so give the fills themselves.")
        fills = [] if listed.reported else [Execution(**order) for order in listed.orders]
        fills = [_checked(head, fill) for fill in fills]
    else:
        fills = _unshown(
            book, [_checked(head, fill) for fill in (_unseen(book, fills) if from_file else fills)]
        )
    details = _trade_details(head, fills)
    for asset, shares, price, fee, _ in fills:
        positions.shares[asset] = positions.shares.get(asset, 0.0) + shares
        positions.cash -= shares * price + fee
    positions.shares = {asset: count for asset, count in positions.shares.items() if abs(count) > DUST}
    if short := [asset for asset, count in positions.shares.items() if count < 0 and not book.rules.short]:
        raise InputError(
            f"These fills sell more {short[0]} than is recorded. Give your holdings to `orders` first."
        )
    positions.from_fills = True
    if listed:
        listed.reported = True
    revalue(book)
    book.note("fill", **details)
    return fills


def record_holdings(
    book: Book, shares: Mapping[str, float], cash: float, prices: Mapping[str, float]
) -> None:
    """Take a statement as the truth. What trades do not explain of its cash was paid in or out, if it is large."""
    head, positions, listed = book.head, book.head.positions, book.head.positions.listed
    orders = {order["asset"]: order for order in listed.orders} if listed else {}
    ratios = model_prices(book, listed.close) if listed else {}
    fills = []
    for asset in dict.fromkeys([*shares, *positions.shares]):
        if abs(change := shares.get(asset, 0.0) - positions.shares.get(asset, 0.0)) > DUST:
            order = orders.get(asset)
            price = order["price"] * ratios.get(asset, 1.0) if order else prices.get(asset, 0.0)
            fills.append(
                Execution(
                    asset, change, price, order["fee"] * abs(change / order["shares"]) if order else 0.0
                )
            )
    surplus = cash - positions.cash + sum(fill.shares * fill.price + fill.fee for fill in fills)
    if positions.owed and abs(surplus - positions.owed) < abs(surplus):  # the withdrawal is yet to be made
        cash, surplus = cash - positions.owed, surplus - positions.owed
    else:
        positions.owed = 0.0
    if not fills and abs(surplus) < 0.005:
        if listed and listed.close < head.last:
            listed.reported = True
        return

    traded = sum(abs(fill.shares) * fill.price for fill in fills if fill.asset in orders)
    value = abs(sum(count * prices.get(asset, 0.0) for asset, count in shares.items()) + cash)
    known = bool(positions.shares or positions.cash)
    flow = surplus if not known or abs(surplus) > INCOME * value + SLIPPAGE * traded else 0.0
    if known and flow:
        positions.cause = "Money has come in" if flow > 0 else "Money has gone out"
        logger.info(
            "The holdings show %s, which counts as no return.",
            f"{'a deposit' if flow > 0 else 'a withdrawal'} of {abs(flow):,.2f}",
        )
    moved = {fill.asset: fill.shares for fill in fills} if known else {}
    slip = (flow - surplus) / traded if traded else 0.0
    fills = [
        fill._replace(price=fill.price * (1 + slip * math.copysign(1, fill.shares)))
        for fill in fills
        if fill.asset in orders
    ]
    details = _trade_details(head, fills)
    positions.shares, positions.cash = dict(shares), cash
    if listed:
        listed.reported = bool(fills) or listed.close < head.last
    revalue(book, flow)
    book.note("holdings", amount=flow, moved=moved, **details)


def model_prices(book: Book, close: int) -> dict[str, float]:
    """The prices at which the model fills the orders listed at `close`, over that close's, once they are known."""
    rules = book.rules
    if rules.fill == "close" and not rules.lag:
        return {}
    following = book.file.key_from("closes", close + 1)
    if following is None:
        return {}
    row = book.rows(following, following)
    ratios = row.moves[0] * (row.named["open"][0] / row.prices[0] if rules.fill == "open" else 1.0)
    return {asset: ratio for asset, ratio in zip(book.head.assets, ratios.tolist(), strict=True) if ratio > 0}


def _trade_details(head: Head, fills: Sequence[Execution]) -> dict[str, Any]:
    """What `performance` needs of a trade, for the journal."""
    positions = head.positions
    planned = _planned_prices(head.prices, positions)
    return {
        "fills": [fill._asdict() | {"listed": planned.get(fill.asset, fill.price)} for fill in fills],
        "listed_at": positions.listed.close if positions.listed else head.last,
        "value": positions.value,
    }


def _planned_prices(closes: Mapping[str, float], positions: Positions) -> dict[str, float]:
    return {
        **closes,
        **{each["asset"]: each["price"] for each in (positions.listed.orders if positions.listed else ())},
    }


def _checked(head: Head, fill: Execution) -> Execution:
    """In today's shares, if it was made before a split. A price that fits no known one is refused."""
    orders = head.positions.listed.orders if head.positions.listed else []
    known = [order["price"] for order in orders if order["asset"] == fill.asset]
    known += [head.prices[fill.asset]] if head.positions.priced and fill.asset in head.prices else []
    if not known:
        return fill
    rescaling = head.rescalings.get(fill.asset)
    factors = [1.0, rescaling.factor] if rescaling and rescaling.split else [1.0]
    distance, factor = min(
        (apart(fill.price / factor, price), factor) for factor in factors for price in known
    )
    if distance > FAR:
        raise InputError(
            f"{fill.asset} cannot have filled at {fill.price:.6g}: the account knows it at {known[-1]:.6g}. "
            "Correct the fill, or update the account first."
        )
    return fill._replace(shares=fill.shares * factor, price=fill.price / factor)


def _unseen(book: Book, fills: Sequence[Execution]) -> list[Execution]:
    """So that a file may be given twice, or grow from day to day."""
    unseen, counts = [], Counter[Execution]()
    for fill in fills:
        counts[fill] += 1
        key = int.from_bytes(hashlib.sha256(json.dumps([*fill, counts[fill]]).encode()).digest()[:7])
        if book.file.get("fills", key) is None:
            book.file.put("fills", [(key, b"")])
            unseen.append(fill)
    if len(unseen) < len(fills):
        logger.info("%d fill(s) were recorded before, and are skipped.", len(fills) - len(unseen))
    return unseen


def _unshown(book: Book, fills: Sequence[Execution]) -> list[Execution]:
    """Less an asset's first fills, if they add up to what the latest holdings have shown already."""
    listed, unshown = book.head.positions.listed, list(fills)
    ordered = (
        {each["asset"]: each["shares"] for each in listed.orders} if listed and not listed.reported else {}
    )
    since_fills = itertools.takewhile(
        lambda entry: entry["action"] != "fill", reversed(book.entries() if fills else [])
    )
    statements = [entry["moved"] for entry in since_fills if "moved" in entry]
    for asset in {fill.asset for fill in fills}:
        own = [fill for fill in fills if fill.asset == asset]
        totals = np.cumsum([fill.shares for fill in own])
        shown = np.cumsum([moved[asset] for moved in statements if asset in moved])
        matches = np.flatnonzero((np.abs(totals[:, None] - shown) < DUST).any(axis=1))
        if len(matches) and abs(totals[-1] - ordered.get(asset, math.inf)) > DUST:
            for fill in own[: matches[-1] + 1]:
                unshown.remove(fill)
    if len(unshown) < len(fills):
        logger.info(
            "%d fill(s) are in the holdings that you gave, and are skipped.", len(fills) - len(unshown)
        )
    return unshown
