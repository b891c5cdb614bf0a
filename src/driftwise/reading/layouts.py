"""From a table, in whichever layout, to a grid of dates by assets."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pyarrow as pa

from driftwise.errors import DataError
from driftwise.reading import names
from driftwise.reading.bars import Roles, find_roles, find_shape
from driftwise.reading.cells import MONTH, first, flags, is_date, is_value, is_word, matches
from driftwise.reading.dates import Times
from driftwise.reading.grid import Grid, join, positions
from driftwise.reading.names import are_bars, could_be_asset, could_be_ticker, key, split_compound
from driftwise.reading.options import Kind, PlainOptions, ReadOptions, check_limits, listed, option
from driftwise.reading.table import Table

ONE_ASSET, LONG, WIDE = "one asset", "long table", "wide table"
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|average|avg|mean|median|min|max):?", re.I)
_DIGITS = r"(18|19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d{4}|\d{6})?)?|[0-3]?\d[0-3]\d(19|20)\d\d"
_UNIX = r"1\d{9}(\d{3}){0,3}|-\d{8,}"
_CRSP_CODES = (-66, -77, -88, -99)  # for a return that is not known, as a letter is


def to_grid(table: Table, asset: str, options: ReadOptions) -> Grid:
    """`asset` names the asset of a table that holds one and does not name it. A long table is yet to be joined."""
    if not len(table):
        raise DataError(f"{table.source} has no rows of numbers.")
    if len(table.names) > 2 and all(is_date(table.names[at] or table.cell(0, at)) for at in (-2, -1)):
        raise DataError(f"{table.source} has its dates across the top. Transpose it, so that each is a row.")
    dated = _date_column(table, options)
    table = _without_footer(table, dated)
    if dated is not None and (blocks := _side_by_side(table, dated, options)):
        grids = [to_grid(block, asset, replace(options, assets=None, date_column=None)) for block in blocks]
        if len({name for grid in grids for name in grid.assets}) < sum(len(grid.assets) for grid in grids):
            raise DataError(f"{table.source} has tables side by side. Head each one's prices with its asset.")
        return replace(join(grids, table.source).select(options.assets), layout="dates for each asset")
    columns, times, numbers = [at for at in range(len(table.names)) if at != dated], None, None
    if columns and _is_count(table, columns[0]) and (columns[0] == 0 or table.names[columns[0]]):
        numbers = pd.Index(table.numbers(columns.pop(0), "point").astype(int))
    if dated is not None:
        times, clock = table.times_with_clock(dated, options.date_order)
        columns = [at for at in columns if at != clock]
    if (tickers := _asset_column(table, columns, times, options)) is None:
        return replace(_wide(table, times, columns, asset, options), times=times, numbers=numbers)
    return _long(table, times, tickers, [at for at in columns if at != tickers], options)


def _date_column(table: Table, options: ReadOptions) -> int | None:
    """The column that is named as dates, or else holds them. A named one that cannot be read is not skipped."""
    if options.date_column is not None:
        return table.require(options.date_column)
    keys, calendar = list(map(key, table.names)), (*names.DATE, *names.CALENDAR, "t")
    named = [at for name in calendar if name in keys and not _is_count(table, at := keys.index(name))]
    sure = (at for at in named if keys[at] in names.DATE or _holds_dates(table, at, serials=True))
    serials = (keys[0] in names.COUNTER and any(table.names)) or _counts_dates(table.glance(0))
    found = (at for at in range(len(keys)) if _holds_dates(table, at, serials and not at))
    others = (at for at in named if keys[at] != "t" and not could_be_ticker(table.names[at]))
    unread = (at for at in others if re.match(rf"(?i)-?\d|{MONTH}|Q\d", table.cell(0, at)))
    foreign = [0] if is_word(table.cell(0, 0)) and re.search(r"\b(19|20)\d\d\b", table.cell(0, 0)) else []
    return next(chain(sure, found, unread, foreign), None)


def _holds_dates(table: Table, column: int, serials: bool = False) -> bool:
    """Whether the first cells are spelled as dates, or are numbers that only dates are likely to be."""
    name, cell = table.names[column], table.cell(0, column)
    likely = serials or not column or is_date(cell) or re.fullmatch(r"-?\d{7,}(\.0)?", cell)
    if not likely or key(name) in names.FIELDS:
        return False
    cells, pattern = [cell for cell in table.glance(column) if not is_word(cell)], f"{_DIGITS}|{_UNIX}"
    if serials and not could_be_ticker(name) and name != "t":
        pattern += r"|[2-5]\d{4}(\.\d+)?" + (r"|(18|19|20)\d\d" if name else "")
    seconds = [abs(int(cell)) for cell in cells if re.fullmatch(r"-?\d{1,19}", cell) and not int(cell) % 60]
    on_the_minute = len(seconds) == len(cells) and max(seconds, default=0) > 2e7
    numeric = bool(cells) and all(re.fullmatch(rf"({pattern})(\.0*)?", cell) for cell in cells)
    return numeric or on_the_minute or any(map(is_date, cells))


def _counts_dates(cells: list[str]) -> bool:
    """Whether these step one way as years do, or by at most a week, as a spreadsheet's dates do."""
    steps = np.diff([int(cell) for cell in cells if cell.isdecimal() and len(cell) in (4, 5)])
    steady = len(steps) >= 4 and abs(np.sign(steps).sum()) == len(cells) - 1
    return bool(steady and np.abs(steps).max() <= (7 if len(cells[0]) == 5 else 1))


