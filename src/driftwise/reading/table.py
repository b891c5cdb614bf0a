"""A user's table: named columns of cells, which know where they came from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from driftwise.arrays import Bools, Floats
from driftwise.errors import DataError, unknown_choice
from driftwise.reading.cells import BadCell, first, is_text
from driftwise.reading.dates import Times, parse_times
from driftwise.reading.grid import place
from driftwise.reading.names import key
from driftwise.reading.numbers import parse_numbers
from driftwise.reading.options import DateOrder, Decimal

_FLOAT = pa.float64()
_STRIP = 32  # columns turned into rows at a time, which then fit the cache


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are addressed by position, and so are rows.

    Attributes
    ----------
    source
        What messages call the table.
    names
        The header. All are empty where there is none.
    columns
        Arrow arrays of text, numbers or dates. An empty cell is null. Only numbers may be chunked.
    rows
        What messages call each row: its number in the file, or its label in the frame.
    subnames
        A second level of the header, such as the tickers under yfinance's fields.
    separator
        That of a text file.
    notes
        What was left unread.
    """

    source: str
    names: list[str]
    columns: list[pa.Array]
    rows: pd.Index
    subnames: list[str] | None = None
    separator: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *aliases: str) -> int | None:
        """The column with the earliest of these names, whatever its case, spaces and punctuation."""
        return next((self._keyed[name] for name in map(key, aliases) if name in self._keyed), None)

    @cached_property
    def _keyed(self) -> dict[str, int]:
        return {key(name): column for column, name in reversed(list(enumerate(self.names)))}

    def require(self, *aliases: str) -> int:
        """As `find`, but an error lists the columns if none has such a name."""
        column = self.names.index(aliases[0]) if aliases[0] in self.names else self.find(*aliases)
        if column is None:
            choices = dict.fromkeys(filter(None, self.names))
            raise DataError(f"{self.source}: {unknown_choice('column', aliases[0], choices)}")
        return column

    def cell(self, row: int, column: int) -> str:
        value = self.columns[column][row].as_py()
        return "" if value is None else str(value)

    def text(self, column: int) -> list[str]:
        """A column's cells, with "" for an empty one."""
        return ["" if value is None else str(value) for value in self.columns[column].to_pylist()]

    def times(self, column: int, order: DateOrder | None = None) -> Times:
        """A column's dates, by the local clock and by UTC. An empty cell is an error."""
        with self._locating([column]):
            return parse_times(self.columns[column], order)

    def numbers(self, column: int, decimal: Decimal | None = None) -> Floats:
        """A column's finite numbers, with NaN for an empty cell. A percent sign is an error."""
        values, percent = self.matrix([column], decimal)
        bad = np.isinf(values[:, 0]) if percent is None else percent[:, 0]
        if bad.any():
            raise self.error(first(bad), column, f"{self.cell(first(bad), column)!r} is not a plain number.")
        return values[:, 0]

    def matrix(self, columns: Sequence[int], decimal: Decimal | None = None) -> tuple[Floats, Bools | None]:
        """Rows by columns of numbers, and which of them carry a percent sign, if any does."""
        texts = [at for at, column in enumerate(columns) if is_text(self.columns[column])]
        typed = sorted(set(range(len(columns))).difference(texts))
        values, percent = np.empty((len(self), len(columns))), None
        for start in range(0, len(typed), _STRIP):
            strip = typed[start : start + _STRIP]
            chunks = [chunk for at in strip for chunk in self._floats(columns[at])]
            numbers = pa.chunked_array(chunks, _FLOAT).to_numpy()
            values[:, strip if texts else slice(start, start + _STRIP)] = numbers.reshape(
                len(strip), len(self)
            ).T
        if texts:
            with self._locating([columns[at] for at in texts]):
                cells = pa.chunked_array([self.columns[columns[at]] for at in texts])
                numbers, signs = parse_numbers(cells, decimal, self.separator)
            values[:, texts if typed else slice(None)] = numbers.reshape(len(texts), len(self)).T
            if signs is not None:
                percent = np.zeros(values.shape, bool)
                percent[:, texts] = signs.reshape(len(texts), len(self)).T
        return values, percent

    def _floats(self, column: int) -> list[pa.Array]:
        cells = self.columns[column]
        if cells.type != _FLOAT:
            if pa.types.is_temporal(cells.type):
                raise self.error(0, column, "a date or time stands where a number should be.")
            cells = cells.cast(_FLOAT, safe=False)
        return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]

    def head(self, rows: int) -> "Table":
        return replace(self, columns=[cells[:rows] for cells in self.columns], rows=self.rows[:rows])

    def error(self, row: int, column: int, cause: str) -> DataError:
        """An error to raise, which names the file, row and column."""
        return DataError(f"{self.place(row, column)}: {cause}")

    def place(self, row: int, column: int) -> str:
        return place(self.source, self.rows[row], self.label(column))

    def label(self, column: int) -> str:
        """What messages call a column: its name in quotes, or its number."""
        name = f"{self.names[column]} {self.subnames[column] if self.subnames else ''}".strip()
        return repr(name) if name else str(column + 1)

    @contextmanager
    def _locating(self, columns: Sequence[int]) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            at, row = divmod(bad.position, len(self))
            raise self.error(row, columns[at], str(bad)) from None
