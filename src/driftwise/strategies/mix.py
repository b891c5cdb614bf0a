import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.effort import Effort
from driftwise.engine.ledger import wealth_after_fees
from driftwise.engine.loop import step_from_python
from driftwise.engine.orders import copy_portfolio
from driftwise.engine.states import carry_over, conform_weights
from driftwise.engine.strategy import Period, Strategy
from driftwise.errors import InputError, StrategyError
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, total, uniform
from driftwise.parameters import parameter
from driftwise.strategies import split_outside_brackets
from driftwise.strategies.bah import BAH
from driftwise.strategies.olmar import OLMAR
from driftwise.strategies.ons import ONS
from driftwise.strategies.parts.mixture import blend, compound
from driftwise.strategies.parts.nesting import read_inner, write_inner

SECONDS_A_CALL = 2e-5  # of a member's step, from Python


def _read_members(members: Any) -> tuple[Strategy, ...]:
    if isinstance(members, str):
        members = split_outside_brackets(members, "+")
    strategies = tuple(map(read_inner, members if isinstance(members, Iterable) else [members]))
    if not strategies:
        raise InputError("mix: name at least one strategy, as in mix:of=olmar+(pamr:epsilon=0.3).")
    return strategies


def _write_members(members: Sequence[Strategy]) -> str:
    return "+".join(map(write_inner, members))


class Accounts(NamedTuple):
    """What each member would own if it traded alone."""

    expert_weights: Floats
    holdings: Floats
    log_wealths: Floats
    silence: Ints  # zeros: on paper, halted assets trade too


class MixState(NamedTuple):
    weights: Floats
    accounts: Accounts
    members: tuple[Any, ...]  # their states
    assets: tuple[str, ...]


def _empty_accounts(members: int, assets: int) -> Accounts:
    shape = (members, assets)
    return Accounts(np.zeros(shape), np.zeros(shape), np.zeros(members), np.zeros(assets, dtype=np.int64))


@kernel
def _settle(accounts: Accounts, relatives: Floats, fees: Floats) -> None:
    """Charge each member for its last order, and let its portfolio earn and drift."""
    compound(accounts.log_wealths, accounts.expert_weights, relatives)
    for member in range(len(accounts.log_wealths)):
        holdings, target = accounts.holdings[member], accounts.expert_weights[member]
        accounts.log_wealths[member] += math.log(
            wealth_after_fees(holdings, accounts.silence, target, 1.0, fees)
        )
        for i in range(len(holdings)):
            holdings[i] = target[i] * relatives[i]
        normalise(holdings)


@kernel
def _place_order(accounts: Accounts, member: int, weights: Floats) -> bool:
    """False if the weights are no portfolio. All zeros keep what is held, or buy equal amounts if nothing is."""
    target, holdings = accounts.expert_weights[member], accounts.holdings[member]
    valid = copy_portfolio(weights, target)
    if total(target) == 0.0:
        invested = total(holdings) > 0.0
        for i in range(len(target)):
            target[i] = holdings[i] if invested else 1.0
    normalise(target)
    return valid


class Mix(Strategy):
    """Several strategies, averaged in proportion to the wealth that each would have made after fees."""

    of: Any = parameter(
        (BAH(), ONS(), OLMAR()),
        "Specs joined by +, each in brackets if it has parameters.",
        read=_read_members,
        write=_write_members,
    )
    richest: int = parameter(0, "Average only this many, and any tied with the last. 0 means all.", low=0)

    def init(self, assets: Sequence[str]) -> MixState:
        members = tuple(member.init(assets) for member in self.of)
        state = MixState(
            uniform(len(assets)), _empty_accounts(len(members), len(assets)), members, tuple(assets)
        )
        self._gather(state)
        return state

    def step(self, state: MixState, period: Period) -> None:
        _settle(state.accounts, period.relatives, period.fees)
        for member, own, holdings in zip(self.of, state.members, state.accounts.holdings, strict=True):
            step_from_python(member, state.assets, own, period._replace(holdings=holdings))
        self._gather(state)

    def _gather(self, state: MixState) -> None:
        accounts = state.accounts
        for row, (member, own) in enumerate(zip(self.of, state.members, strict=True)):
            conform_weights(member.name, state.assets, own)
            if not _place_order(accounts, row, own.weights):
                raise StrategyError(f"{member.spec} chose negative or non-finite weights in a mix.")
        blend(accounts.log_wealths, accounts.expert_weights, self.richest, state.weights)

    def resize(self, state: MixState, old: Sequence[str], new: Sequence[str]) -> MixState:
        accounts = carry_over(state.accounts, _empty_accounts(len(self.of), len(new)), old, new)
        members = (member.resize(own, old, new) for member, own in zip(self.of, state.members, strict=True))
        resized = MixState(uniform(len(new)), accounts, tuple(members), tuple(new))
        self._gather(resized)
        return resized

    def reserve(self, state: MixState, periods: int) -> MixState:
        members = (member.reserve(own, periods) for member, own in zip(self.of, state.members, strict=True))
        return state._replace(members=tuple(members))

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        for member in self.of:
            member.check_market(assets, periods)

    def effort(self, assets: int, periods: int) -> Effort:
        efforts = [member.effort(assets, periods) for member in self.of]
        return Effort(
            memory=sum(each.memory for each in efforts),
            seconds=sum(each.seconds + SECONDS_A_CALL * periods for each in efforts),
            advice=max(efforts, key=lambda each: each.seconds).advice,
        )

    def beliefs(self, state: MixState) -> Mapping[str, Mapping[str, float]]:
        shares = np.empty(len(self.of))
        blend(state.accounts.log_wealths, np.eye(len(self.of)), self.richest, shares)
        by_spec = dict.fromkeys((member.spec for member in self.of), 0.0)
        for member, share in zip(self.of, shares.tolist(), strict=True):
            by_spec[member.spec] += share
        return {"shares": by_spec}
