"""The Python call and the settings that repeat a backtest, a comparison or a sweep."""

from collections.abc import Sequence

from driftwise.analysis.sweeping.table import Sweep
from driftwise.backtesting.result import Result
from driftwise.parameters import parameters_of
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Section


def backtests_section(markets: Sequence[Sequence[Result]], command: str | None) -> Section:
    """`markets` holds the runs on each market."""
    calls: list[str] = []
    settings: dict[str, object] = {}
    loaded = dict(zip(provenance.variables(len(markets)), (runs[0].market for runs in markets), strict=True))
    for variable, runs in zip(loaded, markets, strict=True):
        run = (runs[0].rules, runs[0].market, runs[0].warmup)
        sources = [provenance.strategy_source(each.strategy) for each in runs]
        function, chosen = (
            ("backtest", sources[0]) if len(sources) == 1 else ("compare", f"[{', '.join(sources)}]")
        )
        source = provenance.call(function, chosen, variable, **provenance.trading_options(*run))
        calls.append(f"{variable.replace('market', 'result')} = {source}")
        prefix = f"{runs[0].market.name}: " * (len(markets) > 1)
        settings |= {prefix + key: value for key, value in provenance.all_settings(*run).items()}
    for name, result in {run.strategy.label: run for runs in markets for run in runs}.items():
        owner: type = type(result.strategy)
        declared = parameters_of(owner).items()
        values = ", ".join(f"{key}={each.write(getattr(result.strategy, key))}" for key, each in declared)
        settings[name] = values or "no parameters"
    return provenance.rerun_section(command, provenance.script(loaded, *calls), settings, loaded.values())


def sweep_section(sweep: Sweep, command: str | None) -> Section:
    plan = sweep.plan
    valid = [each for each in plan.settings if each.strategy]
    # The grid overrides what it names, so any one point of it serves to name each strategy.
    point = {each.name: each.values for each in reversed(valid)}
    sources = [
        provenance.strategy_source(each.strategy)
        for each in valid
        if each.strategy and each.values == point[each.name]
    ]
    swept = {
        key: [each.values[key] for each in plan.settings if key in each.values]
        for key in plan.swept_parameters
    }
    swept |= {key: [getattr(each.rules, key) for each in plan.scenarios] for key in plan.swept_rules}
    grid = {key: list({repr(value): value for value in values}.values()) for key, values in swept.items()}

    runs = [(plan.scenarios[0].rules, each.market, each.warmup) for each in plan.datasets.values()]
    by_dataset = [provenance.trading_options(*run) for run in runs]
    options = {key: value for key, value in by_dataset[0].items() if key not in grid}
    # One start and one end served all the datasets: the earliest and the latest that were traded do the same.
    for key, pick in {"start": min, "end": max}.items():
        if any(key in each for each in by_dataset):
            bounds = (market.periods[warmup if key == "start" else -1] for _, market, warmup in runs)
            options[key] = str(pick(bounds, key=lambda bound: (len(str(bound)), str(bound))))
    loaded = dict(zip(provenance.variables(len(runs)), sweep.markets.values(), strict=True))
    lists = (f"[{', '.join(each)}]" for each in (sources, loaded))
    source = provenance.call("sweep", *lists, grid=grid, folds=plan.folds, **options)
    settings = provenance.all_settings(*runs[0]) | options | {"folds": plan.folds}
    settings |= {key: ", ".join(map(str, values)) for key, values in grid.items()}
    return provenance.rerun_section(
        command, provenance.script(loaded, f"result = {source}"), settings, loaded.values()
    )
