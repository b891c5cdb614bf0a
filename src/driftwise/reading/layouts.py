"""From a table, in whichever layout, to a grid of dates by assets."""

import re
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.errors import DataError
from driftwise.reading import roles
from driftwise.reading.cells import first, flags, is_date, is_value, matches
from driftwise.reading.dates import Times
from driftwise.reading.grid import Grid, pivot
from driftwise.reading.options import DateOrder, ReadOptions
from driftwise.reading.table import Table
from driftwise.reading.wide import no_close, read_fields, read_values, read_wide

_CLOCK = re.compile(r"[\d:]+:\d\d")
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|average|avg|mean|median|min|max", re.I)


def to_grid(table: Table, asset: str, options: ReadOptions) -> Grid:
    """`asset` names the asset of a table that holds one and does not name it."""
    if not len(table):
        raise DataError(f"{table.source} has no rows of numbers.")
    last = range(len(table.names))[-3:]
    if len(last) == 3 and all(is_date(table.names[at] or table.cell(0, at)) for at in last[1:]):
        raise DataError(
            f"{table.source} has its dates across the top. Transpose it, so that each date is a row."
        )
    dated = roles.date_column(table, options)
    table = _without_footer(table, dated)
    columns = [at for at in range(len(table.names)) if at != dated]
    numbers = None
    if columns and roles.is_count(table, columns[0]) and (columns[0] == 0 or table.names[columns[0]]):
        numbers = pd.Index(table.numbers(columns.pop(0)).astype(int))
    dates = None
    if dated is not None:
        times, clock = read_times(table, dated, options.date_order)
        dates = times
        columns = [at for at in columns if at != clock]
    repeated = dates is not None and len(columns) > 1 and not dates.utc.is_unique
    tickers = roles.asset_column(table, columns, repeated, options)
    if tickers is not None:
        grid = _long(table, dates, tickers, [at for at in columns if at != tickers], options)
    else:
        grid = read_wide(table, dates, columns, asset, options)
    return replace(grid, notes=table.notes + grid.notes, numbers=None if dates else numbers)


def _without_footer(table: Table, dated: int | None) -> Table:
    """Drop totals, and in a dated table remarks, from the end."""

    def is_footer(row: int) -> bool:
        label = table.cell(row, dated or 0)
        if is_value(label):
            return False
        cells = [table.cell(row, column) for column in range(len(table.names))]
        total = _SUMMARY.fullmatch((label or cells[0]).rstrip(":")) is not None
        return total or (dated is not None and not any(map(is_value, cells)))

    rows = len(table)
    while rows > 1 and is_footer(rows - 1):
        rows -= 1
    return table.head(rows) if rows < len(table) else table


def read_times(
    table: Table, dated: int, order: DateOrder | None, clock_optional: bool = False
) -> tuple[Times, int | None]:
    """The times in column `dated`, joined with the time of day where that has a column, and that column.

    With `clock_optional`, a row whose time of day is empty or a word keeps its bare date.
    """
    times, clock = table.times(dated, order), table.find("time", "event time")
    if clock is None and dated + 1 < len(table.names) and _CLOCK.fullmatch(table.cell(0, dated + 1)):
        clock = dated + 1
    if clock is None or clock == dated or not times.local.is_normalized:
        return times, None
    cells = table.columns[clock].cast(pa.string())
    timed = matches(cells, r"\d\d?:\d\d.*|\d{3,6}|0")
    if not (timed.any() if clock_optional else timed[first(flags(cells.is_valid()))]):
        return times, None
    cells = pc.replace_substring_regex(pc.utf8_lpad(cells, 4, "0"), r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    cells = pc.replace_substring_regex(cells, r"^(\d\d)(\d\d)$", r"\1:\2")
    days = pa.array(times.local).cast(pa.date32()).cast(pa.string())
    joined = pc.binary_join_element_wise(days, cells, " ")
    columns = list(table.columns)
    columns[clock] = pc.if_else(timed, joined, days) if clock_optional else joined
    return replace(table, columns=columns).times(clock), clock


def _long(table: Table, dates: Times | None, tickers: int, columns: list[int], options: ReadOptions) -> Grid:
    if dates is None:
        raise DataError(f"{table.source} has tickers but no dates. Name their column with --date-column.")
    column = roles.price_column(table, {at: table.names[at] for at in columns}, options)
    if column is None:
        numeric = [
            at for at in columns if roles.is_asset_name(table.names[at]) and not roles.holds_words(table, at)
        ]
        if len(numeric) != 1:
            raise no_close(table, columns)
        column = numeric[0]
    if table.columns[tickers].null_count:
        raise table.error(first(flags(table.columns[tickers].is_null())), tickers, "the ticker is missing.")
    encoded = table.columns[tickers].cast(pa.string()).dictionary_encode()
    codes, assets = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    values = read_values(table, [column], options)[:, 0]
    fields = read_fields(table, [({at: table.names[at] for at in columns}, column)], options)
    flat = {name: numbers[:, 0] for name, numbers in fields.items()}
    grid = pivot(dates, codes, assets, values, flat, table.source, lambda row: table.place(row, column))
    return replace(grid, layout=f"long table, column {table.label(column)}").select(options.assets)
