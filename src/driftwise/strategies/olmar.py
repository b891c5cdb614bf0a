from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.strategies.parts.forecasts import (
    Forecasting,
    RecentPrices,
    flat_prices,
    forecast_mean,
    window_parameter,
)
from driftwise.strategies.parts.steps import aim_for_growth, epsilon_parameter


class OlmarState(NamedTuple):
    weights: Floats
    forecast: Floats
    recent: RecentPrices
    epsilon: float


class OLMAR(Forecasting):
    """Moving average reversion: buy what is furthest below its mean price (Li and Hoi)."""

    window: int = window_parameter()
    epsilon: float = epsilon_parameter(10.0)

    def init(self, assets: Sequence[str]) -> OlmarState:
        size = len(assets)
        return OlmarState(uniform(size), np.ones(size), flat_prices(self.window, size), self.epsilon)

    @staticmethod
    @kernel
    def step(state: OlmarState, period: Period) -> None:
        forecast_mean(state.recent, period, state.forecast)
        if period.age > 1:
            aim_for_growth(state.weights, state.forecast, state.epsilon)
