from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.bayesopt.optimizer import Optimizer
from driftwise.domains import Box
from driftwise.engine.rules import Rules
from driftwise.engine.states import State, carry_over, conform_weights
from driftwise.engine.strategy import Effort, Period, Strategy, begun, show
from driftwise.engine.trader import Trader
from driftwise.markets.market import Market
from driftwise.parameters import parameter
from driftwise.strategies.parts.nesting import read_inner, write_inner
from driftwise.strategies.parts.spaces import Space, at, checked_space, read_space, write_space

REMEMBERED_TRIALS = 48


class Tuned(Strategy):
    """Another strategy, whose parameters Bayesian optimisation keeps adjusting from recent periods.

    Every so often, a few settings are replayed over the remembered periods, with today's fees and lag. The
    setting that the optimiser then rates best takes over, with the state that its own replay gives it.
    """

    strategy: Any = parameter(
        "olmar",
        "A spec, in brackets if it has parameters.",
        read=read_inner,
        write=write_inner,
    )
    space: Any = parameter(
        (),
        "Ranges, as window:2:30+epsilon:1:50. If none, around each number.",
        read=read_space,
        write=write_space,
    )
    every: int = parameter(21, "Periods between adjustments.", low=2)
    memory: int = parameter(500, "Periods over which a setting is scored.", low=2, high=100_000)
    trials: int = parameter(3, "Settings tried at each adjustment.", low=1, high=100)
    seed: int = parameter(0, "Seeds the search.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_space(self.strategy, self.space)
        vars(self).update(from_holdings=self.strategy.from_holdings, as_given=self.strategy.as_given)

    @cached_property
    def ranges(self) -> Space:
        return checked_space(self.strategy, self.space)

    def init(self, assets: Sequence[str]) -> State:
        inner = self.strategy.init(assets)
        conform_weights(self.strategy.name, assets, inner)
        return State(
            weights=np.array(inner.weights),
            inner=inner,
            born=0,  # the close at which the inner state began
            setting={key: getattr(self.strategy, key) for key, _, _ in self.ranges},
            assets=list(assets),
            recent=np.ones((self.memory + 1, len(assets))),  # a ring, as are the stamps and the fields
            stamps=np.zeros(self.memory + 1, np.int64),
            fields=State(),
            search=self._optimizer().memory,
        )

    def begin(self, state: State, period: Period) -> State:
        state.inner, state.born = begun(self.strategy, state.assets, state.inner, period), period.number
        state.weights = np.array(state.inner.weights)
        state.fields = State(**dict.fromkeys(self.reads(tuple(period.fields)), np.nan * state.recent))
        self._remember(state, period)
        return state

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return self.strategy.reads(fields)  # type: ignore[no-any-return]

    def step(self, state: State, period: Period) -> None:
        self._remember(state, period)
        if period.age % self.every == 0:
            self._adjust(state, period)
        age = period.number - state.born
        state.inner = self.strategy.reserve(state.inner, age)
        show(self._current(state), state.assets, state.inner, period._replace(age=age))
        state.weights = state.inner.weights

    def _remember(self, state: State, period: Period) -> None:
        row = period.age % len(state.recent)
        state.recent[row], state.stamps[row] = period.relatives, period.feed.stamp
        for name, ring in vars(state.fields).items():
            ring[row] = period.fields[name]

    def _adjust(self, state: State, period: Period) -> None:
        """Search, and leave `state.inner` ready for `period`."""
        rows = np.arange(max(period.age - self.memory, 0), period.age + 1) % len(state.recent)
        born, stamps, given_rules = period.number + 1 - len(rows), state.stamps[rows], period.feed.rules
        closes = pd.Index(stamps.view("datetime64[us]") if isinstance(period.time, pd.Timestamp) else stamps)
        fields = {name: ring[rows] for name, ring in vars(state.fields).items()}
        market = Market(state.recent[rows], closes, tuple(state.assets), field_values=fields)
        rules = Rules(
            asset_fees=dict(zip(state.assets, period.fees.tolist(), strict=True)),
            **{key: getattr(given_rules, key) for key in ("lag", "short", "leverage", "borrow")},
        )

        def growth(strategy: Strategy) -> float:
            return float(Trader.fresh(strategy, rules, market, born=born).advance(market).log_growth.mean())

        optimizer, time = self._optimizer(), period.age // self.every
        optimizer.memory = state.search
        given = growth(self.strategy)  # scoring against it removes the luck that all settings share
        for _ in range(self.trials):
            point = optimizer.ask(time)
            optimizer.tell(point, growth(at(self.strategy, self.ranges, point)) - given, time)
        best = at(self.strategy, self.ranges, optimizer.best(time))
        if optimizer.memory.told[0] > optimizer.design and growth(best) > growth(self._current(state)):
            trader = Trader.fresh(best, rules, market, born=born)
            trader.advance(market.rows(0, -1))
            state.inner, state.born = trader.state, born
            state.setting = {key: getattr(best, key) for key in state.setting}

    def _optimizer(self) -> Optimizer:
        box = Box(np.zeros(len(self.ranges)), np.ones(len(self.ranges)))
        return Optimizer(box, q=1, window=REMEMBERED_TRIALS, seed=self.seed)

    def _current(self, state: State) -> Strategy:
        current: Strategy = replace(self.strategy, **state.setting)
        return current

    def resize(self, state: State, old: Sequence[str], new: Sequence[str]) -> State:
        inner = self._current(state).resize(state.inner, old, new)
        conform_weights(self.strategy.name, new, inner)
        blank = np.ones((len(state.recent), len(new)))
        fields = {
            name: carry_over(ring, np.nan * blank, old, new) for name, ring in vars(state.fields).items()
        }
        changes = {"inner": inner, "weights": np.array(inner.weights), "assets": list(new)}
        changes |= {"recent": carry_over(state.recent, blank, old, new), "fields": State(**fields)}
        return State(**vars(state) | changes)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        self.strategy.check_market(assets, periods)

    def effort(self, assets: int, periods: int) -> Effort:
        """From the given setting and those at either end of the ranges, since the search may settle anywhere."""
        ends = (at(self.strategy, self.ranges, np.full(len(self.ranges), end)) for end in (0.0, 1.0))
        settings = [self.strategy, *ends]
        runs = [each.effort(assets, periods) for each in settings]
        replays = [each.effort(assets, min(self.memory, periods)) for each in settings]
        count = periods // self.every * (self.trials + 3)
        return Effort(
            memory=max(each.memory for each in runs)
            + max(each.memory for each in replays)
            + 16 * self.memory * assets,
            seconds=fmean(each.seconds for each in runs) + count * fmean(each.seconds for each in replays),
            advice="Each adjustment replays the strategy: raise every, lower memory or trials, or narrow the space.",
        )

    def beliefs(self, state: State) -> Mapping[str, Floats | Mapping[str, float]]:
        return {"parameters": state.setting}
