"""Forecasts with prediction intervals."""

import logging
from collections.abc import Mapping
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.forecasting.options import ForecastArguments, ForecastOptions
from driftwise.forecasting.schedule import BarCalendar
from driftwise.forecasting.stream import HISTORY, Stream, check_size, log_moves, market_of
from driftwise.markets.calendar import date_text
from driftwise.parameters import method_takes, takes
from driftwise.plottable import Plottable
from driftwise.reading.dates import Times

LEAST_BARS = 10


@takes(ForecastArguments)
def forecast(arguments: ForecastArguments) -> pd.DataFrame:
    """Forecast the next bars, with prediction intervals. Several assets learn their bands from each other.

    The default follows a trend only as far as its own past forecasts have been right, so on most traded
    prices it stays at or near the last one.

    The result has `forecast`, `lower` and `upper`, or for several levels `lower_50`, `upper_50` and so on. It is
    indexed by bars `ahead`, and first by `asset` if there are several. Its `attrs` hold the chosen `penalties`
    and the `trust` in the spline, by asset if there are several.
    """
    return Forecaster(**vars(arguments)).forecast()


class Forecaster(Plottable):
    """The forecaster of `driftwise.forecast`, kept so that a new bar costs one round. It can be pickled.

    Examples
    --------
    >>> import driftwise as dw
    >>> prices = dw.load("djia").prices
    >>> forecaster = Forecaster(prices.iloc[:-1], horizon=5, level=[0.5, 0.9])
    >>> forecaster.update(prices.iloc[-1]).shape
    (150, 5)
    """

    drawn_by = "driftwise.report.forecasting:forecast_figure"

    @method_takes(ForecastArguments)
    def __init__(self, arguments: ForecastArguments) -> None:
        self.options, market = ForecastOptions.of(arguments), market_of(arguments.prices)
        self.assets = pd.Index(market.assets, name="asset")
        check_size(len(self.assets), self.options)
        prices = market.prices.to_numpy()
        priced = ~np.isnan(prices)
        later = np.cumsum(priced[::-1], axis=0)[::-1]
        first = int((priced & (later <= HISTORY)).any(1).argmax())
        self._counts, self._prices = later[0].copy(), prices[-HISTORY:].copy()
        last_rows = len(prices) - 1 - priced[::-1].argmax(0)
        self._last = prices[last_rows, np.arange(len(self.assets))]
        self._check(market.closes, last_rows, (~priced & np.logical_or.accumulate(priced))[first:].sum(0))
        self._calendar = BarCalendar.of(market, arguments)
        self._stream = Stream(market, self.options)
        self._take(log_moves(market)[first + 1 :], self._calendar)

    def forecast(self) -> pd.DataFrame:
        """The forecast and its bands for each bar after the last, as `driftwise.forecast` gives them."""
        shown = self._usable()
        values = self._last[shown, None, None] * np.exp(self._moves[shown])
        index: pd.Index = pd.RangeIndex(1, self.options.horizon + 1, name="ahead")
        if len(self.assets) > 1:
            index = pd.MultiIndex.from_product([self.assets[shown], index])
        table = pd.DataFrame(values.reshape(len(index), -1), index, self.options.columns)
        table.attrs = {"penalties": self.penalties, "trust": self.trust}
        return table

    def by_asset(self) -> dict[str, pd.DataFrame]:
        """Each asset's part of the forecast, with its own `attrs`."""
        table = self.forecast()
        if len(self.assets) == 1:
            return {self.assets[0]: table}
        attrs, table.attrs = table.attrs, {}
        frames = {str(asset): part.droplevel("asset") for asset, part in table.groupby("asset", sort=False)}
        for asset, frame in frames.items():
            frame.attrs = {key: values[asset] for key, values in attrs.items()}
        return frames

    def update(self, price: Any, time: datetime | None = None) -> pd.DataFrame:
        """Take in the next bar, and return the new forecast. Bad input changes nothing.

        `price` is a number, or for several assets a Series or dict by asset, or a row in their order. An asset
        that is absent or NaN has no price at this bar. With the bar's `time`, a repeated bar is refused, and
        events and the time of day stay in step after a holiday or a short day.
        """
        prices, calendar = self._row(price), self._calendar.after(self._label(time))
        with np.errstate(divide="ignore"):
            moves = np.log(prices / self._last)[None]
        self._take(np.where(np.isfinite(moves), moves, np.nan), calendar)
        self._calendar, self._prices = calendar, np.vstack([self._prices, prices])[-HISTORY:]
        self._last, self._counts = np.where(np.isnan(prices), self._last, prices), self._counts + (prices > 0)
        return self.forecast()

    @property
    def prices(self) -> Any:
        """The latest prices, indexed by bars ahead with the last at 0: a Series, or a column for each asset."""
        table = pd.DataFrame(self._prices, pd.RangeIndex(1 - len(self._prices), 1, name="ahead"), self.assets)
        return table if len(self.assets) > 1 else table.iloc[:, 0]

    @property
    def penalties(self) -> dict[str, Any]:
        """The spline's penalties as they now stand, by asset if there are several."""
        return self._named(self._stream.trend.names, np.exp(self._stream.trend.log_penalties))

    @property
    def trust(self) -> dict[str, Any]:
        """From 0 to 1, how far the forecast moves to the spline's `level` and follows its `trend`."""
        return self._named(("level", "trend"), self._stream.shares)

    def _take(self, moves: Floats, calendar: BarCalendar) -> None:
        origins = np.arange(len(moves)) == len(moves) - 1
        self._moves = self._stream.extend(moves, calendar.kinds(len(moves), self.options.horizon), origins)[0]

    def _usable(self) -> Any:
        return (self._counts >= LEAST_BARS) & (self._last > 0)

    def _named(self, names: tuple[str, ...], values: Floats) -> dict[str, Any]:
        shown = self._usable()
        rows = [dict(zip(names, row, strict=True)) for row in values[shown].tolist()]
        return dict(zip(self.assets[shown], rows, strict=True)) if len(self.assets) > 1 else rows[0]

    def _check(self, closes: pd.Index, last_rows: Any, gaps: Any) -> None:
        usable, logger = self._usable(), logging.getLogger("driftwise")
        for i in np.flatnonzero(~usable | (gaps > 0)).tolist():
            asset, last = f"Asset {self.assets[i]}", date_text(closes[last_rows[i]])
            if usable[i]:
                logger.warning(
                    "%s has no price at %d bars, which are skipped. Its forecast starts after %s.",
                    asset,
                    gaps[i],
                    last,
                )
                continue
            problem = f"{asset} fell to zero at {last}, so there is nothing to forecast."
            if self._last[i]:
                problem = f"{asset} has {self._counts[i]} prices, and a forecast needs at least {LEAST_BARS}."
            if not usable.any():
                raise DataError(problem if len(usable) == 1 else f"No asset can be forecast. {problem}")
            logger.warning("Left out: %s", problem)

    def _row(self, given: Any) -> Floats:
        if isinstance(given, pd.Series | Mapping):
            named = {str(asset): price for asset, price in given.items()}
            if unknown := sorted(named.keys() - set(self.assets)):
                raise unknown_choice("asset", unknown[0], self.assets)
            given = [named.get(asset, np.nan) for asset in self.assets]
        row = np.ravel(np.array(given, object))
        if len(row) == len(self.assets) and all(isinstance(price, Real) for price in row):
            prices = row.astype(np.float64)
            if (known := prices[~np.isnan(prices)]).size and ((known > 0) & (known < np.inf)).all():
                return prices
        each = (
            f" for each of the {len(self.assets):,} assets, or NaN for some" if len(self.assets) > 1 else ""
        )
        raise InputError(f"price must be a positive number{each}; got {given!r:.80}.")

    def _label(self, time: Any) -> pd.Timestamp | None:
        if time is None:
            return None
        if not isinstance(time, datetime) or not self._calendar.market.dated:
            raise InputError("time takes a datetime or a Timestamp, and needs prices that have dates.")
        times = Times.of(pd.DatetimeIndex([time]))
        return times.utc[0] if self._calendar.intraday else times.local[0]
