import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise, uniform
from driftwise.parameters import parameter


class EgState(NamedTuple):
    weights: Floats
    scores: Floats  # the weights' logarithms, but for a constant: a weight that underflows can come back
    eta: float


class EG(Strategy):
    """Exponentiated gradient: lean a little towards each period's winners (Helmbold and others)."""

    eta: float = parameter(0.05, "The learning rate.", low=0, high=1e9)

    def init(self, assets: Sequence[str]) -> EgState:
        return EgState(uniform(len(assets)), np.zeros(len(assets)), self.eta)

    @staticmethod
    @kernel
    def step(state: EgState, period: Period) -> None:
        weights, scores = state.weights, state.scores
        rate, top = state.eta / dot(weights, period.relatives), -np.inf
        for i in range(len(weights)):
            scores[i] += rate * period.relatives[i]
            top = max(top, scores[i])
        for i in range(len(weights)):
            scores[i] -= top
            weights[i] = math.exp(scores[i])
        normalise(weights)

    def resize(self, state: EgState, old: Sequence[str], new: Sequence[str]) -> EgState:
        weights = super().resize(state, old, new).weights
        return EgState(weights, np.log(np.maximum(weights, np.finfo(float).tiny)), self.eta)
