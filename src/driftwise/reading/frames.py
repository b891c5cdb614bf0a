"""A pandas frame as a Table."""

from typing import Any

import pandas as pd
import pyarrow as pa

from driftwise.errors import DataError
from driftwise.markets.calendar import date_text
from driftwise.reading.cells import is_date
from driftwise.reading.dates import is_mere_count
from driftwise.reading.header import are_fields
from driftwise.reading.sheets import stripped
from driftwise.reading.table import Table


def from_pandas(frame: pd.DataFrame, source: str, numbered: bool = False) -> Table:
    """An index that says something becomes the first columns. Messages number the rows if `numbered`."""
    names, subnames = _names(frame.columns, source)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [level for level in levels if len(levels) > 1 or not is_mere_count(level)]
    index_names = ["Date" if _holds_dates(level) else str(level.name or "") for level in levels]
    columns = [_cells(level) for level in levels] + [_cells(values) for _, values in frame.items()]
    rows = pd.RangeIndex(1, len(frame) + 1) if numbered else frame.index
    return Table(source, index_names + names, columns, rows, subnames and [""] * len(levels) + subnames)


def _holds_dates(index: pd.Index) -> bool:
    return is_date(str(index[0])) if len(index) else False


def _names(columns: pd.Index, source: str) -> tuple[list[str], list[str] | None]:
    levels = [
        [date_text(name).strip() for name in columns.get_level_values(level)]
        for level in range(columns.nlevels)
    ]
    if len(levels) == 1:
        return levels[0], None
    if len(levels) == 2:
        for fields, assets in (levels, levels[::-1]):
            if are_fields(fields) or len(set(fields)) == 1:
                return fields, assets
    raise DataError(
        f"{source} has {len(levels)} levels of columns, but not a field and a ticker. Select one level."
    )


def _cells(values: "pd.Series[Any] | pd.Index") -> pa.Array:
    if isinstance(values.dtype, pd.PeriodDtype):
        return pa.array(pd.PeriodIndex(values).to_timestamp())
    if values.dtype.kind in "iufM":
        cells = pa.array(values, from_pandas=True)
    else:
        cells = stripped(pa.array(values.astype("string[pyarrow]")).cast(pa.string()))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
