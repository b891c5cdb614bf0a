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
from driftwise.engine.effort import Effort
from driftwise.engine.loop import step_from_python
from driftwise.engine.rules import Rules
from driftwise.engine.states import State, carry_over, conform_weights
from driftwise.engine.strategy import Period, Strategy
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
        object.__setattr__(self, "from_holdings", self.strategy.from_holdings)

    @cached_property
    def ranges(self) -> Space:
        return checked_space(self.strategy, self.space)

    def init(self, assets: Sequence[str]) -> State:
        inner = self.strategy.init(assets)
        conform_weights(self.strategy.name, assets, inner)
        return State(
            weights=np.array(inner.weights),
            inner=inner,
            inner_periods=0,
            setting={key: getattr(self.strategy, key) for key, _, _ in self.ranges},
            assets=list(assets),
            recent=np.ones((self.memory, len(assets))),  # a ring: period t is row t mod memory
            search=self._optimizer().memory,
        )

    def step(self, state: State, period: Period) -> None:
        state.recent[period.number % self.memory] = period.relatives
        if period.number % self.every == 0:
            self._adjust(state, period)
        state.inner_periods += 1
        state.inner = self.strategy.reserve(state.inner, state.inner_periods)
        own_period = period._replace(number=state.inner_periods)
        step_from_python(self._current(state), state.assets, state.inner, own_period)
        state.weights = state.inner.weights

    def _adjust(self, state: State, period: Period) -> None:
        """Search, and leave `state.inner` ready for `period`."""
        rows = np.arange(max(period.number - self.memory, 0), period.number + 1) % self.memory
        moves = state.recent[rows]
        moves[0] = 1.0
        market = Market(moves, pd.RangeIndex(len(moves)), tuple(state.assets))
        rules = Rules(asset_fees=dict(zip(state.assets, period.fees.tolist(), strict=True)), lag=period.lag)

        def growth(strategy: Strategy) -> float:
            return float(Trader.fresh(strategy, rules, market.assets).advance(market).log_growth.mean())

        optimizer, time = self._optimizer(), period.number // self.every
        optimizer.memory = state.search
        given = growth(self.strategy)  # scoring against it removes the luck that all settings share
        for _ in range(self.trials):
            point = optimizer.ask(time)
            optimizer.tell(point, growth(at(self.strategy, self.ranges, point)) - given, time)
        best = at(self.strategy, self.ranges, optimizer.best(time))
        if optimizer.memory.told[0] > optimizer.design and growth(best) > growth(self._current(state)):
            before = replace(market, moves=moves[:-1], closes=market.closes[:-1])
            trader = Trader.fresh(best, rules, market.assets)
            trader.advance(before)
            state.inner, state.inner_periods = trader.state, len(before.periods)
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
        recent = carry_over(state.recent, np.ones((self.memory, len(new))), old, new)
        changes = {"inner": inner, "weights": np.array(inner.weights), "recent": recent, "assets": list(new)}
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
