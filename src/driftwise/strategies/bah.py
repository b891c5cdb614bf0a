from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.orders import GRACE
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, total, uniform


class BahState(NamedTuple):
    weights: Floats
    closes_held: Ints  # one entry: the closes since the first purchase


class BAH(Strategy):
    """Buy and hold: equal amounts of the assets that have a price in its first five closes, never rebalanced."""

    from_holdings = True

    def init(self, assets: Sequence[str]) -> BahState:
        return BahState(uniform(len(assets)), np.zeros(1, dtype=np.int64))

    @staticmethod
    @kernel
    def step(state: BahState, period: Period) -> None:
        buying = total(period.holdings) == 0.0
        state.closes_held[0] += not buying or state.closes_held[0] > 0
        for i in range(len(state.weights) if state.closes_held[0] < GRACE else 0):
            buying |= period.tradable[i] & (period.holdings[i] == 0.0)
        for i in range(len(state.weights)):
            state.weights[i] = 1.0 if buying else period.holdings[i]
        normalise(state.weights)

    def resize(self, state: BahState, old: Sequence[str], new: Sequence[str]) -> BahState:
        resized: BahState = super().resize(state, old, new)
        if len(new) > len(old) and state.closes_held[0] < GRACE:
            resized.weights[:] = 1.0
        else:
            resized.weights[len(old) :] = 0.0
        normalise(resized.weights)
        return resized
