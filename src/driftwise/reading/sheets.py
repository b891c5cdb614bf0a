"""From a sheet's cells to a Table: the header, and the rows that hold data."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Bools
from driftwise.errors import DataError
from driftwise.reading.cells import first, flags, is_word
from driftwise.reading.header import HEAD_ROWS, find_header
from driftwise.reading.table import Table

# No remark, but an asset's name, alone or with a number that lacks its separator: "BRK-B", "KO 5".
_MISTYPED_ROW = re.compile(r"(?!page|table|copyright)\^?\w[\w.=/&-]*([\s:;|]+\W?\d[\d.,]*)?", re.I)


@dataclass(frozen=True)
class Sheet:
    """Every cell of a file, as text or null, column after column.

    `lengths` holds the number of cells in each row of a text file that has not the `usual_length`.
    """

    cells: pa.Array
    width: int
    separator: str = ""
    lengths: dict[int, int] = field(default_factory=dict)
    usual_length: int = 0

    @property
    def height(self) -> int:
        return len(self.cells) // self.width

    def rows(self, positions: np.ndarray) -> list[list[str]]:
        cells = self.cells.take((positions[:, None] + self.height * np.arange(self.width)).ravel())
        texts = cells.fill_null("").to_numpy(zero_copy_only=False)
        return list(texts.reshape(len(positions), self.width).tolist())


def stripped(cells: pa.Array) -> pa.Array:
    """Cells without their outer spaces, and null where nothing is left."""
    cells = pc.utf8_trim_whitespace(cells)
    blank = pc.equal(cells, "")
    return pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells


def to_table(
    sheet: Sheet, source: str, expected: Collection[str] = (), optional: Collection[str] = ()
) -> Table:
    filled = flags(sheet.cells.is_valid()).reshape(sheet.width, sheet.height)
    used, counts = filled.max(axis=1, initial=False), filled.sum(axis=0)
    rows = np.flatnonzero(counts)
    if not len(rows):
        raise DataError(f"{source} is empty.")
    left, right = first(used), sheet.width - first(used[::-1])
    head = [row[left:right] for row in sheet.rows(rows[:HEAD_ROWS])]
    header = find_header(head, expected)
    body, notes = _body(sheet, rows[header.start :], counts, left, head[: header.start])

    cells = sheet.cells
    if len(body) and body[-1] - body[0] + 1 == len(body):
        columns = [cells.slice(column * sheet.height + body[0], len(body)) for column in range(left, right)]
    else:
        kept = pa.array(body)
        columns = [
            cells.slice(column * sheet.height, sheet.height).take(kept) for column in range(left, right)
        ]
    while len(columns) > 1 and not header.names[len(columns) - 1] and columns[-1].null_count == len(body):
        columns.pop()
    names = header.names[: len(columns)]
    subnames = header.subnames and header.subnames[: len(columns)]
    table = Table(source, names, columns, pd.Index(body + 1), subnames, sheet.separator, notes)
    _check_lengths(table, sheet, left, filled[left:right, body] if sheet.lengths else filled, optional)
    return table


def _body(
    sheet: Sheet, rows: np.ndarray, counts: np.ndarray, left: int, heading: list[list[str]]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Leave out remarks and repeats of the heading, and stop at the title of a second table."""
    if counts.max() < 2:
        return rows, ()
    keep = np.ones(len(rows), bool)
    firsts = sheet.cells.slice(left * sheet.height, sheet.height).take(rows).fill_null("")
    corners = pa.array([row[0] for row in heading], pa.string())
    lone = (counts[rows] == 1) & flags(pc.match_substring_regex(firsts, r"^\D"))
    title = ""
    for at in np.flatnonzero(lone | flags(pc.is_in(firsts, corners))):
        row = sheet.rows(rows[at : at + 1])[0][left:]
        follows_data = at > 0 and keep[at - 1] and rows[at - 1] + 1 == rows[at]
        if any(row[: len(line)] == line for line in heading):
            if title and at and not keep[at - 1]:
                return rows[:at][keep[:at]], (f"stopped at another table, {title!r}",)
            keep[at] = False
        elif lone[at] and is_word(row[0]) and (not follows_data or rows[at] in sheet.lengths):
            keep[at], title = _MISTYPED_ROW.fullmatch(row[0]) is not None, row[0]
    return rows[keep], ()


def _check_lengths(table: Table, sheet: Sheet, left: int, filled: Bools, optional: Collection[str]) -> None:
    """A row with too few cells has lost one, and nothing says which."""
    if not sheet.lengths:
        return
    named = max((column + 1 for column, name in enumerate(table.names) if name), default=len(table.names))
    if filled[named:].any():
        row, past = divmod(first(filled[named:].T), len(filled) - named)
        cause = "this cell lies past the last column of the header. Quote a cell that holds the separator."
        raise table.error(row, named + past, cause)
    lengths = np.full(sheet.height, sheet.usual_length)
    lengths[list(sheet.lengths)] = list(sheet.lengths.values())
    lengths = lengths[table.rows - 1] - left
    needed = named - (table.find(*optional) == named - 1)
    for row in np.flatnonzero(lengths < needed).tolist():
        if not all(is_word(table.cell(row, column)) for column in range(lengths[row])):
            cause = (
                f"the row ends after {lengths[row]} of {named} cells. Keep the separator of an empty cell."
            )
            raise table.error(row, lengths[row], cause)
