"""How results change when one thing about their backtests does."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.analysis.lineup import Lineup
from driftwise.analysis.overfitting import edges
from driftwise.analysis.reruns import Ending, Reruns
from driftwise.analysis.wording import to_wealth
from driftwise.backtesting.result import Result
from driftwise.engine.rules import Rules
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.parameters import Parameter
from driftwise.strategies.parts.seed import is_random

FEES = (0.0, 0.0005, 0.001, 0.0025, 0.005, 0.01)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Some of a lineup's runs. A rerun that fails gives NaN, and its reason is in `failures`."""

    lineup: Lineup
    reruns: Mapping[str, Reruns]

    @cached_property
    def results(self) -> dict[str, Result]:
        return {label: each.result for label, each in self.reruns.items()}

    @property
    def benchmark(self) -> Result:
        return self.lineup.benchmark

    @property
    def failures(self) -> list[str]:
        return [end.error for each in self.reruns.values() for end in each.made.values() if end.error]

    def richest(self, count: int) -> "Sensitivity":
        """The same for the `count` strategies that ended with most."""
        labels = sorted(self.results, key=lambda label: -self.results[label].log_wealth)[:count]
        return Sensitivity(self.lineup, {label: self.reruns[label] for label in labels})

    def by_period(self, parts: int = 4) -> pd.DataFrame:
        """The factor by which wealth grew in each of `parts` equal spans of time. Nothing is rerun."""
        periods = self.benchmark.periods
        bounds = edges(len(periods), Parameter(4, low=1, kind=int).checked(parts, "parts"))
        spans = zip(periods[bounds[:-1]], periods[bounds[1:] - 1], strict=True)
        index = pd.Index([f"{date_text(first)} to {date_text(last)}" for first, last in spans], name="period")
        growth = {
            label: to_wealth(np.add.reduceat(result.record.log_growth, bounds[:-1]))
            for label, result in {**self.results, self.lineup.benchmark_label: self.benchmark}.items()
        }
        return pd.DataFrame(growth, index)

    def by_fee(self, fees: Iterable[float] = FEES, rerun: bool = True) -> pd.DataFrame:
        """Final wealth when every asset has each of these fees.

        With `rerun=False` the trades are held fixed, which is quick, and hides how a strategy would adapt.
        """
        index, label = pd.Index([Rules(fee=fee).fee for fee in fees], name="fee"), self.lineup.benchmark_label
        free = isinstance(self.lineup.setup.benchmark, Market)
        paying = self.reruns if free else {**self.reruns, label: Reruns(self.benchmark)}
        if rerun:
            table = _vary(paying, index, Reruns.at_fee)
        else:
            logs = {name: list(map(each.result.settled.at_fee, index)) for name, each in paying.items()}
            table = to_wealth(pd.DataFrame(logs, index))
        return self._beside_benchmark(table) if free else table

    def by_lag(self, lags: Iterable[int] = (0, 1, 2, 5)) -> pd.DataFrame:
        """Final wealth when trades are made each of these numbers of closes late."""
        index = pd.Index([Rules(lag=lag).lag for lag in lags], name="lag")
        return self._beside_benchmark(_vary(self.reruns, index, Reruns.at_lag))

    def by_seed(self, seeds: Iterable[int] = range(5)) -> pd.DataFrame:
        """Final wealth under each seed, for the strategies that take one."""
        index = pd.Index([Parameter(0, low=0, kind=int).checked(seed, "seed") for seed in seeds], name="seed")
        random = {label: each for label, each in self.reruns.items() if is_random(each.result.strategy)}
        return _vary(random, index, Reruns.with_seed)

    def without_best_asset(self) -> pd.DataFrame:
        """Each strategy's most profitable asset, and final wealth when the market does not have it."""
        rows = []
        with progress.task("Dropping the best asset", len(self.reruns)) as advance:
            for each in self.reruns.values():
                end = each.without_best_asset()
                rows.append((each.best_asset, each.result.wealth, to_wealth(end.ours), to_wealth(end.theirs)))
                advance(1)
        index = pd.Index(list(self.reruns), name="strategy")
        return pd.DataFrame(rows, index, ["asset", "wealth", "wealth_without", "buy_and_hold_without"])

    def _beside_benchmark(self, table: pd.DataFrame) -> pd.DataFrame:
        table[self.lineup.benchmark_label] = self.benchmark.wealth
        return table


def _vary(reruns: Mapping[str, Reruns], values: pd.Index, rerun: Callable[..., Ending]) -> pd.DataFrame:
    wealth = np.empty((len(values), len(reruns)))
    with progress.task(f"Varying the {values.name}", wealth.size) as advance:
        for column, each in enumerate(reruns.values()):
            for row, value in enumerate(values.tolist()):
                wealth[row, column] = to_wealth(rerun(each, value).ours)
                advance(1)
    return pd.DataFrame(wealth, values, list(reruns))
