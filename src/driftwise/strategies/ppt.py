import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.forecasts import (
    Forecasting,
    RecentPrices,
    flat_prices,
    forecast_peak,
    window_parameter,
)
from driftwise.strategies.parts.steps import dispersion, tilt


class PptState(NamedTuple):
    weights: Floats
    forecast: Floats
    recent: RecentPrices
    epsilon: float


class PPT(Forecasting):
    """Peak price tracking: buy what is furthest below its recent peak (Lai, Dai, Ren and Huang)."""

    window: int = window_parameter()
    epsilon: float = parameter(100.0, "The length of each step.", low=0, high=1e9)

    def init(self, assets: Sequence[str]) -> PptState:
        size = len(assets)
        return PptState(uniform(size), np.ones(size), flat_prices(self.window, size), self.epsilon)

    @staticmethod
    @kernel
    def step(state: PptState, period: Period) -> None:
        forecast_peak(state.recent, period, state.forecast)
        mean, squares = dispersion(state.forecast)
        if squares > 0.0:
            tilt(state.weights, state.forecast, mean, state.epsilon / math.sqrt(squares))
