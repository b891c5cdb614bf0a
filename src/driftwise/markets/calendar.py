"""What the labels of a market's closes say about time."""

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints

TRADING_DAYS = 252.0  # in a year, where there are no dates
YEAR = np.timedelta64(31_557_600, "s")  # 365.25 days
WEEK = np.timedelta64(7, "D")


def date_text(label: object) -> str:
    """A label as messages show it: a date without its midnight."""
    return str(label).removesuffix(" 00:00:00")


def stamps_of(labels: pd.Index) -> Ints:
    """Labels as whole numbers: for dates, microseconds since 1970."""
    if isinstance(labels, pd.DatetimeIndex):
        return np.array(labels.as_unit("us").values.view(np.int64))
    return np.array(labels, np.int64)


def labels_of(stamps: Ints, dated: bool) -> pd.Index:
    """The reverse of `stamps_of`."""
    return pd.DatetimeIndex(stamps.view("datetime64[us]")) if dated else pd.Index(stamps)


def years_between(closes: pd.Index) -> Floats:
    """The length of each period."""
    if isinstance(closes, pd.DatetimeIndex):
        return np.asarray(np.diff(closes.to_numpy()) / YEAR)
    return np.full(len(closes) - 1, 1 / TRADING_DAYS)


def periods_per_year(closes: pd.Index) -> float:
    """As the dates imply. Intraday bars count as bars a day times days a year, since nights hold none."""
    if not isinstance(closes, pd.DatetimeIndex):
        return TRADING_DAYS
    times = closes.to_numpy()
    days, bars = np.unique(times.astype("datetime64[D]"), return_counts=True)
    if len(days) == len(times):
        return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR))
    # The first and last days may be cut short, and under a year says little about holidays.
    bars_a_day = bars[1:-1].mean() if len(days) > 2 else bars.max()
    if days[-1] - days[0] >= YEAR:
        return float(bars_a_day * (len(days) - 1) / ((days[-1] - days[0]) / YEAR))
    weekdays = np.is_busday(days)
    if weekdays.all():
        return float(bars_a_day * TRADING_DAYS)
    return float(bars_a_day * 365.25 * len(np.unique((days - days[0]) % WEEK)) / 7)
