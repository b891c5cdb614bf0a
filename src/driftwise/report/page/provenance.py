"""The sections that every report ends with: the data check, and what is needed to rerun it."""

import inspect
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import pandas as pd

from driftwise.analysis.sweeping.store import is_built_in
from driftwise.backtesting.setup import Setup
from driftwise.engine.strategy import Strategy
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.reading.loading import LoadedMarket
from driftwise.report.page.blocks import Block, Code, Section, TextTable
from driftwise.strategies.bah import BAH
from driftwise.strategies.parts.seed import is_random, is_unseeded

_GAP = re.compile(r"[(= ]\.\.\.[,)}]")
_PACKAGES = ("driftwise", "numpy", "numba", "pandas", "scipy", "plotly")


def data_check(market: Market) -> list[Block]:
    if not market.findings:
        return [f"{market.description} The check found no suspected split, jump, spike or stale price."]
    findings = pd.DataFrame([(each.kind, each.message) for each in market.findings], columns=["kind", "text"])
    columns = {"kind": ("kind", str), "text": ("finding", str)}
    note = "Worst first. The data was used as it is."
    title, folded = f"Suspect prices: {len(findings):,}", len(findings) > 10
    return [market.description, TextTable.of(title, findings, columns, words=2, note=note, folded=folded)]


def rerun_section(
    command: str | None, python: str, settings: Mapping[str, Any], markets: Iterable[Market]
) -> Section:
    versions = [f"{name} {version(name)}" for name in _PACKAGES] + [f"Python {platform.python_version()}"]
    hashes = [[each.name, each.digest] for each in markets]
    rows = [[key, "none" if value in (None, {}) else str(value)] for key, value in settings.items()]
    blocks: list[Block] = [Code("Command", command)] if command else []
    blocks += [
        Code("Python", python),
        TextTable("Settings", ["name", "value"], rows, 2, "Defaults included.", folded=True),
        TextTable(
            "Data", ["dataset", "SHA-256"], hashes, 2, "Of the names, dates and price moves that were used."
        ),
        f"Made with {', '.join(versions)}, on {platform.system()} {platform.machine()}.",
    ]
    return Section("Rerun it", blocks)


def call(function: str, *arguments: str, **options: Any) -> str:
    """Python source. `arguments` are source already, and `options` are values, with ... for the user's tables."""
    parts = [*arguments, *(f"{key}={_source(value)}" for key, value in options.items())]
    inline = f"dw.{function}({', '.join(parts)})"
    return inline if len(inline) < 100 else f"dw.{function}(\n" + "".join(f"    {p},\n" for p in parts) + ")"


def _source(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(each)}" for key, each in value.items()) + "}"
    return "..." if value is ... else repr(value)


def script(markets: Mapping[str, Market], *statements: str) -> str:
    """Source that loads each market into the variable that is its key, and then runs `statements`."""
    lines = [*(f"{variable} = {_loading(market)}" for variable, market in markets.items()), *statements]
    hint = ["# Put your own table in place of each ..."] if any(map(_GAP.search, lines)) else []
    return "\n".join(["import driftwise as dw", "", *hint, *lines])


def _loading(market: Market) -> str:
    if not isinstance(market, LoadedMarket):
        return call("load", "...", kind=market.kind)
    options = {key: value for key, value in market.origin.options.items() if key != "assets"}
    if "assets" in market.origin.options or market.assets != market.origin.assets:
        options["assets"] = list(market.assets)
    source = call("load", _source(market.origin.source), **options)
    skipped = market.origin.closes.searchsorted(market.closes[0])
    return f"{source}.rows({skipped})" if skipped and market.assets == market.origin.assets else source


def variables(count: int) -> list[str]:
    return ["market"] if count == 1 else [f"market_{number + 1}" for number in range(count)]


def strategy_source(strategy: Strategy) -> str:
    """A spec where one can say all of it, and otherwise the object."""
    owner = type(strategy)
    if owner.__module__.startswith("own_"):  # run from a file that a spec named
        return repr(f"{inspect.getfile(owner)}:{owner.__name__}{strategy.spec.removeprefix(strategy.name)}")
    if not is_built_in(strategy):
        values = {key: value if is_built_in(value) else ... for key, value in strategy.changed().items()}
        package = "dw." if owner.__module__.startswith("driftwise.") else ""
        arguments = (f"{key}={_value_source(value)}" for key, value in values.items())
        return f"{package}{owner.__name__}({', '.join(arguments)})"
    spec = strategy.spec
    if is_random(strategy) and not is_unseeded(strategy) and "seed" not in strategy.changed():
        spec += f"{',' if ':' in spec else ':'}seed={vars(strategy)['seed']}"
    return repr(spec)


def _value_source(value: Any) -> str:
    return strategy_source(value) if isinstance(value, Strategy) else _source(value)


def trading_options(setup: Setup) -> dict[str, Any]:
    """The options of `backtest` that are not at their defaults."""
    options, market, benchmark = setup.rules.changed(), setup.market, setup.benchmark
    if setup.warmup:
        options["start"] = date_text(market.periods[setup.warmup])
    if not isinstance(market, LoadedMarket) or market.closes[-1] != market.origin.closes[-1]:
        options["end"] = date_text(market.periods[-1])
    if isinstance(benchmark, Market):
        options["benchmark"] = benchmark.origin.source if isinstance(benchmark, LoadedMarket) else ...
    elif benchmark != BAH():
        options["benchmark"] = benchmark.spec if is_built_in(benchmark) else ...
    return options


def all_settings(setup: Setup) -> dict[str, Any]:
    first, last = map(date_text, setup.market.periods[[setup.warmup, -1]])
    return asdict(setup.rules) | {"start": first, "end": last, "benchmark": setup.benchmark_label}
