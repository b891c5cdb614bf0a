"""`check_strategy`: what every strategy must satisfy, ours and users' alike."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.backtesting.result import Result
from driftwise.backtesting.setup import Setup
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.engine.trader import Trader
from driftwise.errors import InputError, StrategyError
from driftwise.markets.market import Market
from driftwise.parameters import Options, parameter, takes
from driftwise.strategies import as_strategy

ASSETS = 5
ORDINARY = "ordinary moves"
RULES: tuple[dict[str, Any], ...] = ({}, {"fee": 0.002, "lag": 1})


class _CheckArguments(Options):
    strategy: str | Strategy = parameter(help="A spec or a strategy object.")
    periods: int = parameter(
        120, "The length of the markets. Give more to a strategy whose warm-up is long.", low=2
    )
    assets: Sequence[str] = parameter(
        (),
        "Names that the strategy needs, for the markets' first assets. A market that its `check_market` refuses, "
        "such as one with too few assets, is left out.",
    )
    signals: Sequence[str] = parameter(
        ("score",), "Names of the signals that the markets carry, beside their bars."
    )
    short: bool = parameter(False, "Allow negative weights.")


@takes(_CheckArguments)
def check_strategy(given: _CheckArguments) -> None:
    """Raise StrategyError, naming the fault and the market, unless the strategy passes every check.

    On seeded markets, awkward ones among them: the weights are a portfolio; a second run repeats the first; later
    prices, bars, volumes, signals and listings move no earlier weight; and cutting a run into blocks changes nothing.
    """
    chosen, signals = (
        as_strategy(given.strategy),
        [given.signals] if isinstance(given.signals, str) else given.signals,
    )
    for name, moves in _markets(given.periods, max(ASSETS, len(given.assets))).items():
        market = _market(moves, name, given.assets, signals, np.random.default_rng(3))
        try:
            chosen.check_market(market.assets, len(market.periods))
        except InputError as error:
            if name == ORDINARY:
                raise InputError(
                    f"{chosen.spec} refuses the test market. Pass any names that it needs as assets=[...]. {error}"
                ) from error
            continue
        for rules in RULES:
            _check(chosen, market, Rules(short=given.short, **rules))


def _check(strategy: Strategy, market: Market, rules: Rules) -> None:
    failure = f"{strategy.spec} fails on a market with {market.name}"
    try:
        whole = Result.run(strategy, Setup(market, rules))
        checks = (_check_repeats, _check_ignores_the_future, _check_simplex, _check_blocks)
        fault = next(filter(None, (check(whole) for check in checks)), None)
    except StrategyError as error:
        raise StrategyError(f"{failure}: {error}") from error
    except KeyError as error:
        raise StrategyError(
            f"{failure}: {error!r}. If that is a signal, name it in signals=[...]."
        ) from error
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


def _market(
    moves: Floats, name: str, first: Sequence[str], signals: Sequence[str], random: np.random.Generator
) -> Market:
    width = moves.shape[1]
    assets = tuple(dict.fromkeys([*first, *(f"A{column}" for column in range(width))]))[:width]
    closes = pd.bdate_range("2020-01-01", periods=len(moves))
    prices = np.where(np.isnan(moves), np.nan, 100 * np.nancumprod(moves.clip(0.5, 2), axis=0))
    opens = prices * random.lognormal(0, 0.01, moves.shape)
    fields = {
        "open": opens,
        "high": 1.01 * np.maximum(opens, prices),
        "low": 0.99 * np.minimum(opens, prices),
    }
    fields["volume"] = np.where(np.isnan(moves), np.nan, random.lognormal(12, 1, moves.shape))
    fields |= {signal: random.normal(size=moves.shape) for signal in signals}
    return Market(np.array(moves, order="C"), closes, assets, name, quoted_prices=prices, field_values=fields)


def _check_repeats(whole: Result) -> str | None:
    if not np.array_equal(whole.rerun().record.weights, whole.record.weights):
        return (
            "a second run gave other weights. Seed any randomness in init, and keep all memory in the state"
        )
    return None


def _check_ignores_the_future(whole: Result) -> str | None:
    market, random = whole.market, np.random.default_rng(1)
    for cut in (1, len(market.closes) // 2):
        newcomer = np.r_[np.full(cut + 1, np.nan), np.ones(len(market.closes) - cut - 1)]
        other = market.with_asset("NEWCOMER", newcomer)
        for values in (other.moves, *other.field_values.values()):
            values[cut + 1 :, :-1] *= random.lognormal(0, 0.5, values[cut + 1 :, :-1].shape)
        changed = Result.run(whole.strategy, Setup(other, whole.rules))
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
        unscaled = whole.strategy.as_given or (whole.rules.short and weights.min() < 0) or not weights.any()
        if not (unscaled or (weights.min() >= -1e-12 and abs(weights.sum() - 1) <= 1e-9)):
            return f"its weights at close {close} are not on the simplex: {weights}"
    return None


def _check_blocks(whole: Result) -> str | None:
    market, random = whole.market, np.random.default_rng(2)
    trader, start = Trader.open(whole.strategy, whole.rules, market), 0
    while start < len(market.periods):
        stop = start + int(random.integers(1, 20))
        if not np.array_equal(
            trader.advance(market.rows(start, stop + 1)).weights, whole.record.weights[start:stop]
        ):
            return f"resuming from a copy of the state after period {start} gave other weights than one run"
        trader, start = copy.deepcopy(trader), stop
    return None
