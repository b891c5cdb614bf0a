"""A validated market."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.data.options import Kind

if TYPE_CHECKING:
    from driftwise.data.checks import Finding


@dataclass(frozen=True, eq=False)
class Market:
    """n + 1 closes of m assets, which make n periods. Make one with `driftwise.load`.

    Attributes
    ----------
    moves
        Closes by assets, C-ordered. Each entry is the price over the asset's last earlier price: NaN where
        there is no price, 1 at an asset's first price, and 0 at a total loss.
    closes
        The n + 1 labels, ascending: dates without a time zone, or 0 to n.
    assets
        Distinct names.
    name
        The dataset's or the file's name.
    description
        One line that says what was read.
    quoted_prices
        The prices as read, shaped as `moves`. None where relatives or returns were read. They are the
        adjusted closes where a file has both those and the raw ones.
    kind
        What the numbers were read as.
    """

    moves: Floats
    closes: pd.Index
    assets: tuple[str, ...]
    name: str = "market"
    description: str = ""
    quoted_prices: Floats | None = None
    kind: Kind = "prices"

    @property
    def periods(self) -> pd.Index:
        """Each period's label, which is that of its close."""
        return self.closes[1:]

    @cached_property
    def relatives(self) -> pd.DataFrame:
        """Periods by assets. NaN while an asset is halted or not yet listed."""
        listed = np.logical_or.accumulate(~np.isnan(self.moves[:-1]))
        return pd.DataFrame(np.where(listed, self.moves[1:], np.nan), self.periods, list(self.assets))

    @cached_property
    def prices(self) -> pd.DataFrame:
        """Closes by assets. Where relatives or returns were read, each asset starts at 1."""
        prices = self.quoted_prices
        if prices is None:
            prices = np.where(np.isnan(self.moves), np.nan, np.nancumprod(self.moves, axis=0))
        return pd.DataFrame(prices, self.closes, list(self.assets))

    @cached_property
    def periods_per_year(self) -> float:
        """From the dates, or 252 where there are none."""
        return periods_per_year(self.closes)

    @property
    def digest(self) -> str:
        """A SHA-256 that is the same for the same numbers, whatever file they were read from."""
        digest = hashlib.sha256(repr(self.assets).encode())
        digest.update(self.closes.to_numpy().astype("<i8").tobytes())
        digest.update(np.where(np.isnan(self.moves), -1.0, self.moves).astype("<f8", order="C").data)
        return digest.hexdigest()

    @cached_property
    def findings(self) -> "tuple[Finding, ...]":
        """The data check: suspected splits, spikes and stale runs, with the largest moves first."""
        from driftwise.data.checks import check

        return check(self.moves, self.closes, self.assets)


def periods_per_year(closes: pd.Index) -> float:
    if not isinstance(closes, pd.DatetimeIndex):
        return 252.0
    return float((len(closes) - 1) / ((closes[-1] - closes[0]) / pd.Timedelta(days=365.25)))
