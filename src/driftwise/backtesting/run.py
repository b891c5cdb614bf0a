"""`backtest` and `compare`: from specs and some data to results."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.result import Result
from driftwise.backtesting.setup import Setup
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.parameters import parameter, parameters_of, takes
from driftwise.plottable import Plottable
from driftwise.strategies import as_strategy


class _BacktestArguments(BacktestOptions):
    strategy: str | Strategy = parameter(help='A spec, such as "olmar:window=5", or a strategy object.')
    market: Any = parameter(help="Whatever `load` takes.")


class _CompareArguments(BacktestOptions):
    strategies: str | Strategy | Iterable[str | Strategy] = parameter(help="Specs or strategy objects.")
    market: Any = parameter(help="Whatever `load` takes.")


@takes(_BacktestArguments)
def backtest(given: _BacktestArguments) -> Result:
    """Run one strategy over a market.

    >>> import driftwise as dw
    >>> round(dw.backtest("crp", "djia").wealth, 3)
    0.813
    """
    return Result.run(as_strategy(given.strategy), Setup.of(given.market, given))


class Comparison(Plottable, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with the summary of a strategy in each row. `results` holds the backtests, by row label."""

    _metadata = ["results"]  # noqa: RUF012
    results: dict[str, Result]
    drawn_by = "driftwise.report.backtests:draw_comparison"

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self)


@takes(_CompareArguments)
def compare(given: _CompareArguments) -> Comparison:
    """Run each strategy over the market, under the same rules."""
    specs = [given.strategies] if isinstance(given.strategies, str | Strategy) else given.strategies
    chosen: dict[str, Strategy] = {}
    for strategy in map(as_strategy, specs):
        namesake = chosen.setdefault(strategy.label, strategy)
        if not _same(namesake, strategy):
            raise InputError(
                f"Two different strategies are labelled {strategy.label!r}. Give each class its own `name`."
            )
    if not chosen:
        raise InputError("Name at least one strategy to compare.")
    setup = Setup.of(given.market, given)
    results = {label: Result.run(strategy, setup) for label, strategy in chosen.items()}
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
