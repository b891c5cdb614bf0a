"""Turn whatever the user has into a Market, by the rules that its numbers must keep."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats
from driftwise.errors import DataError, InputError
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.parameters import parameter, takes
from driftwise.reading.adjustments import bar_fields, settle_splits, with_own_adjustments
from driftwise.reading.grid import Grid, positions
from driftwise.reading.options import Kind, ReadOptions, listed, option
from driftwise.reading.signals import SPELLING, with_inputs
from driftwise.reading.sources import read_grid

_FRENCH_MISSING = ("-99.99", "-999")  # the marks of Kenneth French's data library


class Origin(NamedTuple):
    """What `load` was given, with ... for each table, and the labels that it gave, so that a report can say it."""

    source: Any
    options: dict[str, Any]
    assets: tuple[str, ...]
    closes: pd.Index


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadedMarket(Market):
    origin: Origin


class _LoadArguments(ReadOptions):
    source: Any = parameter(
        help="A bundled dataset's name, a file, a folder, a pandas or Polars frame, a Series, a dict of columns, "
        "an array or list of rows, or a Market."
    )


@takes(_LoadArguments)
def load(given: _LoadArguments) -> Market:
    """Read and validate a market. An InputError names the option or the cell at fault, and the cause."""
    return read(given.source, given)


def read(source: Any, reading: ReadOptions) -> Market:
    if isinstance(source, Market):
        market = _narrow(source, reading)
    else:
        market = _to_market(*read_grid(source, reading), reading)
    market = with_inputs(market, reading)
    return market if market is source else with_origin(market, source, reading)


def with_origin(market: Market, source: Any, reading: ReadOptions) -> Market:
    options = _named(ReadOptions.of(reading).changed())
    if isinstance(source, Market) and not options:
        return market
    origin = Origin(... if isinstance(source, Mapping) else _named(source), {}, market.assets, market.closes)
    origin = source.origin if isinstance(source, LoadedMarket) else origin
    values = {name: getattr(market, name) for name in Market.__dataclass_fields__}
    return LoadedMarket(**values, origin=origin._replace(options=origin.options | options))


def _named(given: Any) -> Any:
    """Paths as text, and ... in place of data."""
    if isinstance(given, Mapping):
        return {key: _named(value) for key, value in given.items()}
    return fspath(given) if isinstance(given, str | PathLike) else ...


def _narrow(market: Market, reading: ReadOptions) -> Market:
    """Of a market that is already read, only the assets and the inputs can still be chosen."""
    has_inputs = reading.signals or reading.volume is not None
    inputs = ("signals", "volume", "close_time", *SPELLING) if has_inputs else ()
    for name, value in reading.changed().items():
        if name not in ("source", "assets", *inputs) and value not in (market.kind, "real"):
            advice = "Give it to the call of load that reads the data."
            raise InputError(f"{name}={value!r} cannot apply to a Market, which was already read. {advice}")
    if reading.assets is None:
        return market
    chosen = market.select([market.assets[column] for column in positions(market.assets, reading.assets)])
    if len(chosen.closes) < 2:
        raise DataError(f"{market.name} has no period in which the chosen assets have a price.")
    return replace(chosen, description=_describe(chosen))


@np.errstate(invalid="ignore", divide="ignore")
def _to_market(grid: Grid, name: str, options: ReadOptions) -> Market:
    kind = options.kind or grid.kind or "prices"
    for mark in (*listed(options.missing), *(_FRENCH_MISSING if kind == "percent" else ())):
        with suppress(ValueError):
            grid.values[grid.values == float(mark)] = np.nan
    lowest, highest = grid.extremes()
    if kind == "prices":
        _check_prices(grid, lowest, highest, by_default=options.kind is None)
    written, span = grid.times, grid.times.span if grid.times else ""
    grid, zone = with_own_adjustments(grid.in_order(), kind).without_empty_rows().labelled()
    dates = grid.times.local if grid.times else None
    moves = _from_prices(grid) if kind == "prices" else _from_changes(grid, kind)
    if kind == "prices":
        grid = settle_splits(grid, moves, options.splits)
    elif dates is not None and written:
        # Of the empty rows before the first change, the likeliest is the first close, as pct_change leaves it.
        labels = written.local.normalize() if dates.is_normalized else written.utc
        likely = _close_before(dates)
        dates = dates.insert(0, min(labels[labels < dates[0]], key=lambda t: abs(t - likely), default=likely))
    closes = pd.RangeIndex(len(moves)) if dates is None else dates
    quoted = grid.values if kind == "prices" else None
    market = Market(moves, closes, grid.assets, name, "", quoted, kind, *bar_fields(grid), zone, span)
    if np.isnan(moves[:, 0]).any() and np.isnan(moves).all(axis=1).any():  # rows of nothing but lost assets
        market = market.select(market.assets)
    return replace(market, description=_describe(market, grid.layout, grid.notes))


def _check_prices(grid: Grid, lowest: float, highest: float, by_default: bool) -> None:
    prices = grid.values
    if lowest < 0:
        advice = "Correct it, empty the cell, or name it with --missing."
        sizes, middle = np.abs(prices[~np.isnan(prices)]), np.nanmedian(prices)
        around_zero = (prices < 0).any(axis=0).mean() > 0.5 and abs(middle) < 0.8 * sizes.mean()
        if "close" in grid.fields and not (grid.fields["close"] < 0).any():
            advice = "Its adjustment has gone wrong. Read the unadjusted close, as with --price-column Close."
        elif by_default and around_zero and not grid.kind:
            kind, other = ("percent", "returns") if np.median(sizes) > 0.15 else ("returns", "percent")
            advice = f"If the table holds returns, give {option('kind', kind)}, or --kind {other}."
        raise grid.error(prices < 0, f"is a negative price. {advice}")
    if by_default and highest < 3 and _are_plainly_relatives(grid.without_empty_rows().values):
        advice = f"Give {option('kind', 'relatives')}, or --kind prices if they are prices."
        raise DataError(f"{grid.source} looks like price relatives: its numbers scatter around 1. {advice}")
    if highest == 0:
        raise grid.error(prices == 0, "is the only price there is. Give a table with prices above 0.")
    if highest / (lowest := lowest or float(prices[prices > 0].min())) > 1e300:
        raise grid.error(prices == (highest if highest > 1e150 else lowest), "is too extreme to be a price.")


def _are_plainly_relatives(values: Floats) -> bool:
    """Prices near 1 wander. Relatives forget the row before, so they step further than they spread."""
    if len(values) < 8 or values.size < 20 or (values[0] == 1).all():
        return False
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    near_one = (values < 1).any() and (values > 1).any() and abs(np.median(means[means > 0]) - 1) <= 0.05
    return bool(near_one and np.nansum(np.diff(values, axis=0) ** 2) > 1.3 * np.nansum((values - means) ** 2))


def _from_prices(grid: Grid) -> Floats:
    """Each price over the last one before it. An asset that is worthless from the start has no move at all."""
    prices = grid.values
    if len(prices) < 2:
        raise DataError(f"{grid.source} has one row of prices, and a period needs two. Add the row before.")
    cause = f"is followed by a positive price. If it means no price, give {option('missing', '0')}."
    _end_at_zero(grid, prices, prices > 0, cause)
    moves = np.empty_like(prices)
    moves[0] = prices[0] / prices[0]
    np.divide(prices[1:], prices[:-1], out=moves[1:])
    if (empty := np.isnan(prices)).any():
        # Asset by asset, gaps start and end in turn, so each end is paired with the change before it.
        columns, rows = np.divmod(np.flatnonzero((empty[1:] != empty[:-1]).T), len(prices) - 1)
        ends = np.flatnonzero(empty[rows, columns])
        row, column = rows[ends] + 1, columns[ends]
        resumes = (ends > 0) & (columns[ends - 1] == column)
        moves[row, column] = prices[row, column] / prices[np.where(resumes, rows[ends - 1], row), column]
    return moves


def _from_changes(grid: Grid, kind: Kind) -> Floats:
    relatives = grid.values / (100 if kind == "percent" else 1) + (kind != "relatives")
    if (negative := relatives < 0).any():
        other = {"relatives": "returns", "returns": "percent"}.get(kind)
        advice = f"Correct it, or give {option('kind', other)}." if other else "Correct it."
        raise grid.error(negative, f"is a loss of more than everything, read as {kind}. {advice}")
    cause = "is a total loss, but the asset moves again. Leave a cell empty where there is no price."
    _end_at_zero(grid, relatives, (relatives > 0) & (relatives != 1), cause)
    moves = np.vstack([np.full(len(grid.assets), np.nan), relatives])
    starts = np.isnan(moves).argmin(axis=0)  # an asset's first price is the close before its first change
    moves[starts[starts > 0] - 1, starts > 0] = 1
    return moves


def _end_at_zero(grid: Grid, values: Floats, alive: Bools, cause: str) -> None:
    """Empty the entries that follow a total loss, of which none may be `alive`."""
    if (zero := values == 0).any():
        lost = np.logical_or.accumulate(zero)
        if (revived := (lost & alive).any(axis=0)).any():
            raise grid.error(zero & revived, cause)
        values[1:][lost[:-1]] = np.nan


def _close_before(dates: pd.DatetimeIndex) -> pd.Timestamp:
    """Returns do not say when their first period began, so it is taken to be as long as the others."""
    step = pd.Timedelta(np.median(np.diff(dates.to_numpy()))) if len(dates) > 1 else pd.Timedelta(days=1)
    if step < pd.Timedelta(days=4) and dates.is_normalized and (dates.day_of_week < 5).all():
        return dates[0] - pd.offsets.BDay()
    if step.days < 28:
        return dates[0] - step
    months = round(step.days / 30.44)
    return dates[0] - (pd.offsets.MonthEnd(months) if dates[0].is_month_end else pd.DateOffset(months=months))


def _describe(market: Market, layout: str = "", notes: tuple[str, ...] = ()) -> str:
    """One line that says what was read."""
    empty, words = np.isnan(market.moves), "percent returns" if market.kind == "percent" else market.kind
    ends = (date_text(str(end)[:19].replace("T", " ")) for end in market.closes.values[[0, -1]])
    parts = [layout, f"{words} of {_count(len(market.assets), 'asset')}", _count(len(empty) - 1, "period")]
    late = empty[:, empty[0]]
    never, before = late.all(axis=0).sum(), late.argmin(axis=0)
    gaps = np.count_nonzero(empty) - before.sum() - never * len(empty)
    parts.append(" to ".join(ends) if market.dated else "no dates")
    parts.append(f"{_count(gaps, 'price')} missing" if gaps else "no gaps")
    counts = {"listed late": np.count_nonzero(before), "with no price": never}
    parts += [f"{_count(count, 'asset')} {what}" for what, count in counts.items() if count]
    return f"Read {market.name}: {'; '.join([', '.join(filter(None, parts)), *notes])}."


def _count(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
