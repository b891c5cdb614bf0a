"""Frames, series and arrays as grids. Clean ones take a short way, because every backtest loads its data."""

from typing import Any

import numpy as np
import pandas as pd

from driftwise.errors import DataError, InputError
from driftwise.reading.dates import Times, is_mere_count
from driftwise.reading.grid import Grid, place
from driftwise.reading.limits import check_limits, check_shape
from driftwise.reading.names import are_plain
from driftwise.reading.options import ReadOptions

_SOURCE = "The table"


def read_object(source: Any, options: ReadOptions) -> Grid:
    if isinstance(source, pd.Series):
        source = source.to_frame()
    elif type(source).__module__.startswith("polars"):
        source = pd.DataFrame((source.collect() if hasattr(source, "collect") else source).to_pandas())
    elif isinstance(source, dict):
        source = _frame(source)
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, options)
    if not isinstance(source, list | tuple | range) and not hasattr(source, "__array__"):
        raise InputError(
            f"Cannot read a market from {type(source).__name__}. "
            "Give a dataset's name, a file, a folder, a pandas or Polars frame, or an array."
        )
    return read_array(source, _SOURCE, options)


def read_array(source: Any, name: str, options: ReadOptions) -> Grid:
    try:
        values = np.asarray(source)
    except ValueError:
        raise DataError(f"{name} has rows of different lengths. Use NaN where there is no price.") from None
    if values.ndim not in (1, 2):
        raise DataError(f"{name} has {values.ndim} dimensions. Give rows of dates by columns of assets.")
    if np.ma.is_masked(source):
        values = np.where(source.mask, np.nan, values)
    if values.dtype.kind not in "iuf" or _names_columns(options):
        return _read_frame(_frame(values), options)
    values = values[:, None] if values.ndim == 1 else values
    return _clean(values, None, tuple(map(str, range(values.shape[1]))), name, range(len(values)), options)


def _frame(source: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(source)
    except ValueError as error:
        raise DataError(f"{_SOURCE} cannot be read: {error}.") from None


def _names_columns(options: ReadOptions) -> bool:
    return bool(options.date_column or options.asset_column or options.price_column)


def _read_frame(frame: pd.DataFrame, options: ReadOptions) -> Grid:
    check_shape(_SOURCE, *frame.shape)
    if frame.empty:
        raise DataError(f"{_SOURCE} has no rows of numbers.")
    header = tuple(map(str.strip, map(str, frame.columns.tolist())))
    if frame.columns.nlevels == 1 and not _names_columns(options):
        numbers, index, assets = frame, frame.index, header
        if is_mere_count(index) and len(header) > 1 and frame.iloc[:, 0].dtype.kind == "M":
            numbers, index, assets = frame.iloc[:, 1:], pd.Index(frame.iloc[:, 0]), header[1:]
        dates = Times.of(index) if isinstance(index, pd.DatetimeIndex) and not index.hasnans else None
        plain = are_plain(assets) and (dates is not None or is_mere_count(index))
        if plain and (values := numbers.to_numpy()).dtype.kind in "iuf":
            return _clean(values, dates, assets, _SOURCE, index, options)

    from driftwise.reading.frames import from_pandas
    from driftwise.reading.layouts import to_grid

    return to_grid(from_pandas(frame, _SOURCE), header[0] if len(header) == 1 else "asset", options)


def _clean(
    values: np.ndarray,
    dates: Times | None,
    assets: tuple[str, ...],
    source: str,
    rows: pd.Index | range,
    options: ReadOptions,
) -> Grid:
    check_limits(source, rows=len(values), assets=len(assets), cells=values.size)
    grid = Grid(
        np.array(values, np.float64, order="C"),
        dates,
        assets,
        source,
        lambda row, column: place(source, rows[row], repr(assets[column])),
        numbers=None if dates else pd.Index(rows),
    )
    return grid.select(options.assets)