def _is_count(table: Table, column: int) -> bool:
    """Whether a column merely numbers the rows, as the index that pandas writes does."""
    name = table.names[column]
    named = name == "t" or key(name) in names.COUNTER + names.CALENDAR + names.DATE
    if not (named and any(table.names)) or could_be_ticker(name) or is_date(table.cell(0, column)):
        return False
    if not matches(cells := table.strings(column), r"\d{1,9}(\.\d+)?" if name else r"\d{1,9}").all():
        return False
    counts = cells.cast(pa.float64()).to_numpy()
    return bool(counts[0] < 1000 and (np.diff(counts) > 0).all()) or not name


def _without_footer(table: Table, dated: int | None) -> Table:
    """Drop totals, and in a dated table remarks, from the end."""
    rows = len(table)
    while rows > 1 and not is_value(label := table.cell(rows - 1, dated or 0)):
        cells = [table.cell(rows - 1, column) for column in range(len(table.names))]
        if not _SUMMARY.fullmatch(label or cells[0]) and (dated is None or any(map(is_value, cells))):
            break
        rows -= 1
    return table.part(slice(rows)) if rows < len(table) else table


def _side_by_side(table: Table, dated: int, options: ReadOptions) -> list[Table]:
    """The tables that stand side by side, each with its own column of dates. Empty if there is only one."""
    stems = [key(name).rstrip("0123456789") for name in table.names]  # pandas names a second one Date.1
    alike = (at for at, stem in enumerate(stems) if stem and stem == stems[dated])
    twins = [at for at in alike if _holds_dates(table, at, serials=True)]
    single = options.date_column or are_bars(table.names) or table.find(*names.TICKER) is not None
    if single and len(twins) < 2:
        return []
    texts = (at for at, cells in enumerate(table.columns) if cells.type != pa.float64())
    named = (at for at in texts if table.names[at] or is_date(table.cell(0, at)))
    starts = sorted({dated, *twins, *(at for at in named if _holds_dates(table, at))})
    spans = [range(start, stop) for start, stop in pairwise([0, *starts[1:], len(stems)])]
    if len(spans) > 1 and min(map(len, spans)) > 1 and not any(map(table.holds_words, range(len(stems)))):
        rows = [np.flatnonzero(np.any([table.filled(at) for at in span], axis=0)) for span in spans]
        return [table.part(own, span) for own, span in zip(rows, spans, strict=True) if len(own)]
    if differing := [at for at in twins if at != dated and table.text(at) != table.text(dated)]:
        cause = f"columns {dated + 1} and {differing[0] + 1} hold different dates"
        raise DataError(f"{table.source}: {cause}. Let each be followed by its prices alone.")
    return []


