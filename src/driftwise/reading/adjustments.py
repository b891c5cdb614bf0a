"""Splits, dividends and delistings: from closes as they were quoted to what a holder earned."""

from dataclasses import replace

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.errors import DataError
from driftwise.markets.calendar import date_text
from driftwise.markets.findings import plain_splits
from driftwise.markets.market import BAR_FIELDS
from driftwise.reading.grid import Grid
from driftwise.reading.names import ADJUSTMENTS
from driftwise.reading.options import Kind, Splits, option


def with_own_adjustments(grid: Grid, kind: Kind) -> Grid:
    """Apply the table's own columns of adjustments and delisting returns, to a grid in order of time."""
    if grid.fields.keys() & ADJUSTMENTS:
        grid = _scaled(grid, _shares(_carried(grid.values), grid.fields), "adjusted by its own columns")
    if not ((gain := 1 + grid.fields.get("delisting", np.array(np.nan))) >= 0).any():
        return grid
    flat, whole = float(kind == "relatives"), 100 if kind == "percent" else 1
    changes = (np.nan_to_num(grid.values - flat) + whole) * gain - whole + flat
    values = np.where(gain >= 0, _carried(grid.values) * gain if kind == "prices" else changes, grid.values)
    return replace(grid, values=values, notes=(*grid.notes, "with delisting returns"))


def _shares(closes: Floats, fields: dict[str, Floats]) -> Floats:
    """What one share grows to, by splits and by dividends that are invested again."""
    given = {role: np.where(fields[role] > 0, fields[role], np.nan) for role in fields.keys() & ADJUSTMENTS}
    shares = np.nan_to_num(_carried(given.get("multiplier", 1 / given.get("divisor", closes * 0 + 1))), nan=1)
    # Yahoo lists splits and dividends beside closes that it has adjusted. Adjusted closes have many decimals, and
    # do not move with a split, whichever way round its ratio is written.
    as_traded = ~(np.abs(closes.round(4) - closes) > 1e-9).any(axis=0) & ("listed split" not in given)
    if (splits := given.get("split", given.get("listed split"))) is not None and "divisor" not in given:
        ratios, logs = np.nan_to_num(np.log(splits)), np.log(np.where(closes > 0, closes, np.nan))
        misses = [np.nansum(np.abs(np.diff(logs, axis=0) + sign * ratios[1:]), axis=0) for sign in (0, 1, -1)]
        signs = np.choose(np.argmin(misses, axis=0), (0, 1, -1))
        shares = np.exp(signs * ratios.cumsum(axis=0)) if "multiplier" not in given else shares
        as_traded = np.where(ratios[1:].any(axis=0), signs != 0, as_traded)
    if "dividend" in given and "multiplier" not in given:  # a multiplier holds the dividends too
        yields = np.where(as_traded & (closes > 0), given["dividend"] / closes, 0)
        shares = shares * np.nancumprod(1 + yields, axis=0)
    return np.asarray(shares)


def settle_splits(grid: Grid, moves: Floats, choice: Splits | None) -> Grid:
    """Refuse the moves that are plainly splits, or take them out of the grid and of `moves`."""
    splits = [] if choice == "real" else plain_splits(moves)
    if not (splits := [split for split in splits if grid.assets[split.column] not in grid.adjusted]):
        return grid
    closes = grid.times.local if grid.times else range(len(moves))
    told = [f"{grid.assets[column]} {name} at {date_text(closes[row])}" for row, column, _, name in splits]
    listing = ", ".join(told[:5]) + (f" and {len(told) - 5} more" if len(told) > 5 else "")
    if choice is None:
        raise DataError(
            f"{grid.locate(splits[0].row, splits[0].column)}: the prices look unadjusted for a split ({listing}). "
            f"Give {option('splits', 'apply')} to adjust them, or --splits real if the move was real."
        )
    ratios = np.ones(moves.shape)
    for split in splits:
        ratios[split.row, split.column] = split.ratio
    moves *= ratios
    return _scaled(grid, ratios.cumprod(axis=0), f"adjusted for splits ({listing})")


def bar_fields(grid: Grid) -> tuple[dict[str, Floats], Floats | None]:
    """The market's fields, with opens, highs and lows adjusted as their close is, and the unadjusted closes."""
    fields, closes = {name: grid.fields[name] for name in BAR_FIELDS if name in grid.fields}, None
    if fields and (given := grid.fields.get("close")) is not None:
        closes = np.where(given > 0, given, np.where(np.isnan(given).all(axis=0), grid.values, np.nan))
        factors = grid.values / closes
        if (lost := grid.values == 0).any():  # a close of zero does not show its bar's adjustment
            factors[lost] = _carried(factors)[lost]
    for name, values in fields.items():
        least = 0 if name == "volume" else np.finfo(float).tiny
        values[(values < least) | np.isinf(values) | np.isnan(grid.values)] = np.nan
        if closes is not None and name != "volume":
            values *= factors
    return {name: values for name, values in fields.items() if not np.isnan(values).all()}, closes


def _carried(values: Floats) -> Floats:
    """Each gap takes the value before it, and a late start the first value."""
    return pd.DataFrame(values).ffill().bfill().to_numpy()


def _scaled(grid: Grid, shares: Floats, note: str) -> Grid:
    """Prices times `shares`, such that the last price stays as it was quoted."""
    if (shares == shares[-1]).all():
        return grid
    fields = {"close": grid.values} | grid.fields
    values = np.multiply(grid.values, shares / shares[-1], order="C")
    return replace(grid, values=values, fields=fields, notes=(*grid.notes, note))
