"""Numbers by date and asset, as read and not yet validated, and how their rows are ordered and joined."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats, Ints
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.reading.cells import first
from driftwise.reading.dates import Times
from driftwise.reading.names import identity
from driftwise.reading.options import Kind, check_limits, listed


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows by assets. Until it is joined, a long table has one column, and `owners` gives each row's asset."""

    values: Floats  # C-ordered, and shared with nobody
    times: Times | None
    assets: tuple[str, ...]
    source: str
    locate: Callable[[int, int], str]  # the file, row and column that an entry came from
    fields: dict[str, Floats] = field(default_factory=dict)  # more arrays like `values`, by role
    owners: Ints | None = None
    numbers: pd.Index | None = None  # the source's own numbers for rows without times
    adjusted: frozenset[str] = frozenset()  # the assets whose prices are labelled so
    kind: Kind | None = None  # what the format or the header says that the numbers are
    layout: str = ""
    notes: tuple[str, ...] = ()

    def error(self, mask: Bools, cause: str) -> DataError:
        """An error about the first entry in `mask`. `cause` follows the entry's value."""
        row, column = divmod(first(mask), mask.shape[1])
        return DataError(f"{self.locate(row, column)}: {self.values[row, column]:g} {cause}")

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest number, which must exist and be finite."""
        lowest = float(np.fmin.reduce(self.values, None, initial=np.nan))
        highest = float(np.fmax.reduce(self.values, None, initial=np.nan))
        if np.isnan(lowest):
            raise DataError(f"{self.source} has no {'numbers' if self.values.size else 'rows of numbers'}.")
        if lowest == -np.inf or highest == np.inf:
            raise self.error(np.isinf(self.values), "is not a finite number. Correct it, or empty the cell.")
        return lowest, highest

    def select(self, wanted: str | None) -> "Grid":
        if wanted is None:
            return self
        columns = positions(self.assets, wanted)
        assets = tuple(self.assets[column] for column in columns)
        grid = self._mapped(lambda values: values.take(columns, axis=1), assets=assets)
        return replace(grid, locate=lambda row, column: self.locate(row, columns[column]))

    def without_empty_rows(self) -> "Grid":
        if not np.isnan(self.values[:, 0]).any():
            return self
        rows = np.flatnonzero(~np.isnan(self.values).all(axis=1))
        return self if len(rows) == len(self.values) else self._take(rows)

    def in_order(self) -> "Grid":
        """One row for each moment, ascending."""
        if self.times is None or (self.times.utc.is_monotonic_increasing and self.times.utc.is_unique):
            return self
        if self.times.utc.is_unique:
            return self._take(self.times.utc.argsort())
        return _spread([self], self.assets, np.arange(len(self.assets)), self.source)

    def labelled(self) -> "tuple[Grid, tzinfo | None]":
        """The ordered grid with the times that label its rows, and the zone of those.

        Daily bars are matched by local date. Shorter ones go by UTC, which repeats no hour in autumn.
        """
        if (times := self.times) is None or (not times.zoned and times.local.is_normalized):
            return self, None
        if (days := times.local.normalize()).is_unique:
            return replace(self, times=Times.of(days if times.zoned else times.local)).in_order(), times.zone
        if (priced := ~np.isnan(self.values)).sum() <= days.nunique() * len(self.assets):
            # In UTC, an eastern market's midnight falls on the day before: on Sundays, and never on Fridays.
            late = (times.local.hour >= 12) & times.zoned
            sundays, fridays = (priced[late & (days.day_of_week == day)].any(axis=0) for day in (6, 4))
            days += pd.to_timedelta((late & priced[:, sundays & ~fridays].any(axis=1)).astype(int), "D")
            if pd.DataFrame(priced).groupby(days).sum().to_numpy().max() <= 1:
                return replace(self, times=Times.of(days)).in_order(), times.zone
        return replace(self, times=Times.of(times.utc)), UTC if times.zoned else None

    def _take(self, rows: Ints) -> "Grid":
        numbers = pd.Index(rows) if self.numbers is None else self.numbers[rows]
        times = self.times and self.times.take(rows)
        grid = self._mapped(lambda values: values[rows], times=times, numbers=numbers)
        return replace(grid, locate=lambda row, column: self.locate(rows[row], column))

    def _mapped(self, change: Callable[[Floats], Floats], **labels: Any) -> "Grid":
        fields = {name: change(values) for name, values in self.fields.items()}
        return replace(self, values=change(self.values), fields=fields, **labels)


def positions(assets: Sequence[str], wanted: str) -> list[int]:
    """Where the comma-separated names stand among `assets`. Letter case counts only where it must."""
    found = {spell(asset): at for spell in (identity, str) for at, asset in enumerate(assets)}
    names = [wanted] if wanted in assets else listed(wanted)
    if not names:
        raise InputError("The choice of assets is empty. Name at least one, as in --assets A,B.")
    if unknown := [name for name in names if name not in found and identity(name) not in found]:
        raise unknown_choice("asset", unknown[0], assets)
    return list(dict.fromkeys(found[name if name in found else identity(name)] for name in names))


def join(grids: Sequence[Grid], source: str) -> Grid:
    """By date and asset, in order of both. Another letter case is the same asset, in its commonest spelling."""
    names, spellings = [name for grid in grids for name in grid.assets], dict[str, Counter[str]]()
    for grid in grids:
        counts = np.bincount(np.arange(len(grid.assets)) if grid.owners is None else grid.owners)
        for name, count in zip(grid.assets, counts.tolist(), strict=True):
            spellings.setdefault(identity(name), Counter())[name] += count
    column_of = {folded: at for at, folded in enumerate(sorted(spellings))}
    assets = tuple(spellings[folded].most_common(1)[0][0] for folded in column_of)
    return _spread(grids, assets, np.array([column_of[identity(name)] for name in names]), source)


def _spread(grids: Sequence[Grid], assets: tuple[str, ...], columns: Ints, source: str) -> Grid:
    """Put each entry in its cell of one grid. `columns` are those of all the grids' assets in turn."""
    if undated := [grid.source for grid in grids if grid.times is None]:
        raise DataError(f"{undated[0]} has no dates to join it by. Name their column with --date-column.")
    local, utc, zoned, spans = zip(*(grid.times for grid in grids if grid.times), strict=True)
    if unlike := [grid.source for grid, span in zip(grids, spans, strict=True) if span != spans[0]]:
        raise DataError(f"{unlike[0]} mixes days, months or years with {grids[0].source}. Date them alike.")
    times = Times(local[0].append(local[1:]), utc[0].append(utc[1:]), any(zoned), spans[0])
    rows, moments = pd.factorize(times.utc.to_numpy().view(int), sort=True)
    check_limits(source, assets=len(assets), cells=len(assets) * len(moments))
    examples, cells = np.empty(len(moments), int), []
    examples[rows] = np.arange(len(rows))
    for grid in grids:
        own_rows, rows = np.split(rows, [len(grid.values)])
        own_columns, columns = np.split(columns, [len(grid.assets)])
        own_columns = own_columns if grid.owners is None else own_columns[grid.owners, None]
        cells.append(own_rows[:, None] * len(assets) + own_columns)

    def spread(parts: list[Floats | None]) -> Floats:
        whole = np.full(len(moments) * len(assets), np.nan)
        for part, at in zip(parts, cells, strict=True):
            if part is not None:
                filled = ~np.isnan(part) if np.isnan(part).any() else slice(None)
                whole[at[filled]] = part[filled]
        return whole.reshape(-1, len(assets))

    def locate(row: int, column: int) -> str:
        for grid, at in zip(grids, cells, strict=True):
            if (found := (at == row * len(assets) + column) & (grid.values == values[row, column])).any():
                return grid.locate(*np.argwhere(found)[0])
        return source

    values = spread([grid.values for grid in grids])
    for grid, at in zip(grids, cells, strict=True):
        if (clash := (values.take(at) != grid.values) & ~np.isnan(grid.values)).any():
            row, column = divmod(int(at.flat[first(clash)]), len(assets))
            raise DataError(
                f"{locate(row, column)}: {date_text(times.local[examples[row]])} has two different values. "
                f"The other is in {grid.locate(*np.argwhere(clash)[0])}. "
                "Remove one, or, if they are of different assets, give --asset-column."
            )
    roles = dict.fromkeys(role for grid in grids for role in grid.fields)
    fields = {role: spread([grid.fields.get(role) for grid in grids]) for role in roles}
    adjusted = frozenset().union(*(grid.adjusted for grid in grids))
    layout = " or ".join(dict.fromkeys(grid.layout for grid in grids))
    notes = tuple(dict.fromkeys(note for grid in grids for note in grid.notes))[:5]
    joined = Grid(values, times.take(examples), assets, source, locate, fields)
    return replace(joined, adjusted=adjusted, kind=grids[0].kind, layout=layout, notes=notes)