def _asset_column(table: Table, columns: list[int], times: Times | None, options: ReadOptions) -> int | None:
    """The column of tickers, if the table is long."""
    if options.asset_column is not None or table.subnames:
        return table.require(options.asset_column) if options.asset_column else None
    column = table.find(*names.PERMANENT, *names.TICKER)
    if column is not None and column in columns and not could_be_ticker(table.names[column]):
        return column
    repeated = times is not None and len(columns) > 1 and not times.utc.is_unique
    for at in (at for at in map(table.find, names.ASSET) if at is not None and at in columns):
        coded = key(table.names[at]) in ("code", "id") or any(map(is_word, table.glance(at)))
        if (repeated and coded) or (len(columns) == 2 and table.holds_words(at)):  # a "Fund" may be prices
            return at
    worded = [at for at in columns if repeated and table.holds_words(at)]
    return worded[0] if len(worded) == 1 else None


def _long(table: Table, times: Times | None, tickers: int, columns: list[int], options: ReadOptions) -> Grid:
    if times is None:
        raise DataError(f"{table.source} has tickers but no dates. Name their column with --date-column.")
    if not isinstance(owners := table.columns[tickers], pa.DictionaryArray):
        owners = table.strings(tickers).dictionary_encode()
    if owners.null_count:
        raise table.error(first(flags(owners.is_null())), tickers, "the ticker is missing.")
    codes, assets = owners.indices.to_numpy(), tuple(owners.dictionary.to_pylist())
    rows = np.flatnonzero(codes == codes[0])
    shape = find_shape(table.part(rows), columns, times.take(rows), options)
    roles = find_roles(table, {at: table.names[at] for at in columns}, shape, options)
    grid = _read(table, {"": roles}, f"{LONG}, column {table.label(roles['value'])}", options)
    adjusted = frozenset(assets if grid.adjusted else ())
    return replace(grid, times=times, assets=assets, owners=codes, adjusted=adjusted)


def _wide(table: Table, times: Times | None, columns: list[int], asset: str, options: ReadOptions) -> Grid:
    """A column for each asset, a group of fields for each, or the fields of a single one."""
    header, shape = {at: table.names[at] for at in columns}, None
    wanted = set(listed(options.assets)) - {asset}
    wanted = wanted if wanted <= set(header.values()) and not table.subnames else set()
    if not (groups := {} if wanted else _groups(table, header, options)) and not wanted:
        shape = find_shape(table, columns, times, options)
        chosen = isinstance(options, PlainOptions) and table.find(options.column or "?") in header
        if shape or chosen or options.price_column or are_bars(header.values()):
            groups = {asset: header}
    if groups:
        for fields in groups.values():
            _check_distinct(table, {at: name for at, name in fields.items() if key(name) in names.FIELDS})
        assets = {name: find_roles(table, fields, shape, options) for name, fields in groups.items()}
        read = [groups[name].get(roles["value"]) or roles["value"] + 1 for name, roles in assets.items()]
        layout = ONE_ASSET if list(groups) == [asset] else "fields by asset"
        layout += f", column {' or '.join(map(repr, dict.fromkeys(read)))}"
    else:
        (assets, skipped), layout = _assets(table, header, wanted), WIDE
        if skipped:
            table = replace(table, notes=(*table.notes, f"skipped column {table.label(*skipped)}"))
    check_limits(table.source, assets=len(assets))
    if options.assets is not None:  # before parsing, so that a fault in another column does not matter
        every = list(assets)
        assets = {every[at]: assets[every[at]] for at in positions(every, options.assets)}
    return _read(table, assets, layout, options)


