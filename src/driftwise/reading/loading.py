"""Turn whatever the user has into a Market."""

from dataclasses import replace
from difflib import get_close_matches
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from driftwise.errors import DataError, InputError
from driftwise.markets.market import Market
from driftwise.parameters import parameter, takes
from driftwise.reading.description import describe
from driftwise.reading.grid import positions
from driftwise.reading.memory import read_array, read_object
from driftwise.reading.options import ReadOptions
from driftwise.reading.signals import with_inputs
from driftwise.reading.validation import to_market

BUNDLED = ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n")
_INPUTS = ("signals", "volume", "close_time", "date_order", "decimal")


class _LoadArguments(ReadOptions):
    source: Any = parameter(
        help="A bundled dataset's name, a file, a folder, a pandas or Polars frame, a Series, a dict of columns, "
        "an array or list of rows, or a Market."
    )


@takes(_LoadArguments)
def load(given: _LoadArguments) -> Market:
    """Read and validate a market. An InputError names the option or the cell at fault, and the cause."""
    return read(given.source, ReadOptions.of(given))


def read(source: Any, reading: ReadOptions) -> Market:
    return with_inputs(_read_prices(source, reading), reading)


def _read_prices(source: Any, reading: ReadOptions) -> Market:
    if isinstance(source, Market):
        return _narrow(source, reading)
    if isinstance(source, str) and (name := source.lower().replace("_", "-")) in BUNDLED:
        return _load_bundled(name, reading)
    if isinstance(source, str | PathLike):
        from driftwise.reading.paths import read_path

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
    with (files("driftwise.reading") / "bundled" / f"{name}.npz").open("rb") as file:
        relatives = np.load(file)["relatives"]
    return to_market(read_array(relatives, name, ReadOptions(assets=reading.assets)), name, "relatives")


def _narrow(market: Market, reading: ReadOptions) -> Market:
    """Of a market that is already read, only the assets and the inputs can still be chosen."""
    inputs = reading.signals or reading.volume is not None
    for option, value in reading.changed().items():
        if option not in ("assets", *(_INPUTS if inputs else ())) and (option, value) != (
            "kind",
            market.kind,
        ):
            raise InputError(
                f"{option}={value!r} cannot apply to a Market, which was already read as {market.kind}. "
                "Give it to the call of load that reads the data."
            )
    if reading.assets is None:
        return market
    chosen = market.select([market.assets[column] for column in positions(market.assets, reading.assets)])
    if len(chosen.closes) < 2:
        raise DataError(f"{market.name} has no period in which the chosen assets have a price.")
    return replace(chosen, description=describe(market.name, market.kind, chosen.moves, chosen.closes, ""))
