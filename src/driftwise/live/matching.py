"""Where a download stands against an account: which column is which asset, and which row is which close."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftwise.arrays import Floats
from driftwise.errors import DataError
from driftwise.live.book import Book
from driftwise.live.currencies import currencies_in
from driftwise.live.packing import pack, unpack
from driftwise.live.rows import NOISE, Rows, differ
from driftwise.markets.market import Market


@dataclass(frozen=True)
class Download:
    """A file as it was read, and how it is to be taken. One that is in doubt waits in the account."""

    name: str
    assets: list[str]
    rows: Rows
    dated: bool
    priced: bool  # False for returns and relatives
    currencies: list[str]
    correct: bool = False
    replay: bool = False

    @classmethod
    def of(cls, market: Market, source: object, correct: bool = False, replay: bool = False) -> Self:
        priced, currencies = market.quoted_prices is not None, currencies_in(source)
        return cls(
            market.name,
            list(market.assets),
            Rows.of(market),
            market.dated,
            priced,
            currencies,
            correct,
            replay,
        )

    def pack(self) -> bytes:
        return pack(vars(self) | {"rows": vars(self.rows)})

    @classmethod
    def unpack(cls, body: bytes) -> Self:
        stored = unpack(body, {})
        return cls(**stored | {"rows": Rows(**stored["rows"])})


def known_names(names: Sequence[str], known: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    """Each name as the account spells it, where only case or punctuation differs and that is unambiguous."""
    names = [aliases.get(name, name) for name in names]
    if names == known:
        return names
    absent, unknown = set(known) - set(names), set(names) - set(known)
    spelling = {bare_name(name): name for name in absent}
    counts = Counter(map(bare_name, absent)), Counter(map(bare_name, unknown))
    renamed = {
        name: spelling[bare_name(name)]
        for name in unknown
        if counts[0][bare_name(name)] == counts[1][bare_name(name)] == 1
    }
    return [renamed.get(name, name) for name in names]


def bare_name(name: str) -> str:
    """BRK-B, BRK.B, BRK/B and "brk b" are one."""
    return name.casefold().translate(str.maketrans("./ ", "---"))


def match(book: Book, download: Download) -> Rows:
    """The download in the account's columns and keys. Its new assets and fields are added to the head."""
    head, read, name = book.head, download.rows, download.name
    names, known = known_names(download.assets, head.assets, head.aliases), set(head.assets)
    if known.isdisjoint(names):
        raise DataError(
            f"{name} has none of the account's assets: it has {names[0]!r} where the account has "
            f"{head.assets[0]!r}. Assets are matched by name."
        )
    if download.dated != head.dated:
        has, lacks = ("The account", name) if head.dated else (name, "the account")
        raise DataError(f"{has} has dates and {lacks} has none, so their rows cannot be matched.")
    if lacking := sorted(book.fields_used - set(read.fields)):
        raise DataError(f"{name} lacks {', '.join(lacking)}, which the account uses. Give it as for init.")

    quoted = np.asarray((read.moves >= 0).any(axis=0)).tolist()
    strangers = dict.fromkeys(
        each for each, has in zip(names, quoted, strict=True) if has and each not in known
    )
    head.assets += [each for each in strangers if head.roles.get(each, head.roles.get("*", "add")) == "add"]
    head.fields += [field for field in read.fields if field not in head.fields]
    rows = _arranged(download, names, head.assets, head.fields)

    if not head.dated:
        rows.keys[:] = np.arange(len(rows))
        rows.keys[:] += _first_close(book, rows, name)
    # A total loss needs no earlier price, so it counts even as an asset's only cell in the file.
    if (lost := rows.prices == 0).any():
        listed = np.array([asset in head.weights for asset in head.assets])
        rows.moves[lost & (rows.keys[:, None] > head.last) & listed] = 0
    # Returns do not date the close that they start from.
    made_up = head.dated and not download.priced
    if len(rows) <= made_up or not _reaches_last_close(book, rows.take(slice(made_up, None)), download):
        return rows.take(slice(0))
    if made_up:
        before = book.close_before(int(rows.keys[1]))
        rows.keys[0] = head.first - 1 if before is None else before
    return rows.take(slice(int(np.searchsorted(rows.keys, head.first)), None))


