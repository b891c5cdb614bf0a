"""Find the table among a sheet's cells: its header, past titles and export details, and its rows of data."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Ints
from driftwise.errors import DataError
from driftwise.reading.cells import first, flags, is_date, is_value, is_word
from driftwise.reading.names import KNOWN, TICKER, are_fields, could_be_ticker, key
from driftwise.reading.table import Table

Rows = list[list[str]]
HEAD_ROWS = 60
_GLANCE = 40  # cells of a row that are enough to tell what it is
# No remark, but an asset's name, alone or with a number that lacks its separator: "BRK-B", "KO 5".
_MISTYPED_ROW = re.compile(r"(?!page|table|copyright)\^?\w[\w.=/&-]*([\s:;|]+\W?\d[\d.,]*)?", re.I)
_UNITS = re.compile(r"$|[(\[-]|units?\W*$", re.I)  # how a row of units starts


@dataclass(frozen=True)
class Sheet:
    """Every cell of a file, in columns of text, or of floats where a large file has them. Empty ones are null."""

    source: str
    columns: list[pa.ChunkedArray]
    lengths: Ints  # how many cells each row was written with
    separator: str = ""
    notes: tuple[str, ...] = ()
    heading: Sequence[
        list[str]
    ] = ()  # the first rows as they were written, whose text columns of floats lack

    def rows(self, positions: Ints) -> Rows:
        """The text of these rows, which ascend."""
        rows: list[Sequence[object]] = [self.heading[at] for at in positions[positions < len(self.heading)]]
        if len(rest := positions[len(rows) :]):
            rows += zip(
                *(cells[: rest[-1] + 1].take(rest).to_pylist() for cells in self.columns), strict=True
            )
        texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
        return [row + [""] * (len(self.columns) - len(row)) for row in texts]


class _Row(NamedTuple):
    width: int
    known_names: int
    has_values: bool
    starts_with_value: bool


def to_table(sheet: Sheet, expected: Collection[str] = (), optional: Collection[str] = ()) -> Table:
    """`expected` are names that the header may hold. `optional` name a last column that a row may leave off."""
    used = [at for at, cells in enumerate(sheet.columns) if sheet.heading or cells.null_count < len(cells)]
    left, right = min(used, default=0), max(used, default=0)
    columns, filled = sheet.columns[left : right + 1], np.zeros(len(sheet.lengths), bool)
    sheet = replace(sheet, columns=columns, lengths=sheet.lengths - left)
    filled[: len(sheet.heading)] = [bool("".join(row).strip()) for row in sheet.heading]
    for cells in columns:
        text = cells.type == pa.string()
        filled |= flags(pc.not_equal(pc.utf8_trim_whitespace(cells), "") if text else cells.is_valid())
        if filled.all():
            break
    if not len(rows := np.flatnonzero(filled)):
        raise DataError(f"{sheet.source} is empty.")
    head = sheet.rows((rows[rows < len(sheet.heading)] if sheet.heading else rows)[:HEAD_ROWS])
    names, subnames, start = _find_header(head, expected)
    body, notes = _body(sheet, rows[start:], head[:start])
    numbers = pd.RangeIndex(1, len(filled) + 1)
    table = Table(sheet.source, names, columns, numbers, subnames, sheet.separator, notes)
    table = table.part(slice(body[0], body[-1] + 1) if len(body) and np.ptp(body) < len(body) else body)
    named = max((at + 1 for at, name in enumerate(names) if name), default=len(names))
    spare = [at for at in range(named, len(names)) if table.filled(at).any()]
    if spare and np.ptp(sheet.lengths[rows]):
        cause = "this cell lies past the last column of the header. Quote a cell that holds the separator."
        raise table.error(first(table.filled(spare[0])), spare[0], cause)
    lengths = sheet.lengths[body]
    for row in np.flatnonzero(lengths < named - (table.find(*optional) == named - 1)).tolist():
        if not all(is_word(table.cell(row, column)) for column in range(lengths[row])):
            cause = f"the row ends after {lengths[row]} of {named} cells. Keep an empty cell's separator."
            raise table.error(row, lengths[row], cause)
    return table if spare or named == len(names) else table.part(slice(None), range(named))


def _body(sheet: Sheet, rows: Ints, heading: Rows) -> tuple[Ints, tuple[str, ...]]:
    """Leave out remarks and repeats of the heading, and stop at the title of a second table."""
    if len(sheet.columns) < 2:
        return rows, sheet.notes
    firsts = pc.utf8_trim_whitespace(sheet.columns[0]).fill_null("")
    odd = flags(pc.is_in(firsts, pa.array([row[0] for row in heading], pa.string())))
    if sheet.columns[1].null_count:
        odd |= flags(sheet.columns[1].is_null()) & flags(pc.match_substring_regex(firsts, r"^\D"))
    keep, suspects, title = np.ones(len(rows), bool), np.flatnonzero(odd[rows]), ""
    for at, row in zip(suspects, sheet.rows(rows[suspects]), strict=True):
        follows_data = at > 0 and keep[at - 1] and rows[at - 1] + 1 == rows[at]
        if row in heading:
            if title and not keep[at - 1]:
                return rows[:at][keep[:at]], (*sheet.notes, f"stopped at another table, {title!r}")
            keep[at] = False
        elif is_word(row[0]) and not any(row[1:]) and (not follows_data or sheet.lengths[rows[at]] == 1):
            keep[at], title = _MISTYPED_ROW.fullmatch(row[0]) is not None, row[0]
    return rows[keep], sheet.notes


def _find_header(rows: Rows, expected: Collection[str]) -> tuple[list[str], list[str] | None, int]:
    """The names, their second level if any, and the position of the first row of data."""
    known, seen = KNOWN.union(map(key, expected)), []
    least = min(2, max(len(row) - row[1:].count("") for row in rows))
    data = len(rows)
    for at, cells in enumerate(rows):
        seen.append(row := _glance(cells, known))
        if row.starts_with_value and row.width >= least and not row.known_names:
            data = at
            break

    def could_be_header(at: int) -> bool:
        numeric_tickers = seen[at].known_names or (at + 1 == data < len(rows) and is_date(rows[data][0]))
        return seen[at].width >= least and (not seen[at].has_values or bool(numeric_tickers))

    def rank(at: int) -> tuple[int, ...]:
        row, above_all_values = seen[at], not any(earlier.has_values for earlier in seen[:at])
        return row.known_names, row.width, not row.has_values, above_all_values, len(set(rows[at])), at

    best = max(filter(could_be_header, range(data)), key=rank, default=None)
    if best is None:  # no header, unless it is one of numbers, as pandas writes for unnamed columns
        at = next((at for at, row in enumerate(seen) if row.has_values), 0)
        (corner, *cells), counted = rows[at], list(map(str, range(len(rows[at]))))
        over_dates = at + 1 < len(rows) and is_date(rows[at + 1][0])
        if cells and (rows[at] == counted or (not corner and (cells == counted[:-1] or over_dates))):
            return rows[at], None, at + 1
        return [""] * len(rows[at]), None, at
    start, surely_data = best + 1, data < len(rows)
    while start < len(seen) and not seen[start].has_values and (surely_data or _UNITS.match(rows[start][0])):
        start += 1
    # An apostrophe is how a spreadsheet, and write_table, mark a name as text.
    plain = [name.removeprefix("'") for name in rows[best]]
    names, subnames = _two_levels(rows[max(best - 2, 0) : start]) or (plain, None)
    return names, subnames, start


def _glance(row: list[str], known: frozenset[str]) -> _Row:
    cells = list(islice(filter(None, row), _GLANCE))
    width = len(row) - row[1:].count("")  # an empty corner is still a column
    names = set() if any(map(is_date, cells)) else {key(cell) for cell in cells if not could_be_ticker(cell)}
    return _Row(width, len(names & known), any(map(is_value, cells)), is_value(cells[0]))


def _merged(left: str, name: str) -> str:
    """A merged cell names the columns to its right too."""
    return name or left


def _two_levels(block: Rows) -> tuple[list[str], list[str]] | None:
    """Pair a row of fields with a row of tickers above or below it, if there are both."""
    levels = [row for row in reversed(block) if any(row[1:])]
    for fields in (row for row in levels if are_fields(row[1:])):
        spread = list(accumulate(fields[1:], _merged))
        repeated = len(set(spread)) < len(spread)
        for tickers in levels:
            if tickers is not fields and tickers[1] and (repeated or key(tickers[0]) in TICKER):
                owners = list(accumulate(tickers[1:], _merged))
                if len(set(zip(spread, owners, strict=True))) == len(spread):
                    return ["Date", *spread], ["", *owners]
    return None
