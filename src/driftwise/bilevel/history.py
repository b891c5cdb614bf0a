"""A record of the latest rounds, in a fixed amount of memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from driftwise.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROUNDS = 10_000
_MOST_NUMBERS = 2_000_000
_MOST_HYPER_COLUMNS = 100


class RoundLog:
    """A ring of `length` rounds, each with one row a problem."""

    def __init__(
        self, length: int | None, shape: tuple[int, ...], names: Callable[[int], list[str]], regret: bool
    ) -> None:
        problems, size = shape
        self._itemised = size <= _MOST_HYPER_COLUMNS
        self._measures = 4 if regret else 3
        self._columns = ["outer_loss", "inner_loss", "gradient_norm", "regret"][: self._measures]
        self._columns += names(size) if self._itemised else ["hyper_norm"]
        if length is None:
            length = min(_MOST_ROUNDS, max(1, _MOST_NUMBERS // (problems * len(self._columns))))
        self._ring = np.zeros((length, problems, len(self._columns)))

    def record(
        self,
        rounds: int,
        outer_loss: Floats,
        inner_loss: Floats,
        gradient: Floats,
        regret: Floats,
        hyper: Floats,
    ) -> None:
        if len(self._ring):
            row = self._ring[rounds % len(self._ring)]
            row[:, 0], row[:, 1], row[:, 2], row[:, 3] = outer_loss, inner_loss, _norms(gradient), regret
            row[:, self._measures :] = hyper if self._itemised else _norms(hyper)[:, None]

    def rows(self, rounds: int) -> Floats:
        """The rounds still held after `rounds` of them, oldest first."""
        return self._ring[self._slots(rounds)]

    def restore(self, rounds: int, rows: Floats) -> None:
        self._ring[self._slots(rounds)] = rows

    def shape(self, rounds: int) -> tuple[int, ...]:
        return min(rounds, len(self._ring)), *self._ring.shape[1:]

    def frame(self, rounds: int, batched: bool) -> "pd.DataFrame":
        import pandas as pd

        rows = self.rows(rounds)
        index: pd.Index = pd.RangeIndex(rounds - len(rows) + 1, rounds + 1, name="round")
        if batched:
            index = pd.MultiIndex.from_product([index, pd.RangeIndex(rows.shape[1], name="problem")])
        return pd.DataFrame(rows.reshape(-1, len(self._columns)), index=index, columns=self._columns)

    def _slots(self, rounds: int) -> list[int]:
        return [done % len(self._ring) for done in range(max(rounds - len(self._ring), 0), rounds)]


def _norms(rows: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(rows, rows))
    return norms
