"""How results change when one thing about their backtests does."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.analysis.overfitting import edges
from driftwise.backtesting.result import Result
from driftwise.engine.rules import Rules
from driftwise.errors import InputError
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.parameters import Parameter

FEES = (0.0, 0.0005, 0.001, 0.0025, 0.005, 0.01)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Some results on one market, by label, with the run that they are measured against."""

    results: Mapping[str, Result]
    benchmark: Result

    @property
    def _with_benchmark(self) -> dict[str, Result]:
        return {**self.results, self.benchmark.setup.benchmark_label: self.benchmark}

    def by_period(self, parts: int = 4) -> pd.DataFrame:
        """The factor by which wealth grew in each of `parts` equal spans of time. Nothing is rerun."""
        periods = self.benchmark.periods
        bounds = edges(len(periods), Parameter(4, low=1, kind=int).checked(parts, "parts"))
        spans = zip(periods[bounds[:-1]], periods[bounds[1:] - 1], strict=True)
        index = pd.Index([f"{date_text(first)} to {date_text(last)}" for first, last in spans], name="period")
        growth = {
            label: to_wealth(np.add.reduceat(result.record.log_growth, bounds[:-1]))
            for label, result in self._with_benchmark.items()
        }
        return pd.DataFrame(growth, index)

    def by_fee(self, fees: Iterable[float] = FEES, rerun: bool = True) -> pd.DataFrame:
        """Final wealth when every asset has each of these fees.

        With `rerun=False` the trades are held fixed, which is quick, and hides how a strategy would adapt.
        """
        fees = [Rules(fee=fee).fee for fee in fees]
        series = isinstance(self.benchmark.setup.benchmark, Market)  # which pays no costs
        paying = self.results if series else self._with_benchmark
        if rerun:
            table = _vary(paying, "fee", fees, lambda run, fee: _under(run, fee=fee, asset_fees=""))
        else:
            wealth = {label: to_wealth(list(map(run.settled.at_fee, fees))) for label, run in paying.items()}
            table = pd.DataFrame(wealth, pd.Index(fees, name="fee"))
        return self._beside_benchmark(table) if series else table

    def _beside_benchmark(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{self.benchmark.setup.benchmark_label: self.benchmark.wealth})

    def by_lag(self, lags: Iterable[int] = (0, 1, 2, 5)) -> pd.DataFrame:
        """Final wealth when trades are made each of these numbers of closes late."""
        return self._beside_benchmark(
            _vary(self.results, "lag", list(lags), lambda run, lag: _under(run, lag=lag))
        )

    def by_seed(self, seeds: Iterable[int] = range(5)) -> pd.DataFrame:
        """Final wealth under each seed, for the strategies that take one."""
        random = {label: result for label, result in self.results.items() if is_random(result)}
        return _vary(random, "seed", list(seeds), _with_seed)

    def without_best_asset(self) -> pd.DataFrame:
        """Each strategy's most profitable asset, and final wealth when the market does not have it."""
        rows = []
        with progress.task("Dropping the best asset", len(self.results)) as advance:
            for result in self.results.values():
                column = _most_profitable(result)
                rows.append((result.market.assets[column], result.wealth, *_wealth_without(result, column)))
                advance(1)
        index = pd.Index(list(self.results), name="strategy")
        return pd.DataFrame(rows, index, ["asset", "wealth", "wealth_without", "buy_and_hold_without"])


def is_random(result: Result) -> bool:
    return "seed" in vars(result.strategy)


@np.errstate(over="ignore")
def to_wealth(log_wealth: Any) -> Any:
    return np.exp(log_wealth)


def _vary(
    results: Mapping[str, Result], name: str, values: list[Any], rerun: Callable[[Result, Any], Result]
) -> pd.DataFrame:
    wealth = np.empty((len(values), len(results)))
    with progress.task(f"Varying the {name}", wealth.size) as advance:
        for column, result in enumerate(results.values()):
            for row, value in enumerate(values):
                wealth[row, column] = rerun(result, value).wealth
                advance(1)
    return pd.DataFrame(wealth, pd.Index(values, name=name), list(results))


def _under(result: Result, **rules: Any) -> Result:
    return result if replace(result.rules, **rules) == result.rules else result.rerun(**rules)


def _with_seed(result: Result, seed: int) -> Result:
    change: dict[str, Any] = {"seed": seed}
    strategy = replace(result.strategy, **change)
    return result if strategy == result.strategy else result.rerun(strategy)


@np.errstate(all="ignore")
def _most_profitable(result: Result) -> int:
    """The asset with the largest part in log wealth, when each period's is split as its profit was."""
    profits = result.record.weights * (result.relatives - 1.0)
    returns = profits.sum(axis=1)
    scales = np.where((np.abs(returns) > 1e-12) & (returns > -1), np.log1p(returns) / returns, 1.0)
    return int((scales @ profits)[: len(result.market.assets)].argmax())


def _wealth_without(result: Result, column: int) -> tuple[float, float]:
    try:
        rerun = Result.run(result.strategy, result.setup.without(result.market.assets[column]))
        return rerun.wealth, rerun.benchmark.wealth
    except InputError:  # the strategy names that asset, or no other is listed at the start
        return math.nan, math.nan
