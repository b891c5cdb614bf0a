"""The sections that every report ends with: the data check, and what is needed to rerun it."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import pandas as pd

from driftwise.analysis.sweeping.store import is_built_in
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.reading.loading import load
from driftwise.reading.options import BUNDLED
from driftwise.report.page.blocks import Block, Code, Section, Table

_PACKAGES = ("driftwise", "numpy", "numba", "pandas", "scipy", "plotly")


def data_check(market: Market) -> list[Block]:
    if not market.findings:
        return [f"{market.description} The check found no suspected split, jump, spike or stale price."]
    findings = pd.DataFrame([(each.kind, each.message) for each in market.findings], columns=["kind", "text"])
    columns = {"kind": ("kind", str), "text": ("finding", str)}
    note = "Worst first. The data was used as it is."
    title, folded = f"Suspect prices: {len(findings):,}", len(findings) > 10
    return [market.description, Table.of(title, findings, columns, words=2, note=note, folded=folded)]


def rerun_section(
    command: str | None, python: str, settings: Mapping[str, Any], markets: Iterable[Market]
) -> Section:
    versions = [f"{name} {version(name)}" for name in _PACKAGES] + [f"Python {platform.python_version()}"]
    hashes = [[each.name, each.digest] for each in markets]
    rows = [[key, "none" if value in (None, {}) else str(value)] for key, value in settings.items()]
    blocks: list[Block] = [Code("Command", command)] if command else []
    blocks += [
        Code("Python", python),
        Table("Settings", ["name", "value"], rows, 2, "Defaults included.", folded=True),
        Table(
            "Data", ["dataset", "SHA-256"], hashes, 2, "Of the names, dates and price moves that were used."
        ),
        f"Made with {', '.join(versions)}, on {platform.system()} {platform.machine()}.",
    ]
    return Section("Rerun it", blocks)


def call(function: str, *arguments: str, **options: Any) -> str:
    """Python source. `arguments` are source already, and `options` are values."""
    parts = [*arguments, *(f"{key}={value!r}" for key, value in options.items())]
    inline = f"dw.{function}({', '.join(parts)})"
    return inline if len(inline) < 100 else f"dw.{function}(\n" + "".join(f"    {p},\n" for p in parts) + ")"


def script(markets: Mapping[str, Market], *statements: str) -> str:
    """Source that loads each market into the variable that is its key, and then runs `statements`."""
    loads = [
        f"{variable} = dw.load({market.name!r})"
        if _bundled(market)
        else f"{variable} = dw.load(..., kind={market.kind!r})  # your data: {market.name!r}"
        for variable, market in markets.items()
    ]
    return "\n".join(["import driftwise as dw", "", *loads, *statements])


def variables(count: int) -> list[str]:
    return ["market"] if count == 1 else [f"market_{number + 1}" for number in range(count)]


def strategy_source(strategy: Strategy) -> str:
    return repr(strategy.spec) if is_built_in(strategy) else repr(strategy)


def trading_options(rules: Rules, market: Market, warmup: int) -> dict[str, Any]:
    """The options of `backtest` that are not at their defaults."""
    defaults, bundled = asdict(Rules()), _bundled(market)
    options = {key: value for key, value in asdict(rules).items() if value != defaults[key]}
    if warmup:
        options["start"] = str(market.periods[warmup])
    if bundled is None or len(bundled.periods) > len(market.periods):
        options["end"] = str(market.periods[-1])
    return options


def all_settings(rules: Rules, market: Market, warmup: int) -> dict[str, Any]:
    return asdict(rules) | {"start": date_text(market.periods[warmup]), "end": date_text(market.periods[-1])}


def _bundled(market: Market) -> Market | None:
    """The bundled dataset that `market` is, or is the start of."""
    whole = load(market.name) if market.name in BUNDLED else None
    return whole if whole and whole.rows(0, len(market.closes)).digest == market.digest else None
