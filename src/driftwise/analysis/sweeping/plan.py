"""From the arguments of a sweep to its list of runs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

from driftwise.analysis.sweeping.batches import Dataset, Scenario
from driftwise.analysis.sweeping.grid import MOST_RUNS, read_values, too_many
from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import setups_of
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Parameter, parameter, parameters_of
from driftwise.strategies import as_strategy

Grid = dict[str, list[Any]]


class SweepArguments(BacktestOptions):
    strategies: str | Strategy | Iterable[str | Strategy] = parameter(help="Specs or strategy objects.")
    markets: Any = parameter(help="Whatever `load` takes, or a list of such.")
    grid: Mapping[str, Any] | None = parameter(
        None,
        'Values by name, for parameters and for rules such as `lag`: an iterable, or text such as "5,10", "2:30", '
        '"0:1:0.25" (both ends included) or "all". A strategy ignores the names that it does not have.',
    )
    _: KW_ONLY
    seeds: int | str | Iterable[int] | None = parameter(
        None, "How many seeds, or which, for the strategies that take one."
    )
    fees: str | Iterable[float] | None = parameter(None, "The fees to try.")
    folds: int = parameter(5, "How many times the walk-forward test chooses a setting.", low=1, high=100)
    jobs: int | None = parameter(None, "How many local cores to use. The default is all.", low=1, high=1024)
    scheduler: Any = parameter(
        None, "A Dask scheduler's address, a client or a cluster, to run there instead."
    )
    store: bool | str | PathLike[str] = parameter(
        True, "The folder that keeps finished runs, so that no sweep repeats them. True is the user's cache."
    )


class Setting(NamedTuple):
    """A strategy at one point of the grid. Where it refuses that point, `strategy` is None and `error` says why."""

    name: str
    spec: str
    values: dict[str, Any]
    strategy: Strategy | None
    error: str = ""

    def label(self, with_seed: bool = True) -> str:
        """The spec with every swept value in it, even one that is a default."""
        if self.strategy is None:
            return self.spec
        shown = self.strategy.changed().keys() | self.values.keys()
        if not with_seed and "seed" in self.values:
            shown.remove("seed")
        values = ",".join(
            f"{key}={each.write(getattr(self.strategy, key))}"
            for key, each in _declared(self.strategy).items()
            if key in shown
        )
        return f"{self.name}:{values}" if values else self.name


@dataclass(frozen=True)
class SweepPlan:
    """Every setting is run in every scenario. Run `scenario * len(settings) + setting` is that row of the table."""

    datasets: dict[str, Dataset]
    scenarios: list[Scenario]
    settings: list[Setting]
    swept_parameters: list[str]
    swept_rules: list[str]
    folds: int

    def run(self, row: int) -> Result:
        """The backtest of a row that finished."""
        scenario, setting = divmod(row, len(self.settings))
        (dataset, rules), strategy = self.scenarios[scenario], self.settings[setting].strategy
        assert strategy is not None
        return self.datasets[dataset].backtest(strategy, rules)


def plan_sweep(options: SweepArguments) -> SweepPlan:
    strategies, grid, seeds, fees = options.strategies, options.grid, options.seeds, options.fees
    grid, given = (
        {} if grid is None else grid,
        [strategies] if isinstance(strategies, str | Strategy) else strategies,
    )
    templates = [as_strategy(each) for each in given]
    if not templates:
        raise InputError("Name at least one strategy to sweep.")
    if not isinstance(grid, Mapping):
        raise InputError(f"grid maps each name to its values, as {{'window': range(2, 31)}}; got {grid!r}.")
    parameters = dict.fromkeys(key for each in templates for key in _declared(each))
    if unknown := grid.keys() - parameters.keys() - parameters_of(Rules).keys():
        raise unknown_choice("name in the grid", min(unknown), [*parameters, *parameters_of(Rules)])
    for key, values in {"seed": seeds, "fee": fees}.items():
        if key in grid and values is not None:
            raise InputError(f"{key} is in the grid, and {key}s is given too. Keep one of them.")

    by_strategy = {key: values for key, values in grid.items() if key in parameters}
    by_rule = {key: values for key, values in grid.items() if key not in parameters}
    if seeds is not None:
        by_strategy["seed"] = _seed_values(seeds)
    if fees is not None:
        by_rule["fee"] = fees
    grids = [_read_grid(by_strategy, _declared(each)) for each in templates]
    rule_grid, setups = _read_grid(by_rule, parameters_of(Rules)), setups_of(options.markets, options)
    if sum(map(_size, grids)) * _size(rule_grid) * len(setups) > MOST_RUNS:
        raise too_many("This grid")

    datasets = {name: Dataset(setup) for name, setup in setups.items()}
    scenarios = [
        Scenario(name, replace(setup.rules, **values))
        for name, setup in setups.items()
        for values in _points(rule_grid)
    ]
    # Two templates that differ only in what is swept would make the same runs twice.
    settings = {
        (type(template), setting.spec): setting
        for template, own in zip(templates, grids, strict=True)
        for setting in _settings(template, own)
    }
    if all(setting.error for setting in settings.values()):
        raise InputError(next(iter(settings.values())).error)
    swept = [key for key in by_strategy if key in parameters]
    return SweepPlan(datasets, scenarios, list(settings.values()), swept, list(rule_grid), options.folds)


def _seed_values(seeds: Any) -> Any:
    """One whole number is a count."""
    if isinstance(seeds, Integral) or (isinstance(seeds, str) and seeds.isdecimal()):
        return range(Parameter(1, low=1, kind=int).checked(seeds, "seeds"))
    return read_values("seeds", seeds, Parameter(0, kind=int))


def _declared(strategy: Strategy) -> Mapping[str, Parameter]:
    owner: type = type(strategy)
    return parameters_of(owner)


def _read_grid(grid: Mapping[str, Any], declared: Mapping[str, Parameter]) -> Grid:
    return {key: read_values(key, values, declared[key]) for key, values in grid.items() if key in declared}


def _size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def _points(grid: Grid) -> Iterable[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _settings(template: Strategy, grid: Grid) -> Iterator[Setting]:
    declared = _declared(template)
    for values in _points(grid):
        shown = {
            key: value if isinstance(value, int | float | str) else declared[key].write(value)
            for key, value in values.items()
        }
        try:
            strategy = replace(template, **values)
        except InputError as error:
            spec = f"{template.name}:" + ",".join(f"{key}={value}" for key, value in shown.items())
            yield Setting(template.name, spec, shown, None, str(error))
        else:
            yield Setting(template.name, strategy.spec, shown, strategy)
