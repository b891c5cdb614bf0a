"""Where a file stands against an account: which column is which asset, and which row is which close."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from driftwise.errors import DataError
from driftwise.live.book import Book
from driftwise.live.changes import NOISE, differ
from driftwise.live.rows import Rows, is_dated
from driftwise.markets.market import Market


def known_names(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each name as the account spells it, if they differ only in letter case and that is unambiguous."""
    absent, unknown = set(known) - set(names), set(names) - set(known)
    spelling = {name.casefold(): name for name in absent}
    counts = Counter(name.casefold() for name in absent), Counter(name.casefold() for name in unknown)
    renamed = {
        name: spelling[name.casefold()]
        for name in unknown
        if counts[0][name.casefold()] == counts[1][name.casefold()] == 1
    }
    return [renamed.get(name, name) for name in names]


def match(book: Book, market: Market, revising: bool) -> Rows:
    """The file in the account's columns and keys. Its new assets are added to the head."""
    head = book.head
    names, known = known_names(market.assets, head.assets), set(head.assets)
    if known.isdisjoint(names):
        raise DataError(
            f"{market.name} has none of the account's assets: it has {names[0]!r} where the account has "
            f"{head.assets[0]!r}. Assets are matched by name."
        )
    if is_dated(market) != head.dated:
        has, lacks = ("The account", market.name) if head.dated else (market.name, "the account")
        raise DataError(f"{has} has dates and {lacks} has none, so their rows cannot be matched.")
    head.assets += [name for name in names if name not in known]
    column_of = {asset: column for column, asset in enumerate(head.assets)}
    read = Rows.of(market)
    values = np.full((2, len(read.keys), len(head.assets)), np.nan)
    columns = [column_of[name] for name in names]
    values[0][:, columns], values[1][:, columns] = read.moves, read.prices
    rows = Rows(read.keys.copy(), *values)

    if not head.dated:
        rows.keys[:] += _first_close(book, rows, market.name)
    # A total loss needs no earlier price, so it counts even as an asset's only cell in the file.
    held = np.array([asset in head.weights for asset in head.assets])
    rows.moves[(rows.prices == 0) & (rows.keys[:, None] > head.last) & held] = 0
    # Returns do not date the close that they start from.
    made_up = head.dated and market.quoted_prices is None
    _check_overlap(book, rows.take(slice(made_up, None)), market.name, revising)
    if made_up:
        before = book.close_before(int(rows.keys[1]))
        rows.keys[0] = head.first - 1 if before is None else before
    return rows.take(rows.keys >= head.first)


def _check_overlap(book: Book, rows: Rows, name: str, revising: bool) -> None:
    last, keys = book.head.last, rows.keys
    if last in keys or (keys[-1] < last and not revising):
        return
    # A close with no prices at all, as some vendors give for a holiday, need not be repeated.
    while np.isnan(book.row(last).moves).all() and (before := book.close_before(last)) is not None:
        last = before
    replaces_last = book.close_before(last) in keys[:-1]
    if last in keys or (revising and replaces_last):
        return
    if keys[-1] < last:
        raise DataError(
            f"{name} ends at {book.text(keys[-1])}, before the account's last close. "
            f"To correct or replay, give a file that reaches {book.text(last)}."
        )
    hint = " If that row was a mistake, use --correct." if replaces_last else ""
    raise DataError(
        f"{name} leaves a gap: it has no prices for {book.text(last)}, the account's last close, and goes on "
        f"at {book.text(keys[keys > last][0])}. Give a file that includes that close.{hint}"
    )


def _first_close(book: Book, rows: Rows, name: str) -> int:
    """The number of an undated file's first row, found from the rows that it repeats."""
    last = book.head.last
    recent = book.rows(last - len(rows.keys) + 1)
    if len(rows.keys) > last and _repeats(rows, recent):
        return 0
    # A row that could be the last close has its prices, or its returns.
    alike = _mostly(rows.prices == recent.prices[-1], rows.prices * recent.prices[-1])
    alike[1:] |= _mostly(np.abs(rows.moves - recent.moves[-1]) < NOISE, rows.moves * recent.moves[-1])[1:]
    starts = []
    for row in np.flatnonzero(alike[: len(recent.keys)]).tolist():
        if _repeats(rows, recent.take(slice(-row - 1, None))):
            starts.append(last - row)
        if len(starts) > 1:
            break
    if len(starts) == 1:
        return starts[0]
    if not starts and _repeats(rows, book.rows()):
        return 0
    raise DataError(
        f"{name} has no dates, and {'several' if starts else 'none'} of its rows could be the account's last "
        "close, so it may leave a gap. Give the whole history, or a file that repeats the last rows seen."
    )


def _mostly(agreeing: np.ndarray, compared: np.ndarray) -> np.ndarray:
    return np.asarray(2 * agreeing.sum(axis=1) > (~np.isnan(compared)).sum(axis=1))


def _repeats(rows: Rows, stored: Rows) -> bool:
    """Whether most returns agree, when both are read from their first row. Flat ones prove nothing."""
    shared = slice(1, min(len(rows.keys), len(stored.keys)))
    ours, theirs = stored.take(shared), rows.take(shared)
    telling = ~np.isnan(ours.moves * theirs.moves) & ((ours.moves != 1) | (theirs.moves != 1))
    return bool(2 * (differ(ours, theirs) & telling).sum() < max(telling.sum(), 1))
