from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.alone import note_order, resized, trade_alone
from driftwise.engine.portfolio import Portfolio, empty_portfolio
from driftwise.engine.states import conform_weights
from driftwise.engine.strategy import Effort, Period, Strategy, begun, show
from driftwise.errors import InputError, StrategyError
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies import split_outside_brackets
from driftwise.strategies.bah import BAH
from driftwise.strategies.olmar import OLMAR
from driftwise.strategies.ons import ONS
from driftwise.strategies.parts.mixture import weigh
from driftwise.strategies.parts.nesting import read_inner, write_inner


def _read_members(members: Any) -> tuple[Strategy, ...]:
    if isinstance(members, str):
        members = split_outside_brackets(members, "+")
    strategies = tuple(map(read_inner, members if isinstance(members, Iterable) else [members]))
    if not strategies:
        raise InputError("mix: name at least one strategy, as in mix:of=olmar+(pamr:epsilon=0.3).")
    return strategies


def _write_members(members: Sequence[Strategy]) -> str:
    return "+".join(map(write_inner, members))


class MixState(NamedTuple):
    weights: Floats
    wanted: Floats  # a row for each member
    log_wealths: Floats
    members: tuple[Any, ...]  # their states
    portfolios: tuple[Portfolio, ...]  # what each would own if it traded alone
    assets: tuple[str, ...]
    short: bool


class Mix(Strategy):
    """Several strategies, averaged in proportion to the wealth that each would have made alone."""

    of: Any = parameter(
        (BAH(), ONS(), OLMAR()),
        "Specs joined by +, each in brackets if it has parameters.",
        read=_read_members,
        write=_write_members,
    )
    richest: int = parameter(0, "Average only this many, and any tied with the last. 0 means all.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for trait in ("from_holdings", "as_given"):
            vars(self)[trait] = any(getattr(member, trait) for member in self.of)

    def init(self, assets: Sequence[str]) -> MixState:
        members, count = tuple(member.init(assets) for member in self.of), len(self.of)
        tables = np.zeros((count, len(assets))), np.zeros(count)
        return MixState(uniform(len(assets)), *tables, members, (), tuple(assets), False)

    def begin(self, state: MixState, period: Period) -> MixState:
        pairs = list(zip(self.of, state.members, strict=True))
        state = state._replace(
            members=tuple(begun(member, state.assets, own, period) for member, own in pairs),
            portfolios=tuple(
                empty_portfolio(len(state.assets), period.lag, member.from_holdings, member.as_given)
                for member in self.of
            ),
            short=period.bounds.short,
        )
        self._gather(state)
        return state

    def step(self, state: MixState, period: Period) -> None:
        feed, orders = period.feed, []
        for row, (member, own, alone) in enumerate(
            zip(self.of, state.members, state.portfolios, strict=True)
        ):
            state.log_wealths[row] = feed.shortcuts.call(
                trade_alone, own, alone, feed.terms, feed.bar, own.weights
            )
            show(
                member,
                state.assets,
                own,
                Period(period.number, period.relatives, alone.expected, *period[3:]),
            )
            orders.append(
                feed.shortcuts.call(note_order, own, own.weights, state.short, alone, state.wanted[row])
            )
        self._blend(state, orders)

    def _gather(self, state: MixState) -> None:
        each = zip(state.members, state.portfolios, state.wanted, strict=True)
        self._blend(
            state, [note_order(own.weights, state.short, alone, wanted) for own, alone, wanted in each]
        )

    def _blend(self, state: MixState, orders: list[int]) -> None:
        if -1 in orders:
            raise StrategyError(
                f"{self.of[orders.index(-1)].spec} chose negative or non-finite weights in a mix."
            )
        if any(orders):
            weigh(state.log_wealths, state.wanted, self.richest, state.weights)
        else:
            state.weights[:] = np.nan if self.as_given else 0.0

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return list(dict.fromkeys(name for member in self.of for name in member.reads(fields)))

    def resize(self, state: MixState, old: Sequence[str], new: Sequence[str]) -> MixState:
        members = tuple(
            member.resize(own, old, new) for member, own in zip(self.of, state.members, strict=True)
        )
        for member, own in zip(self.of, members, strict=True):
            conform_weights(member.name, new, own)
        state = state._replace(
            weights=np.empty(len(new)),
            wanted=np.empty((len(members), len(new))),
            members=members,
            portfolios=tuple(resized(each, old, new) for each in state.portfolios),
            assets=tuple(new),
        )
        self._gather(state)
        return state

    def reserve(self, state: MixState, periods: int) -> MixState:
        members = (member.reserve(own, periods) for member, own in zip(self.of, state.members, strict=True))
        return state._replace(members=tuple(members))

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        for member in self.of:
            member.check_market(assets, periods)

    def effort(self, assets: int, periods: int) -> Effort:
        efforts = [member.effort(assets, periods) for member in self.of]
        memory, seconds = sum(each.memory for each in efforts), sum(each.seconds for each in efforts)
        return Effort(memory, seconds, max(efforts).advice)

    def beliefs(self, state: MixState) -> Mapping[str, Mapping[str, float]]:
        shares = np.empty(len(self.of))
        weigh(state.log_wealths, np.eye(len(self.of)), self.richest, shares)
        by_spec = dict.fromkeys((member.spec for member in self.of), 0.0)
        for member, share in zip(self.of, shares.tolist(), strict=True):
            by_spec[member.spec] += share
        return {"shares": by_spec}
