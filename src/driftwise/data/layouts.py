"""From a table, in whichever layout, to a grid of dates by assets."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Floats
from driftwise.data import roles
from driftwise.data.cells import first, flags, is_text, is_value, is_word, matches
from driftwise.data.grid import Grid, pivot, positions
from driftwise.data.limits import check_limits
from driftwise.data.names import key, split_compound
from driftwise.data.options import DateOrder, ReadOptions, option
from driftwise.data.table import Table
from driftwise.errors import DataError

_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|average|avg|mean|median|min|max", re.I)


def to_grid(table: Table, asset: str, options: ReadOptions) -> Grid:
    """`asset` names the asset of a table that holds one and does not name it."""
    if not len(table):
        raise DataError(f"{table.source} has no rows of numbers.")
    dated = roles.date_column(table, options)
    table = _without_footer(table, dated)
    columns = [at for at in range(len(table.names)) if at != dated]
    if columns and roles.is_count(table, columns[0]) and (columns[0] == 0 or table.names[columns[0]]):
        del columns[0]
    dates = None
    if dated is not None:
        dates, clock = _dates(table, dated, options.date_order)
        columns = [at for at in columns if at != clock]
    repeated = dates is not None and len(columns) > 1 and not dates.is_unique
    tickers = roles.asset_column(table, columns, repeated, options)
    if tickers is not None:
        grid = _long(table, dates, tickers, [at for at in columns if at != tickers], options)
    else:
        grid = _wide(table, dates, columns, asset, options)
    return replace(grid, notes=table.notes + grid.notes)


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


def _dates(table: Table, dated: int, order: DateOrder | None) -> tuple[pd.DatetimeIndex, int | None]:
    """The dates, joined with the time of day where that has a column, and that column."""
    clock = table.find("time")
    if clock is None or clock == dated:
        return table.times(dated, order).labels, None
    cells = table.columns[clock].cast(pa.string())
    if not matches(cells[:1], r"\d\d?:\d\d.*|\d{6}|\d*00|0")[0]:
        return table.times(dated, order).labels, None
    cells = pc.replace_substring_regex(pc.utf8_lpad(cells, 4, "0"), r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    cells = pc.replace_substring_regex(cells, r"^(\d\d)(\d\d)$", r"\1:\2")
    days = pa.array(table.times(dated, order).local).cast(pa.date32(), safe=False).cast(pa.string())
    joined = [
        *table.columns[:clock],
        pc.binary_join_element_wise(days, cells, " "),
        *table.columns[clock + 1 :],
    ]
    return replace(table, columns=joined).times(clock).labels, clock


def _long(
    table: Table, dates: pd.DatetimeIndex | None, tickers: int, columns: list[int], options: ReadOptions
) -> Grid:
    if dates is None:
        raise DataError(f"{table.source} has tickers but no dates. Name their column with --date-column.")
    column = roles.price_column(table, {at: table.names[at] for at in columns}, options)
    if column is None:
        numeric = [
            at for at in columns if roles.is_asset_name(table.names[at]) and not roles.holds_words(table, at)
        ]
        if len(numeric) != 1:
            raise _no_close(table, columns)
        column = numeric[0]
    if table.columns[tickers].null_count:
        raise table.error(first(flags(table.columns[tickers].is_null())), tickers, "the ticker is missing.")
    encoded = table.columns[tickers].cast(pa.string()).dictionary_encode()
    codes, assets = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    values = _numbers(table, [column], options)[:, 0]
    grid = pivot(dates, codes, assets, values, table.source, lambda row: table.place(row, column))
    return replace(grid, layout=f"long table, column {table.label(column)}").select(options.assets)


def _wide(
    table: Table, dates: pd.DatetimeIndex | None, columns: list[int], asset: str, options: ReadOptions
) -> Grid:
    """A column for each asset, a group of fields for each, or the fields of a single one."""
    groups = _groups(table, columns, asset, options)
    if groups:
        chosen, fields = [], {}
        for name, group in groups.items():
            column = (
                next(iter(group)) if len(group) == 1 and table.subnames and not options.price_column else None
            )
            column = roles.price_column(table, group, options) if column is None else column
            if column is None or not roles.is_asset_name(group[column]) and not options.price_column:
                raise _no_close(table, list(group))
            chosen.append((name, column))
            fields[repr(group[column])] = None
        layout, notes = (
            f"{'one asset' if len(groups) == 1 else 'fields by asset'}, column {' or '.join(fields)}",
            [],
        )
    elif dates is not None and not any(table.names) and _are_unnamed_bars(table, columns, options):
        chosen, layout, notes = [(asset, columns[3])], f"one asset, close in column {columns[3] + 1}", []
    else:
        (chosen, notes), layout = _asset_columns(table, columns), "wide table"
    check_limits(table.source, assets=len(chosen))
    if options.assets is not None:  # before parsing, so that a fault in another column does not matter
        chosen = [chosen[at] for at in positions([name for name, _ in chosen], options.assets)]
    assets, read = zip(*chosen, strict=True)
    values = _numbers(table, list(read), options)
    return Grid(
        values,
        dates,
        assets,
        table.source,
        lambda row, at: table.place(row, read[at]),
        layout,
        notes=tuple(notes),
    )


def _groups(table: Table, columns: list[int], asset: str, options: ReadOptions) -> dict[str, dict[int, str]]:
    """Each asset's fields by column. Empty where each column is an asset."""
    header = {at: table.names[at] for at in columns}
    compounds = {at: pair for at, name in header.items() if (pair := split_compound(name))}
    owners = {name for _, name in compounds.values()}
    # "High Yield" and "Close Brothers" are assets, so one compound name among others proves nothing.
    compound = len(owners) < len(compounds) or len(compounds) == len(columns)
    if table.subnames:
        pairs = {at: (header[at], table.subnames[at]) for at in columns if not roles.holds_words(table, at)}
    elif compound and roles.are_bars([field for field, _ in compounds.values()]):
        others = {at: ("Close", name) for at, name in header.items() if name and roles.is_asset_name(name)}
        pairs = {at: pair for at, pair in (others | compounds).items() if not roles.holds_words(table, at)}
    elif roles.are_bars(list(header.values())) or options.price_column:
        pairs = {at: (name, asset) for at, name in header.items()}
    else:
        return {}
    groups: dict[str, dict[int, str]] = {}
    for at, (field, name) in pairs.items():
        group = groups.setdefault(name, {})
        if field and field in group.values():
            raise DataError(
                f"{table.source} has two columns {table.label(at)}. Give each asset its own name."
            )
        group[at] = field
    return groups


