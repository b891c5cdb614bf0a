from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.forecasts import CEILING, Forecasting
from driftwise.strategies.parts.steps import aim_for_growth, epsilon_parameter


class OlmarEState(NamedTuple):
    weights: Floats
    forecast: Floats
    alpha: float
    epsilon: float


class OLMARE(Forecasting):
    """OLMAR with an exponential moving average of prices (Li and Hoi)."""

    name = "olmar-e"

    alpha: float = parameter(0.5, "The latest price's share in the average.", above=0, high=1)
    epsilon: float = epsilon_parameter(10.0)

    def init(self, assets: Sequence[str]) -> OlmarEState:
        return OlmarEState(uniform(len(assets)), np.ones(len(assets)), self.alpha, self.epsilon)

    @staticmethod
    @kernel
    def step(state: OlmarEState, period: Period) -> None:
        forecast, alpha = state.forecast, state.alpha
        for i in range(len(forecast)):
            forecast[i] = min(alpha + (1.0 - alpha) * forecast[i] / period.relatives[i], CEILING)
        aim_for_growth(state.weights, forecast, state.epsilon)
