"""When a bar closes, and the first bar at which news could have been known."""

import numpy as np
import pandas as pd

from driftwise.arrays import Ints
from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.setup import Setup
from driftwise.markets.market import Market
from driftwise.reading.dates import Times
from driftwise.reading.signals import DAY, on_market_clock, read_close_time


def day_numbers(closes: pd.Index) -> Ints:
    """The number of each bar's date, from 0. Without dates, each bar is a day."""
    days = closes.normalize() if isinstance(closes, pd.DatetimeIndex) else closes
    return pd.factorize(days)[0].astype(np.int64)


def is_intraday(closes: pd.Index) -> bool:
    return bool(len(closes) >= 2 * (day_numbers(closes)[-1] + 1))


def bars_of_day(closes: pd.Index) -> Ints:
    """Each bar's place in its day, from 0. All are 0 unless the bars are intraday."""
    days = day_numbers(closes)
    return (np.arange(len(days)) - np.searchsorted(days, days)) * is_intraday(closes)


def bars_between(market: Market, start: object, end: object) -> range:
    """The positions of the bars from `start` to `end`, both included."""
    setup = Setup.of(market, BacktestOptions(start=start, end=end))
    shortened, earlier = setup.market, setup.warmup
    return range(0 if start is None else earlier + 1, len(shortened.closes))


def first_known_bars(times: Times, market: Market, close: str) -> Ints:
    """For each time, the position of the first bar that is sure to reflect it, or one past the last bar.

    News with no time of day may have come after the close, so it waits for a bar of a later date.
    """
    clock, zone = read_close_time(close)
    undated = times.local == times.local.normalize()
    moments = times.local if undated.all() else on_market_clock(times.stamps, market, zone, "--close")
    if not is_intraday(market.closes):
        dates = moments.normalize()
        moments = dates.where(moments - dates < clock, dates + DAY)
    return np.asarray(market.closes.searchsorted(moments.where(~undated, times.local + DAY)), np.int64)
