"""Any source as a grid: a bundled dataset, a file, a folder, a frame or an array."""

import re
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from driftwise import progress
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.reading import files
from driftwise.reading.bars import shape_of
from driftwise.reading.dates import Times
from driftwise.reading.grid import Grid, join
from driftwise.reading.layouts import LONG, ONE_ASSET, to_grid
from driftwise.reading.names import are_tickers
from driftwise.reading.options import BUNDLED, ReadOptions, check_limits, option
from driftwise.reading.sheets import to_table
from driftwise.reading.table import from_pandas, is_mere_count
from driftwise.text import inert

_NO_DATA = re.compile(r"\.|~\$|readme|license", re.I)
_BATCH = 2**25  # bytes of a folder's files that are parsed as one
# What Binance and Investing.com add to an asset's name when they name its file.
_DECORATION = re.compile(r"-\d+(s|m|h|d|w|mo)-\d{4}(-\d\d){1,2}$| (Stock Price History|Historical Data)$")


def read_grid(source: Any, options: ReadOptions) -> tuple[Grid, str]:
    """The grid, and a name for it."""
    if not isinstance(source, str | PathLike):
        grid, name = _read_object(source, "The table", options), "market"
    elif isinstance(source, str) and (name := source.lower().replace("_", "-")) in BUNDLED:
        grid = _read_bundled(name, options)
    elif source and len((path := Path(source).expanduser()).name) < 256 and path.exists():
        read = _read_matlab if path.suffix.lower() == ".mat" else _read_file
        grid = _read_folder(path, options) if path.is_dir() else read(path, options)
        name = inert(path.resolve().name if path.name in ("", "..") else path.name)
    else:
        folder = Path(source).expanduser().parent
        nearby = get_close_matches(str(source), [*BUNDLED, *map(str, folder.glob("*"))], n=1, cutoff=0.7)
        hints = [*(f"Did you mean {each!r}?" for each in nearby), f"The datasets are {', '.join(BUNDLED)}."]
        raise DataError(f"There is no dataset, file or folder {str(source)[:200]!r}. {' '.join(hints)}")
    return grid if grid.owners is None else join([grid], grid.source).select(options.assets), name


def _read_bundled(name: str, options: ReadOptions) -> Grid:
    kind, path = BUNDLED[name], Path(__file__).with_name("bundled") / name
    if options.kind not in (None, kind):
        raise InputError(f"{name} holds {kind}, so it cannot be read as {options.kind}.")
    if kind == "relatives":
        grid = _read_object(np.load(f"{path}.npz")["relatives"], name, ReadOptions(assets=options.assets))
    else:
        grid = _read_file(path.with_suffix(".parquet"), replace(options, kind=kind))
    return replace(grid, kind=kind)


def _read_file(path: Path, options: ReadOptions) -> Grid:
    return to_grid(files.read_table(path, _named_columns(options), options), _asset_of(path), options)


def _named_columns(options: ReadOptions) -> list[str]:
    return list(filter(None, (options.date_column, options.asset_column, options.price_column)))


def _asset_of(path: Path) -> str:
    while path.suffix.lower() in files.SUFFIXES:
        path = Path(path.stem)
    return _DECORATION.sub("", inert(path.name))


def _read_folder(folder: Path, options: ReadOptions) -> Grid:
    """Text files that start with the same line are parsed as one, so that their header is found once."""
    names = (path for path in folder.iterdir() if not _NO_DATA.match(path.name))
    paths = sorted(path for path in names if path.suffix.lower() in files.SUFFIXES and path.is_file())
    if not paths:
        raise DataError(f"{folder} holds no file that ends in {', '.join(files.SUFFIXES)}.")
    grids: list[Grid] = []
    batches: dict[bytes, dict[Path, bytes]] = {}
    size, whole = 0, replace(options, assets=None)
    with progress.task(f"Reading {folder}", len(paths)) as advance:
        for path in paths:
            with files.reading(path):
                data = b"" if path.suffix.lower() in files.BINARY else files.read_bytes(path)
            header = data[: data.find(b"\n") + 1]
            batches.setdefault(header, {})[path] = data[len(header) :].rstrip(b"\r\n")
            if (size := size + (len(data) or path.stat().st_size)) > _BATCH or path == paths[-1]:
                grids += [grid for each in batches.items() for grid in _read_batch(*each, whole)]
                check_limits(str(folder), cells=sum(grid.values.size for grid in grids))
                advance(sum(map(len, batches.values())))
                batches, size = {}, 0
    joined = join(grids, str(folder)).select(options.assets)
    return replace(joined, layout=f"{len(paths):,} {'files' if paths[1:] else 'file'} ({joined.layout})")


