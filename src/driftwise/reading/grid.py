"""Numbers by date and asset, as read and not yet validated, and the rules of their order."""

import csv
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.reading.cells import first
from driftwise.reading.dates import Times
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
    fields
        More arrays like `values`, such as the opens.
    numbers
        The source's own numbers for rows that have no times.
    """

    values: Floats
    times: Times | None
    assets: tuple[str, ...]
    source: str
    locate: Callable[[int, int], str]
    layout: str = ""
    kind: Kind | None = None
    notes: tuple[str, ...] = ()
    fields: dict[str, Floats] = field(default_factory=dict)
    numbers: pd.Index | None = None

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
            fields={name: values.take(columns, axis=1) for name, values in self.fields.items()},
            assets=tuple(self.assets[column] for column in columns),
            locate=lambda row, column: self.locate(row, columns[column]),
        )

    def take(self, rows: Ints) -> "Grid":
        return replace(
            self,
            values=self.values[rows],
            fields={name: values[rows] for name, values in self.fields.items()},
            times=None if self.times is None else self.times.take(rows),
            numbers=pd.Index(rows) if self.numbers is None else self.numbers[rows],
            locate=lambda row, column: self.locate(rows[row], column),
        )

    def without_empty_rows(self) -> "Grid":
        if not np.isnan(self.values[:, :1]).any():
            return self
        filled = ~np.isnan(self.values).all(axis=1)
        return self if filled.all() else self.take(np.flatnonzero(filled))

    def in_order(self) -> "Grid":
        """One row for each moment, ascending."""
        if self.times is None or (np.diff(self.times.utc.to_numpy()) > np.timedelta64(0)).all():
            return self
        rows, columns = np.nonzero(~np.isnan(self.values))
        return self._regrouped(self.times, rows, columns)

    def labelled(self) -> "tuple[Grid, tzinfo | None]":
        """In order and with the times that label its rows, and the zone of those.

        Daily bars are matched by local date. Shorter ones go by UTC, which repeats no hour in autumn.
        """
        grid = self.in_order()
        if (times := grid.times) is None or (not times.zoned and times.local.is_normalized):
            return grid, None
        days = times.local.normalize()
        if days.is_unique:
            return replace(grid, times=Times.of(days if times.zoned else times.local)).in_order(), times.zone
        rows, columns = np.nonzero(~np.isnan(grid.values))
        if len(rows) <= days.nunique() * len(grid.assets):
            # In UTC, an eastern market's midnight falls on the day before: on Sundays, and never on Fridays.
            late, weekday = (times.local.hour >= 12)[rows] & times.zoned, days.day_of_week[rows]
            eastern = np.setdiff1d(columns[late & (weekday == 6)], columns[late & (weekday == 4)])
            dates = days[rows] + pd.to_timedelta((late & np.isin(columns, eastern)).astype(int), "D")
            if pd.MultiIndex.from_arrays([dates, columns]).is_unique:
                return grid._regrouped(Times.of(dates), rows, columns, by_record=True), times.zone
        return replace(grid, times=Times.of(times.utc)), UTC if times.zoned else None

    def _regrouped(self, times: Times, rows: Ints, columns: Ints, by_record: bool = False) -> "Grid":
        grid = _spread(
            times if by_record else times.take(rows),
            columns,
            self.assets,
            self.values[rows, columns],
            {name: values[rows, columns] for name, values in self.fields.items()},
            self.source,
            lambda record: self.locate(rows[record], columns[record]),
        )
        return replace(grid, layout=self.layout, kind=self.kind, notes=self.notes)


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
    times: Times,
    codes: Ints,
    names: Sequence[str],
    values: Floats,
    fields: dict[str, Floats],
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
    columns = np.array([column_of[identity(name)] for name in names], int)[codes]
    return _spread(times, columns, assets, values, fields, source, locate)


def _spread(
    times: Times,
    columns: Ints,
    assets: tuple[str, ...],
    values: Floats,
    fields: dict[str, Floats],
    source: str,
    locate: Callable[[int], str],
) -> Grid:
    rows, moments = times.utc.factorize(sort=True)
    check_limits(source, assets=len(assets), cells=len(assets) * len(moments))
    cells, records = rows * len(assets) + columns, np.flatnonzero(~np.isnan(values))

    def spread(numbers: Floats) -> Floats:
        grid = np.full((len(moments), len(assets)), np.nan)
        grid.reshape(-1)[cells[records]] = numbers[records]
        return grid

    grid = spread(values)
    kept = grid.reshape(-1)[cells]
    if (clash := (kept != values) & ~np.isnan(values)).any():
        at = first(clash)
        one, other = sorted([at, first((cells == cells[at]) & (values == kept))])
        raise _two_values(locate(other), locate(one), times.local[at])

    def locate_cell(row: int, column: int) -> str:
        return locate(first((cells == row * len(assets) + column) & ~np.isnan(values)))

    examples = np.empty(len(moments), int)
    examples[rows] = np.arange(len(rows))
    spread_fields = {name: spread(numbers) for name, numbers in fields.items()}
    return Grid(grid, times.take(examples), assets, source, locate_cell, fields=spread_fields)


def _two_values(place: str, other: str, date: pd.Timestamp) -> DataError:
    return DataError(
        f"{place}: {date_text(date)} has two different values. The other is in {other}. "
        "Remove one, or, if they are of different assets, give --asset-column."
    )


def place(source: str, row: Any, column: str) -> str:
    return f"{source}, row {date_text(row)}, column {column}"
