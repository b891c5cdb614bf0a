"""A validated market."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.errors import unknown_choice
from driftwise.markets import calendar
from driftwise.markets.findings import Finding, check

BAR_FIELDS = ("open", "high", "low", "volume")  # any other field is a signal


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """n + 1 closes of m assets, which make n periods. Make one with `driftwise.load`.

    Every array is closes by assets and C-ordered, and its row t holds only what was known at close t.

    Attributes
    ----------
    moves
        Each price over the asset's last earlier price: NaN where there is no price, 1 at an asset's first
        price, and 0 at a total loss. Some asset has a price at every close.
    closes
        The n + 1 labels, ascending: dates without a time zone, or 0 to n.
    assets
        Distinct names.
    name
        The dataset's or the file's name.
    description
        One line that says what was read.
    quoted_prices
        The prices that `moves` come from, adjusted where the file allows. None where changes were read.
    kind
        What the numbers were read as.
    field_values
        The arrays behind `fields`. Opens, highs and lows take the adjustment of their close.
    unadjusted_prices
        The closes that volumes were traded at, where they differ from `quoted_prices`.
    zone
        The clock of `closes`, where the data had a time zone: UTC for intraday bars.
    span
        A pandas frequency such as "M", where bars were labelled by months or the like. `closes` has their first days.
    """

    moves: Floats
    closes: pd.Index
    assets: tuple[str, ...]
    name: str = "market"
    description: str = ""
    quoted_prices: Floats | None = None
    kind: Literal["prices", "relatives", "returns", "percent"] = "prices"
    field_values: Mapping[str, Floats] = field(default_factory=dict)
    unadjusted_prices: Floats | None = None
    zone: tzinfo | None = None
    span: str = ""

    def __repr__(self) -> str:
        first, last = map(calendar.date_text, self.closes[[0, -1]])
        fields = f", with {', '.join(self.field_values)}" if self.field_values else ""
        return f"<Market {self.name}: {len(self.assets):,} assets from {first} to {last}{fields}>"

    def rows(self, start: int | None = None, stop: int | None = None) -> Self:
        """The closes from position `start` up to `stop`, with their labels and fields."""
        return self._mapped(lambda values: values[start:stop], closes=self.closes[start:stop])

    def select(self, assets: Sequence[str]) -> Self:
        """These assets in this order, less the closes at which none of them has a price."""
        columns = pd.Index(self.assets).get_indexer(pd.Index(assets))
        if (columns < 0).any():
            raise unknown_choice("asset", assets[int(columns.argmin())], self.assets)
        rows = np.flatnonzero(~np.isnan(self.moves[:, columns]).all(axis=1))
        closes = self.closes[rows] if self.dated else self.closes[: len(rows)]
        return self._mapped(lambda values: values[np.ix_(rows, columns)], closes=closes, assets=tuple(assets))

    def with_asset(self, name: str, moves: Floats) -> Self:
        """With one more asset, which has no quoted price and no fields."""
        wider = self._mapped(
            lambda values: np.column_stack([values, np.full(len(values), np.nan)]),
            assets=(*self.assets, name),
        )
        wider.moves[:, -1] = moves
        return wider

    def _mapped(self, change: Callable[[Floats], Floats], **labels: object) -> Self:
        given = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        arrays = {name: change(values) for name, values in given if isinstance(values, np.ndarray)}
        fields = {name: change(values) for name, values in self.field_values.items()}
        return replace(self, field_values=fields, **arrays, **labels)  # type: ignore[arg-type]

    @property
    def dated(self) -> bool:
        return isinstance(self.closes, pd.DatetimeIndex)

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
    def fields(self) -> dict[str, pd.DataFrame]:
        """Closes by assets, for each of open, high, low, volume and the signals that there are."""
        return {
            name: pd.DataFrame(values, self.closes, list(self.assets))
            for name, values in self.field_values.items()
        }

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.closes)

    @cached_property
    def stamps(self) -> Ints:
        return calendar.stamps_of(self.closes)

    @cached_property
    def years(self) -> Floats:
        """The length of each period."""
        return calendar.years_between(self.closes)

    @cached_property
    def periods_per_year(self) -> float:
        """From the dates, or 252 where there are none."""
        return calendar.periods_per_year(self.closes)

    @property
    def digest(self) -> str:
        """A SHA-256 that is the same for the same numbers, whatever file they were read from."""
        digest = hashlib.sha256(repr((*self.assets, *sorted(self.field_values))).encode())
        digest.update(self.closes.to_numpy().astype("<i8").tobytes())
        fields = [self.field_values[name] for name in sorted(self.field_values)]
        for values in (self.moves, *fields, *([self.money_traded] if "volume" in self.field_values else [])):
            digest.update(np.where(np.isnan(values), -np.inf, values).astype("<f8", order="C").data)
        return digest.hexdigest()

    @property
    def money_traded(self) -> Floats:
        """The money traded in each bar: close times volume."""
        prices = self.quoted_prices if self.unadjusted_prices is None else self.unadjusted_prices
        return self.field_values["volume"] * (np.nan if prices is None else prices)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The data check: suspected splits, spikes and stale runs, with the largest moves first."""
        return check(self.moves, self.closes, self.assets)
