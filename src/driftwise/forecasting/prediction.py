"""From one asset's prices and its spline's record to a forecast with an interval."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from driftwise.arrays import Floats, Ints
from driftwise.errors import DataError
from driftwise.forecasting.bands import half_widths
from driftwise.forecasting.timing import bars_of_day
from driftwise.forecasting.tracking import HISTORY, VALIDATION, Tracker
from driftwise.forecasting.trust import added_doubt, earned_trust, split_paths, without_jump
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market

LEAST_BARS = 10


class Bars(NamedTuple):
    """The prices that a forecast looks back on."""

    logs: Floats
    places: Ints  # in the day
    last: Any  # the last price's label


def latest_bars(market: Market, asset: str) -> Bars:
    prices = market.prices[asset].dropna()
    if len(prices) < LEAST_BARS:
        raise DataError(
            f"Asset {asset} has {len(prices)} prices, and a forecast needs at least {LEAST_BARS}."
        )
    used, last = prices.iloc[-HISTORY:], date_text(prices.index[-1])
    if not used.iloc[-1]:
        raise DataError(f"Asset {asset} fell to zero at {last}, so there is nothing to forecast.")
    if missing := len(market.closes) - market.closes.searchsorted(used.index[0]) - len(used):
        logging.getLogger("driftwise").warning(
            "Asset %s has no price at %d bars, which are skipped. Its forecast starts after %s.",
            asset,
            missing,
            last,
        )
    return Bars(np.log(used.to_numpy()), bars_of_day(prices.index)[-HISTORY:], used.index[-1])


def predict(tracker: Tracker, row: int, places: Ints, horizon: int, level: float, model: str) -> pd.DataFrame:
    logs = tracker.logs[row]
    to_level, trend = split_paths(tracker.paths[row])
    reach = trend.shape[1]
    outcomes = sliding_window_view(np.append(logs[1:], np.full(reach, np.nan)), reach) - logs[:, None]
    trust = (1.0, 1.0)
    if model == "default":
        to_level, known = without_jump(to_level), np.s_[:-VALIDATION, :VALIDATION]
        trust = earned_trust(to_level[known], trend[known], outcomes[known], added_doubt(logs))
    moves = (trust[0] * to_level + trust[1] * trend)[:, :horizon]
    widths = half_widths(outcomes[:, :horizon] - moves, places, level)
    frame = pd.DataFrame(
        np.exp(logs[-1] + moves[-1, :, None] + np.outer(widths, [0, -1, 1])),
        pd.RangeIndex(1, horizon + 1, name="ahead"),
        ["forecast", "lower", "upper"],
    )
    frame.attrs = {"penalties": tracker.penalties(row), "trust": {"level": trust[0], "trend": trust[1]}}
    return frame
