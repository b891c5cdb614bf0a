"""How a market was read, so that a report can say how to read it again."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike, fspath
from typing import Any, NamedTuple

import pandas as pd

from driftwise.markets.market import Market
from driftwise.reading.options import ReadOptions


class Origin(NamedTuple):
    """What `load` was given, with ... in place of each table, and the labels that it gave."""

    source: Any
    options: dict[str, Any]
    assets: tuple[str, ...]
    closes: pd.Index


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadedMarket(Market):
    origin: Origin


def with_origin(market: Market, source: Any, reading: ReadOptions) -> Market:
    options = _named(ReadOptions.of(reading).changed())
    if isinstance(source, Market) and not options:
        return market
    if isinstance(source, LoadedMarket):
        origin = source.origin._replace(options=source.origin.options | options)
    else:
        origin = Origin(
            _named(source) if isinstance(source, str | PathLike) else ...,
            options,
            market.assets,
            market.closes,
        )
    return LoadedMarket(**{each.name: getattr(market, each.name) for each in fields(Market)}, origin=origin)


def _named(given: Any) -> Any:
    """Paths as text, and ... in place of data."""
    if isinstance(given, Mapping):
        return {key: _named(value) for key, value in given.items()}
    if isinstance(given, PathLike):
        return fspath(given)
    return given if isinstance(given, str | int | float) else ...
