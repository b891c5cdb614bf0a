"""`check_strategy`: what every strategy must satisfy, ours and users' alike."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.backtesting.result import Result
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.engine.trader import Trader
from driftwise.errors import InputError, StrategyError
from driftwise.markets.market import Market
from driftwise.parameters import Parameter
from driftwise.strategies import as_strategy

ASSETS = 5
ORDINARY = "ordinary moves"
RULES = (Rules(), Rules(fee=0.002, lag=1))
_PERIODS = Parameter(120, low=2, kind=int)


def check_strategy(strategy: str | Strategy, periods: int = 120, assets: Sequence[str] = ()) -> None:
    """Raise StrategyError, naming the fault and the market, unless the strategy passes every check.

    On seeded markets, awkward ones among them: the weights are finite and on the simplex; a second run repeats
    the first; later rows and later listings move no earlier weight; and cutting a run into blocks changes nothing.

    Parameters
    ----------
    periods
        The length of the markets. Give more to a strategy whose warm-up is long.
    assets
        Names that the strategy needs, for the markets' first assets. A market that its `check_market` refuses,
        such as one with too few assets, is left out.
    """
    chosen, periods = as_strategy(strategy), _PERIODS.checked(periods, "periods")
    for name, moves in _markets(periods, max(ASSETS, len(assets))).items():
        market = _market(moves, name, assets)
        try:
            chosen.check_market(market.assets, len(market.periods))
        except InputError as error:
            if name == ORDINARY:
                raise InputError(
                    f"{chosen.spec} refuses the test market. Pass any names that it needs as assets=[...]. {error}"
                ) from error
            continue
        for rules in RULES:
            _check(chosen, market, rules)


def _check(strategy: Strategy, market: Market, rules: Rules) -> None:
    failure = f"{strategy.spec} fails on a market with {market.name}"
    try:
        whole = Result.run(strategy, market, rules)
        checks = (_check_repeats, _check_ignores_the_future, _check_simplex, _check_blocks)
        fault = next(filter(None, (check(whole) for check in checks)), None)
    except StrategyError as error:
        raise StrategyError(f"{failure}: {error}") from error
    except Exception as error:
        raise StrategyError(
            f"{failure}: {error!r}. If an asset had just listed or left, the strategy needs a resize."
        ) from error
    if fault:
        raise StrategyError(f"{failure}: {fault}.")


def _markets(periods: int, assets: int) -> dict[str, Floats]:
    random = np.random.default_rng(0)
    ordinary = np.exp(random.normal(0, 0.02, (periods + 1, assets)))
    ordinary[0] = 1.0
    flat_days, extreme, gaps = ordinary.copy(), ordinary.copy(), ordinary.copy()
    flat_days[random.random(periods + 1) < 0.4] = flat_days[:4] = 1.0
    extreme[1:] *= random.choice([1.0, 1e-4, 1e4], (periods, assets), p=[0.9, 0.05, 0.05])
    third = periods // 3
    # The first asset is always there, so a strategy that names it has something to hold.
    gaps[: third + 1, 4] = [*[np.nan] * third, 1.0]  # lists late
    gaps[third // 2 : third // 2 + 3, 1] = np.nan  # is halted
    gaps[third + 5 : third + 20, 2] = np.nan  # is delisted, and returns
    gaps[2 * third :, 3] = [0.0, *[np.nan] * (periods - 2 * third)]  # becomes worthless
    return {
        ORDINARY: ordinary,
        "flat days": flat_days,
        "no moves at all": np.ones_like(ordinary),
        "one asset": ordinary[:, :1],
        "identical assets": ordinary[:, [0, 0, 0]],
        "extreme moves": extreme,
        "more assets than periods": np.vstack([np.ones(20), np.exp(random.normal(0, 0.02, (12, 20)))]),
        "listings, halts and delistings": gaps,
    }


def _market(moves: Floats, name: str, first: Sequence[str]) -> Market:
    width = moves.shape[1]
    assets = tuple(dict.fromkeys([*first, *(f"A{column}" for column in range(width))]))[:width]
    return Market(np.array(moves, order="C"), pd.RangeIndex(len(moves)), assets, name)


def _check_repeats(whole: Result) -> str | None:
    if not np.array_equal(whole.rerun().record.weights, whole.record.weights):
        return (
            "a second run gave other weights. Seed any randomness in init, and keep all memory in the state"
        )
    return None


def _check_ignores_the_future(whole: Result) -> str | None:
    moves, random = whole.market.moves, np.random.default_rng(1)
    for cut in (1, len(moves) // 2):
        newcomer = np.r_[np.full(cut + 1, np.nan), np.ones(len(moves) - cut - 1)]
        other = np.column_stack([moves, newcomer])
        other[cut + 2 :] *= np.exp(random.normal(0, 0.1, other[cut + 2 :].shape))
        other[cut + 1, :-1] *= np.exp(random.normal(0, 0.1, moves.shape[1]))
        changed = Result.run(
            whole.strategy, _market(other, whole.market.name, whole.market.assets), whole.rules
        )
        if not np.array_equal(changed.record.weights[: cut + 1, :-1], whole.record.weights[: cut + 1]):
            return (
                f"it looks ahead. Changing the periods after {cut} moved a weight that was chosen before them"
            )
    return None


def _check_simplex(whole: Result) -> str | None:
    chosen: list[Floats] = []
    trader = Trader.open(whole.strategy, whole.rules, whole.market)
    trader.advance(whole.market, lambda trader: chosen.append(trader.state.weights.copy()))
    for close, weights in enumerate([*chosen, trader.state.weights]):
        if not (weights.min() >= -1e-12 and abs(weights.sum() - 1) <= 1e-9):
            return f"its weights at close {close} are not on the simplex: {weights}"
    return None


def _check_blocks(whole: Result) -> str | None:
    market, random = whole.market, np.random.default_rng(2)
    trader, start = Trader.open(whole.strategy, whole.rules, market), 0
    while start < len(market.periods):
        stop = start + int(random.integers(1, 20))
        block = replace(market, moves=market.moves[start : stop + 1], closes=market.closes[start : stop + 1])
        if not np.array_equal(trader.advance(block).weights, whole.record.weights[start:stop]):
            return f"resuming from a copy of the state after period {start} gave other weights than one run"
        trader, start = copy.deepcopy(trader), stop
    return None