def _groups(table: Table, header: dict[int, str], options: ReadOptions) -> dict[str, dict[int, str]]:
    """Each asset's fields by column, where the header names both."""
    pairs = {at: pair for at, name in header.items() if (pair := split_compound(name))}
    # "High Yield" and "Close Brothers" are assets, so one compound name among others proves nothing.
    compound = len({owner for _, owner in pairs.values()}) < len(pairs) or len(pairs) == len(header)
    if table.subnames:
        pairs = {at: (name, table.subnames[at]) for at, name in header.items()}
    elif compound and options.price_column not in table.names and are_bars([f for f, _ in pairs.values()]):
        pairs = {at: ("Close", name) for at, name in header.items() if name and could_be_asset(name)} | pairs
    else:
        return {}
    groups: dict[str, dict[int, str]] = {}
    for at, (field, owner) in pairs.items():
        if not table.holds_words(at):
            groups.setdefault(owner, {})[at] = field
    return groups


def _assets(table: Table, header: dict[int, str], wanted: set[str]) -> tuple[dict[str, Roles], list[int]]:
    """Each asset's column, and the columns that hold something else."""
    chosen, skipped, named = dict[int, str](), [], any(table.names)
    for at, name in header.items():
        field, _ = split_compound(name) or ("", "")
        volume = key(field) == "volume" or (key(name).endswith("vol") and name[:-4] in table.names)
        if name not in wanted and (not could_be_asset(name) or volume or table.holds_words(at)):
            skipped.append(at)
        elif name or not named:
            chosen[at] = name or str(len(chosen))
        elif table.glance(at):
            raise table.error(first(table.filled(at)), at, "this column has no name. Add one to the header.")
    if not chosen:
        raise DataError(f"{table.source} has no prices among {table.label(*range(len(table.names)))}.")
    _check_distinct(table, chosen)
    return {name: {"value": at} for at, name in chosen.items()}, skipped


def _check_distinct(table: Table, header: dict[int, str]) -> None:
    seen: dict[str, int] = {}
    for at, name in header.items():
        if seen.setdefault(name, at) != at:
            both = f"columns {seen[name] + 1} and {at + 1}: both are named {table.label(at)}"
            raise DataError(f"{table.source}, {both}. Give each asset its own name.")


def _read(table: Table, assets: dict[str, Roles], layout: str, options: ReadOptions) -> Grid:
    """Parse each asset's columns. A fault in the prices is an error, and one in another field an empty cell."""
    read = [roles["value"] for roles in assets.values()]
    field = "" if layout == WIDE else key(table.names[read[0]])
    crsp = field == "ret" and table.find("permno") is not None
    missing = [*listed(options.missing), *(ascii_uppercase if crsp else ())]
    values, percent, decimal = table.matrix(read, options.decimal, *missing)
    if percent is not None and options.kind in (None, "prices"):
        row, at = divmod(first(percent), len(read))
        cause = f"{table.cell(row, read[at])!r} is no price. For returns, give {option('kind', 'percent')}."
        raise table.error(row, read[at], cause)
    if percent is not None and options.kind != "percent":
        values[percent] /= 100
    if crsp:
        values[np.isin(values, _CRSP_CODES)] = np.nan
    if field == "prc":  # a minus marks the midpoint of bid and ask, and 0 the lack of both
        values = np.where(values == 0, np.nan, np.abs(values))
    fields = {}
    for role in {role for roles in assets.values() for role in roles} - {"value", "adjusted"}:
        columns = {at: roles[role] for at, roles in enumerate(assets.values()) if role in roles}
        with suppress(DataError):
            fields[role] = numbers = table.matrix(list(columns.values()), decimal, lenient=True).values
            if len(columns) < len(assets):
                fields[role] = np.full(values.shape, np.nan)
                fields[role][:, list(columns)] = numbers
    grid = Grid(values, None, tuple(assets), table.source, lambda row, at: table.place(row, read[at]), fields)
    adjusted = frozenset(name for name, roles in assets.items() if "adjusted" in roles)
    kind: Kind | None = "prices" if field in {*names.ADJUSTED, *names.CLOSE, "price"} else None
    return replace(grid, adjusted=adjusted, kind=kind, layout=layout, notes=table.notes)
