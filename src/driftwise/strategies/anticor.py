from collections.abc import Sequence
from typing import NamedTuple

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.strategies.parts.anticorrelation import (
    AnticorLayer,
    advance_layer,
    check_layers,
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
    @kernel
    def step(state: AnticorState, period: Period) -> None:
        advance_layer(state.layer, period.number, period.relatives)
        blend(state.layer.log_wealths, state.layer.expert_weights, 0, state.weights)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        check_layers(self.name, self.window, [len(assets)], periods)
