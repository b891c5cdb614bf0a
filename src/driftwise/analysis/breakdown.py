"""A result by year, by month and by fall, as a tear sheet shows it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from driftwise.backtesting.metrics import ROUNDING, log_drawdowns
from driftwise.backtesting.result import Result
from driftwise.errors import InputError
from driftwise.markets.calendar import TRADING_DAYS


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One backtest's tables over time. Without dates, a year is 252 periods, and a month 21."""

    result: Result

    def __post_init__(self) -> None:
        if not isinstance(self.result, Result):
            raise InputError("Breakdown takes what backtest returned, or one of a comparison's results.")

    @cached_property
    @np.errstate(all="ignore")
    def by_year(self) -> pd.DataFrame:
        """The `return`, the `benchmark`'s, the `turnover`, and in money the `costs` and the closing `value`."""
        result, years = self.result, self._calendar["year"]
        growth = {"return": result.record.log_growth, "benchmark": result.benchmark.record.log_growth}
        table = pd.DataFrame(np.expm1(pd.DataFrame(growth, result.periods).groupby(years).sum()))
        value = result.rules.capital * result.wealth_path
        at_trade = value.shift(fill_value=result.rules.capital) * result.record.overnight
        return table.assign(
            turnover=result.turnover.groupby(years).sum(),
            costs=(result.costs.sum(axis=1) * at_trade).groupby(years).sum(),
            value=value.groupby(years).last(),
        )

    @cached_property
    @np.errstate(all="ignore")
    def by_month(self) -> pd.DataFrame:
        """Returns, as years by months 1 to 12."""
        growth = pd.Series(self.result.record.log_growth, self.result.periods)
        months = growth.groupby([self._calendar["year"], self._calendar["month"]]).sum()
        return pd.DataFrame(np.expm1(months.unstack())).reindex(columns=range(1, 13))

    @cached_property
    def drawdowns(self) -> pd.DataFrame:
        """Each fall, deepest first: its `depth`, `peak`, `trough` and `recovery`, and the `periods` below the peak."""
        closes = self.result.market.closes[self.result.warmup :]
        below = np.r_[0.0, log_drawdowns(self.result.record.log_growth)]
        turns = np.flatnonzero(np.diff(below < -ROUNDING, append=False))
        rows = [
            (
                -math.expm1(below[peak : last + 1].min()),
                closes[peak],
                closes[peak + int(below[peak : last + 1].argmin())],
                closes[last + 1] if last + 1 < len(closes) else None,
                last - peak,
            )
            for peak, last in turns.reshape(-1, 2).tolist()
        ]
        table = pd.DataFrame(rows, columns=["depth", "peak", "trough", "recovery", "periods"])
        table = table if self.result.market.dated else table.astype({"recovery": "Int64"})
        return table.sort_values("depth", ascending=False, kind="stable", ignore_index=True)

    @property
    def window(self) -> int:
        """The periods behind each `rolling` figure: half a year's, or a quarter of a short run's."""
        return max(2, min(round(self.result.periods_per_year / 2), len(self.result.periods) // 4))

    @cached_property
    def rolling(self) -> pd.DataFrame:
        """The annual `volatility` and the `sharpe` ratio over the last `window` periods."""
        recent = pd.Series(self.result.excess_returns, self.result.periods).rolling(self.window)
        spread, root = recent.std(), math.sqrt(self.result.periods_per_year)
        sharpe = recent.mean() / spread.where(spread > 1e-8)  # a rolling sum keeps some rounding of its past
        return pd.DataFrame({"volatility": spread * root, "sharpe": sharpe * root})

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """The shares of wealth held `long` and `short` in each period, their `net`, and the `largest` position."""
        weights = self.result.record.weights[:, : len(self.result.market.assets)]  # less CASH
        long, short = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
        columns = {"long": long, "short": short, "net": long + short, "largest": np.abs(weights).max(axis=1)}
        return pd.DataFrame(columns, self.result.periods)

    @cached_property
    def _calendar(self) -> pd.DataFrame:
        periods = self.result.periods
        if isinstance(periods, pd.DatetimeIndex):
            return pd.DataFrame({"year": periods.year, "month": periods.month}, periods)
        years, months = np.divmod(np.arange(len(periods)) // int(TRADING_DAYS / 12), 12)
        return pd.DataFrame({"year": years + 1, "month": months + 1}, periods)
