"""The outcome of a backtest. Tables are built on first use, so that a run pays only for what is read."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.backtesting import metrics
from driftwise.backtesting.break_even import Trades, break_even_fee, capacity
from driftwise.backtesting.setup import BUY_AND_HOLD, Setup
from driftwise.engine.costs import Charges
from driftwise.engine.limits import DUST
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Hindsight, Strategy
from driftwise.engine.tape import to_open, with_cash
from driftwise.engine.trader import Record, Trader
from driftwise.errors import InputError
from driftwise.markets.calendar import periods_per_year
from driftwise.markets.market import Market
from driftwise.plottable import Plottable
from driftwise.strategies import as_strategy
from driftwise.strategies.bcrp import BCRP

BEST_CONSTANT = BCRP()


@dataclass(frozen=True, eq=False, repr=False)
class Result(Plottable):
    """One strategy's run over one market. Its tables cover the periods after the warm-up."""

    strategy: Strategy
    setup: Setup
    record: Record
    trader: Trader

    drawn_by = "driftwise.report.backtests:draw_result"

    @classmethod
    def run(cls, strategy: Strategy, setup: Setup) -> Self:
        online, market, warmup = strategy, setup.market, setup.warmup
        if isinstance(strategy, Hindsight):
            traded = with_cash(market, setup.rules)
            online = strategy.fit(_filled(traded.moves[warmup + 1 :]), traded.assets)
        trader = Trader.open(online, setup.rules, market, warmup)
        return cls(strategy, setup, trader.advance(market).after(warmup), trader)

    def rerun(self, strategy: str | Strategy | None = None, **rules: Any) -> Self:
        """The same backtest with another strategy, or with some `Rules` changed. A new `fee` replaces all fees."""
        if "fee" in rules:
            rules.setdefault("asset_fees", "")
        setup = replace(self.setup, rules=replace(self.rules, **rules)) if rules else self.setup
        return self.run(self.strategy if strategy is None else as_strategy(strategy), setup)

    @property
    def market(self) -> Market:
        return self.setup.market

    @property
    def rules(self) -> Rules:
        return self.setup.rules

    @property
    def warmup(self) -> int:
        return self.setup.warmup

    def __repr__(self) -> str:
        return f"<Result of {self.strategy.label} on {self.market.name}: wealth {self.wealth:.6g}>"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html(float_format="{:.4g}".format, na_rep="")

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
        return self.trader.log_wealth

    @property
    def wealth(self) -> float:
        """Final wealth, from a start of 1."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_wealth))

    @property
    def ruin(self) -> Any:
        """The period in which wealth fell to zero, or None."""
        return self.periods[int(self.record.log_growth.argmin())] if self.log_wealth == -math.inf else None

    @cached_property
    def wealth_path(self) -> pd.Series:
        """Wealth at the close of each period."""
        with np.errstate(over="ignore"):
            return pd.Series(np.exp(self.record.log_growth.cumsum()), self.periods, name="wealth")

    @cached_property
    def returns(self) -> pd.Series:
        """Each period's simple return after costs. It is 0 once everything is lost."""
        return pd.Series(
            metrics.simple_returns(self.record.log_growth), self.periods, name=self.strategy.label
        )

    @cached_property
    def excess_returns(self) -> Floats:
        """`returns` less the risk-free rate."""
        return metrics.simple_returns(self.record.log_growth) - self._risk_free

    @property
    def _risk_free(self) -> float:
        annual = self.rules.interest if self.rules.risk_free is None else self.rules.risk_free
        return math.expm1(math.log1p(annual) / self.periods_per_year)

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
    def costs(self) -> pd.DataFrame:
        """What fees, impact and borrowing took in each period, as shares of wealth."""
        return pd.DataFrame(self.record.charge_table, self.periods, list(Charges._fields))

    @cached_property
    def relatives(self) -> Floats:
        """The relatives of the periods traded: 1 where there was no price."""
        return _filled(self.settled.moves)

    @cached_property
    def settled(self) -> Trades:
        traded, rows = with_cash(self.market, self.rules), slice(self.warmup + 1, None)
        nights = to_open(traded, self.rules, self.warmup)[rows] if self.rules.fill == "open" else None
        return Trades(self.record, self.rules, traded.moves[rows], nights)

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """What was held at the start of each period, before trading."""
        return self._by_asset(self.settled.holdings)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """The value bought (positive) or sold at the start of each period, as a share of wealth."""
        changes = self.record.weights * self.record.kept[:, None] - self.settled.holdings
        return self._by_asset(np.where(np.abs(changes) > DUST, changes, 0.0))

    @cached_property
    def delistings(self) -> pd.DataFrame:
        """The assets that left the market, the share of wealth sold in each, and whether it traded again."""
        rows = []
        for each in self.record.delistings:
            later = self.settled.moves[each.period + 1 :, self.record.assets.index(each.asset)]
            reason = "price of zero" if each.worthless else "no price"
            rows.append((self.periods[each.period], each.asset, reason, each.weight, bool((later > 0).any())))
        return pd.DataFrame(rows, columns=["period", "asset", "reason", "weight_sold", "traded_again"])

    @cached_property
    def beliefs(self) -> dict[str, pd.DataFrame]:
        """What the strategy believed when it chose each period's weights, from a second run that keeps it."""
        strategy, assets = self.trader.strategy, list(self.record.assets)
        if not strategy.beliefs(self.trader.state):
            return {}
        column_of = {asset: column for column, asset in enumerate(assets)}
        rows: dict[str, list[Any]] = defaultdict(list)

        def keep(trader: Trader) -> None:
            columns = [column_of[asset] for asset in trader.assets]
            for name, belief in strategy.beliefs(trader.state).items():
                if isinstance(belief, Mapping):
                    rows[name].append(dict(belief))
                else:
                    rows[name].append(np.full(len(assets), np.nan))
                    rows[name][-1][columns] = belief

        Trader.open(strategy, self.rules, self.market, self.warmup).advance(self.market, keep)
        return {
            name: pd.DataFrame(
                table[self.warmup :], self.periods, None if isinstance(table[0], dict) else assets
            )
            for name, table in rows.items()
        }

    @property
    def buy_and_hold(self) -> "Result":
        """`bah`, under the same costs and no other rule."""
        return self._yardstick("bah", BUY_AND_HOLD, self.setup.costs_only)

    @property
    def benchmark(self) -> "Result":
        """What the figures and the verdict measure against. An asset or a series is followed free of costs."""
        chosen = self.setup.benchmark
        if isinstance(chosen, Market):
            return self._yardstick("benchmark", BUY_AND_HOLD, Setup(chosen, Rules(), self.warmup))
        if chosen == BUY_AND_HOLD:
            return self.buy_and_hold
        try:
            return self._yardstick("benchmark", chosen, self.setup.costs_only)
        except InputError as error:
            if not (self.rules.short or self.rules.cash):
                raise
            raise InputError(
                f"The benchmark obeys no option but the costs, so it has neither short nor cash: {error} "
                "To measure against one that does, give its wealth as a series of prices."
            ) from error

    def _yardstick(self, name: str, strategy: Strategy, setup: Setup) -> "Result":
        if name not in self.setup.yardsticks:
            run = (
                self
                if (strategy, setup.rules, setup.market) == (self.strategy, self.rules, self.market)
                else None
            )
            # With a setup of its own, so that no cycle keeps its memory.
            own = replace(setup, benchmark=self.setup.benchmark)
            self.setup.yardsticks[name] = replace(run or Result.run(strategy, setup), setup=own)
        yardstick: Result = self.setup.yardsticks[name]
        return yardstick

    @cached_property
    def figures(self) -> Mapping[str, float]:
        """The headline figures, as plain numbers."""
        record, benchmark = self.record, self.benchmark
        theirs = metrics.simple_returns(benchmark.record.log_growth) - self._risk_free
        ours, other = (
            replace(self.settled),
            benchmark.settled,
        )  # a copy, so that its large tables are not kept
        if isinstance(self.setup.benchmark, Market):
            other = replace(other, record=other.record._replace(turnover=np.zeros(len(theirs))))
        invested = record.weights[:, : len(self.market.assets)].sum() / len(theirs)
        figures = metrics.performance(record, self.excess_returns, theirs, self.periods_per_year) | {
            "wealth": self.wealth,
            "break_even_fee": break_even_fee(ours, other, self.log_wealth - benchmark.log_wealth),
            "regret": self._yardstick("bcrp", BEST_CONSTANT, self.setup).log_wealth - self.log_wealth,
            "in_cash": round(1.0 - invested, 12) + 0.0,
            "capacity": capacity(ours, other),
        }
        return {key: float(figures[key]) for key in metrics.METRICS}

    def summary(self) -> pd.Series:
        """The headline figures."""
        return pd.Series(dict(self.figures), name=self.strategy.label)

    def _by_asset(self, table: Floats) -> pd.DataFrame:
        return pd.DataFrame(table, self.periods, list(self.record.assets))


def _filled(moves: Floats) -> Floats:
    return np.where(np.isnan(moves), 1.0, moves)