def renew_moves(moves: Floats, prices: Floats) -> None:
    """Work out one asset's moves again, after its prices were edited."""
    quoted = np.flatnonzero(~np.isnan(prices))
    moves[:] = np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        moves[quoted] = prices[quoted] / np.r_[prices[quoted[:1]], prices[quoted[:-1]]]


def _arranged(download: Download, names: list[str], assets: list[str], fields: list[str]) -> Rows:
    """Less the other columns, and the closes that only they have. An asset's old and new name share a column."""
    read = download.rows
    if names == assets and list(read.fields) == fields:
        return Rows(read.keys.copy(), read.planes.copy(), read.fields)
    rows, column_of = (
        Rows.blank(read.keys.copy(), len(assets), fields),
        {each: at for at, each in enumerate(assets)},
    )
    sources: dict[int, int] = {}
    earlier = []
    for source, name in enumerate(names):
        if name in column_of and (other := sources.setdefault(column_of[name], source)) != source:
            older, newer = (other, source) if download.assets[source] == name else (source, other)
            sources[column_of[name]] = newer
            earlier.append((column_of[name], older))
    planes = [0, 1, *(2 + fields.index(field) for field in read.fields)]
    for plane, values in zip(planes, read.planes, strict=True):
        rows.planes[plane][:, list(sources)] = values[:, list(sources.values())]
    for column, source in earlier:
        gaps = np.isnan(rows.moves[:, column])
        if not download.priced:
            gaps[gaps.argmin()] = True  # it only marks the close before a first return
        gaps &= ~np.isnan(read.moves[:, source])
        for plane, values in zip(planes, read.planes, strict=True):
            rows.planes[plane][gaps, column] = values[gaps, source]
        if download.priced:
            renew_moves(rows.moves[:, column], rows.prices[:, column])
    return rows if len(sources) == len(names) else rows.without_empty()


def _reaches_last_close(book: Book, rows: Rows, download: Download) -> bool:
    """False for an old file. One that has the close before and goes on has replaced the last close."""
    last, keys = book.head.last, rows.keys
    if last in keys or book.close_before(last) in keys[:-1]:
        return True
    if keys[-1] > last:
        raise DataError(
            f"{download.name} leaves a gap: it has no prices for {book.text(last)}, the account's last close, "
            f"and goes on at {book.text(keys[keys > last][0])}. Give a file that includes that close."
        )
    if download.correct or download.replay:
        raise DataError(
            f"{download.name} ends at {book.text(keys[-1])}, before the account's last close. "
            f"To correct or replay, give a file that reaches {book.text(last)}."
        )
    return False


def _first_close(book: Book, rows: Rows, name: str) -> int:
    """The number of an undated file's first row, found from the rows that it repeats."""
    last = book.head.last
    recent = book.rows(last - len(rows) + 1)
    if len(rows) > last and _repeats(rows, recent):
        return 0
    # A row that could be the last close has its prices, or its returns.
    alike = _mostly(rows.prices == recent.prices[-1], rows.prices * recent.prices[-1])
    alike[1:] |= _mostly(np.abs(rows.moves - recent.moves[-1]) < NOISE, rows.moves * recent.moves[-1])[1:]
    starts = []
    for row in np.flatnonzero(alike[: len(recent)]).tolist():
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
    shared = slice(1, min(len(rows), len(stored)))
    ours, theirs = stored.take(shared), rows.take(shared)
    telling = ~np.isnan(ours.moves * theirs.moves) & ((ours.moves != 1) | (theirs.moves != 1))
    return bool(2 * (differ(ours, theirs) & telling).sum() < max(telling.sum(), 1))
