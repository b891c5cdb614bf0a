"""`backtest` and `compare`: from specs and some data to results."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.result import Result
from driftwise.backtesting.seeds import SeedSpread
from driftwise.backtesting.setup import Setup
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.markets.market import Market
from driftwise.parameters import parameter, parameters_of, takes
from driftwise.plottable import Plottable
from driftwise.strategies import as_strategy
from driftwise.strategies.parts.seed import is_unseeded


class _BacktestArguments(BacktestOptions):
    strategy: str | Strategy = parameter(help='A spec, such as "olmar:window=5", or a strategy object.')
    market: Any = parameter(help="Whatever `load` takes.")


class _CompareArguments(BacktestOptions):
    strategies: str | Strategy | Iterable[str | Strategy] = parameter(help="Specs or strategy objects.")
    market: Any = parameter(help="Whatever `load` takes, or a list of such.")


@takes(_BacktestArguments)
def backtest(given: _BacktestArguments) -> Result:
    """Run one strategy over a market.

    >>> import driftwise as dw
    >>> round(dw.backtest("crp", "djia").wealth, 3)
    0.813
    """
    return Result.run(as_strategy(given.strategy), Setup.of(given.market, given))


class Comparison(Plottable, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with the summary of a strategy in each row. With several markets, `dataset` labels them too.

    Attributes
    ----------
    results
        The backtests, by row label.
    seeds
        For each random strategy that was given no seed, its runs over several. Its row is the middle one.
    """

    _metadata = ["results", "seeds"]  # noqa: RUF012
    results: dict[Any, Result]
    seeds: dict[Any, SeedSpread]
    drawn_by = "driftwise.report.backtests:draw_comparison"

    @classmethod
    def of(cls, results: dict[Any, Result], seeds: dict[Any, SeedSpread]) -> Self:
        index = pd.Index(list(results))
        table = cls([dict(result.figures) for result in results.values()], index)
        table.index.names = ["dataset", "strategy"][-index.nlevels :]
        table.results, table.seeds = results, seeds
        return table

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self)

    @property
    def by_market(self) -> dict[str, Self]:
        """The comparison on each market alone."""
        if self.index.nlevels == 1:
            return {next(iter(self.results.values())).market.name: self}

        def on(market: str, by_row: dict[Any, Any]) -> dict[str, Any]:
            return {label: value for (name, label), value in by_row.items() if name == market}

        names = dict.fromkeys(name for name, _ in self.results)
        return {name: self.of(on(name, self.results), on(name, self.seeds)) for name in names}


@takes(_CompareArguments)
def compare(given: _CompareArguments) -> Comparison:
    """Run each strategy over each market, under the same rules."""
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
    several = _is_list_of_markets(given.market)
    results, seeds = {}, {}
    for name, setup in setups_of(given.market, given).items():
        for label, strategy in chosen.items():
            row = (name, label) if several else label
            results[row] = Result.run(strategy, setup)
            if is_unseeded(strategy):
                seeds[row] = SeedSpread.around(results[row])
                results[row] = seeds[row].middle
    return Comparison.of(results, seeds)


def setups_of(markets: Any, options: BacktestOptions) -> dict[str, Setup]:
    """One market or a list of them, each under a name of its own."""
    sources = markets if _is_list_of_markets(markets) else [markets]
    if not sources:
        raise InputError("Name at least one market.")
    setups = {}
    for source in sources:
        setup = Setup.of(source, options)
        name, count = setup.market.name, 1
        while name in setups:
            count += 1
            name = f"{setup.market.name} ({count})"
        setups[name] = setup
    return setups


def _is_list_of_markets(given: Any) -> bool:
    """A list may also be the rows of one market."""
    return isinstance(given, list | tuple) and all(
        isinstance(first, str | PathLike | Market) or np.ndim(first) == 2 for first in given[:1]
    )


def _same(first: Strategy, second: Strategy) -> bool:
    """As ==, which cannot compare parameters that are arrays."""
    if type(first) is not type(second):
        return False
    pairs = ((getattr(first, key), getattr(second, key)) for key in parameters_of(type(first)))
    return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)
