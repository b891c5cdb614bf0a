"""Forecasts with prediction intervals."""

import logging
from collections import defaultdict
from datetime import datetime
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.forecasting.options import Model, check_count, check_positive
from driftwise.forecasting.prediction import LEAST_BARS, Bars, latest_bars, predict
from driftwise.forecasting.timing import with_later_bars
from driftwise.forecasting.tracking import HISTORY, Tracker
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.plottable import Plottable
from driftwise.reading.dates import Times
from driftwise.reading.loading import load

MOST_AHEAD = 1000
_NUMBERS_AT_ONCE = 4_000_000


def forecast(
    prices: Any,
    horizon: int = 10,
    level: float = 0.9,
    *,
    model: Model = "default",
    optimizer: str = "obbo",
    lr: float = 0.1,
) -> pd.DataFrame:
    """Forecast the next bars, with a prediction interval.

    The default follows a trend only as far as its own past forecasts have been right, so on most traded
    prices it stays at or near the last one.

    Parameters
    ----------
    prices
        A Series of positive prices, or anything else that `driftwise.load` takes. The last 1,000 are used.
    horizon : int
        Bars to forecast.
    level : float
        The chance that a price falls between `lower` and `upper`.
    model : {"default", "ridge", "slope", "curvature", "slope+curvature"}
        Any but the default is the poster's model: a spline with that penalty, followed without reserve.
    optimizer, lr
        The optimiser that tunes the penalties, and its step size.

    Returns
    -------
    DataFrame
        `forecast`, `lower` and `upper`, indexed by bars `ahead`, and first by `asset` if there are several.
        Its `attrs` hold the chosen `penalties` and the `trust` in the spline, by asset if there are several.
    """
    market = _market(prices)
    frames = forecast_assets(market, horizon, level, model, optimizer, lr)
    if len(market.assets) == 1:
        return frames[market.assets[0]]
    table = pd.concat(frames, names=["asset"])
    table.attrs = {
        key: {asset: own.attrs[key] for asset, own in frames.items()} for key in ("penalties", "trust")
    }
    return table


def forecast_assets(
    market: Market, horizon: int, level: float, model: str, optimizer: str, lr: float
) -> dict[str, pd.DataFrame]:
    """Each asset's forecast. Those with equally many prices are tuned as one batch."""
    _check(horizon, level, model, lr)
    by_length: dict[int, dict[str, Bars]] = defaultdict(dict)
    for asset in market.assets:
        try:
            bars = latest_bars(market, asset)
            by_length[len(bars.logs)][asset] = bars
        except DataError as error:
            if len(market.assets) == 1:
                raise
            logging.getLogger("driftwise").warning("Left out: %s", error)
    if not by_length:
        raise DataError(
            f"No asset of {market.name} has the {LEAST_BARS} positive prices that a forecast needs."
        )
    frames, at_once = {}, _NUMBERS_AT_ONCE // (HISTORY * (horizon + 30))
    with progress.task("Forecasting", len(market.assets)) as advance:
        for group in by_length.values():
            for start in range(0, len(group), at_once):
                assets = list(group)[start : start + at_once]
                tracker = _tracker(len(assets), horizon, model, optimizer, lr)
                tracker.extend(np.array([group[asset].logs for asset in assets]))
                for row, asset in enumerate(assets):
                    frames[asset] = predict(tracker, row, group[asset].places, horizon, level, model)
                    advance(1)
    return {asset: frames[asset] for asset in market.assets if asset in frames}


class Forecaster(Plottable):
    """The forecaster of `driftwise.forecast` for one asset, kept so that a new bar costs one round.

    It takes the same arguments, and can be pickled.

    Examples
    --------
    >>> import driftwise as dw
    >>> prices = dw.load("djia").prices.iloc[:, 0]
    >>> forecaster = Forecaster(prices.iloc[:-1], horizon=10)
    >>> forecast = forecaster.update(prices.iloc[-1])
    """

    drawn_by = "driftwise.report.forecasting:forecast_figure"

    def __init__(
        self,
        prices: Any,
        horizon: int = 10,
        level: float = 0.9,
        *,
        model: Model = "default",
        optimizer: str = "obbo",
        lr: float = 0.1,
    ) -> None:
        _check(horizon, level, model, lr)
        market = _market(prices)
        if len(market.assets) > 1:
            raise InputError(
                f"{market.name} has {len(market.assets)} assets, and this follows one. "
                f"Choose it, as in --assets {market.assets[0]}, or in Python pass one column."
            )
        self.asset, self.horizon, self.level, self.model = market.assets[0], horizon, level, model
        self._tracker = _tracker(1, horizon, model, optimizer, lr)
        logs, self._places, self._last = latest_bars(market, self.asset)
        self._tracker.extend(logs[None])

    def forecast(self) -> pd.DataFrame:
        """`forecast`, `lower` and `upper` for each bar after the last."""
        return predict(self._tracker, 0, self._places, self.horizon, self.level, self.model)

    def update(self, price: float, time: datetime | None = None) -> pd.DataFrame:
        """Take in the next bar's price, and return the new forecast. Bad input changes nothing.

        With the bar's `time`, a repeated bar is refused, and intraday bands stay in step after a short day.
        """
        check_positive("price", price)
        places = with_later_bars(self._places, 1)[-HISTORY:]
        if time is not None:
            if not isinstance(time, datetime) or not isinstance(self._last, datetime):
                raise InputError("time takes a datetime or a Timestamp, and needs prices that have dates.")
            label = Times.of(pd.DatetimeIndex([time]))
            time = label.utc[0] if places.any() else label.local[0]
            if not time > self._last:
                raise InputError(
                    f"The bar at {date_text(time)} is not after the last, at {date_text(self._last)}."
                )
            if places.any():
                places[-1] = places[-2] + 1 if time.date() == self._last.date() else 0
            self._last = time
        self._places = places
        self._tracker.extend(np.log([[float(price)]]))
        return self.forecast()

    @property
    def prices(self) -> "pd.Series[float]":
        """The prices in use, indexed by bars ahead: the last is at 0."""
        logs = self._tracker.logs[0]
        return pd.Series(np.exp(logs), pd.RangeIndex(1 - len(logs), 1, name="ahead"), name=self.asset)

    @property
    def penalties(self) -> dict[str, float]:
        """The spline's penalties as they now stand."""
        return self._tracker.penalties(0)

    @property
    def trust(self) -> dict[str, float]:
        """From 0 to 1, how far the forecast moves to the spline's `level` and follows its `trend`."""
        return dict(self.forecast().attrs["trust"])


def _check(horizon: int, level: float, model: str, lr: float) -> None:
    check_count("horizon", horizon)
    check_positive("lr", lr)
    if horizon > MOST_AHEAD:
        raise InputError(f"horizon may be at most {MOST_AHEAD:,} bars, not {horizon:,}.")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9 for a 90% interval, not {level!r}.")
    if model not in get_args(Model):
        raise unknown_choice("model", model, get_args(Model))


def _market(prices: Any) -> Market:
    # A Series is prices by this function's contract, even an exchange rate that scatters around 1.
    return load(prices, kind="prices") if isinstance(prices, pd.Series) else load(prices)


def _tracker(series: int, horizon: int, model: str, optimizer: str, lr: float) -> Tracker:
    return Tracker(series, horizon, "slope+curvature" if model == "default" else model, optimizer, lr)
