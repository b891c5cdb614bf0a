"""The outcome of a backtest. Tables are built on first use, so that a run pays only for what is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.backtesting import metrics, positions
from driftwise.backtesting.beliefs import replay_beliefs
from driftwise.engine.calendar import with_cash
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Hindsight, Strategy
from driftwise.engine.trader import Record, Trader
from driftwise.errors import unknown_choice
from driftwise.markets.calendar import periods_per_year
from driftwise.markets.market import Market
from driftwise.plottable import Plottable
from driftwise.strategies import as_strategy


@dataclass(frozen=True, eq=False, repr=False)
class Result(Plottable):
    """One strategy's run over one market. Its tables cover the periods after the warm-up."""

    strategy: Strategy
    market: Market
    rules: Rules
    warmup: int
    record: Record
    trader: Trader
    benchmarks: dict[str, "Result"] = field(default_factory=dict)  # shared by the runs of a comparison

    drawn_by = "driftwise.report.backtests:draw_result"

    @classmethod
    def run(
        cls,
        strategy: Strategy,
        market: Market,
        rules: Rules,
        warmup: int = 0,
        benchmarks: dict[str, "Result"] | None = None,
    ) -> Self:
        online = strategy
        if isinstance(strategy, Hindsight):
            traded = with_cash(market, rules)
            online = strategy.fit(_filled(traded.moves[warmup + 1 :]), traded.assets)
        trader = Trader.open(online, rules, market, warmup)
        record = trader.advance(market).after(warmup)
        return cls(strategy, market, rules, warmup, record, trader, {} if benchmarks is None else benchmarks)

    def rerun(self, strategy: str | Strategy | None = None, **rules: Any) -> Self:
        """The same backtest with another strategy, or with some rules changed. A new `fee` replaces all fees."""
        names = [each.name for each in fields(Rules)]
        for key in rules.keys() - names:
            raise unknown_choice("rule", key, names)
        if "fee" in rules:
            rules.setdefault("asset_fees", "")
        chosen = self.strategy if strategy is None else as_strategy(strategy)
        shared = None if rules else self.benchmarks
        return self.run(chosen, self.market, replace(self.rules, **rules), self.warmup, shared)

    def __repr__(self) -> str:
        return f"<Result of {self.strategy.label} on {self.market.name}: wealth {self.wealth:.6g}>"

    @property
    def periods(self) -> pd.Index:
        return self.market.closes[self.warmup + 1 :]

    @cached_property
    def periods_per_year(self) -> float:
        """From the dates that were traded, or 252 where there are none."""
        return (
            periods_per_year(self.market.closes[self.warmup :])
            if self.warmup
            else self.market.periods_per_year
        )

    @property
    def log_wealth(self) -> float:
        return float(self.trader.ledger.log_wealth[0])

    @property
    def wealth(self) -> float:
        """Final wealth, from a start of 1."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_wealth))

    @cached_property
    def wealth_path(self) -> pd.Series:
        """Wealth at the close of each period."""
        with np.errstate(over="ignore"):
            return pd.Series(np.exp(self.record.log_growth.cumsum()), self.periods, name="wealth")

    @cached_property
    def returns(self) -> pd.Series:
        """Each period's simple return after fees. It is 0 once everything is lost."""
        return pd.Series(
            metrics.simple_returns(self.record.log_growth), self.periods, name=self.strategy.label
        )

    @cached_property
    def excess_returns(self) -> Floats:
        """`returns` less the interest on cash."""
        interest = np.expm1(np.log1p(self.rules.interest) / self.periods_per_year)
        return np.asarray(metrics.simple_returns(self.record.log_growth) - interest)

    @cached_property
    def drawdowns(self) -> pd.Series:
        """The share of wealth lost since its peak, at the close of each period."""
        lost = 0.0 - np.expm1(metrics.log_drawdowns(self.record.log_growth))
        return pd.Series(lost, self.periods, name="drawdown")

    @cached_property
    def weights(self) -> pd.DataFrame:
        """What was held during each period. A row sums to less than 1 where wealth was left uninvested."""
        return self._by_asset(self.record.weights)

    @cached_property
    def next_weights(self) -> pd.Series:
        """What to hold in the period after the last."""
        weights = pd.Series(self.trader.next_weights(), list(self.trader.assets), name="weight")
        return weights.reindex(list(self.record.assets), fill_value=0.0)

    @cached_property
    def turnover(self) -> pd.Series:
        """The value bought plus the value sold at the start of each period, as a share of wealth."""
        return pd.Series(self.record.turnover, self.periods, name="turnover")

    @cached_property
    def moves(self) -> Floats:
        """The market's `moves` as they were traded: from the end of the warm-up, and with any cash."""
        return with_cash(self.market, self.rules).moves[self.warmup :]

    @cached_property
    def relatives(self) -> Floats:
        """The relatives that `weights` earned: 1 where there was no price."""
        return _filled(self.moves[1:])

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """What was held at the start of each period, before trading."""
        return self._by_asset(positions.holdings(self.record, self.relatives))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """The value bought (positive) or sold at the start of each period, as a share of wealth."""
        return self._by_asset(positions.trades(self.record, self.holdings.to_numpy()))

    @cached_property
    def delistings(self) -> pd.DataFrame:
        """The assets that left the market, the share of wealth sold in each, and whether it traded again."""
        return positions.delistings(self.record, self.market.moves[self.warmup + 1 :], self.periods)

    @cached_property
    def beliefs(self) -> dict[str, pd.DataFrame]:
        """What the strategy believed when it chose each period's weights, from a second run that keeps it."""
        return replay_beliefs(self)

    def benchmark(self, spec: str) -> "Result":
        """The run of `spec` under the same rules, made once for all the results that share `benchmarks`."""
        if spec not in self.benchmarks:
            wanted = as_strategy(spec)
            run = self if self.strategy == wanted else self.rerun(wanted)
            self.benchmarks[spec] = replace(run, benchmarks={})  # no cycle, so its memory is freed at once
        return self.benchmarks[spec]

    @property
    def buy_and_hold(self) -> "Result":
        """`bah` under the same rules: the benchmark for alpha, beta and the break-even fee."""
        return self.benchmark("bah")

    @cached_property
    def figures(self) -> Mapping[str, float]:
        """The headline figures, as plain numbers."""
        return metrics.summarise(self)

    def summary(self) -> pd.Series:
        """The headline figures."""
        return pd.Series(dict(self.figures), name=self.strategy.label)

    def _by_asset(self, table: Floats) -> pd.DataFrame:
        return pd.DataFrame(table, self.periods, list(self.record.assets))


def _filled(moves: Floats) -> Floats:
    return np.where(np.isnan(moves), 1.0, moves)
