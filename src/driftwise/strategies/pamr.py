from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.steps import dispersion, tilt


class PamrState(NamedTuple):
    weights: Floats
    epsilon: float
    longest_step: float
    damping: float


class PAMR(Strategy):
    """Passive aggressive mean reversion: sell the last period's winners (Li, Zhao, Hoi and Gopalkrishnan)."""

    epsilon: float = parameter(
        0.5, "The growth in a period above which the portfolio moves.", low=0, high=1e9
    )
    variant: int = parameter(0, "0 takes the whole step, 1 caps it at c, 2 damps it by c.", choices=(0, 1, 2))
    c: float = parameter(500.0, "How aggressive variants 1 and 2 are.", above=0)

    def init(self, assets: Sequence[str]) -> PamrState:
        longest_step = self.c if self.variant == 1 else np.inf
        damping = 0.5 / self.c if self.variant == 2 else 0.0
        return PamrState(uniform(len(assets)), self.epsilon, longest_step, damping)

    @staticmethod
    @kernel
    def step(state: PamrState, period: Period) -> None:
        mean, squares = dispersion(period.relatives)
        loss = dot(state.weights, period.relatives) - state.epsilon
        if squares > 0.0 and loss > 0.0:
            size = min(loss / (squares + state.damping), state.longest_step)
            tilt(state.weights, period.relatives, mean, -size)
