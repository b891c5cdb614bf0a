from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, total, uniform


class BahState(NamedTuple):
    weights: Floats
    invested: Bools  # one entry


class BAH(Strategy):
    """Buy and hold: equal amounts of the assets listed at the start, never rebalanced."""

    from_holdings = True

    def init(self, assets: Sequence[str]) -> BahState:
        return BahState(uniform(len(assets)), np.zeros(1, dtype=np.bool_))

    @staticmethod
    @kernel
    def step(state: BahState, period: Period) -> None:
        state.invested[0] = total(period.holdings) > 0.0
        for i in range(len(state.weights)):
            state.weights[i] = period.holdings[i] if state.invested[0] else 1.0
        normalise(state.weights)

    def resize(self, state: BahState, old: Sequence[str], new: Sequence[str]) -> BahState:
        resized: BahState = super().resize(state, old, new)
        if state.invested[0]:
            resized.weights[len(old) :] = 0.0
            normalise(resized.weights)
        return resized
