"""The whole model: a trend, the trust in it, and bands, fed with one run of bars after another."""

from typing import Any

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.arrays import Bools, Floats
from driftwise.errors import InputError
from driftwise.forecasting.bands import advance, start_bands
from driftwise.forecasting.options import ForecastOptions
from driftwise.forecasting.schedule import Kinds
from driftwise.forecasting.spline import SplineTrend
from driftwise.forecasting.trend import DampedTrend
from driftwise.forecasting.trust import discount, start_trust
from driftwise.markets.market import Market
from driftwise.reading.loading import load

HISTORY = 1000  # bars that are learnt from before the first forecast
_MOVES_AT_ONCE = 20_000  # between which progress shows, and Ctrl-C is heard
_MOST_NUMBERS = 100_000_000


class Stream:
    def __init__(self, market: Market, options: ForecastOptions) -> None:
        assets, self._horizon = len(market.assets), options.horizon
        self.trend = _trend(assets, options)
        self._trust = start_trust(assets) if options.model == "default" else None
        self._bands = start_bands(assets, list(options.bands), market.periods_per_year)

    @property
    def shares(self) -> Floats:
        """By asset, how much of the trend's level and step was last believed."""
        return self._trust.shares if self._trust else np.ones((len(self.trend.log_penalties), 2))

    def extend(self, moves: Floats, kinds: Kinds, origins: Bools) -> Floats:
        """Take in log moves, bars by assets, and return what `advance` does."""
        at_once, issued = max(1, _MOVES_AT_ONCE // moves.shape[1]), []
        with progress.task("Forecasting", len(moves)) as done:
            for first in range(0, len(moves), at_once):
                run = moves[first : first + at_once]
                claims = self.trend.extend(run)
                if self._trust:
                    discount(self._trust, run, claims)
                issued.append(
                    advance(self._bands, run, claims, kinds[first:], origins[first:][:at_once], self._horizon)
                )
                done(len(run))
        return np.concatenate(issued)


def _trend(assets: int, options: ForecastOptions) -> Any:
    if (options.model, options.optimizer.lower()) == ("default", "obbo"):
        return DampedTrend(assets, options.lr)
    penalty = "slope+curvature" if options.model == "default" else options.model
    return SplineTrend(assets, options.lr, penalty, options.optimizer)


def market_of(prices: Any) -> Market:
    # A Series is prices by the forecast's contract, even an exchange rate that scatters around 1.
    return load(prices, kind="prices") if isinstance(prices, pd.Series) else load(prices)


def log_moves(market: Market) -> Floats:
    """Closes by assets. NaN where there is no price, and at a first price or a total loss."""
    listed = np.cumsum(~np.isnan(market.moves), axis=0) > 1
    return np.log(np.where(listed & (market.moves > 0), market.moves, np.nan))


def check_size(forecasts: int, options: ForecastOptions) -> None:
    if (numbers := forecasts * options.horizon * len(options.columns)) > _MOST_NUMBERS:
        raise InputError(
            f"These forecasts would hold {numbers:,} numbers, over the limit of {_MOST_NUMBERS:,}. "
            "Ask for fewer assets, levels, origins or bars ahead."
        )
