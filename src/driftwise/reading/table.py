"""A user's table: named columns of cells, which know where they came from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Bools, Floats, Ints
from driftwise.errors import DataError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.reading.cells import (
    BadCell,
    Numbers,
    first,
    flags,
    is_date,
    is_value,
    is_word,
    matches,
    parse_numbers,
)
from driftwise.reading.dates import Times, parse_times
from driftwise.reading.names import DATE, are_fields, key
from driftwise.reading.options import DateOrder, Decimal

_GLANCE = 20  # rows
_UNNAMED = re.compile(r"^Unnamed: \d+$")  # what pandas calls a column without a name
_LONG_PERIOD = re.compile(r"period\[(\d*[WMQY].*)\]")  # a week or more
_LIKE_A_NUMBER = r"#[A-Z/0]+[!?]|\W*\d[\d.,]*\s?\D{0,4}|\D{1,4}\d+[.,]\d[\d.,]*"


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are addressed by position, and so are rows."""

    source: str  # what messages call the table
    names: list[str]  # all empty where there is no header
    columns: list[pa.Array]  # text, numbers or dates, perhaps in chunks, and null where empty
    rows: pd.Index  # each row's number in the file, or its label in the frame
    subnames: list[str] | None = None  # a second level of the header, such as yfinance's tickers
    separator: str = ""
    notes: tuple[str, ...] = ()  # what was left unread
    spans: dict[str, str] = field(default_factory=dict)  # by name, for a frame's columns of periods

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *aliases: str) -> int | None:
        """The column with the earliest of these names, whatever its case, spaces and punctuation."""
        keys = list(map(key, self.names))
        return next((keys.index(name) for name in map(key, aliases) if name in keys), None)

    def require(self, *aliases: str) -> int:
        """As `find`, but an error lists the columns if none has such a name. A nameless one goes by number."""
        names = [name or str(at + 1) for at, name in enumerate(self.names)]
        column = names.index(aliases[0]) if aliases[0] in names else self.find(*aliases)
        if column is None:
            raise DataError(f"{self.source}: {unknown_choice('column', aliases[0], dict.fromkeys(names))}")
        return column

    def cell(self, row: int, column: int) -> str:
        value = self.columns[column][row].as_py()
        return "" if value is None else str(value).strip()

    def strings(self, column: int) -> pa.Array:
        """A column as text without outer spaces, and null where nothing is left."""
        cells = pc.utf8_trim_whitespace(self.columns[column].cast(pa.string()))
        cells = pc.if_else(blank, None, cells) if pc.any(blank := pc.equal(cells, "")).as_py() else cells
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    def filled(self, column: int) -> Bools:
        return flags(self.strings(column).is_valid())

    def text(self, column: int) -> list[str]:
        """A column's cells, with "" for an empty one."""
        return ["" if value is None else str(value).strip() for value in self.columns[column].to_pylist()]

    def glance(self, column: int) -> list[str]:
        """The first few cells that hold something."""
        cells = (str(cell).strip() for cell in self.columns[column].drop_null()[:_GLANCE].to_pylist())
        return [cell for cell in cells if is_word(cell) or is_value(cell)]

    def holds_words(self, column: int) -> bool:
        """Whether a column is of text. One with any number in it is not, so that its text is reported."""
        ends = (self.cell(row, column) for row in (-1, 0))
        if self.columns[column].type != pa.string() or any(map(is_value, ends)):
            return False
        words = bool(sampled := self.glance(column)) and all(map(is_word, sampled))
        return words and not matches(self.columns[column].unique(), _LIKE_A_NUMBER).any()

    def times(self, column: int, order: DateOrder | None = None) -> Times:
        """A column's dates, by the local clock and by UTC. An empty cell is an error."""
        with self._locating([column]):
            times = parse_times(self.columns[column], order)
        return times._replace(span=self.spans.get(self.names[column], times.span))

    def times_with_clock(
        self, dated: int, order: DateOrder | None, optional: bool = False
    ) -> tuple[Times, int | None]:
        """The dates joined with the time of day, where that has a column, and that column.

        If the time is `optional`, a row where it is empty or a word keeps its bare date.
        """
        times, clock = self.times(dated, order), self.find("time", "event time")
        if clock is None and dated + 1 < len(self.names) and ":" in self.cell(0, dated + 1)[1:3]:
            clock = dated + 1
        if clock is None or clock == dated or not times.local.is_normalized:
            return times, None
        cells = self.strings(clock)
        timed = matches(cells, r"\d\d?:\d\d.*|\d{3,6}|0")
        if not (timed.any() if optional else timed[first(flags(cells.is_valid()))]):
            return times, None
        cells = pc.replace_substring_regex(pc.utf8_lpad(cells, 4, "0"), r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
        cells = pc.replace_substring_regex(cells, r"^(\d\d)(\d\d)$", r"\1:\2")
        days = pa.array(times.local).cast(pa.date32()).cast(pa.string())
        joined = pc.binary_join_element_wise(days, cells, " ")
        with self._locating([clock]):
            return parse_times(pc.if_else(timed, joined, days) if optional else joined), clock

    def numbers(self, column: int, decimal: Decimal | None = None) -> Floats:
        """A column's finite numbers, with NaN for an empty cell. A percent sign is an error."""
        values, percent, _ = self.matrix([column], decimal)
        bad = np.isinf(values[:, 0]) if percent is None else percent[:, 0]
        if bad.any():
            raise self.error(first(bad), column, f"{self.cell(first(bad), column)!r} is not a plain number.")
        return values[:, 0]

    def matrix(
        self, columns: Sequence[int], decimal: Decimal | None, *missing: str, lenient: bool = False
    ) -> Numbers:
        """These columns as `parse_numbers` reads them, in rows."""
        values, percent, texts = np.empty((len(columns), len(self))), None, []
        for at, column in enumerate(columns):
            if (cells := self.columns[column]).type == pa.string():
                texts.append(at)
            elif pa.types.is_temporal(cells.type):
                raise self.error(0, column, "a date or time stands where a number should be.")
            else:
                values[at] = cells.to_numpy(zero_copy_only=False)
        if texts:
            arrays = [self.columns[columns[at]] for at in texts]
            cells = pa.chunked_array(chunk for each in arrays for chunk in getattr(each, "chunks", [each]))
            with self._locating([columns[at] for at in texts]):
                numbers, signs, decimal = parse_numbers(cells, decimal, self.separator, missing, lenient)
            values[texts] = numbers.reshape(len(texts), -1)
            if signs is not None:
                percent = np.zeros(values.T.shape, bool)
                percent[:, texts] = signs.reshape(len(texts), -1).T
        return Numbers(np.ascontiguousarray(values.T), percent, decimal)

    def part(self, rows: Ints | slice, columns: Sequence[int] | None = None) -> "Table":
        kept = range(len(self.names)) if columns is None else columns
        whole = (self.columns[at] for at in kept)
        cells = [column[rows] if isinstance(rows, slice) else column.take(rows) for column in whole]
        table = replace(self, names=[self.names[at] for at in kept], columns=cells, rows=self.rows[rows])
        return replace(table, subnames=self.subnames and [self.subnames[at] for at in kept])

    def error(self, row: int, column: int, cause: str) -> DataError:
        """An error to raise, which names the file, row and column."""
        return DataError(f"{self.place(row, column)}: {cause}")

    def place(self, row: int, column: int) -> str:
        return f"{self.source}, row {date_text(self.rows[row])}, column {self.label(column)}"

    def label(self, *columns: int) -> str:
        """What messages call columns: their names in quotes, or their numbers."""
        below = self.subnames or [""] * len(self.names)
        names = {at: f"{self.names[at]} {below[at]}".strip() for at in columns[:20]}
        return ", ".join(repr(name) if name else str(at + 1) for at, name in names.items())

    @contextmanager
    def _locating(self, columns: Sequence[int]) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            at, row = divmod(bad.position, len(self))
            raise self.error(row, columns[at], str(bad)) from None


def from_pandas(frame: pd.DataFrame, source: str) -> Table:
    """An index that says something becomes the first columns."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [level for level in levels if len(levels) > 1 or not is_mere_count(level)]
    dated = [len(level) and is_date(str(level[0])) for level in levels]
    index = ["Date" if dates else str(level.name or "") for level, dates in zip(levels, dated, strict=True)]
    tiers = map(frame.columns.get_level_values, range(frame.columns.nlevels))
    header = [[_UNNAMED.sub("", date_text(name).strip()) for name in tier] for tier in tiers]
    names, *below = sorted(header, key=lambda tier: (not are_fields(tier), len(set(tier)) > 1))
    if below and (below[1:] or not (are_fields(names) or len(set(names)) == 1)):
        raise DataError(f"{source} has levels of columns that are not a field and a ticker. Select one.")
    columns: list[Any] = [*levels, *(values for _, values in frame.items())]
    names = index + names
    types = {name: each.dtype for name, each in zip(names, columns, strict=True)}
    spans = {name: found[1] for name, each in types.items() if (found := _LONG_PERIOD.match(each.name))}
    subnames = [""] * len(levels) + below[0] if below else None
    return Table(source, names, list(map(_cells, columns)), frame.index, subnames, spans=spans)


def is_mere_count(index: pd.Index) -> bool:
    """Whether an index holds numbers that are too small to be dates such as 202401."""
    numeric = index.dtype.kind in "iuf" and key(str(index.name)) not in (*DATE, "year")
    return isinstance(index, pd.RangeIndex) or not len(index) or (numeric and abs(index.min()) < 1e5)


def _cells(values: "pd.Series[Any] | pd.Index") -> pa.Array:
    if isinstance(values.dtype, pd.PeriodDtype):
        return pa.array(pd.PeriodIndex(values).to_timestamp())
    if values.dtype.kind in "iufM":
        return pa.array(values, from_pandas=True)
    return pa.array(values.astype("string[pyarrow]")).cast(pa.string())
