"""The Python call and the settings that repeat a backtest, a comparison or a sweep."""

from collections.abc import Sequence
from dataclasses import replace

from driftwise.analysis.lineup import Lineup
from driftwise.analysis.sweeping.table import Sweep
from driftwise.parameters import parameters_of
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Section


def backtests_section(lineups: Sequence[Lineup], command: str | None) -> Section:
    calls: list[str] = []
    settings: dict[str, object] = {}
    parameters: dict[str, object] = {}
    loaded = dict(
        zip(provenance.variables(len(lineups)), (each.setup.market for each in lineups), strict=True)
    )
    for variable, lineup in zip(loaded, lineups, strict=True):
        given = [lineup.seeds.get(label, result).strategy for label, result in lineup.results.items()]
        sources = ", ".join(map(provenance.strategy_source, given))
        function, chosen = (
            ("compare", f"[{sources}]") if lineup.seeds or len(given) > 1 else ("backtest", sources)
        )
        source = provenance.call(function, chosen, variable, **provenance.trading_options(lineup.setup))
        calls.append(f"{variable.replace('market', 'result')} = {source}")
        prefix = f"{lineup.setup.market.name}: " if len(lineups) > 1 else ""
        settings |= {prefix + key: value for key, value in provenance.all_settings(lineup.setup).items()}
        for label, strategy in zip(lineup.results, given, strict=True):
            owner: type = type(strategy)
            values = (
                f"{key}={each.write(getattr(strategy, key))}" for key, each in parameters_of(owner).items()
            )
            parameters[label] = ", ".join(values) or "no parameters"
    script = provenance.script(loaded, *calls)
    return provenance.rerun_section(command, script, settings | parameters, loaded.values())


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

    setups = [replace(each.setup, rules=plan.scenarios[0].rules) for each in plan.datasets.values()]
    by_dataset = list(map(provenance.trading_options, setups))
    options = {key: value for key, value in by_dataset[0].items() if key not in grid}
    # One start and one end served all the datasets: the earliest and the latest that were traded do the same.
    for key, pick in {"start": min, "end": max}.items():
        if any(key in each for each in by_dataset):
            bounds = (each.market.periods[each.warmup if key == "start" else -1] for each in setups)
            options[key] = str(pick(bounds, key=lambda bound: (len(str(bound)), str(bound))))
    loaded = dict(zip(provenance.variables(len(setups)), sweep.markets.values(), strict=True))
    lists = (f"[{', '.join(each)}]" for each in (sources, loaded))
    source = provenance.call("sweep", *lists, grid=grid, folds=plan.folds, **options)
    settings = provenance.all_settings(setups[0]) | {"folds": plan.folds}
    settings |= {key: options[key] for key in ("start", "end") if key in options}
    settings |= {key: ", ".join(map(str, values)) for key, values in grid.items()}
    return provenance.rerun_section(
        command, provenance.script(loaded, f"result = {source}"), settings, loaded.values()
    )
