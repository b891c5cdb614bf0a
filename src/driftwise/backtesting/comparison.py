"""`compare`: several strategies on one market."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from driftwise.backtesting.result import Result
from driftwise.backtesting.run import prepare
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.parameters import parameters_of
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
    chosen: dict[str, Strategy] = {}
    for strategy in map(as_strategy, given):
        namesake = chosen.setdefault(strategy.label, strategy)
        if not _same(namesake, strategy):
            raise InputError(
                f"Two different strategies are labelled {strategy.label!r}. Give each class its own `name`."
            )
    if not chosen:
        raise InputError("Name at least one strategy to compare.")
    setting = prepare(market, **options)
    benchmarks: dict[str, Result] = {}
    results = {label: Result.run(strategy, *setting, benchmarks) for label, strategy in chosen.items()}
    comparison = Comparison([result.summary() for result in results.values()])
    comparison.index.name = "strategy"
    comparison.results = results
    return comparison


def _same(first: Strategy, second: Strategy) -> bool:
    """As ==, which cannot compare parameters that are arrays."""
    if type(first) is not type(second):
        return False
    pairs = ((getattr(first, key), getattr(second, key)) for key in parameters_of(type(first)))
    return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)
