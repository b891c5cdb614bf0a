from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort, Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.strategies.parts.forecasts import CEILING, Forecasting, window_parameter
from driftwise.strategies.parts.median import PriceWindow, geometric_median, replace_price, unit_prices
from driftwise.strategies.parts.steps import aim_for_growth, epsilon_parameter


class RmrState(NamedTuple):
    weights: Floats
    forecast: Floats
    recent: PriceWindow
    epsilon: float


class RMR(Forecasting):
    """Robust median reversion: OLMAR with the geometric median of prices (Huang and others)."""

    window: int = window_parameter()
    epsilon: float = epsilon_parameter(5.0)

    def init(self, assets: Sequence[str]) -> RmrState:
        size = len(assets)
        return RmrState(uniform(size), np.ones(size), unit_prices(self.window, size), self.epsilon)

    @staticmethod
    @kernel
    def step(state: RmrState, period: Period) -> None:
        forecast, prices = state.forecast, state.recent.prices
        latest, previous = period.age % len(prices), (period.age - 1) % len(prices)
        if period.age > 1:  # prices are 1 at the first period's close
            for i in range(len(forecast)):
                price = min(max(prices[previous, i] * period.relatives[i], 1.0 / CEILING), CEILING)
                replace_price(state.recent, latest, i, price)
        if period.age > len(prices):
            geometric_median(state.recent, forecast)
            for i in range(len(forecast)):
                forecast[i] = min(forecast[i] / prices[latest, i], CEILING)
        else:
            for i in range(len(forecast)):
                forecast[i] = period.relatives[i]
        aim_for_growth(state.weights, forecast, state.epsilon)

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(16 * self.window * assets, advice="Use a shorter window.")
