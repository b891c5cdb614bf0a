"""Closes as an account keeps them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats, Ints
from driftwise.markets.market import Market

_TIME = "datetime64[us]"
_NUMBER = np.dtype("<f8")


class Rows(NamedTuple):
    """Closes by assets. The columns are the account's, to which assets are only ever added."""

    keys: Ints  # microseconds since 1970, or the closes' numbers where there are no dates
    moves: Floats
    prices: Floats  # as read; NaN throughout for relatives and returns

    @classmethod
    def of(cls, market: Market) -> "Rows":
        closes = market.closes
        keys = closes.to_numpy(_TIME).view(np.int64) if is_dated(market) else np.arange(len(closes))
        prices = np.full_like(market.moves, np.nan) if market.quoted_prices is None else market.quoted_prices
        return cls(keys, market.moves, prices)

    @classmethod
    def unpack(cls, records: Iterable[tuple[int, bytes]], assets: int) -> "Rows":
        bodies = dict(records)
        values = np.full((2, len(bodies), assets), np.nan)
        for row, body in enumerate(bodies.values()):
            cells = np.frombuffer(body, _NUMBER).reshape(2, -1)
            values[:, row, : cells.shape[1]] = cells
        return cls(np.fromiter(bodies, np.int64), *values)

    def pack(self) -> Iterator[tuple[int, bytes]]:
        moves, prices = self.moves.astype(_NUMBER, copy=False), self.prices.astype(_NUMBER, copy=False)
        for row, key in enumerate(self.keys.tolist()):
            yield key, moves[row].tobytes() + prices[row].tobytes()

    def take(self, rows: slice | Bools) -> "Rows":
        return Rows(self.keys[rows], self.moves[rows], self.prices[rows])

    def on(self, keys: Ints) -> "Rows":
        """A copy with these closes, which include its own. The others have no prices."""
        values = np.full((2, len(keys), self.moves.shape[1]), np.nan)
        rows = np.searchsorted(keys, self.keys)
        values[0, rows], values[1, rows] = self.moves, self.prices
        return Rows(keys, *values)

    def market(self, assets: Sequence[str], dated: bool) -> Market:
        return Market(self.moves, labels(self.keys, dated), tuple(assets), "the account")


def is_dated(market: Market) -> bool:
    return isinstance(market.closes, pd.DatetimeIndex)


def labels(keys: Ints, dated: bool) -> pd.Index:
    return pd.DatetimeIndex(keys.view(_TIME)) if dated else pd.Index(keys)


def label(key: int, dated: bool) -> Any:
    return pd.Timestamp(np.datetime64(int(key), "us")) if dated else int(key)