def _read_batch(header: bytes, bodies: dict[Path, bytes], options: ReadOptions) -> list[Grid]:
    """In any doubt, the files are read one by one."""
    paths, lengths = list(bodies), [files.count_lines(body) + 1 for body in bodies.values()]
    leader, starts = _read_file(paths[0], options), np.cumsum([0, *lengths])

    def locate(row: int, column: int) -> str:
        at = np.searchsorted(starts, row, "right") - 1
        return _read_file(paths[at], options).locate(row - starts[at], column)

    joint = replace(options, asset_column="\0") if leader.owners is None else options
    with suppress(DataError), files.reading(paths[0]):
        if paths[1:] and header and b"\0" not in header and leader.layout.startswith((ONE_ASSET, LONG)):
            sheet = files.split_text(header + b"\n".join(bodies.values()), leader.source, options)
            table = to_table(sheet, _named_columns(options))
            if leader.owners is None:  # each file's name stands in for a column of tickers
                tickers = pa.array(map(_asset_of, paths)).dictionary_encode()
                owners = tickers.take(np.arange(len(paths)).repeat(lengths))
                table = replace(table, names=[*table.names, "\0"], columns=[*table.columns, owners])
            if table.rows.equals(pd.RangeIndex(starts[-1]) + 2):
                grid = to_grid(table, "", joint)
                if np.logical_or.reduceat(~np.isnan(grid.values), starts[:-1]).all():  # none is empty
                    return [replace(grid, layout=leader.layout, locate=locate)]
    return [leader, *(_read_file(path, options) for path in paths[1:])]


def _read_matlab(path: Path, options: ReadOptions) -> Grid:
    """The OLPS toolbox keeps a matrix of relatives in the variable `data`."""
    from scipy.io import matlab

    with files.reading(path, matlab.MatReadError, IndexError, TypeError):
        shapes = {name: shape for name, shape, form in matlab.whosmat(path) if form in ("double", "single")}
        name = options.sheet or (next(iter(shapes)) if len(shapes) == 1 else "data")
        if name not in shapes:
            raise DataError(f"{path}: {unknown_choice('variable', name, shapes)} Choose with --sheet.")
        check_limits(str(path), rows=shapes[name][0], columns=int(np.prod(shapes[name][1:])))
        grid = _read_object(matlab.loadmat(path, variable_names=[name])[name], str(path), options)
    if options.kind is None and grid.extremes() and not 0.8 < np.nanmedian(grid.values) < 1.25:
        advice = f"Give {option('kind', 'prices')}, or another kind."
        raise DataError(f"{path} is read as relatives by default, but its numbers are not near 1. {advice}")
    return replace(grid, layout=f"variable {name!r}", kind="relatives")


def _read_object(source: Any, title: str, options: ReadOptions) -> Grid:
    """Numbers under tickers take a short way, because every backtest loads its data."""
    frame = _as_frame(source, title)
    check_limits(title, rows=len(frame), columns=len(frame.columns))
    header, index = tuple(map(str.strip, map(str, frame.columns.tolist()))), frame.index
    counted, dated = is_mere_count(index), isinstance(index, pd.DatetimeIndex) and not index.hasnans

    def locate(row: int, column: int) -> str:
        return f"{title}, row {date_text(index[row])}, column {header[column]!r}"

    plain = (dated or counted) and frame.columns.nlevels == 1 and not _named_columns(options)
    if plain and are_tickers(header) and (values := frame.to_numpy()).dtype.kind in "iuf":
        values, unnamed = np.array(values, float, order="C"), isinstance(frame.columns, pd.RangeIndex)
        if unnamed or len(header) < 3 or not shape_of(values, header, dated):
            check_limits(title, assets=len(header))
            times = Times.of(index) if isinstance(index, pd.DatetimeIndex) else None
            return Grid(values, times, header, title, locate, numbers=index).select(options.assets)
    grid = to_grid(from_pandas(frame, title), header[0] if len(header) == 1 else "asset", options)
    return replace(grid, numbers=index) if counted and grid.numbers is None else grid


def _as_frame(source: Any, title: str) -> pd.DataFrame:
    if type(source).__module__.startswith("polars"):
        source = (source.collect() if hasattr(source, "collect") else source).to_pandas()
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, dict | list | tuple | range) and not hasattr(source, "__array__"):
        advice = "Give a dataset's name, a file, a folder, a pandas or Polars frame, or an array."
        raise InputError(f"Cannot read a market from {type(source).__name__}. {advice}")
    try:
        rows = source if isinstance(source, dict | pd.Series) else np.asanyarray(source)
        return pd.DataFrame(rows, copy=False)
    except ValueError as error:
        advice = "Give rows of dates by columns of assets, of one length, with NaN where there is no price."
        raise DataError(f"{title} cannot be read: {str(error).rstrip('.')}. {advice}") from None
