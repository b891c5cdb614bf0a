"""The rules that numbers must keep, and the Market that they then make."""

from dataclasses import replace

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.errors import DataError
from driftwise.markets.market import Market
from driftwise.reading.description import describe
from driftwise.reading.grid import Grid
from driftwise.reading.options import Kind, option

_FRENCH_MISSING = (-99.99, -999.0)  # the marks of Kenneth French's data library


def to_market(grid: Grid, name: str, declared: Kind | None) -> Market:
    """Validate a grid. A row in which no asset has a price is no period."""
    kind = declared or grid.kind or "prices"
    if not grid.values.size:
        raise DataError(f"{grid.source} has no rows of numbers.")
    if kind == "percent":
        grid.values[np.isin(grid.values, _FRENCH_MISSING)] = np.nan
    _range(grid)
    every, (grid, zone) = grid.times, grid.without_empty_rows().labelled()
    dates = None if grid.times is None else grid.times.local
    if kind == "prices":
        moves, fields, unadjusted = _from_prices(grid, declared is None), *_bars(grid)
    else:
        moves, fields, unadjusted = _from_changes(grid, kind), {}, None
        if dates is not None and every is not None:
            written = (
                every.local if zone is None else every.local.normalize() if dates.is_normalized else every.utc
            )
            dates = dates.insert(0, _first_close(dates, written[written < dates[0]]))
    closes = pd.RangeIndex(len(moves)) if dates is None else dates
    quoted = grid.values if kind == "prices" else None
    market = Market(moves, closes, grid.assets, name, "", quoted, kind, fields, unadjusted, zone)
    if (
        np.isnan(moves[:, 0]).any() and np.isnan(moves).all(axis=1).any()
    ):  # as rows of nothing but lost assets are
        market = market.select(market.assets)
    return replace(
        market, description=describe(name, kind, market.moves, market.closes, grid.layout, grid.notes)
    )


def _bars(grid: Grid) -> tuple[dict[str, Floats], Floats | None]:
    """The fields, in which opens, highs and lows take the adjustment of their close, and the unadjusted closes."""
    fields = dict(grid.fields)
    closes = fields.pop("close", None)
    for name, values in fields.items():
        usable = (
            np.isfinite(values) & np.isfinite(grid.values) & (values >= 0 if name == "volume" else values > 0)
        )
        fields[name] = np.where(usable, values, np.nan)
        if closes is not None and name != "volume":
            fields[name] *= grid.values / np.where(closes > 0, closes, np.nan)
    return fields, closes


def _from_prices(grid: Grid, by_default: bool) -> Floats:
    prices = grid.values
    if len(prices) < 2:
        raise DataError(
            f"{grid.source} has one row of prices, and a period needs two. Add the row before it."
        )
    lowest, highest = _range(grid)
    if lowest < 0:
        raise grid.error(
            prices < 0,
            f"is a negative price. {_advice_on_negatives(prices) if by_default else 'Correct it.'}",
        )
    if by_default and highest < 3 and _are_plainly_relatives(prices):
        raise DataError(
            f"{grid.source} looks like price relatives, not prices: its numbers scatter around 1. "
            f"Give {option('kind', 'relatives')}, or --kind prices if they are prices."
        )
    if lowest == 0:
        after = _after_zero(grid, prices, prices > 0, "is followed by a positive price")
        if highest == 0:
            raise grid.error(prices == 0, "is the only price there is. Give a table with prices above 0.")
        prices[after] = np.nan
        lowest = prices[prices > 0].min()
    if float(highest) / float(lowest) > 1e300:
        raise grid.error(prices == (highest if highest > 1e150 else lowest), "is too extreme to be a price.")
    with np.errstate(invalid="ignore"):
        return _moves(prices)


def _moves(prices: Floats) -> Floats:
    """Each price over the last one before it. An asset that is worthless from the start has no move at all."""
    moves = np.empty_like(prices)
    moves[0] = prices[0] / prices[0]
    np.divide(prices[1:], prices[:-1], out=moves[1:])
    empty = np.isnan(prices)
    if empty.any():
        # Asset by asset, gaps start and end in turn, so each end is paired with the change before it.
        rows, columns = np.divmod(np.flatnonzero(empty[1:] != empty[:-1]), prices.shape[1])
        order = np.argsort(columns, kind="stable")
        rows, columns = rows[order], columns[order]
        ends = np.flatnonzero(empty[rows, columns])
        resumes = (ends > 0) & (columns[ends - 1] == columns[ends])
        row, column = rows[ends] + 1, columns[ends]
        moves[row, column] = prices[row, column] / prices[np.where(resumes, rows[ends - 1], row), column]
    return moves


