"""What is known of a bar before it comes: when it closes, its place in the day, and whether news falls on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from driftwise.errors import DataError, InputError
from driftwise.forecasting.events.files import open_events, read_events
from driftwise.forecasting.options import ForecastArguments
from driftwise.forecasting.timing import bars_of_day, day_numbers, is_intraday
from driftwise.forecasting.trend import REACH
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.reading.options import DateOrder
from driftwise.reading.table import Table

Kinds = NDArray[np.int8]  # bars by assets by these two
CLOCK, NEWS = range(2)

# News with no time of day moves the price on its date or on the next, according to the firm's habit.
ORDINARY, EVENT, EVENT_DATE, AFTER_EVENT_DATE, OPENING = range(5)
EVENT_KINDS = [EVENT, EVENT_DATE, AFTER_EVENT_DATE]
_OPENING_BARS = 4  # each of a day's first bars is a kind of its own
KINDS = OPENING + _OPENING_BARS
_KEPT_CLOSES = 10_000  # enough for some days of any bars
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class BarCalendar:
    market: Market  # with no prices
    intraday: bool
    events: Table | None
    close: str
    date_order: DateOrder | None
    last_time: pd.Timestamp  # the latest that was given and not guessed

    @classmethod
    def of(cls, market: Market, arguments: ForecastArguments) -> Self:
        closes = market.closes
        bare = Market(np.empty((0, len(market.assets))), closes, market.assets, market.name, zone=market.zone)
        events = None if arguments.events is None else open_events(arguments.events)
        return cls(bare, is_intraday(closes), events, arguments.close, arguments.date_order, closes[-1])

    def after(self, time: pd.Timestamp | None) -> Self:
        """With one more bar, at `time` or when the next usually closes."""
        closes = self.market.closes[-_KEPT_CLOSES:] if self.market.dated else self.market.closes
        if time is None:
            return replace(self, market=replace(self.market, closes=with_later_closes(closes, 1)))
        if not time > self.last_time:
            raise InputError(
                f"The bar at {date_text(time)} is not after the last, at {date_text(self.last_time)}."
            )
        closes = closes[closes < time].append(pd.DatetimeIndex([time]))
        return replace(self, market=replace(self.market, closes=closes), last_time=time)

    def kinds(self, bars: int, horizon: int) -> Kinds:
        """Of the last `bars`, and of those that a forecast from the last looks ahead to."""
        ahead = max(horizon, REACH)
        kinds = np.full((bars + ahead, len(self.market.assets), 2), ORDINARY, np.int8)
        if not self.intraday and self.events is None:
            return kinds
        closes = with_later_closes(self.market.closes, ahead + 1)  # an event's date comes before its bar
        first = len(self.market.closes) - bars
        if self.intraday:
            places = bars_of_day(closes)
            opening = places < min(_OPENING_BARS, places.max())
            kinds[..., CLOCK] = np.where(opening, OPENING + places, ORDINARY)[first:-1, None]
        if self.events is not None:
            kinds[..., NEWS] = self._news(self.events, closes)[first:-1]
        return kinds

    def _news(self, table: Table, closes: pd.Index) -> Kinds:
        assets, dated = pd.Index(self.market.assets), self.market.dated
        events = read_events(table, replace(self.market, closes=closes), self.close, self.date_order)
        columns, bars = assets.get_indexer(pd.Index(events["asset"])), events["bar"].to_numpy()
        if (columns < 0).all():
            raise DataError(
                f"{table.source} names none of the assets, which are named like {', '.join(assets[:3])}."
            )
        news = np.full((len(closes), len(assets)), ORDINARY, np.int8)

        def mark(rows: np.ndarray, chosen: np.ndarray, kind: int) -> None:
            chosen = chosen & (columns >= 0) & (rows >= 0) & (rows < len(closes))
            news[rows[chosen], columns[chosen]] = kind

        timed = np.full(len(events), True)
        if "time" in events:
            times = pd.Index(events["time"])
            timed = times != pd.DatetimeIndex(times).normalize() if dated else ~timed
            own = np.asarray(closes.searchsorted(times))
            mark(own, ~timed & (own < bars), EVENT_DATE)
        mark(bars, ~timed, AFTER_EVENT_DATE)
        mark(bars, timed, EVENT)
        return news


def with_later_closes(closes: pd.Index, count: int) -> pd.Index:
    """`closes` and `count` more, on the weekdays and at the times of day that have been usual."""
    if not isinstance(closes, pd.DatetimeIndex):
        return pd.RangeIndex(closes[0], closes[-1] + count + 1)
    times, lengths = closes.to_numpy(), np.bincount(day_numbers(closes))
    gap = np.sort(np.diff(times))[(len(times) - 1) // 2]
    if gap > 1.5 * _DAY or len(lengths) < 2:
        return closes.append(pd.DatetimeIndex(times[-1] + gap * np.arange(1, count + 1)))
    dates, whole = times.astype("datetime64[D]"), lengths[:-1]
    usual = np.flatnonzero(whole == np.sort(whole)[len(whole) // 2])[-1]
    clock = (times - dates)[whole[:usual].sum() :][: whole[usual]]
    weekdays = np.isin(range(7), closes.day_of_week if len(lengths) > 5 else [*range(5), *closes.day_of_week])
    first = dates[-1] + (0 if len(clock) > 1 else 1)
    days = np.busday_offset(first, np.arange(count // len(clock) + 2), "forward", weekdays.tolist())
    later = (days[:, None] + clock).ravel()
    return closes.append(pd.DatetimeIndex(later[later > times[-1]][:count]))
