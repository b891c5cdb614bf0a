"""One backtest made again with one thing changed. Each rerun is made once, and one that fails harms no other."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.backtesting.result import Result
from driftwise.backtesting.seeds import with_seed
from driftwise.engine.tape import with_cash
from driftwise.errors import DriftwiseError, InputError
from driftwise.markets.market import Market


class Ending(NamedTuple):
    """The final log wealth of a run and of its benchmark: NaN, with the reason, if it failed."""

    ours: float
    theirs: float
    error: str = ""

    @classmethod
    def of(cls, result: Result) -> "Ending":
        return cls(result.log_wealth, result.benchmark.log_wealth)

    @property
    def lead(self) -> float:
        return self.ours - self.theirs


@dataclass(frozen=True, eq=False)
class Reruns:
    result: Result
    made: dict[str, Ending] = field(default_factory=dict)  # by what was changed, in words

    def at_lag(self, lag: int) -> Ending:
        """The benchmark obeys no lag, so it is not run again."""
        result = self.result

        def run() -> Ending:
            late = result if lag == result.rules.lag else result.rerun(lag=lag)
            return Ending(late.log_wealth, result.benchmark.log_wealth)

        return self._once(f"at lag {lag}", run)

    def at_fee(self, fee: float) -> Ending:
        return self._once(f"at a fee of {fee}", lambda: Ending.of(self.result.rerun(fee=fee)))

    def with_seed(self, seed: int) -> Ending:
        return self._once(f"with seed {seed}", lambda: Ending.of(with_seed(self.result, seed)))

    def without_best_asset(self) -> Ending:
        """A strategy that names it, as `Targets` do, keeps it at a price that stands still."""

        def run() -> Ending:
            strategy, setup = self.result.strategy, self.result.setup
            market, rest = setup.market, setup.without(self.best_asset)
            try:
                strategy.check_market(with_cash(rest.market, rest.rules).assets, len(market.periods))
            except InputError:
                still = (np.array(market.assets) == self.best_asset) & (market.moves >= 0)
                rest = replace(setup, market=replace(market, moves=np.where(still, 1.0, market.moves)))
            return Ending.of(Result.run(strategy, rest))

        return self._once("without its best asset", run)

    def without_flagged_moves(self) -> Ending:
        def run() -> Ending:
            setup = self.result.setup
            setup = replace(setup, market=replace(setup.market, moves=_unflagged_moves(setup.market)))
            return Ending.of(Result.run(self.result.strategy, setup))

        return self._once("without the flagged moves", run)

    @cached_property
    @np.errstate(all="ignore")
    def best_asset(self) -> str:
        """The asset with the largest part in log wealth, when each period's is split as its profit was."""
        result = self.result
        profits = result.record.weights * (result.relatives - 1.0)
        returns = profits.sum(axis=1)
        scales = np.where((np.abs(returns) > 1e-12) & (returns > -1), np.log1p(returns) / returns, 1.0)
        return result.market.assets[int((scales @ profits)[: len(result.market.assets)].argmax())]

    def _once(self, change: str, run: Callable[[], Ending]) -> Ending:
        if change not in self.made:
            try:
                self.made[change] = run()
            except Exception as error:  # a user's strategy may raise anything
                # Only the first sentence, since the advice after it is for a run that the user asked for.
                reason = str(error).partition(". ")[0] if isinstance(error, DriftwiseError) else repr(error)
                message = f"{self.result.strategy.label} could not be run {change}: {reason.rstrip('.')}."
                logging.getLogger("driftwise").warning("%s", message)
                self.made[change] = Ending(math.nan, math.nan, message)
        return self.made[change]


def _unflagged_moves(market: Market) -> Floats:
    """With no change in place of each suspect one: a spike's way back and a stale price's catching up too."""
    moves, columns = market.moves.copy(), {asset: column for column, asset in enumerate(market.assets)}
    rows = market.closes.get_indexer(pd.Index([finding.date for finding in market.findings]))
    for finding, row in zip(market.findings, rows, strict=True):
        later = market.moves[row:, columns[finding.asset]]
        changes = row + np.flatnonzero((later > 0) & (later != 1))
        moves[changes[: 2 if finding.kind == "spike" else 1], columns[finding.asset]] = 1.0
    return moves
