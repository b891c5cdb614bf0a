"""A rolling-origin backtest of the forecasts, beside a Gaussian random walk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from driftwise.arrays import Floats, Ints
from driftwise.errors import DataError, unknown_choice
from driftwise.forecasting.options import ForecastOptions, RollingArguments
from driftwise.forecasting.schedule import BarCalendar
from driftwise.forecasting.stream import HISTORY, Stream, check_size, log_moves, market_of
from driftwise.forecasting.timing import bars_between
from driftwise.markets.market import Market
from driftwise.parameters import takes

WALK_BARS = 60
_UNIT_HALF_LIFE = 120
Grouping = Literal["ahead", "asset", "origin"]


def interval_score(outcome: Floats, lower: Floats, upper: Floats, level: float) -> Floats:
    """The width, plus any miss times 2 / (1 - level). The true quantiles make it least."""
    missed = np.maximum(lower - outcome, 0) + np.maximum(outcome - upper, 0)
    score: Floats = upper - lower + 2 / (1 - level) * missed
    return score


@dataclass(frozen=True, eq=False, repr=False)
class ForecastScores:
    """The result of `driftwise.score_forecasts`. Its arrays have one row for each origin and asset."""

    market: Market
    options: ForecastOptions
    _rows: Ints
    _columns: Ints
    _moves: Floats  # by bars ahead and column, in logs
    _outcomes: Floats  # by bars ahead, and NaN where the prices end first
    _walk: Floats  # its volatility
    _unit: Floats  # the mean size of a move, so that every asset counts alike

    @cached_property
    def table(self) -> pd.DataFrame:
        """By level: the share `covered`, the walk's, the interval `score`, and its ratio to the walk's.

        `error_ratio` is the forecast's squared error over the last price's. Ratios below 1 are better.
        """
        return self._summary(np.zeros((1, 1), np.int64), pd.RangeIndex(1)).droplevel(1)

    def by(self, group: Grouping) -> pd.DataFrame:
        """The table for each number of bars `ahead`, each `asset` or each `origin`."""
        if group not in self._index.names:
            raise unknown_choice("group", group, map(str, self._index.names))
        at = self._index.names.index(group)
        return self._summary(self._index.codes[at].reshape(self._outcomes.shape), self._index.levels[at])

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """By origin, asset and bars ahead: the forecast, its bands, and the `price` that came."""
        last = self.market.prices.to_numpy()[self._rows, self._columns, None, None]
        prices = last * np.exp(np.dstack([self._moves, self._outcomes]))
        return pd.DataFrame(
            prices.reshape(len(self._index), -1), self._index, [*self.options.columns, "price"]
        )

    def to_dict(self) -> dict[str, Any]:
        """What `driftwise score --json` prints."""
        tables = {"table": self.table, "by_ahead": self.by("ahead")}
        return {"data": self.market.name} | {
            name: table.reset_index().to_dict("records") for name, table in tables.items()
        }

    def __repr__(self) -> str:
        return str(self.table.round(3))

    @cached_property
    def _index(self) -> pd.MultiIndex:
        count, horizon = self._outcomes.shape
        labels: Any = [self.market.closes, self.market.assets, range(1, horizon + 1)]
        codes: Any = [
            self._rows.repeat(horizon),
            self._columns.repeat(horizon),
            np.tile(range(horizon), count),
        ]
        return pd.MultiIndex(labels, codes, names=["origin", "asset", "ahead"])

    def _summary(self, groups: Any, labels: pd.Index) -> pd.DataFrame:
        known = ~np.isnan(self._outcomes)
        members = np.broadcast_to(groups, known.shape)[known]
        outcome, moves = (
            (self._outcomes / self._unit[:, None])[known],
            (self._moves / self._unit[:, None, None])[known],
        )
        spread = np.outer(self._walk / self._unit, np.sqrt(np.arange(1, known.shape[1] + 1)))[known]

        def total(values: Any) -> "pd.Series[float]":
            return pd.Series(np.bincount(members, values, len(labels)), labels)

        count, tables = total(None), {}
        error_ratio = total((outcome - moves[:, 0]) ** 2) / total(outcome**2)
        for level, ends in self.options.bands.items():
            lower, upper = (moves[:, self.options.columns.index(end)] for end in ends)
            walk, score = ndtri((1 + level) / 2) * spread, total(interval_score(outcome, lower, upper, level))
            columns = {
                "forecasts": count,
                "covered": total((lower <= outcome) & (outcome <= upper)) / count,
                "walk_covered": total(abs(outcome) <= walk) / count,
                "score": score / count,
                "score_ratio": score / total(interval_score(outcome, -walk, walk, level)),
                "error_ratio": error_ratio,
            }
            tables[level] = pd.DataFrame(columns)[count > 0]
        return pd.concat(tables, names=["level"])


@takes(RollingArguments)
def score_forecasts(arguments: RollingArguments) -> ForecastScores:
    """Backtest the forecasts from a rolling origin, beside a Gaussian walk with the volatility of 60 bars.

    They are those of a `Forecaster` that is made at the first origin and updated with each later bar.

    Examples
    --------
    >>> scores = score_forecasts("djia", horizon=5, level=[0.5, 0.9])
    >>> scores.table["covered"].round(1).tolist()
    [0.5, 0.9]
    """
    market, options = market_of(arguments.prices), ForecastOptions.of(arguments)
    period, moves = bars_between(market, arguments.start, arguments.end), log_moves(market)
    origins = np.arange(max(period.start, WALK_BARS), period.stop, arguments.every or options.horizon)
    check_size(len(origins) * len(market.assets), options)

    # Each asset's own bars, without its gaps: that is what "bars ahead" counts.
    priced = ~np.isnan(moves)
    own = np.take_along_axis(moves, np.argsort(~priced, axis=0, kind="stable"), axis=0)
    seen = np.cumsum(priced, axis=0)[origins]
    sizes = pd.DataFrame(abs(own)).ewm(halflife=_UNIT_HALF_LIFE).mean().to_numpy()
    units = np.take_along_axis(sizes, seen - 1, axis=0)
    at, columns = np.nonzero(priced[origins] & (seen >= WALK_BARS) & (seen < priced.sum(0)) & (units > 0))
    if not len(at):
        raise DataError(
            f"{market.name} has no origin to score in this period: one needs {WALK_BARS} moves before it, and a "
            "price after it."
        )
    bars = seen[at, columns]
    walk = pd.DataFrame(own).rolling(WALK_BARS).std().to_numpy()[bars - 1, columns]
    own = np.vstack([own, np.full((options.horizon, own.shape[1]), np.nan)])
    outcomes = own[bars[:, None] + np.arange(options.horizon), columns[:, None]].cumsum(1)

    rows = np.arange(max(origins[0] + 1 - HISTORY, 0) + 1, origins[-1] + 1)
    kinds = BarCalendar.of(market, arguments).kinds(len(moves) - rows[0], options.horizon)
    issued = Stream(market, options).extend(moves[rows], kinds, np.isin(rows, origins))
    return ForecastScores(
        market, options, origins[at], columns, issued[at, columns], outcomes, walk, units[at, columns]
    )
