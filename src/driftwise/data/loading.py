"""Turn whatever the user has into a Market."""

from dataclasses import asdict, replace
from difflib import get_close_matches
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from driftwise.data.description import describe
from driftwise.data.grid import positions
from driftwise.data.market import Market
from driftwise.data.memory import read_array, read_object
from driftwise.data.options import ReadOptions
from driftwise.data.validation import to_market
from driftwise.errors import DataError, InputError

BUNDLED = ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n")


def load(source: Any, **options: Any) -> Market:
    """Read and validate a market.

    Parameters
    ----------
    source
        A bundled dataset's name, a file, a folder, a pandas or Polars frame, a Series, a dict of columns, an
        array or list of rows, or a Market.
    **options
        Those of `driftwise.data.options.ReadOptions`: `kind`, `assets`, `date_column`, `asset_column`,
        `price_column`, `date_order`, `decimal` and `sheet`.

    Raises
    ------
    InputError
        If an option is unknown or the data breaks a rule. The message names the cell and the cause.
    """
    if isinstance(source, Market) and not options:
        return source
    reading = ReadOptions.from_keywords(options)
    if isinstance(source, Market):
        return _narrow(source, reading)
    if isinstance(source, str) and (name := source.lower().replace("_", "-")) in BUNDLED:
        return _load_bundled(name, reading)
    if isinstance(source, str | PathLike):
        from driftwise.data.paths import read_path

        path = _existing(source)
        name, grid = path.resolve().name if path.name in ("", "..") else path.name, read_path(path, reading)
    else:
        name, grid = "market", read_object(source, reading)
    return to_market(grid, name, reading.kind)


def _existing(source: "str | PathLike[str]") -> Path:
    path = Path(source).expanduser()
    if source and len(path.name) < 256 and path.exists():
        return path
    nearby = [str(file) for file in path.parent.iterdir()] if path.parent.is_dir() else []
    nearest = get_close_matches(str(path), [*BUNDLED, *nearby], n=1, cutoff=0.7)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise DataError(
        f"There is no dataset, file or folder {str(source)[:200]!r}.{hint} The datasets are {', '.join(BUNDLED)}."
    )


def _load_bundled(name: str, reading: ReadOptions) -> Market:
    if reading.kind not in (None, "relatives"):
        raise InputError(
            f"{name} holds relatives, so it cannot be read as {reading.kind}. Leave the kind out."
        )
    with (files("driftwise.data") / "bundled" / f"{name}.npz").open("rb") as file:
        relatives = np.load(file)["relatives"]
    return to_market(read_array(relatives, name, ReadOptions(assets=reading.assets)), name, "relatives")


def _narrow(market: Market, reading: ReadOptions) -> Market:
    """Of a market that is already read, only the assets can still be chosen."""
    for option, value in asdict(reading).items():
        if value is not None and option != "assets" and (option, value) != ("kind", market.kind):
            raise InputError(
                f"{option}={value!r} cannot apply to a Market, which was already read as {market.kind}. "
                "Give it to the call of load that reads the data."
            )
    if reading.assets is None:
        return market
    columns = positions(market.assets, reading.assets)
    moves, quoted = market.moves.take(columns, axis=1), market.quoted_prices
    if np.isnan(moves[:-1]).all():
        raise DataError(f"{market.name} has no period in which the chosen assets have a price.")
    start = int(np.isnan(moves).all(axis=1).argmin())
    closes = market.closes[start:] if market.closes.dtype.kind == "M" else market.closes[: len(moves) - start]
    return replace(
        market,
        moves=moves[start:],
        closes=closes,
        assets=tuple(market.assets[column] for column in columns),
        description=describe(market.name, market.kind, moves[start:], closes, ""),
        quoted_prices=None if quoted is None else quoted[start:].take(columns, axis=1),
    )
