"""Starting an account, and taking a file into it."""

import logging
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.live.book import Book, Head
from driftwise.live.decision import Decision
from driftwise.live.matching import match
from driftwise.live.rows import Rows, is_dated, label
from driftwise.live.settings import describe
from driftwise.live.splicing import splice
from driftwise.live.store import FIRST, Store
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market

logger = logging.getLogger("driftwise")

RESCALED = 0.05  # beyond rounding and an ordinary dividend


def start(
    store: Store, strategy: Strategy, market: Market, rules: Rules, warmup: int, reading: dict[str, Any]
) -> None:
    rows = Rows.of(market)
    head = Head(
        describe(strategy),
        strategy.spec,
        asdict(rules),
        reading,
        is_dated(market),
        first=int(rows.keys[0]),
        first_trade=int(rows.keys[warmup]),
        settled=int(rows.keys[-2]),
        last=int(rows.keys[-1]),
        assets=list(market.assets),
    )
    book = Book(store, head, strategy)
    book.rewrite(rows, same=0, replaced=0)
    book.catch_up()
    book.note("init", head.weights, source=market.name, new_periods=head.closes - 1)


def update(book: Book, market: Market, reading: dict[str, Any], correct: bool, replay: bool) -> Decision:
    head = book.head
    before = replace(head, assets=list(head.assets))
    read = match(book, market, revising=correct or replay)
    if not len(read.keys):  # all of it is older than the account
        return Decision.of(before)
    keep = FIRST if replay else head.settled if correct else head.last
    priced = market.quoted_prices is not None
    rows, stored, same, changes = splice(book, read, keep, priced, market.name)

    edited = not same == stored == len(rows.keys)
    if edited:
        book.rewrite(rows, same, stored)
    else:
        head.assets = before.assets
    new_periods = max(head.closes - before.closes, 0) if head.last > before.last else 0
    if (edited or replay) and (book.catch_up(afresh=replay) or edited):
        head.reading = reading
        if new_periods:
            head.settled = int(rows.keys[-new_periods - 1])
        action = "replay" if replay else "correct" if correct and same < stored else "update"
        changed = 0 if changes is None else len(changes)
        book.note(action, head.weights, source=market.name, new_periods=new_periods, changes=changed)
    if priced and (split := _rescaled(head, read)):
        head.prices |= split
        book.note("prices", head.weights, source=market.name)

    news: dict[str, Any] = {
        "new_periods": new_periods,
        "joined": [asset for asset in head.weights if asset not in before.weights],
        "left": [asset for asset in before.weights if asset not in head.weights],
    }
    if new_periods:
        _warn_of_absences(head, read, market.name)
    if changes is not None:
        news["changes"] = changes
        _warn_of_changes(head, changes[~changes["applied"]], market.name)
    return Decision.of(head, **news)


def _rescaled(head: Head, read: Rows) -> dict[str, float]:
    """Last closes that the file puts on another scale, as on the morning of a split. Orders need the new one."""
    if read.keys[-1] != head.last:
        return {}
    return {
        asset: price
        for asset, price in zip(head.assets, read.prices[-1].tolist(), strict=False)
        if price > 0 and abs(head.prices.get(asset, price) / price - 1) > RESCALED
    }


def _warn_of_absences(head: Head, read: Rows, name: str) -> None:
    silent = pd.isna(read.moves[-1]).tolist()
    halted = [asset for asset, out in zip(head.assets, silent, strict=True) if out and asset in head.weights]
    if halted:
        logger.warning(
            "%s has no last price for %s. An asset without one is not traded, and is sold after %d such closes.",
            name,
            ", ".join(halted[:10]) + (f" and {len(halted) - 10} more" if len(halted) > 10 else ""),
            head.rules["delist_after"],
        )


def _warn_of_changes(head: Head, ignored: pd.DataFrame, name: str) -> None:
    if ignored.empty:
        return
    worst = ignored.iloc[int((ignored["new"].fillna(0) - ignored["old"].fillna(0)).abs().argmax())]
    old, new = ("no price" if pd.isna(worst[key]) else f"{worst[key]:+.3%}" for key in ("old", "new"))
    recent = ignored["close"].min() > label(head.settled, head.dated)
    logger.warning(
        "%s has changed %d past return(s). The largest change is that of %s at %s, from %s to %s. "
        "The account keeps what it saw. To take the file's instead, update again with %s.",
        name,
        len(ignored),
        worst["asset"],
        date_text(worst["close"]),
        old,
        new,
        "--correct (correct=True), or --replay" if recent else "--replay (replay=True)",
    )