def _from_changes(grid: Grid, kind: Kind) -> Floats:
    relatives = (
        grid.values.copy() if kind == "relatives" else 1 + grid.values / (100 if kind == "percent" else 1)
    )
    if (negative := relatives < 0).any():
        other = {"relatives": "returns", "returns": "percent"}.get(kind)
        advice = f"Correct it, or give {option('kind', other)}." if other else "Correct it."
        raise grid.error(negative, f"is a loss of more than everything, read as {kind}. {advice}")
    if (relatives == 0).any():
        moved = (relatives > 0) & (relatives != 1)
        relatives[_after_zero(grid, relatives, moved, "is a total loss, but the asset moves again")] = np.nan
    relatives = np.vstack([np.full(len(grid.assets), np.nan), relatives])
    # An asset has its first price at the close before its first change.
    starts = np.isnan(relatives).argmin(axis=0)
    relatives[starts[starts > 0] - 1, starts > 0] = 1
    return relatives


def _range(grid: Grid) -> tuple[float, float]:
    """The least and the greatest number, which must exist and be finite."""
    lowest, highest = grid.values.min(), grid.values.max()
    if np.isnan(lowest):
        lowest, highest = np.fmin.reduce(grid.values, axis=None), np.fmax.reduce(grid.values, axis=None)
    if np.isnan(lowest):
        raise DataError(f"{grid.source} has no numbers: every cell is empty.")
    if lowest == -np.inf or highest == np.inf:
        raise grid.error(
            np.isinf(grid.values), "is not a finite number. Correct it, or leave the cell empty."
        )
    return lowest, highest


def _after_zero(grid: Grid, values: Floats, alive: np.ndarray, cause: str) -> np.ndarray:
    """The entries that follow a total loss, of which none may be `alive`."""
    lost = np.logical_or.accumulate(values == 0)
    if (revived := (lost & alive).any(axis=0)).any():
        raise grid.error((values == 0) & revived, f"{cause}. Leave a cell empty where there is no price.")
    return np.vstack([np.zeros_like(lost[0]), lost[:-1]])


def _advice_on_negatives(values: Floats) -> str:
    numbers = values[~np.isnan(values)]
    if np.mean(numbers < 0) < 0.1:
        return "Correct it, or leave the cell empty."
    kind, other = ("percent", "returns") if np.median(np.abs(numbers)) > 0.15 else ("returns", "percent")
    return f"The table looks like returns: give {option('kind', kind)}, or --kind {other}. As percent, 2 means 2%."


def _are_plainly_relatives(values: Floats) -> bool:
    """Prices near 1 wander. Relatives forget the row before, so they step further than they spread."""
    if len(values) < 8 or values.size < 20 or (values[0] == 1).all():
        return False
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    if not ((values < 1).any() and (values > 1).any()) or abs(np.median(means[means > 0]) - 1) > 0.05:
        return False
    return bool(np.nansum(np.diff(values, axis=0) ** 2) > 1.3 * np.nansum((values - means) ** 2))


def _first_close(dates: pd.DatetimeIndex, empty: pd.DatetimeIndex) -> pd.Timestamp:
    """The `empty` row that pct_change leaves is the first close. Of several, it is the likeliest."""
    likely = _close_before(dates)
    return min(empty, key=lambda date: abs(date - likely), default=likely)


def _close_before(dates: pd.DatetimeIndex) -> pd.Timestamp:
    """Returns do not say when their first period began, so it is taken to be as long as the others."""
    step = pd.Timedelta(np.median(np.diff(dates.to_numpy()))) if len(dates) > 1 else pd.Timedelta(days=1)
    if step < pd.Timedelta(days=4) and dates.is_normalized and (dates.day_of_week < 5).all():
        return dates[0] - pd.offsets.BDay()
    if months := round(step.days / 30.44) * (step.days >= 28):
        return dates[0] - (
            pd.offsets.MonthEnd(months) if dates[0].is_month_end else pd.DateOffset(months=months)
        )
    return dates[0] - step
