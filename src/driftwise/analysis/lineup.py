"""The runs on one market beside their benchmark, as verdicts, tables and figures show them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.backtesting.seeds import SeedSpread
from driftwise.backtesting.setup import Setup
from driftwise.errors import InputError


@dataclass(frozen=True, eq=False)
class Lineup:
    results: Mapping[str, Result]  # by label, and at least one
    seeds: Mapping[str, SeedSpread] = field(default_factory=dict)

    @classmethod
    def of(cls, subject: Result | Comparison) -> Self:
        if isinstance(subject, Result):
            return cls({subject.strategy.label: subject})
        (name, comparison), *others = subject.by_market.items()
        if others:
            raise InputError(
                f"Each market is judged alone. Choose one, as in comparison.by_market[{name!r}]."
            )
        return cls(comparison.results, comparison.seeds)

    @property
    def first(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def setup(self) -> Setup:
        return self.first.setup

    @cached_property
    def benchmark(self) -> Result:
        """With its ratios measured over the same risk-free rate as the runs'."""
        run, rules = self.first.benchmark, self.setup.rules
        rate = rules.interest if rules.risk_free is None else rules.risk_free
        return (
            replace(run, setup=replace(run.setup, rules=replace(run.rules, risk_free=rate))) if rate else run
        )

    @cached_property
    def benchmark_label(self) -> str:
        """A run of the same strategy obeys the rules, and so may differ from the benchmark."""
        label = self.setup.benchmark_label
        namesake = self.results.get(label, self.benchmark)
        same = np.array_equal(namesake.record.log_growth, self.benchmark.record.log_growth)
        return label if same else f"{label} (benchmark)"

    @cached_property
    def ranked(self) -> dict[str, Result]:
        """The runs and the benchmark: richest first, and hindsight last."""
        runs = {self.benchmark_label: self.benchmark, **self.results}
        return dict(sorted(runs.items(), key=lambda item: (item[1].strategy.hindsight, -item[1].log_wealth)))
