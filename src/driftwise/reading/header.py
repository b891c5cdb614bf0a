"""Find the header among the first rows of a sheet, past titles and export details."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from driftwise.reading.cells import is_date, is_value
from driftwise.reading.names import FIELDS, KNOWN, TICKER, could_be_ticker, key

HEAD_ROWS = 60
_GLANCE = 40  # cells of a row that are enough to tell what it is


class Header(NamedTuple):
    """The names, their second level if any, and the position of the first row of data."""

    names: list[str]
    subnames: list[str] | None
    start: int


class _Row(NamedTuple):
    width: int
    known_names: int
    has_values: bool
    starts_with_value: bool


def find_header(rows: list[list[str]], expected: Collection[str] = ()) -> Header:
    """`rows` are stripped and of one length. `expected` are names to know, beside those of price files."""
    known = KNOWN.union(map(key, expected))
    seen = [_glance(row, known) for row in rows]
    least = min(2, max(row.width for row in seen))
    data = next(
        (
            at
            for at, row in enumerate(seen)
            if row.starts_with_value and row.width >= least and not row.known_names
        ),
        len(rows),
    )

    def could_be_header(at: int) -> bool:
        row = seen[at]
        numeric_tickers = row.known_names or (at + 1 == data < len(rows) and is_date(rows[data][0]))
        return row.width >= least and (not row.has_values or bool(numeric_tickers))

    def rank(at: int) -> tuple[int, ...]:
        row = seen[at]
        above_all_values = not any(earlier.has_values for earlier in seen[:at])
        return row.known_names, row.width, not row.has_values, above_all_values, len(set(rows[at])), at

    at = max(filter(could_be_header, range(data)), key=rank, default=None)
    if at is None:
        return _without_words(rows, next((at for at, row in enumerate(seen) if row.has_values), 0))
    start = at + 1
    while start < len(rows) and not seen[start].has_values and (data < len(rows) or _is_units(rows[start])):
        start += 1
    return _levels(rows, at, start)


def _glance(row: list[str], known: frozenset[str]) -> _Row:
    cells = list(islice(filter(None, row), _GLANCE))
    if not cells:
        return _Row(0, 0, False, False)
    width = len(row) - row[1:].count("")  # an empty corner is still a column
    if any(map(is_date, cells)):
        return _Row(width, 0, True, is_value(cells[0]))
    names = {key(cell) for cell in cells if not could_be_ticker(cell)} & known
    return _Row(width, len(names), any(map(is_value, cells)), is_value(cells[0]))


def _is_units(row: list[str]) -> bool:
    return not row[0] or row[0][0] in "([-" or key(row[0]) in ("unit", "units")


def _without_words(rows: list[list[str]], start: int) -> Header:
    """No header, unless it is one of numbers, as pandas writes for unnamed columns."""
    corner, *cells = rows[start]
    counted = [str(number) for number in range(len(cells) + 1)]
    over_dates = start + 1 < len(rows) and is_date(rows[start + 1][0])
    if cells and (rows[start] == counted or (not corner and (cells == counted[:-1] or over_dates))):
        return Header(rows[start], None, start + 1)
    return Header([""] * len(rows[start]), None, start)


def _levels(rows: list[list[str]], at: int, start: int) -> Header:
    """Pair a row of fields with a row of tickers above or below it, if there are both."""
    block = rows[max(at - 2, 0) : start]
    levels = [row for row in block if any(row[1:])]
    for fields in reversed(levels):
        if not are_fields(fields[1:]):
            continue
        spread = _spread(fields[1:])
        repeated = len(set(spread)) < len(spread)
        for tickers in reversed(levels):
            if tickers is not fields and tickers[1] and (repeated or key(tickers[0]) in TICKER):
                pairs = list(zip(spread, _spread(tickers[1:]), strict=True))
                if len(set(pairs)) == len(pairs):
                    return Header(["Date", *spread], ["", *(ticker for _, ticker in pairs)], start)
    # An apostrophe is how a spreadsheet, and write_table, mark a name as text.
    return Header([name.removeprefix("'") for name in rows[at]], None, start)


def are_fields(names: list[str]) -> bool:
    """Whether most of these names are fields, such as Close and Volume."""
    return 2 * sum(key(name) in FIELDS for name in names) > len(names) - names.count("")


def _spread(names: list[str]) -> list[str]:
    """A merged cell names the columns to its right too."""
    spread: list[str] = []
    for name in names:
        spread.append(name or (spread[-1] if spread else ""))
    return spread
