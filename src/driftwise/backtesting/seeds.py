"""A random strategy's runs over several seeds, so that one lucky draw does not speak for it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.backtesting.result import Result
from driftwise.engine.strategy import Strategy

SEEDS = range(9)


@dataclass(frozen=True, eq=False)
class SeedSpread:
    strategy: Strategy  # as it was given, with no seed
    wealth: "pd.Series[float]"  # by seed
    middle: Result  # the run with the median wealth

    @classmethod
    def around(cls, result: Result) -> Self:
        log_wealth = []
        with progress.task(f"Trying seeds of {result.strategy.name}", len(SEEDS)) as advance:
            for seed in SEEDS:
                log_wealth.append(with_seed(result, seed).log_wealth)
                advance(1)
        middle = SEEDS[np.argsort(log_wealth, kind="stable")[len(SEEDS) // 2]]
        with np.errstate(over="ignore"):
            wealth = pd.Series(np.exp(log_wealth), pd.Index(SEEDS, name="seed"), name="wealth")
        return cls(result.strategy, wealth, with_seed(result, middle))

    @property
    def middle_seed(self) -> int:
        return int(vars(self.middle.strategy)["seed"])


def with_seed(result: Result, seed: int) -> Result:
    change: dict[str, Any] = {"seed": seed}
    same = vars(result.strategy)["seed"] == seed
    return result if same else result.rerun(replace(result.strategy, **change))
