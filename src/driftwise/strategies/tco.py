from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise, project, total, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.forecasts import (
    Forecasting,
    RecentPrices,
    flat_prices,
    forecast_mean,
    window_parameter,
)
from driftwise.strategies.parts.steps import dispersion, shrink


class TcoState(NamedTuple):
    weights: Floats
    forecast: Floats
    recent: RecentPrices
    variant: int
    eta: float
    caution: float


class TCO(Forecasting):
    """Transaction cost optimisation: mean reversion that trades only what outweighs the fee (Li and others)."""

    from_holdings = True

    variant: int = parameter(
        1, "1 expects the last move to reverse; 2 uses OLMAR's forecast.", choices=(1, 2)
    )
    eta: float = parameter(10.0, "The learning rate.", low=0, high=1e9)
    caution: float = parameter(10.0, "The forecast edge that a trade needs, in fees.", low=0, high=1e9)
    window: int = window_parameter()

    def init(self, assets: Sequence[str]) -> TcoState:
        size = len(assets)
        recent = flat_prices(self.window, size)
        return TcoState(uniform(size), np.ones(size), recent, self.variant, self.eta, self.caution)

    @staticmethod
    @kernel
    def step(state: TcoState, period: Period) -> None:
        weights, forecast = state.weights, state.forecast
        if state.variant == 2:
            forecast_mean(state.recent, period, forecast)
        else:
            for i in range(len(weights)):
                forecast[i] = 1.0 / period.relatives[i]
        invested = total(period.holdings) > 0.0
        for i in range(len(weights)):
            weights[i] = period.holdings[i] if invested else 1.0
        normalise(weights)
        mean, squares = dispersion(forecast)
        if squares > 0.0:
            scale = 1.0 / dot(weights, forecast)
            for i in range(len(weights)):
                weights[i] += state.eta * shrink((forecast[i] - mean) * scale, state.caution * period.fees[i])
            project(weights)
