import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from statistics import fmean
from typing import Any, cast

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.bayesopt.optimizer import Optimizer
from driftwise.bayesopt.spaces import Choice, Range
from driftwise.engine.rules import Rules
from driftwise.engine.states import State, carry_over, conform_weights
from driftwise.engine.strategy import Effort, Period, Strategy, begun, show
from driftwise.engine.trader import Trader
from driftwise.errors import InputError
from driftwise.markets.calendar import labels_of
from driftwise.markets.market import Market
from driftwise.parameters import parameter
from driftwise.strategies.mix import Mix, MixState
from driftwise.strategies.parts.nesting import read_inner, write_inner
from driftwise.strategies.parts.seed import Seed
from driftwise.strategies.parts.spaces import checked_space, read_space, write_space

REMEMBERED_TRIALS = 48
EVIDENCE = 2.5  # standard errors by which a setting must lead the given one. High, since many are tried.


class Tuning(Strategy):
    """What to tune, and how often."""

    strategy: Any = parameter(
        "olmar",
        "A spec, in brackets if it has parameters.",
        read=read_inner,
        write=write_inner,
    )
    space: Any = parameter(
        (),
        "Ranges or choices, as window:2:30+response:net/log. If none, around each number.",
        read=read_space,
        write=write_space,
    )
    every: int = parameter(21, "Periods between adjustments.", low=2)
    memory: int = parameter(500, "Periods over which a setting is scored.", low=2, high=100_000)
    trials: int = parameter(1, "Settings tried at each adjustment.", low=1, high=100)
    seed: int = parameter(Seed.ANY, "Seeds the search.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ranges  # noqa: B018 (refuses a space that does not suit the strategy)
        vars(self).update(from_holdings=self.strategy.from_holdings, as_given=self.strategy.as_given)

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return checked_space(self.strategy, self.space)

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return self.strategy.reads(fields)  # type: ignore[no-any-return]

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        self.strategy.check_market(assets, periods)


class Challenger(Tuning):
    """The part of `Tuned` that searches: a strategy that leaves its given setting for one that is clearly better."""

    def init(self, assets: Sequence[str]) -> State:
        inner = self.strategy.init(assets)
        conform_weights(self.strategy.name, assets, inner)
        return State(
            weights=np.array(inner.weights),
            inner=inner,
            born=0,  # the close at which the inner state began
            setting=self._given(),
            assets=list(assets),
            recent=np.ones((self.memory + 1, len(assets))),  # a ring, as are the stamps and the fields
            stamps=np.zeros(self.memory + 1, np.int64),
            fields=State(),
            search=Optimizer(self.ranges, window=REMEMBERED_TRIALS, seed=self.seed).state_dict(),
        )

    def begin(self, state: State, period: Period) -> State:
        state.inner, state.born = begun(self.strategy, state.assets, state.inner, period), period.number
        state.weights = np.array(state.inner.weights)
        state.fields = State(**dict.fromkeys(self.reads(tuple(period.fields)), np.nan * state.recent))
        self._remember(state, period)
        return state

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
        closes = labels_of(stamps, isinstance(period.time, pd.Timestamp))
        fields = {name: ring[rows] for name, ring in vars(state.fields).items()}
        market = Market(state.recent[rows], closes, tuple(state.assets), field_values=fields)
        rules = Rules(
            asset_fees=dict(zip(state.assets, period.fees.tolist(), strict=True)),
            **{key: getattr(given_rules, key) for key in ("lag", "short", "leverage", "borrow")},
        )

        @cache
        def replay(*values: Any) -> Floats:
            try:
                strategy = replace(self.strategy, **dict(zip(self.ranges, values, strict=True)))
            except InputError:  # values that are each allowed, but not together
                return np.array([math.nan])
            return Trader.fresh(strategy, rules, market, born=born).advance(market).log_growth

        def gains(setting: Mapping[str, Any]) -> Floats:
            """Over the given setting, which removes the luck that all settings share. Rounding is no gain."""
            return (replay(*setting.values()) - replay(*self._given().values())).round(12)

        optimizer, time = Optimizer.from_state_dict(state.search), period.age // self.every
        eligible = [self._given(), state.setting]  # the present one stays while it leads at all
        for _ in range(self.trials):
            setting = optimizer.ask(time)
            optimizer.tell(setting, (gained := gains(setting)).mean())
            if gained.sum() > EVIDENCE * np.linalg.norm(gained):
                eligible.append(setting)
        state.search = optimizer.state_dict(forgotten=False)
        if (best := max(eligible, key=lambda each: gains(each).sum())) != state.setting:
            state.setting = best
            trader = Trader.fresh(self._current(state), rules, market, born=born)
            trader.advance(market.rows(0, -1))
            state.inner, state.born = trader.state, born

    def _given(self) -> dict[str, Any]:
        return {key: getattr(self.strategy, key) for key in self.ranges}

    def _current(self, state: State) -> Strategy:
        """Kept, since building a strategy takes longer than most steps."""
        setting, current = vars(self).get("_latest", (None, None))
        if setting != state.setting:
            current = replace(self.strategy, **state.setting)
            vars(self)["_latest"] = dict(state.setting), current
        return cast(Strategy, current)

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

    def effort(self, assets: int, periods: int) -> Effort:
        """From the given setting and those at either end of the ranges, since the search may settle anywhere."""
        settings = [self.strategy]
        for end in (0, -1):
            ends = {
                key: (each.values if isinstance(each, Choice) else (each.low, each.high))[end]
                for key, each in self.ranges.items()
            }
            with suppress(InputError):
                settings.append(replace(self.strategy, **ends))
        runs = [each.effort(assets, periods) for each in settings]
        replays = [each.effort(assets, min(self.memory, periods)) for each in settings]
        count = periods // self.every * (self.trials + 2)
        return Effort(
            memory=max(each.memory for each in runs)
            + max(each.memory for each in replays)
            + 16 * self.memory * assets,
            seconds=fmean(each.seconds for each in runs) + count * fmean(each.seconds for each in replays),
            advice="Each adjustment replays the strategy: raise every, lower memory or trials, or narrow the space.",
        )


class Tuned(Tuning):
    """Another strategy, whose parameters Bayesian optimisation keeps adjusting from recent periods.

    Every so often, a setting is replayed over the remembered periods, with today's fees and lag. It takes over
    if it leads the given one by more than luck explains. Even such a lead can end, so part of the wealth stays
    with the given setting, and each part keeps what it earns.
    """

    anchor: float = parameter(
        0.8, "The share of wealth that starts with the given setting, and is never tuned.", low=0, below=1
    )

    @cached_property
    def _parts(self) -> Mix:
        challenger = Challenger.of(self)
        return Mix(of=[self.strategy, challenger] if self.anchor else [challenger])

    def init(self, assets: Sequence[str]) -> MixState:
        return self._parts.init(assets)

    def begin(self, state: MixState, period: Period) -> MixState:
        state = self._parts.begin(state, period)
        if self.anchor:
            state.log_wealths[:] = np.log([self.anchor, 1 - self.anchor])
            for portfolio, log_wealth in zip(state.portfolios, state.log_wealths, strict=True):
                portfolio.ledger.log_wealth[0] = log_wealth
        return state

    def step(self, state: MixState, period: Period) -> None:
        self._parts.step(state, period)

    def resize(self, state: MixState, old: Sequence[str], new: Sequence[str]) -> MixState:
        return self._parts.resize(state, old, new)

    def reserve(self, state: MixState, periods: int) -> MixState:
        return self._parts.reserve(state, periods)

    def effort(self, assets: int, periods: int) -> Effort:
        return self._parts.effort(assets, periods)

    def beliefs(self, state: MixState) -> Mapping[str, Floats | Mapping[str, float]]:
        """The tuned part's setting, with a word as its position among the choices, and its share of wealth."""
        setting = state.members[-1].setting
        parameters = {
            key: _position(setting[key], each) if isinstance(setting[key], str) else setting[key]
            for key, each in self.ranges.items()
        }
        *_, share = self._parts.beliefs(state)["shares"].values()
        return {"parameters": parameters, "shares": {"given": 1 - share, "tuned": share}}


def _position(word: str, among: Range) -> float:
    return among.values.index(word) if isinstance(among, Choice) and word in among.values else math.nan
