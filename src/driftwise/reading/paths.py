"""Files and folders as grids."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.errors import DataError, unknown_choice
from driftwise.reading.dates import Times
from driftwise.reading.files import SUFFIXES, read_table, reading
from driftwise.reading.grid import Grid, pivot
from driftwise.reading.layouts import to_grid
from driftwise.reading.limits import check_limits, check_shape
from driftwise.reading.memory import read_array
from driftwise.reading.options import ReadOptions, option

# What Binance and Investing.com add to an asset's name when they name its file.
_DECORATION = re.compile(r"-\d+(s|m|h|d|w|mo)-\d{4}(-\d\d){1,2}$| (Stock Price History|Historical Data)$")


def read_path(path: Path, options: ReadOptions) -> Grid:
    if path.is_dir():
        return _read_folder(path, options)
    if path.suffix.lower() == ".mat":
        return _read_matlab(path, options)
    return _read_file(path, options)


def _read_file(path: Path, options: ReadOptions) -> Grid:
    expected = filter(None, (options.date_column, options.asset_column, options.price_column))
    table = read_table(path, list(expected), options.sheet)
    while path.suffix.lower() in SUFFIXES:
        path = Path(path.stem)
    return to_grid(table, _DECORATION.sub("", path.name), options)


def _read_folder(folder: Path, options: ReadOptions) -> Grid:
    """Join the files by date and asset. An asset may be spread over several, such as one for each month."""
    paths = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not path.name.lower().startswith((".", "~$", "readme", "license"))
    )
    if not paths:
        raise DataError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    grids, dates, cells = [], [], 0
    with progress.task(f"Reading {folder}", len(paths)) as advance:
        for path in paths:
            grid = _read_file(path, replace(options, assets=None))
            if grid.times is None:
                raise DataError(f"{path} has no dates to join it to the other files by. Give --date-column.")
            cells += grid.values.size
            check_limits(str(folder), cells=cells)
            grids.append(grid)
            dates.append(grid.times.take(np.arange(len(grid.values)).repeat(len(grid.assets))))
            advance(1)
    starts = np.cumsum([0, *(grid.values.size for grid in grids)])
    firsts = np.cumsum([0, *(len(grid.assets) for grid in grids)])
    codes = [
        np.tile(np.arange(len(grid.assets)) + at, len(grid.values))
        for grid, at in zip(grids, firsts[:-1], strict=True)
    ]

    def locate(record: int) -> str:
        at = int(np.searchsorted(starts, record, "right")) - 1
        return grids[at].locate(*divmod(record - int(starts[at]), len(grids[at].assets)))

    names = [asset for grid in grids for asset in grid.assets]
    values = np.concatenate([grid.values.ravel() for grid in grids])
    fields = {
        name: np.concatenate([grid.fields.get(name, grid.values * np.nan).ravel() for grid in grids])
        for name in dict.fromkeys(name for grid in grids for name in grid.fields)
    }
    local, utc, zoned = zip(*dates, strict=True)
    times = Times(pd.DatetimeIndex(np.concatenate(local)), pd.DatetimeIndex(np.concatenate(utc)), any(zoned))
    joined = pivot(times, np.concatenate(codes), names, values, fields, str(folder), locate)
    layouts = " or ".join(dict.fromkeys(grid.layout for grid in grids))
    notes = tuple(dict.fromkeys(note for grid in grids for note in grid.notes))
    layout = f"{len(paths):,} file{'s' * (len(paths) > 1)} ({layouts})"
    return replace(joined, layout=layout, notes=notes[:5]).select(options.assets)


def _read_matlab(path: Path, options: ReadOptions) -> Grid:
    """The OLPS toolbox keeps a matrix of relatives in the variable `data`."""
    from scipy.io import matlab

    with reading(path, matlab.MatReadError, IndexError, TypeError):
        shapes = {name: shape for name, shape, form in matlab.whosmat(path) if form in ("double", "single")}
        name = options.sheet or (next(iter(shapes)) if len(shapes) == 1 else "data")
        if name not in shapes:
            raise DataError(f"{path}: {unknown_choice('variable', name, shapes)} Choose with --sheet.")
        check_shape(str(path), shapes[name][0], int(np.prod(shapes[name][1:])))
        values = matlab.loadmat(path, variable_names=[name])[name]
    grid = read_array(values, str(path), options)
    numbers = grid.values[~np.isnan(grid.values)]
    if options.kind is None and numbers.size and not 0.8 < np.median(numbers) < 1.25:
        raise DataError(
            f"{path} is read as relatives by default, but its numbers are not near 1. "
            f"Give {option('kind', 'prices')}, or another kind."
        )
    return replace(grid, layout=f"variable {name!r}", kind="relatives")
