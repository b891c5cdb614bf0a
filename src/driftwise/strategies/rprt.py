from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, project, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.forecasts import (
    CEILING,
    Forecasting,
    RecentPrices,
    flat_prices,
    forecast_mean,
    window_parameter,
)
from driftwise.strategies.parts.steps import dispersion, epsilon_parameter


class RprtState(NamedTuple):
    weights: Floats
    forecast: Floats
    reversion: Floats  # OLMAR's forecast, which scales each asset's step
    recent: RecentPrices
    epsilon: float
    theta: float


class RPRT(Forecasting):
    """Reweighted price relative tracking: OLMAR with an adaptive average (Lai, Yang, Wu and Fang)."""

    window: int = window_parameter()
    epsilon: float = epsilon_parameter(50.0)
    theta: float = parameter(0.8, "How fast the average follows the price.", above=0, high=1e9)

    def init(self, assets: Sequence[str]) -> RprtState:
        size = len(assets)
        recent = flat_prices(self.window, size)
        return RprtState(uniform(size), np.ones(size), np.ones(size), recent, self.epsilon, self.theta)

    @staticmethod
    @kernel
    def step(state: RprtState, period: Period) -> None:
        weights, forecast, relatives = state.weights, state.forecast, period.relatives
        forecast_mean(state.recent, period, state.reversion)
        for i in range(len(weights)):
            pull = state.theta * relatives[i]
            share = pull / (pull + forecast[i])
            forecast[i] = min(share + (1.0 - share) * forecast[i] / relatives[i], CEILING)
        mean, squares = dispersion(forecast)
        shortfall = state.epsilon - dot(weights, forecast)
        if squares > 0.0 and shortfall > 0.0:
            size = shortfall / squares
            for i in range(len(weights)):
                weights[i] += size * (forecast[i] - mean) * state.reversion[i]
            project(weights)
