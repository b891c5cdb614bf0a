import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import compiled
from driftwise.numerics.simplex import dot, uniform
from driftwise.strategies.parts.anticorrelation import (
    AnticorLayer,
    advance_layer,
    layers_effort,
    longest_window_parameter,
    new_layer,
)
from driftwise.strategies.parts.mixture import blend


class Anticor2State(NamedTuple):
    weights: Floats
    lower: AnticorLayer  # trades the assets
    upper: AnticorLayer  # trades the lower layer's experts
    scratch: Floats  # two rows by expert


class Anticor2(Strategy):
    """Anticor twice: a second layer trades the experts of the first (Borodin, El-Yaniv and Gogan)."""

    window: int = longest_window_parameter()

    def init(self, assets: Sequence[str]) -> Anticor2State:
        experts = self.window - 1
        layers = new_layer(self.window, len(assets)), new_layer(self.window, experts)
        return Anticor2State(uniform(len(assets)), *layers, np.zeros((2, experts)))

    @staticmethod
    @compiled
    def step(state: Anticor2State, period: Period) -> None:
        lower, upper, growths, shares = state.lower, state.upper, state.scratch[0], state.scratch[1]
        for expert in range(len(growths)):
            growths[expert] = dot(lower.expert_weights[expert], period.relatives)
        advance_layer(lower, period.age, period.relatives)
        advance_layer(upper, period.age, growths)
        blend(upper.log_wealths, upper.expert_weights, 0, shares)
        for expert in range(len(shares)):  # what the upper layer puts in an expert stands for its wealth
            shares[expert] = math.log(shares[expert])
        blend(shares, lower.expert_weights, 0, state.weights)

    def effort(self, assets: int, periods: int) -> Effort:
        return layers_effort(self.window, [assets, self.window - 1])
