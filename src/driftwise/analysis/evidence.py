"""`evidence`: is a lead over buy-and-hold luck, and what would remove it?"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from driftwise.analysis import wording
from driftwise.analysis.bootstrap import FEWEST_PERIODS, Bootstrap, block_length
from driftwise.analysis.overfitting import deflated_sharpe, overfitting_probability
from driftwise.analysis.sensitivity import Sensitivity, is_random
from driftwise.arrays import Floats
from driftwise.backtesting.break_even import NO_LEAD
from driftwise.backtesting.metrics import ROUNDING
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.errors import InputError
from driftwise.markets.calendar import date_text
from driftwise.parameters import Options, parameter, takes
from driftwise.plottable import Plottable

COLUMNS = (
    *(f"{figure}{end}" for figure in ("lead", "annual_growth", "sharpe") for end in ("", "_low", "_high")),
    *("p_value", "adjusted_p", "deflated_sharpe", "break_even_fee"),
)


class _EvidenceArguments(Options):
    subject: Result | Comparison = parameter(
        help="What `backtest` or `compare` returned. Hindsight benchmarks are left out."
    )
    _: KW_ONLY
    significance: float = parameter(
        0.05,
        "The chance of calling a lead real when it is luck. Intervals leave out this much on each side.",
        above=0,
        below=0.5,
    )
    resamples: int = parameter(2000, "The size of the bootstrap.", low=100, high=100_000)
    seed: int = parameter(0, "Seeds the bootstrap.", low=0)


@takes(_EvidenceArguments)
def evidence(options: _EvidenceArguments) -> "Evidence":
    """Weigh a backtest, or every strategy of a comparison at once, against the benchmark."""
    subject = options.subject
    if not isinstance(subject, Result | Comparison):
        raise InputError(
            f"evidence takes what backtest or compare returned; got a {type(subject).__name__}. "
            "A sweep has its own, as .verdict and .winners."
        )
    given = [subject] if isinstance(subject, Result) else list(subject.results.values())
    benchmark = given[0].benchmark
    tested = {
        result.strategy.label: result
        for result in given
        if not result.strategy.hindsight and result.strategy != result.setup.benchmark
    }
    return Evidence(tested, benchmark, options.significance, options.resamples, options.seed)


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Sensitivity, Plottable):
    """What speaks for and against some leads over buy-and-hold. Its attributes need no further backtest."""

    significance: float
    resamples: int
    seed: int

    drawn_by = "driftwise.report.evidence:draw_evidence"

    def __repr__(self) -> str:
        return self.verdict

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        """A row for each strategy. `lead` is the annual growth of its wealth over that of buy-and-hold."""
        index = pd.Index(list(self.results), name="strategy")
        if not self.results:
            return pd.DataFrame(index=index, columns=list(COLUMNS), dtype=float)
        periods, year = len(self._log_growth), self.benchmark.periods_per_year
        leads = self._log_growth - self.benchmark.record.log_growth[:, None]
        summaries = pd.DataFrame([result.figures for result in self.results.values()])
        columns = {name: summaries[name].to_numpy() for name in ("annual_growth", "sharpe", "break_even_fee")}
        columns["lead"] = np.expm1(leads.mean(axis=0) * year)
        if periods >= FEWEST_PERIODS:
            bootstrap = Bootstrap(periods, block_length(periods, periods), self.resamples, self.seed)
            for name, values in {"lead": leads, "annual_growth": self._log_growth}.items():
                bounds = bootstrap.resample(values).interval(self.significance)
                columns[f"{name}_low"], columns[f"{name}_high"] = np.expm1(bounds * year)
            columns["sharpe_low"], columns["sharpe_high"] = self._sharpe_interval(bootstrap) * math.sqrt(year)
            columns["p_value"], columns["adjusted_p"] = bootstrap.p_values(leads)
            columns["deflated_sharpe"] = deflated_sharpe(leads)
        return pd.DataFrame(columns, index).reindex(columns=list(COLUMNS))

    @property
    def best(self) -> str | None:
        """The label of the strategy with the most wealth."""
        return max(self.results, key=lambda label: self.results[label].log_wealth, default=None)

    @property
    def p_value(self) -> float:
        """Hansen's SPA test of the hypothesis that none of the strategies grows faster than buy-and-hold."""
        return float(self.table["adjusted_p"].min())

    @property
    def significant(self) -> bool:
        """Whether some strategy's lead is too large for luck, allowing for all that were compared."""
        return self.p_value <= self.significance

    @cached_property
    def overfitting(self) -> float:
        """The probability that the best strategy on half of the data is below the median on the rest."""
        return overfitting_probability(self._log_growth) if self.results else math.nan

    @cached_property
    def verdict(self) -> str:
        """The findings in a few plain sentences."""
        against = self.benchmark.setup.benchmark_name
        if self.best is None:
            return f"Nothing to test: {against} is the yardstick, and hindsight cannot be traded."
        result, row, tried = self.results[self.best], self.table.loc[self.best].to_dict(), len(self.results)
        lead = result.log_wealth - self.benchmark.log_wealth
        ours, theirs = wording.wealth_pair(result.wealth, self.benchmark.wealth)
        subject = f"{self.best}, the best of {tried}," if tried > 1 else self.best
        place = "ahead of" if lead > NO_LEAD else "behind" if lead < -NO_LEAD else "level with"
        return wording.paragraph(
            f"{subject} ended at {ours}, {place} {against} at {theirs}.",
            wording.on_luck(row["adjusted_p"], self.significance, tried, "strategies")
            * (NO_LEAD < lead < math.inf),
            wording.on_fee(row["break_even_fee"], lead > NO_LEAD, against) * math.isfinite(lead),
            "" if result.ruin is None else f"It was ruined at {date_text(result.ruin)}.",
            wording.on_capacity(result.figures["capacity"]) if lead > NO_LEAD else "",
            self._on_others(),
            f"{result.strategy.name} is random, and this is one seed." * is_random(result),
        )

    def summary(self) -> dict[str, Any]:
        """The verdict and its figures, as plain values."""
        names = ("verdict", "best", "significant", "p_value", "overfitting")
        return {name: getattr(self, name) for name in names} | {"strategies": self.table.to_dict("index")}

    def _on_others(self) -> str:
        p_values = self.table["adjusted_p"]
        others = [
            str(label) for label, p in p_values.items() if p <= self.significance and label != self.best
        ]
        if not others:
            return ""
        named = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        return f"Other leads that are unlikely to be luck: {named}."

    @cached_property
    def _log_growth(self) -> Floats:
        return np.column_stack([result.record.log_growth for result in self.results.values()])

    def _sharpe_interval(self, bootstrap: Bootstrap) -> Floats:
        returns = np.column_stack([result.excess_returns for result in self.results.values()])
        means = bootstrap.resample(returns).means
        centre = returns.mean(axis=0)
        variances = bootstrap.resample(np.square(returns - centre)).means - np.square(means - centre)
        ratios = means / np.sqrt(np.where(variances > ROUNDING**2, variances, np.nan))
        return np.asarray(np.quantile(ratios, [self.significance, 1 - self.significance], axis=0))
