"""Tell which column of a table holds the dates, which the tickers, and which the prices."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from driftwise.errors import DataError
from driftwise.reading import names
from driftwise.reading.cells import MISSING, MONTH, is_date, is_text, is_word, matches
from driftwise.reading.names import could_be_ticker, key
from driftwise.reading.options import ReadOptions
from driftwise.reading.table import Table

_GLANCE = 20  # rows
_NUMERIC_DATE = r"((18|19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d{4}|\d{6})?)?|1\d{9}(\d{3}){0,3})(\.0*)?"
_UNREAD_DATE = re.compile(rf"\d|{MONTH}|Q[1-4]", re.I)
_NOT_ASSETS = frozenset(names.DATE + names.CALENDAR + names.VOLUME)


def is_asset_name(name: str) -> bool:
    return key(name) not in _NOT_ASSETS or could_be_ticker(name)


def glance(table: Table, column: int) -> list[str]:
    """The first few cells that are not empty."""
    cells = table.columns[column].drop_null()[:_GLANCE].to_pylist()
    return [text for text in map(str, cells) if text.lower() not in MISSING]


def holds_words(table: Table, column: int) -> bool:
    """Whether a column is of text. One with any number in it is not, so that its text is reported."""
    cells = table.columns[column]
    if not is_text(cells):
        return False
    sample = table.cell(0, column)
    if sample and sample.lower() not in MISSING and not is_word(sample):
        return False
    sampled = glance(table, column)
    return (
        bool(sampled)
        and all(map(is_word, sampled))
        and not matches(cells, r"#[A-Z/0]+[!?]|\W*\d[\d.,]*\s?\D{0,4}|\D{1,4}\d+[.,]\d[\d.,]*").any()
    )


def date_column(table: Table, options: ReadOptions) -> int | None:
    if options.date_column is not None:
        return table.require(options.date_column)
    named = [
        at
        for at in map(table.find, names.DATE + names.CALENDAR)
        if at is not None and not is_count(table, at)
    ]
    for column in named:
        if key(table.names[column]) in names.DATE or _holds_dates(table, column, serials=True):
            return column
    unnamed = key(table.names[0]) in names.COUNTER and any(table.names)
    if _holds_dates(table, 0, serials=unnamed or _counts_days(glance(table, 0))):
        return 0
    spelled = (at for at in range(1, len(table.names)) if is_date(table.cell(0, at)))
    # A "Month" that cannot be read is refused: to skip it would leave the order of the rows unchecked.
    unread = (
        at for at in named if not could_be_ticker(table.names[at]) and _UNREAD_DATE.match(table.cell(0, at))
    )
    return next(chain(spelled, unread), None)


def _counts_days(cells: list[str]) -> bool:
    """Whether these are whole numbers that step one way by at most a week, as a spreadsheet's dates do."""
    if len(cells) < 5 or not all(cell.isdecimal() and len(cell) == 5 for cell in cells):
        return False
    steps = np.diff([int(cell) for cell in cells])
    return bool(np.abs(steps).max() <= 7 and abs(np.sign(steps).sum()) == len(steps))


def _holds_dates(table: Table, column: int, serials: bool) -> bool:
    cells = glance(table, column)
    if not cells or any(map(is_date, cells)):
        return bool(cells)
    pattern = _NUMERIC_DATE
    if serials and not could_be_ticker(table.names[column]):
        pattern += r"|[2-5]\d{4}(\.\d+)?" + (r"|(18|19|20)\d\d" if table.names[column] else "")
    return bool(matches(pa.array([cell for cell in cells if not is_word(cell)] or [""]), pattern).all())


def is_count(table: Table, column: int) -> bool:
    """Whether a column merely numbers the rows, as the index that pandas writes does."""
    name = table.names[column]
    named = name == "t" or key(name) in names.COUNTER + names.CALENDAR + names.DATE
    if not (named and any(table.names)) or could_be_ticker(name) or table.columns[column].null_count:
        return False
    cells = table.columns[column].cast(pa.string())
    if not matches(cells, r"\d{1,9}").all():
        return False
    counts = cells.cast(pa.int64()).to_numpy()
    return bool(counts[0] < 1000 and (np.diff(counts) > 0).all()) or not name


def asset_column(
    table: Table, others: Sequence[int], repeated_dates: bool, options: ReadOptions
) -> int | None:
    """The column of tickers in a long table, among the columns `others`."""
    if options.asset_column is not None:
        return table.require(options.asset_column)
    if table.subnames:
        return None
    column = table.find(*names.TICKER)
    if column is not None and column in others and not could_be_ticker(table.names[column]):
        return column
    # "Stock" and "Fund" can also head a column of prices.
    for column in map(table.find, names.ASSET):
        if column is None or column not in others:
            continue
        if repeated_dates or (len(others) == 2 and holds_words(table, column)):
            coded = key(table.names[column]) in ("code", "id")
            if coded or any(map(is_word, glance(table, column))):
                return column
    worded = [column for column in others if repeated_dates and holds_words(table, column)]
    return worded[0] if len(worded) == 1 else None


def price_column(table: Table, fields: dict[int, str], options: ReadOptions) -> int | None:
    """The column to read among one asset's `fields`. None if they are not the fields of one asset."""
    keys = {key(name): column for column, name in reversed(fields.items())}
    if options.price_column is not None:
        if key(options.price_column) not in keys:
            choices = ", ".join(filter(None, fields.values()))
            raise DataError(
                f"{table.source}: Unknown column {options.price_column!r}. Valid choices: {choices}."
            )
        return keys[key(options.price_column)]
    preferred: tuple[str, ...] = (*names.CLOSE, *names.PRICE, *names.RETURN, "c")
    if options.kind not in (None, "prices"):
        preferred = names.RETURN + preferred
    found = [keys[name] for name in preferred if name in keys]
    filled = [column for column in found if table.columns[column].null_count < len(table)]
    return next(iter(filled or found), None)
