"""A user's events: a ticker, a time and perhaps a headline."""

import re
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Ints
from driftwise.errors import DataError, InputError
from driftwise.forecasting.timing import first_known_bars
from driftwise.markets.market import Market
from driftwise.reading import names
from driftwise.reading.dates import Times
from driftwise.reading.files import read_table
from driftwise.reading.options import DateOrder
from driftwise.reading.table import Table, from_pandas

_TICKER = (*names.TICKER, *names.ASSET)
_TIME = ("timestamp", "datetime", *names.DATE, "earnings date", "event date", "time", "event time", "period")
_HEADLINE = ("headline", "title", "news", "description")


def read_events(table: Table, market: Market, close: str, date_order: DateOrder | None) -> pd.DataFrame:
    """One row an event: `asset`, `time`, `headline` if there is one, and the position of its `bar`.

    The bar is -1 before the market's first date, and one past the last bar after its end.
    """
    named = any(table.names)
    events = pd.DataFrame({"asset": _assets(table, market)})
    # `known` is what `find_events` writes: the bar itself, which must not be put off again.
    exact = table.find("known") if table.find(*_TIME) is None else None
    column = exact if exact is not None else _time_column(table)
    times, bars = _place(table, column, market, exact is not None, close, date_order)
    if exact is None:
        events["time"] = times
    headline = table.find(*_HEADLINE) if named else (2 if len(table.names) > 2 else None)
    if headline is not None:
        events["headline"] = table.text(headline)
    return events.assign(bar=bars)


def open_events(source: Any) -> Table:
    if isinstance(source, pd.DataFrame):
        table = from_pandas(source, "The events")
    elif isinstance(source, str | PathLike):
        table = read_table(source, expected=[*_TICKER, *_TIME, *_HEADLINE, "known"])
    else:
        raise InputError(
            f"events must be a file or a DataFrame of ticker and time, not {type(source).__name__}."
        )
    if not len(table):
        raise DataError(f"{table.source} holds no events. Give one a row: a ticker, then a date or time.")
    return table


def _assets(table: Table, market: Market) -> list[str]:
    """Each ticker as the market spells it, or as it was typed if the market has no such asset."""
    if len(market.assets) == 1 and table.find(*_TICKER) is None and any(table.names):
        return [market.assets[0]] * len(table)
    typed = table.text(table.require(*_TICKER) if any(table.names) else 0)
    spellings = {names.identity(asset): asset for asset in market.assets}
    spellings |= {asset: asset for asset in market.assets}
    return [spellings.get(name) or spellings.get(names.identity(name), name) for name in typed]


def _time_column(table: Table) -> int:
    if not any(table.names):
        if len(table.names) < 2:
            raise DataError(f"{table.source} has one column, but an event needs a ticker and a time.")
        return 1
    likely = [name for name in table.names if re.search("date|time|publish", names.key(name))]
    return table.require(*_TIME, *(likely if len(likely) == 1 else ()))


def _place(
    table: Table, column: int, market: Market, exact: bool, close: str, order: DateOrder | None
) -> tuple[pd.Index, Ints]:
    closes = market.closes
    if isinstance(closes, pd.DatetimeIndex):
        times, _ = table.times_with_clock(column, order, optional=True)
        if times.span:  # news of a month may have come on its last day
            times = Times.of(times.local.to_period(times.span).end_time.normalize())
        bars = closes.searchsorted(times.local) if exact else first_known_bars(times, market, close)
        return times.local, np.where(times.local.normalize() < closes[0].normalize(), -1, bars)
    for row, cell in enumerate(table.text(column)):
        if not re.fullmatch(r"\d{1,9}(\.0)?", cell):
            raise table.error(row, column, f"the prices have no dates, so {cell!r} must be a period number.")
    periods = table.numbers(column).astype(np.int64)
    return pd.Index(periods), np.minimum(periods + (not exact), len(closes))
