import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import dot, project, total, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.steps import dispersion

TINY = 2.0**-52


class CwmrState(NamedTuple):
    weights: Floats
    variances: Floats  # of the belief about each weight
    phi: float
    epsilon: float
    by_stdev: bool


@vectorised
def _weighted_squares(variances: Floats, relatives: Floats, centre: float) -> float:
    squares = 0.0
    for i in range(len(variances)):
        squares += variances[i] * (relatives[i] - centre) * (relatives[i] - centre)
    return squares


@kernel
def _largest_root(a: float, b: float, c: float) -> float:
    """The largest of 0 and the simple roots of ax² + bx + c, for a ≥ 0."""
    if a == 0.0:
        return max(0.0, -c / b) if b != 0.0 else 0.0
    discriminant = b * b - 4.0 * a * c
    if discriminant <= 0.0:
        return 0.0
    root = math.sqrt(discriminant)
    return max(0.0, (root - b) / (2.0 * a) if b <= 0.0 else -2.0 * c / (root + b))


@kernel
def _multipliers(state: CwmrState, slack: float, variance: float, spread: float) -> tuple[float, float]:
    """How far the weights move, and how much precision is gained."""
    phi = state.phi
    if not state.by_stdev:
        risk = phi * variance
        size = _largest_root(2.0 * risk * spread, 2.0 * risk * slack + spread, slack - risk)
        return size, 2.0 * size * phi
    risk = phi * phi * variance
    size = _largest_root(spread * (spread + risk), slack * (2.0 * spread + risk), slack * slack - risk)
    pull = size * phi * variance
    stdev = 2.0 * variance / (pull + math.sqrt(pull * pull + 4.0 * variance))
    return size, size * phi / stdev


@kernel
def _nearly_singular(variances: Floats) -> bool:
    determinant = 1.0
    for variance in variances:  # none is above 1, so the product only falls
        determinant *= variance
        if determinant <= TINY:
            return True
    return False


class CWMR(Strategy):
    """Confidence weighted mean reversion: PAMR that moves its least certain weights most (Li and others)."""

    phi: float = parameter(2.0, "The confidence, in standard deviations.", low=0, high=1e3)
    epsilon: float = parameter(
        0.5, "The growth in a period above which the portfolio moves.", low=0, high=1e9
    )
    variant: str = parameter("stdev", "What the confidence bound is linear in.", choices=("stdev", "var"))

    def init(self, assets: Sequence[str]) -> CwmrState:
        size = len(assets)
        variances = np.full(size, 1.0 / size**2)
        return CwmrState(uniform(size), variances, self.phi, self.epsilon, self.variant == "stdev")

    @staticmethod
    @kernel
    def step(state: CwmrState, period: Period) -> None:
        weights, variances, relatives = state.weights, state.variances, period.relatives
        mean = dot(variances, relatives) / total(variances)
        spread = _weighted_squares(variances, relatives, mean) if dispersion(relatives)[1] > 0.0 else 0.0
        slack = state.epsilon - dot(weights, relatives)
        size, gain = _multipliers(state, slack, _weighted_squares(variances, relatives, 0.0), spread)
        if spread > 0.0:
            for i in range(len(weights)):
                weights[i] -= size * variances[i] * (relatives[i] - mean)
            project(weights)

        for i in range(len(weights)):
            variances[i] /= 1.0 + gain * variances[i] * relatives[i] * relatives[i]
        floor = TINY if state.by_stdev and _nearly_singular(variances) else 0.0
        scale = 1.0 / (len(weights) * (total(variances) + floor * len(weights)))
        for i in range(len(weights)):
            variances[i] = (variances[i] + floor) * scale
