"""Memories: how the last rounds are blended into one gradient. Rounds before the first count as zero."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.kernels import window_mean, window_weight
from driftwise.parameters import Options, parameter


class Memory(Options, ABC):
    """A weighted mean over the latest rounds."""

    window: int = parameter(10, "How many rounds are averaged.", low=1)
    decay: float = parameter(
        1.0, "The round that is i rounds old weighs as this to the power i.", low=0, high=1
    )

    @abstractmethod
    def empty(self, size: int) -> Any:
        """The state before the first round."""

    @abstractmethod
    def blend(
        self,
        state: Any,
        rounds: int,
        estimate: Floats,
        data: Callable[[], Any],
        revisit: Callable[..., Floats],
    ) -> tuple[Floats, Any]:
        """The blended gradient and the next state. `state` is left as it was.

        `data()` copies this round's data, and `revisit(*data)` gives their hypergradient at the present point.
        """


class StoredEstimates(Memory):
    """Averages the hypergradients as they were estimated at the time. Keeps no data."""

    def empty(self, size: int) -> Floats:
        return np.zeros((self.window, size))

    def blend(
        self,
        state: Any,
        rounds: int,
        estimate: Floats,
        data: Callable[[], Any],
        revisit: Callable[..., Floats],
    ) -> tuple[Floats, Any]:
        return self.average(state, rounds, estimate)

    def average(self, state: Floats, rounds: int, estimate: Floats) -> tuple[Floats, Floats]:
        stored = state.copy()
        return window_mean(stored, rounds, estimate.ravel(), self.decay).reshape(estimate.shape), stored


class PastLosses(Memory):
    """Keeps the data of the last rounds, and evaluates their hypergradients again at the present point."""

    def empty(self, size: int) -> list[Any]:
        return []

    def blend(
        self,
        state: Any,
        rounds: int,
        estimate: Floats,
        data: Callable[[], Any],
        revisit: Callable[..., Floats],
    ) -> tuple[Floats, Any]:
        gradients = [estimate, *(revisit(*past) for past in state)]
        weights = [window_weight(age, self.window, self.decay) for age in range(len(gradients))]
        return np.tensordot(weights, gradients, 1), [data(), *state][: self.window - 1]