def _asset_columns(table: Table, columns: list[int]) -> tuple[list[tuple[str, int]], list[str]]:
    chosen: dict[str, int] = {}
    skipped, named = [], any(table.names)
    for at in columns:
        name, cells = table.names[at], table.columns[at]
        field, _ = split_compound(name) or ("", "")
        if named and not name and cells.null_count == len(cells):
            continue
        if not roles.is_asset_name(name) or key(field) == "volume" or roles.holds_words(table, at):
            skipped.append(table.label(at))
        elif named and not name:
            raise table.error(
                first(flags(cells.is_valid())), at, "this column has no name. Add one to the header."
            )
        elif name in chosen:
            raise DataError(
                f"{table.source}, columns {chosen[name] + 1} and {at + 1}: both are named {name!r}. "
                "Give each asset its own name."
            )
        else:
            chosen[name or str(len(chosen))] = at
    if not chosen:
        raise DataError(
            f"{table.source} has no column of prices. Its columns are {_listed(table, range(len(table.names)))}."
        )
    more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    return list(chosen.items()), [f"skipped column {', '.join(skipped[:5])}{more}"] if skipped else []


def _are_unnamed_bars(table: Table, columns: list[int], options: ReadOptions) -> bool:
    """Whether a table without a header starts with open, high, low and close, as Binance's files do."""
    if len(columns) < 4 or any(roles.holds_words(table, at) for at in columns[:4]):
        return False
    bars = table.matrix(columns[:4], options.decimal)[0]
    high, low, close = bars[:, 1:].T
    if not ((high == bars.max(axis=1)).all() and (low == bars.min(axis=1)).all()):
        return False
    # Four assets can keep that order too, but then lie much further apart than they move.
    narrow = len(bars) < 10 or np.mean(high - low) < 10 * np.mean(np.abs(np.diff(close)))
    return bool(narrow and (len(bars) >= 10 or len(columns) > 4))


def _numbers(table: Table, columns: list[int], options: ReadOptions) -> Floats:
    values, percent = table.matrix(columns, options.decimal)
    if percent is None or options.kind == "percent":
        return values
    if options.kind in ("returns", "relatives"):
        return np.where(percent, values / 100, values)
    row, at = divmod(first(percent), len(columns))
    cause = f"{table.cell(row, columns[at])!r} is no price. For returns, give {option('kind', 'percent')}."
    raise table.error(row, columns[at], cause)


def _no_close(table: Table, columns: list[int]) -> DataError:
    return DataError(
        f"{table.source} has no column of closes. Choose with --price-column among {_listed(table, columns)}."
    )


def _listed(table: Table, columns: list[int] | range) -> str:
    return ", ".join(table.label(at) for at in columns[:20])
