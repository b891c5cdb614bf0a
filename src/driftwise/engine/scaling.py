"""The `volatility` rule: any strategy, scaled to a forecast volatility, with the rest in cash."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.covariance.factor_form import FactorForm, portfolio_variance
from driftwise.covariance.model import BYTES_AN_ASSET, WARM_UP, RiskState, start_risk, update_risk
from driftwise.engine.alone import note_order, resized, trade_alone
from driftwise.engine.limits import Limits, keep_limits
from driftwise.engine.portfolio import empty_portfolio
from driftwise.engine.states import carry_over, conform_weights
from driftwise.engine.strategy import Effort, Period, Strategy, begun, show
from driftwise.errors import StrategyError
from driftwise.markets.calendar import TRADING_DAYS
from driftwise.numerics.jit import kernel


class ScaledState(NamedTuple):
    weights: Floats
    wanted: Floats
    risk: RiskState
    figures: Floats  # by the names below
    inner: Any
    alone: Any  # the Portfolio that the strategy would own unscaled
    assets: tuple[str, ...]


# The time seen, the latest scale, and the mean square of the portfolio's returns over their forecast volatility.
YEARS, SCALE, BIAS = range(3)
BIAS_RATE, LARGEST_SQUARE, LEAST_BIAS = 0.005, 100.0, 0.7


def risky_returns(period: Period) -> Floats:
    """As the risk model takes them: NaN for cash, and where there is no price."""
    returns = np.where(period.tradable, period.relatives - 1.0, np.nan)
    if period.costs.cash >= 0:
        returns[period.costs.cash] = np.nan
    return returns


@kernel
def _scale_to(
    variance: float,
    covariance: FactorForm,
    limits: Limits,
    cash: int,
    most: float,
    wanted: Floats,
    holdings: Floats,
    tradable: Bools,
    weights: Floats,
) -> float:
    """Leave in `weights` the multiple of `wanted` that has this variance once limits and halts have had their say."""
    gross = 0.0
    for i in range(len(wanted)):
        gross += abs(wanted[i]) if tradable[i] and i != cash else 0.0
    most = min(most, limits.leverage / gross) if gross > 0.0 else 0.0
    scale = min(1.0, most)
    for _ in range(50):
        for i in range(len(wanted)):
            weights[i] = 0.0 if i == cash else scale * wanted[i] if tradable[i] else holdings[i]
        keep_limits(limits, weights, tradable, cash)
        previous, scale = (
            scale,
            min(scale * math.sqrt(variance / portfolio_variance(covariance, weights)), most),
        )
        if not abs(scale - previous) > 1e-10 * previous:
            break
    return previous


class Scaled(Strategy):
    """It keeps the name of the strategy inside, which trades its own portfolio and never sees the scaling."""

    as_given = True

    strategy: Strategy
    volatility: float

    def __post_init__(self) -> None:
        vars(self)["name"] = self.strategy.name

    @property
    def spec(self) -> str:
        return self.strategy.spec

    def init(self, assets: Sequence[str]) -> ScaledState:
        weights, wanted = np.zeros(len(assets)), np.zeros(len(assets))
        inner = self.strategy.init(assets)
        return ScaledState(
            weights, wanted, start_risk(len(assets)), np.array([0.0, 1.0, 1.0]), inner, None, tuple(assets)
        )

    def begin(self, state: ScaledState, period: Period) -> ScaledState:
        strategy = self.strategy
        state = state._replace(
            inner=begun(strategy, state.assets, state.inner, period),
            alone=empty_portfolio(len(state.assets), period.lag, strategy.from_holdings, strategy.as_given),
        )
        self._scale(state, period)
        return state

    def step(self, state: ScaledState, period: Period) -> None:
        feed, inner, alone = period.feed, state.inner, state.alone
        feed.shortcuts.call(trade_alone, inner, alone, feed.terms, feed.bar, inner.weights)
        show(self.strategy, state.assets, inner, period._replace(holdings=alone.expected))
        # Weights that were chosen for a low forecast get one that is too low, so their own record corrects it.
        if forecast := feed.shortcuts.call(portfolio_variance, state, state.risk.covariance, state.weights):
            square = min((state.weights @ (period.relatives - 1.0)) ** 2 / forecast, LARGEST_SQUARE)
            state.figures[BIAS] += BIAS_RATE * (square - state.figures[BIAS])
        feed.shortcuts.call(update_risk, state, state.risk, risky_returns(period))
        state.figures[YEARS] += feed.bar.years
        self._scale(state, period)

    def _scale(self, state: ScaledState, period: Period) -> None:
        call, inner, limits = period.feed.shortcuts.call, state.inner, period.bounds
        if call(note_order, inner, inner.weights, limits.short, state.alone, state.wanted) < 0:
            raise StrategyError(f"{self.spec} chose negative or non-finite weights.")
        years = state.figures[YEARS] / period.age if period.age else 1 / TRADING_DAYS
        most = math.inf if period.age >= WARM_UP else 1.0  # no borrowing on a first guess
        variance = self.volatility**2 * years / max(state.figures[BIAS], LEAST_BIAS)
        state.figures[SCALE] = call(
            _scale_to,
            state,
            *(variance, state.risk.covariance, limits, period.costs.cash, most),
            *(state.wanted, period.holdings, period.tradable, state.weights),
        )

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return self.strategy.reads(fields)

    def resize(self, state: ScaledState, old: Sequence[str], new: Sequence[str]) -> ScaledState:
        """An asset that lists is bought after the next close, when it has a forecast."""
        inner, targets = (
            self.strategy.resize(state.inner, old, new),
            dict(zip(old, state.weights, strict=True)),
        )
        conform_weights(self.name, new, inner)
        return ScaledState(
            np.array([targets.get(asset, 0.0) for asset in new]),
            np.zeros(len(new)),
            carry_over(state.risk, start_risk(len(new)), old, new),
            state.figures,
            inner,
            resized(state.alone, old, new),
            tuple(new),
        )

    def reserve(self, state: ScaledState, periods: int) -> ScaledState:
        return state._replace(inner=self.strategy.reserve(state.inner, periods))

    def effort(self, assets: int, periods: int) -> Effort:
        effort = self.strategy.effort(assets, periods)
        return effort._replace(memory=effort.memory + BYTES_AN_ASSET * assets)

    def beliefs(self, state: ScaledState) -> Mapping[str, Floats | Mapping[str, float]]:
        return {
            **self.strategy.beliefs(state.inner),
            "volatility target": {"scale": float(state.figures[SCALE])},
        }
