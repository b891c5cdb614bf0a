import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import project, total, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.forecasts import (
    Forecasting,
    RecentPrices,
    flat_prices,
    forecast_peak,
    window_parameter,
)
from driftwise.strategies.parts.steps import dispersion, shrink

MOST_ROUNDS = 10_000
TOLERANCE = 1e-4


class SspoState(NamedTuple):
    weights: Floats
    forecast: Floats
    recent: RecentPrices
    gains: Floats  # scratch
    sparsity: float
    gamma: float
    eta: float
    zeta: float


@kernel
def _alternate(point: Floats, gains: Floats, gamma: float, eta: float, tau: float) -> None:
    """ADMM from `point`, which ends as the last solution of the linear system.

    That solution is the thresholded point plus `gains` plus one shift for all, which follows from its sum.
    """
    size, total_gain = len(point), total(gains)
    rate, dual, threshold = size / tau, 0.0, 0.0
    damping = 1.0 / (1.0 + eta * rate)
    for _ in range(MOST_ROUNDS):
        excess = (_shrunk_total(point, threshold) + total_gain - 1.0 - dual * rate) * damping
        dual += eta * excess
        shift = dual / tau
        for i in range(size):
            point[i] = shrink(point[i], threshold) + gains[i] - shift
        threshold = gamma
        if abs(excess) < TOLERANCE:
            break


@vectorised
def _shrunk_total(point: Floats, threshold: float) -> float:
    result = 0.0
    for i in range(len(point)):
        result += shrink(point[i], threshold)
    return result


class SSPO(Forecasting):
    """Short-term sparse portfolio: hold the few furthest below their peak (Lai, Yang, Fang and Wu)."""

    window: int = window_parameter()
    sparsity: float = parameter(0.5, "The weight of the ℓ1 penalty, the paper's λ.", low=1e-9, high=1e9)
    gamma: float = parameter(0.01, "The soft threshold of each round.", low=1e-9, high=1e9)
    eta: float = parameter(0.005, "The step of the dual variable.", above=0, high=1e9)
    zeta: float = parameter(500.0, "The scale applied before the projection.", above=0, high=1e9)

    def init(self, assets: Sequence[str]) -> SspoState:
        size = len(assets)
        arrays = uniform(size), np.ones(size), flat_prices(self.window, size), np.zeros(size)
        return SspoState(*arrays, self.sparsity, self.gamma, self.eta, self.zeta)

    @staticmethod
    @kernel
    def step(state: SspoState, period: Period) -> None:
        weights, forecast, tau = state.weights, state.forecast, state.sparsity / state.gamma
        forecast_peak(state.recent, period, forecast)
        if dispersion(forecast)[1] > 0.0:
            for i in range(len(weights)):
                state.gains[i] = (1.1 * math.log(forecast[i]) + 1.0) / tau
            _alternate(weights, state.gains, state.gamma, state.eta, tau)
            for i in range(len(weights)):
                weights[i] *= state.zeta
            project(weights)
