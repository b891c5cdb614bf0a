from collections.abc import Sequence
from typing import NamedTuple

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import compiled
from driftwise.numerics.simplex import uniform
from driftwise.strategies.parts.anticorrelation import (
    AnticorLayer,
    advance_layer,
    layers_effort,
    longest_window_parameter,
    new_layer,
)
from driftwise.strategies.parts.mixture import blend


class AnticorState(NamedTuple):
    weights: Floats
    layer: AnticorLayer


class Anticor(Strategy):
    """Move weight from recent winners to the laggards that tend to follow them (Borodin, El-Yaniv and Gogan)."""

    window: int = longest_window_parameter()

    def init(self, assets: Sequence[str]) -> AnticorState:
        return AnticorState(uniform(len(assets)), new_layer(self.window, len(assets)))

    @staticmethod
    @compiled
    def step(state: AnticorState, period: Period) -> None:
        advance_layer(state.layer, period.age, period.relatives)
        blend(state.layer.log_wealths, state.layer.expert_weights, 0, state.weights)

    def effort(self, assets: int, periods: int) -> Effort:
        return layers_effort(self.window, [assets])
