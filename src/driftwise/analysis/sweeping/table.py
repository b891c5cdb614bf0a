"""What a sweep returns."""

from collections import defaultdict
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise.analysis.sweeping.plan import Setting, SweepPlan
from driftwise.analysis.sweeping.selection import FOLD_COLUMNS, WINNER_COLUMNS, SettingChoice
from driftwise.arrays import Floats
from driftwise.backtesting.metrics import METRICS
from driftwise.markets.market import Market
from driftwise.plottable import Plottable

CHOSEN_RULES = ("rebalance", "band")  # tuned like parameters; the benchmark does not depend on them
_TAKEN = {"dataset", "strategy", "spec", "fee", "hindsight", "error", *METRICS}


class Sweep(Plottable, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with one run in each row. Its figures are in sample: see `winners` and `verdict`.

    Attributes
    ----------
    parameters, conditions
        The columns that were swept as choices, and those that are circumstances, such as the fee.
    resumed
        How many runs were read from the store.
    plan
        The datasets, rules and strategies that the rows stand for.
    """

    _metadata = ["parameters", "conditions", "resumed", "plan", "_figures", "_errors", "_jobs"]  # noqa: RUF012
    parameters: list[str]
    conditions: list[str]
    resumed: int
    plan: SweepPlan
    _figures: Floats
    _errors: list[str]
    _jobs: int
    drawn_by = "driftwise.report.sweeps:draw_sweep"

    @classmethod
    def of(cls, plan: SweepPlan, figures: Floats, errors: list[str], resumed: int, jobs: int) -> Self:
        settings, scenarios = plan.settings, plan.scenarios
        names = {key: f"{key}_parameter" if key in _TAKEN else key for key in plan.swept_parameters}
        rules = list(dict.fromkeys([*plan.swept_rules, "fee"]))
        columns: dict[str, Any] = {
            "dataset": [scenario.dataset for scenario in scenarios for _ in settings],
            "strategy": [setting.name for setting in settings] * len(scenarios),
            "spec": [setting.spec for setting in settings] * len(scenarios),
        }
        for key, name in names.items():
            values = [setting.values.get(key) for setting in settings] * len(scenarios)
            columns[name] = pd.array(values) if None in values else values
        for key in rules:
            values = [_shown(getattr(scenario.rules, key)) for scenario in scenarios]
            columns[key] = [value for value in values for _ in settings]
        columns |= dict(zip(METRICS, figures.T, strict=False))
        columns["hindsight"] = [bool(each.strategy and each.strategy.hindsight) for each in settings] * len(
            scenarios
        )
        table = cls(columns | {"error": errors})
        table.parameters = [name for name in names.values() if name != "seed"]
        table.parameters += [key for key in rules if key in CHOSEN_RULES]
        table.conditions = ["dataset", *(key for key in rules if key not in CHOSEN_RULES)]
        table.resumed, table.plan = resumed, plan
        table._figures, table._errors, table._jobs = figures, errors, jobs
        return table

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self)

    @property
    def markets(self) -> dict[str, Market]:
        return {name: dataset.market for name, dataset in self.plan.datasets.items()}

    @property
    def winners(self) -> pd.DataFrame:
        """For each combination of conditions: the best setting, the wealth out of sample, and the tests."""
        rows = [choice.conditions | choice.winner for choice in self.choices]
        return pd.DataFrame(rows, columns=[*self.conditions, *WINNER_COLUMNS])

    @property
    def walk_forward(self) -> pd.DataFrame:
        """For each fold: the setting chosen from earlier data, and what it then made of 1."""
        rows = [(*each.conditions.values(), *fold) for each in self.choices for fold in each.walk_forward()]
        return pd.DataFrame(rows, columns=[*self.conditions, *FOLD_COLUMNS])

    @property
    def verdict(self) -> str:
        """A paragraph in plain words for each row of `winners`."""
        paragraphs = [choice.verdict for choice in self.choices]
        return "\n\n".join(paragraphs) or "No strategy that could be traded finished a run."

    @cached_property
    def choices(self) -> list[SettingChoice]:
        """What lies behind each row of `winners`."""
        plan, labels = self.plan, [_entry_label(setting) for setting in self.plan.settings]
        chosen = [key for key in plan.swept_rules if key in CHOSEN_RULES]
        entries: dict[tuple[Any, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        scenario_of = {}
        for number, scenario in enumerate(plan.scenarios):
            values = (
                scenario.dataset,
                *(_shown(getattr(scenario.rules, key)) for key in self.conditions[1:]),
            )
            suffix = "".join(f" ({key} {getattr(scenario.rules, key)})" for key in chosen)
            for row, label in enumerate(labels, start=number * len(labels)):
                if label and not self._errors[row]:
                    entries[values][label + suffix].append(row)
                    scenario_of[values] = scenario
        choices = []
        for values, rows_of in entries.items():
            conditions = dict(zip(self.conditions, values, strict=True))
            means = _means(self._figures, list(rows_of.values()))
            dataset = plan.datasets[conditions["dataset"]]
            log_growth = means[:, len(METRICS) :][:, : len(dataset.bounds) - 1].T
            best = list(rows_of.values())[int(log_growth.sum(axis=0).argmax())]
            by_wealth = np.argsort(self._figures[best, METRICS.index("wealth")], kind="stable")
            choices.append(
                SettingChoice(
                    conditions=conditions,
                    labels=list(rows_of),
                    log_growth=log_growth,
                    break_even_fees=means[:, METRICS.index("break_even_fee")],
                    dataset=dataset,
                    rules=scenario_of[values].rules,
                    rerun_winner=partial(plan.run, best[by_wealth[len(best) // 2]]),
                    folds=plan.folds,
                    averaged=any(len(rows) > 1 for rows in rows_of.values()),
                    threads=self._jobs,
                )
            )
        return choices


def _means(figures: Floats, groups: list[list[int]]) -> Floats:
    """The mean of each group of rows."""
    means = figures[[rows[0] for rows in groups]]
    for number, rows in enumerate(groups):
        if len(rows) > 1:
            means[number] = figures[rows].mean(axis=0)
    return means


def _shown(value: Any) -> Any:
    return ",".join(f"{name}={each}" for name, each in value.items()) if isinstance(value, dict) else value


def _entry_label(setting: Setting) -> str:
    """Empty for what cannot win: a refused setting, or one chosen with hindsight."""
    return "" if setting.strategy is None or setting.strategy.hindsight else setting.label(with_seed=False)
