"""Dated numbers that are not prices, such as signals, volumes and weights, and when each is first known."""

import datetime
from dataclasses import replace
from typing import Any, cast
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.errors import DataError, InputError
from driftwise.markets.calendar import stamps_of
from driftwise.markets.market import BAR_FIELDS, Market
from driftwise.reading.names import identity
from driftwise.reading.options import PlainOptions, ReadOptions
from driftwise.reading.sources import read_grid

DAY = pd.Timedelta(days=1)
SPELLING = ("date_order", "decimal", "encoding")  # the options that apply to any table


def read_dated(source: Any, reading: ReadOptions | None = None, column: str | None = None) -> pd.DataFrame:
    """Dates by assets of plain numbers, from a file, a folder or a frame that is wide or long.

    The index ascends. It holds spans such as months, dates, times (with a zone if they had one) or, failing those,
    the source's own row numbers. An empty cell is NaN, an empty row is left out, and 5% is 0.05. Of `reading`,
    only the options on spelling apply. `column` is the one to read if each asset has several.
    """
    spelling = {name: getattr(reading, name, None) for name in SPELLING}
    grid, _ = read_grid(source, PlainOptions(column, kind="returns", **spelling))
    grid.extremes()
    grid = grid.in_order().without_empty_rows()
    index = grid.numbers if grid.times is None else grid.times.stamps
    if grid.times and grid.times.span:
        index = grid.times.local.to_period(grid.times.span)
    return pd.DataFrame(grid.values, index, list(grid.assets)).sort_index(kind="stable")


def first_closes(index: pd.Index, market: Market, close_time: str = "16:00") -> Ints:
    """For each label, the position of the first close at which it is known, or one past the last close."""
    return np.searchsorted(market.stamps, stamps_of(known_from(index, market, close_time)))


def known_from(index: pd.Index, market: Market, close_time: str = "16:00") -> pd.Index:
    """For each label, the earliest label that a close could have and know it.

    A date is known at its own close, and a time after the close at the next. Intraday bars know a date once it
    is over. `close_time` is when a daily bar closes, and may name the bars' zone: "16:00 America/New_York".
    A span counts as its last day, which bars that are labelled by spans know at the bar that holds it.
    """
    closes = market.closes
    if isinstance(index, pd.PeriodIndex):
        index = index.asfreq(market.span or "D", "END").start_time
    if isinstance(index, pd.DatetimeIndex) != market.dated:
        has, lacks = ("dates", "period numbers") if market.dated else ("period numbers", "dates")
        raise DataError(f"The prices have {has}, so they cannot be matched with rows that have {lacks}.")
    if not isinstance(index, pd.DatetimeIndex) or not isinstance(closes, pd.DatetimeIndex):
        return index
    if index.is_normalized:
        daily = closes.is_normalized or closes.normalize().is_unique
        return index.tz_localize(None) if daily else index.tz_localize(None) + DAY
    clock, zone = read_close_time(close_time)
    times = on_market_clock(index, market, zone)
    return times - clock if closes.is_normalized else times


def read_close_time(text: str) -> tuple[pd.Timedelta, ZoneInfo | None]:
    clock, _, zone = str(text).strip().partition(" ")
    try:
        time = datetime.time.fromisoformat(clock)
        return pd.Timedelta(hours=time.hour, minutes=time.minute), ZoneInfo(zone) if zone else None
    except (ValueError, KeyError, OSError):
        example = "16:00 or '16:00 America/New_York'"
        raise InputError(f"The close must be a time of day such as {example}, not {text!r}.") from None


def on_market_clock(
    times: pd.DatetimeIndex, market: Market, zone: ZoneInfo | None, flag: str = "--close-time"
) -> pd.DatetimeIndex:
    """`times` by the clock of the market's labels, which times without a zone are taken to share."""
    if times.tz is None:
        return times
    in_utc = market.zone is not None and not pd.DatetimeIndex(market.closes).is_normalized
    clock = market.zone if in_utc else zone or market.zone
    if clock is None:
        raise DataError(
            f"The times have a zone, but the bars of {market.name} have none, so nothing says which came first. "
            f"Name the bars' zone, as in {flag} '16:00 America/New_York'."
        )
    return times.tz_convert(clock).tz_localize(None)


def with_inputs(market: Market, reading: ReadOptions) -> Market:
    """The market with the signals and the volume that `reading` gives."""
    sources = dict(cast("dict[str, Any]", reading.signals or {}))
    if reserved := sources.keys() & {*BAR_FIELDS, "close"}:
        raise InputError(f"A signal cannot be named {reserved.pop()!r}, which is a field of the bars.")
    if reading.volume is not None:
        sources["volume"] = reading.volume
    fields, notes = dict(market.field_values), []
    for name, source in sources.items():
        title = "volume" if name == "volume" else f"signal {name!r}"
        try:
            fields[name] = _aligned(read_dated(source, reading, name), market, name, reading)
        except InputError as error:
            raise DataError(f"The {title}: {error}") from None
        covered = np.count_nonzero(~np.isnan(fields[name]).all(axis=0))
        notes.append(f"; {title} for {covered:,} of {len(market.assets):,} assets")
    description = f"{market.description.removesuffix('.')}{''.join(notes)}."
    return replace(market, field_values=fields, description=description) if sources else market


def _aligned(frame: pd.DataFrame, market: Market, name: str, reading: ReadOptions) -> Floats:
    frame, rows = _by_asset(frame, market), range(len(market.closes))
    if not market.dated and market.kind != "prices" and frame.index.equals(market.closes[:-1]):
        frame.index = market.periods  # a row for each row of returns, which is known when that period ends
    if name == "volume":
        if (frame < 0).any(axis=None):
            raise DataError(f"{np.nanmin(frame):g} is negative. Give the shares traded in each bar.")
        values = frame.groupby(_own_bars(frame.index, market)).sum(min_count=1).reindex(rows)
    else:
        known = first_closes(frame.index, market, reading.close_time or "16:00")
        values = frame.groupby(known).last().reindex(rows).ffill()
    if values.isna().all(axis=None):
        raise DataError(f"None of its rows, from {frame.index[0]} on, is in time for a close of the prices.")
    return np.array(values, np.float64, order="C")


def _own_bars(index: pd.Index, market: Market) -> Ints:
    """The position of the bar with each label, or -1."""
    closes = market.closes
    if isinstance(index, pd.PeriodIndex):
        if index.freqstr.removesuffix("-DEC") != market.span.removesuffix("-DEC"):
            raise DataError(f"Its rows, such as {index[0]}, are not the bars. Date them as the prices are.")
        index = index.start_time
    if isinstance(index, pd.DatetimeIndex) and isinstance(closes, pd.DatetimeIndex):
        if closes.normalize().is_unique:
            index, closes = index.tz_localize(None).normalize(), closes.normalize()
        else:
            index = on_market_clock(index, market, None)
    return np.asarray(closes.get_indexer(index), np.int64)


def _by_asset(frame: pd.DataFrame, market: Market) -> pd.DataFrame:
    """The market's assets as columns. Letter case counts only where it must."""
    spellings = {identity(name): name for name in frame.columns} | {name: name for name in frame.columns}
    found = [spellings.get(asset, spellings.get(identity(asset))) for asset in market.assets]
    if not any(found):
        theirs, ours = (", ".join(map(str, names[:5])) for names in (frame.columns, market.assets))
        raise DataError(f"Its assets ({theirs}) match none of the market's ({ours}). Spell them alike.")
    return frame.reindex(columns=found)
