"""Numbers by date and asset, as read and not yet validated, and the rules of their order."""

import csv
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.reading.cells import first
from driftwise.reading.limits import check_limits
from driftwise.reading.names import identity
from driftwise.reading.options import Kind


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows by assets.

    Attributes
    ----------
    values
        C-ordered, and shared with nobody.
    locate
        Names the file, row and column that an entry of `values` came from.
    layout
        How the source was laid out, in a few words.
    kind
        What the source's format says that the numbers are.
    notes
        What was left unread.
    """

    values: Floats
    dates: pd.DatetimeIndex | None
    assets: tuple[str, ...]
    source: str
    locate: Callable[[int, int], str]
    layout: str = ""
    kind: Kind | None = None
    notes: tuple[str, ...] = ()

    def error(self, mask: np.ndarray, cause: str) -> DataError:
        """An error about the first entry in `mask`. `cause` follows the entry's value."""
        row, column = divmod(first(mask), mask.shape[1])
        return DataError(f"{self.locate(row, column)}: {self.values[row, column]:g} {cause}")

    def select(self, wanted: str | None) -> "Grid":
        if wanted is None:
            return self
        columns = positions(self.assets, wanted)
        return replace(
            self,
            values=self.values.take(columns, axis=1),
            assets=tuple(self.assets[column] for column in columns),
            locate=lambda row, column: self.locate(row, columns[column]),
        )

    def take(self, rows: Ints) -> "Grid":
        return replace(
            self,
            values=self.values[rows],
            dates=None if self.dates is None else self.dates[rows],
            locate=lambda row, column: self.locate(rows[row], column),
        )

    def in_order(self) -> "Grid":
        """Rows sorted by date, with exact repeats dropped."""
        if self.dates is None:
            return self
        stamps = self.dates.to_numpy()
        if (stamps[1:] > stamps[:-1]).all():
            return self
        order = np.argsort(stamps, kind="stable")
        repeats = np.flatnonzero(stamps[order[1:]] == stamps[order[:-1]])
        earlier, later = order[repeats], order[repeats + 1]
        if (clash := _differ(self.values[earlier], self.values[later])).any():
            at, column = divmod(first(clash), len(self.assets))
            raise _two_values(
                self.locate(later[at], column), self.locate(earlier[at], column), self.dates[later[at]]
            )
        return self.take(np.delete(order, repeats + 1))


def positions(assets: Sequence[str], wanted: str) -> list[int]:
    """Where the comma-separated names stand among `assets`. Letter case counts only where it must."""
    exact = {asset: at for at, asset in enumerate(assets)}
    folded = {identity(asset): at for at, asset in enumerate(assets)}
    names = (
        [wanted]
        if wanted in exact
        else next(csv.reader([" ".join(wanted.splitlines())], skipinitialspace=True))
    )
    chosen = []
    for name in filter(None, map(str.strip, names)):
        if (at := exact.get(name, folded.get(identity(name)))) is None:
            raise unknown_choice("asset", name, assets)
        chosen.append(at)
    if not chosen:
        raise InputError("The choice of assets is empty. Name at least one, as in --assets A,B.")
    return list(dict.fromkeys(chosen))


def pivot(
    dates: pd.DatetimeIndex,
    codes: Ints,
    names: Sequence[str],
    values: Floats,
    source: str,
    locate: Callable[[int], str],
) -> Grid:
    """Spread records over a grid. Record i belongs to the asset `names[codes[i]]`, and `locate` names it."""
    # A name typed in another case is the same asset, and takes its commonest spelling.
    spellings: dict[str, Counter[str]] = {}
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        spellings.setdefault(identity(name), Counter())[name] += count
    column_of = {folded: at for at, folded in enumerate(sorted(spellings))}
    assets = tuple(spellings[folded].most_common(1)[0][0] for folded in column_of)
    rows, closes = dates.factorize(sort=True)
    check_limits(source, assets=len(assets), cells=len(assets) * len(closes))

    cells = rows * len(assets) + np.array([column_of[identity(name)] for name in names], int)[codes]
    records = np.flatnonzero(~np.isnan(values))
    grid = np.full((len(closes), len(assets)), np.nan)
    grid.reshape(-1)[cells[records]] = values[records]
    kept = grid.reshape(-1)[cells]
    if (clash := (kept != values) & ~np.isnan(values)).any():
        at = first(clash)
        one, other = sorted([at, first((cells == cells[at]) & (values == kept))])
        raise _two_values(locate(other), locate(one), dates[at])

    def locate_cell(row: int, column: int) -> str:
        return locate(first((cells == row * len(assets) + column) & ~np.isnan(values)))

    return Grid(grid, pd.DatetimeIndex(closes), assets, source, locate_cell)


def _differ(these: Floats, those: Floats) -> np.ndarray:
    return np.asarray((these != those) & ~(np.isnan(these) & np.isnan(those)))


def _two_values(place: str, other: str, date: pd.Timestamp) -> DataError:
    return DataError(
        f"{place}: {date_text(date)} has two different values. The other is in {other}. "
        "Remove one, or, if they are of different assets, give --asset-column."
    )


def place(source: str, row: Any, column: str) -> str:
    return f"{source}, row {date_text(row)}, column {column}"
