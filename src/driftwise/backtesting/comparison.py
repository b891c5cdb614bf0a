"""`compare`: several strategies on one market."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from driftwise.backtesting.result import Result
from driftwise.backtesting.run import prepare
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.plottable import Plottable
from driftwise.strategies import as_strategy


class Comparison(Plottable, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with the summary of a strategy in each row. `results` holds the backtests, by row label."""

    _metadata = ["results"]  # noqa: RUF012
    results: dict[str, Result]
    drawn_by = "driftwise.report.backtests:draw_comparison"

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self)


def compare(strategies: Iterable[str | Strategy], market: Any, **options: Any) -> Comparison:
    """Run each strategy over the market, under the same rules. The options are those of `backtest`."""
    given = [strategies] if isinstance(strategies, str | Strategy) else strategies
    chosen = {strategy.label: strategy for strategy in map(as_strategy, given)}
    if not chosen:
        raise InputError("Name at least one strategy to compare.")
    setting = prepare(market, **options)
    benchmarks: dict[str, Result] = {}
    results = {label: Result.run(strategy, *setting, benchmarks) for label, strategy in chosen.items()}
    comparison = Comparison([result.summary() for result in results.values()])
    comparison.index.name = "strategy"
    comparison.results = results
    return comparison
