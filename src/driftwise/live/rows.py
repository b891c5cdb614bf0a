"""Closes as an account keeps them, and how a restated return is told from a vendor's rounding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats, Ints
from driftwise.markets.calendar import labels_of
from driftwise.markets.market import Market

AS_TRADED = "close"  # the field with the price that a volume was traded at. No signal may have this name
NOISE = 2e-5  # what prices with six significant digits can do to a return
TICKS = (1e-5, 1e-4, 1e-3, 1e-2)
_NUMBER = np.dtype("<f8")


@dataclass(frozen=True)
class Rows:
    """Closes by assets, in planes: the moves, the prices, and each named field.

    An account only ever adds assets and fields, at the end, so its old records are a corner of its new ones.
    """

    keys: Ints  # microseconds since 1970, or the closes' numbers where there are no dates
    planes: Floats
    fields: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def moves(self) -> Floats:
        return self.planes[0]  # type: ignore[no-any-return]

    @property
    def prices(self) -> Floats:
        """As read; NaN throughout for relatives and returns."""
        return self.planes[1]  # type: ignore[no-any-return]

    @property
    def named(self) -> dict[str, Floats]:
        return dict(zip(self.fields, self.planes[2:], strict=True))

    @classmethod
    def blank(cls, keys: Ints, assets: int, fields: Sequence[str]) -> "Rows":
        return cls(keys, np.full((2 + len(fields), len(keys), assets), np.nan), tuple(fields))

    @classmethod
    def of(cls, market: Market) -> "Rows":
        keys = market.stamps.copy() if market.dated else np.arange(len(market.closes))
        prices = np.full_like(market.moves, np.nan) if market.quoted_prices is None else market.quoted_prices
        named = dict(market.field_values)
        if "volume" in named:
            named[AS_TRADED] = prices if market.unadjusted_prices is None else market.unadjusted_prices
        return cls(keys, np.array([market.moves, prices, *named.values()]), tuple(named))

    @classmethod
    def unpack(cls, records: Iterable[tuple[int, bytes]], assets: int, fields: Sequence[str]) -> "Rows":
        bodies = dict(records)
        rows = cls.blank(np.fromiter(bodies, np.int64), assets, fields)
        for row, body in enumerate(bodies.values()):
            cells = np.frombuffer(body, _NUMBER, offset=8).reshape(int.from_bytes(body[:8], "little"), -1)
            rows.planes[: len(cells), row, : cells.shape[1]] = cells
        return rows

    def pack(self) -> Iterator[tuple[int, bytes]]:
        """Each close's record: the number of planes, and then their cells."""
        count, planes = len(self.planes).to_bytes(8, "little"), self.planes.astype(_NUMBER, copy=False)
        for row, key in enumerate(self.keys.tolist()):
            yield key, count + planes[:, row].tobytes()

    def take(self, rows: slice | Bools) -> "Rows":
        return Rows(self.keys[rows], self.planes[:, rows], self.fields)

    def without_empty(self) -> "Rows":
        """A close at which no asset has a price is no close."""
        empty = np.asarray(np.isnan(self.moves).all(axis=1))
        return self.take(~empty) if empty.any() else self

    def on(self, keys: Ints) -> "Rows":
        """A copy with these closes, which include its own. The others have no prices."""
        wider = Rows.blank(keys, self.planes.shape[2], self.fields)
        wider.planes[:, np.searchsorted(keys, self.keys)] = self.planes
        return wider

    def market(self, assets: Sequence[str], dated: bool, zone: str | None, span: str) -> Market:
        named = {name: np.ascontiguousarray(values) for name, values in self.named.items()}
        as_traded = named.pop(AS_TRADED, None)
        return Market(
            np.ascontiguousarray(self.moves),
            labels_of(self.keys, dated),
            tuple(assets),
            "the account",
            quoted_prices=self.prices if named else None,
            field_values=named,
            unadjusted_prices=as_traded,
            zone=pd.Timestamp(0, tz=zone).tz if zone else None,
            span=span,
        )


def label(key: int, dated: bool) -> Any:
    return pd.Timestamp(np.datetime64(int(key), "us")) if dated else int(key)


def differ(stored: Rows, read: Rows) -> Bools:
    """Where two versions of the same closes disagree by more than the rounding of their prices explains."""
    distance = np.abs(stored.moves - read.moves) - NOISE * stored.moves
    changed: Bools = np.isnan(stored.moves) != np.isnan(read.moves)
    if (suspect := distance > 0).any():
        slack = sum(_rounding(each.moves[suspect], each.prices[suspect]) for each in (stored, read))
        changed[suspect] = distance[suspect] > slack
    return changed


@np.errstate(divide="ignore", invalid="ignore")
def _rounding(moves: Floats, prices: Floats) -> Floats:
    """How far each move can be off, if both its prices were rounded to the decimals that they show."""
    pair = np.array([prices, prices / moves])
    tick = np.zeros(len(moves))
    for size in TICKS:
        # An adjusted file may have rescaled a stored price, and left its move.
        tick[np.abs(prices / size - np.round(prices / size)) < 1e-4] = size
    return np.where(tick > 0, tick / 2 * (1 + moves) / pair[1], 0.0)
