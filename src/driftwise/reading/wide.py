"""Tables with one row for each date."""

from contextlib import suppress

import numpy as np

from driftwise.arrays import Floats
from driftwise.errors import DataError
from driftwise.reading import roles
from driftwise.reading.cells import first, flags
from driftwise.reading.dates import Times
from driftwise.reading.grid import Grid, positions
from driftwise.reading.limits import check_limits
from driftwise.reading.names import CLOSE, are_bars, key, split_compound
from driftwise.reading.options import ReadOptions, option
from driftwise.reading.table import Table


def read_wide(
    table: Table, dates: Times | None, columns: list[int], asset: str, options: ReadOptions
) -> Grid:
    """A column for each asset, a group of fields for each, or the fields of a single one."""
    notes: list[str] = []
    if groups := _groups(table, columns, asset, options):
        chosen = [(name, _close(table, group, options)) for name, group in groups.items()]
        fields = " or ".join(dict.fromkeys(repr(groups[name][column]) for name, column in chosen))
        layout = f"{'one asset' if len(groups) == 1 else 'fields by asset'}, column {fields}"
    elif dates is not None and not any(table.names) and _are_unnamed_bars(table, columns, options):
        chosen, layout = [(asset, columns[3])], f"one asset, close in column {columns[3] + 1}"
    else:
        (chosen, notes), layout = _asset_columns(table, columns), "wide table"
    check_limits(table.source, assets=len(chosen))
    if options.assets is not None:  # before parsing, so that a fault in another column does not matter
        chosen = [chosen[at] for at in positions([name for name, _ in chosen], options.assets)]
    assets, read = zip(*chosen, strict=True)
    values = read_values(table, list(read), options)
    return Grid(
        values,
        dates,
        assets,
        table.source,
        lambda row, at: table.place(row, read[at]),
        layout,
        notes=tuple(notes),
        fields=read_fields(table, [(groups[name], at) for name, at in chosen], options) if groups else {},
    )


def _close(table: Table, fields: dict[int, str], options: ReadOptions) -> int:
    column = roles.price_column(table, fields, options)
    if column is not None:
        return column
    (only, name), *others = fields.items()
    if others or not table.subnames or not roles.is_asset_name(name):
        raise no_close(table, list(fields))
    return only


def _groups(table: Table, columns: list[int], asset: str, options: ReadOptions) -> dict[str, dict[int, str]]:
    """Each asset's fields by column. Empty where each column is an asset."""
    header = {at: table.names[at] for at in columns}
    compounds = {at: pair for at, name in header.items() if (pair := split_compound(name))}
    owners = {name for _, name in compounds.values()}
    # "High Yield" and "Close Brothers" are assets, so one compound name among others proves nothing.
    compound = len(owners) < len(compounds) or len(compounds) == len(columns)
    if table.subnames:
        pairs = {at: (header[at], table.subnames[at]) for at in columns if not roles.holds_words(table, at)}
    elif compound and are_bars([field for field, _ in compounds.values()]):
        others = {at: ("Close", name) for at, name in header.items() if name and roles.is_asset_name(name)}
        pairs = {at: pair for at, pair in (others | compounds).items() if not roles.holds_words(table, at)}
    elif are_bars(list(header.values())) or options.price_column:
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
        volume = key(field) == "volume" or (key(name).endswith("vol") and name[:-4] in table.names)
        if named and not name and cells.null_count == len(cells):
            continue
        if not roles.is_asset_name(name) or volume or roles.holds_words(table, at):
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
            f"{table.source} has no column of prices. Its columns are {listed(table, range(len(table.names)))}."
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


def read_values(table: Table, columns: list[int], options: ReadOptions) -> Floats:
    values, percent = table.matrix(columns, options.decimal)
    if percent is None or options.kind == "percent":
        return values
    if options.kind in ("returns", "relatives"):
        return np.where(percent, values / 100, values)
    row, at = divmod(first(percent), len(columns))
    cause = f"{table.cell(row, columns[at])!r} is no price. For returns, give {option('kind', 'percent')}."
    raise table.error(row, columns[at], cause)


def read_fields(
    table: Table, groups: list[tuple[dict[int, str], int]], options: ReadOptions
) -> dict[str, Floats]:
    """The other fields of each asset, given its columns' names and the column of its prices."""
    fields = {}
    for field in ("open", "high", "low", "volume", "close"):
        values = np.full((len(table), len(groups)), np.nan)
        for asset, (names, price) in enumerate(groups):
            at = next((at for at, name in names.items() if key(name) == field), None)
            if at is not None and (field != "close" or key(names[price]) in CLOSE[:7]):
                with suppress(DataError):
                    values[:, asset] = table.numbers(at, options.decimal)
        if not np.isnan(values).all():
            fields[field] = values
    return fields


def no_close(table: Table, columns: list[int]) -> DataError:
    return DataError(
        f"{table.source} has no column of closes. Choose with --price-column among {listed(table, columns)}."
    )


def listed(table: Table, columns: list[int] | range) -> str:
    return ", ".join(table.label(at) for at in columns[:20])
