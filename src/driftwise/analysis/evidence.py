"""`evidence`: is a lead over the benchmark luck, and what would remove it?"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from driftwise.analysis import wording
from driftwise.analysis.bootstrap import FEWEST_PERIODS, Bootstrap, block_length
from driftwise.analysis.doubts import Doubt, doubts_about, on_falling_behind
from driftwise.analysis.lineup import Lineup
from driftwise.analysis.lower_risk import aims_at_lower_risk, has_volatility_target, on_risk, risk_table
from driftwise.analysis.overfitting import deflated_sharpe, overfitting_probability
from driftwise.analysis.reruns import Reruns
from driftwise.analysis.sensitivity import Sensitivity
from driftwise.arrays import Floats
from driftwise.backtesting.break_even import NO_LEAD
from driftwise.backtesting.metrics import ROUNDING
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.backtesting.seeds import SeedSpread
from driftwise.errors import InputError
from driftwise.markets.calendar import date_text
from driftwise.parameters import Options, parameter, takes
from driftwise.plottable import Plottable
from driftwise.strategies.parts.seed import is_random, is_unseeded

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
    lineup = Lineup.of(subject)
    results = dict(lineup.results)
    if isinstance(subject, Result) and is_unseeded(subject.strategy):
        spread = SeedSpread.around(subject)
        lineup = replace(lineup, seeds={subject.strategy.label: spread})
        results = {subject.strategy.label: spread.middle}
    tested = {label: Reruns(result) for label, result in results.items() if _is_tested(result)}
    return Evidence(lineup, tested, options.significance, options.resamples, options.seed)


def _is_tested(result: Result) -> bool:
    """The benchmark's own strategy is tested only where a volatility target makes it another."""
    is_benchmark = result.strategy == result.setup.benchmark and not has_volatility_target(result)
    return not (result.strategy.hindsight or is_benchmark)


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Sensitivity, Plottable):
    """What speaks for and against some leads. A random strategy with no seed given is judged by its middle run."""

    significance: float
    resamples: int
    seed: int

    drawn_by = "driftwise.report.evidence:draw_evidence"

    def __repr__(self) -> str:
        return self.verdict

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        """A row for each strategy. `lead` is the annual growth of its wealth over the benchmark's."""
        index = pd.Index(list(self.results), name="strategy")
        if not self.results:
            return pd.DataFrame(index=index, columns=list(COLUMNS), dtype=float)
        year = self.benchmark.periods_per_year
        leads = self._log_growth - self.benchmark.record.log_growth[:, None]
        summaries = pd.DataFrame([result.figures for result in self.results.values()])
        columns = {name: summaries[name].to_numpy() for name in ("annual_growth", "sharpe", "break_even_fee")}
        columns["lead"] = np.expm1(leads.mean(axis=0) * year)
        if bootstrap := self._bootstrap:
            for name, values in {"lead": leads, "annual_growth": self._log_growth}.items():
                bounds = bootstrap.resample(values).interval(self.significance)
                columns[f"{name}_low"], columns[f"{name}_high"] = np.expm1(bounds * year)
            columns["sharpe_low"], columns["sharpe_high"] = self._sharpe_interval(bootstrap) * math.sqrt(year)
            columns["p_value"], columns["adjusted_p"] = bootstrap.luck(leads)
            columns["deflated_sharpe"] = deflated_sharpe(leads)
        return pd.DataFrame(columns, index).reindex(columns=list(COLUMNS))

    @cached_property
    def risk_table(self) -> pd.DataFrame:
        """Each strategy's `volatility` and `sharpe`, the benchmark's, and the p-values of its being better."""
        return risk_table(self.results, self.benchmark, self._bootstrap)

    @property
    def best(self) -> str | None:
        """The label of the strategy with the most wealth."""
        return max(self.results, key=lambda label: self.results[label].log_wealth, default=None)

    @property
    def p_value(self) -> float:
        """Hansen's SPA test of the hypothesis that none of the strategies grows faster than the benchmark."""
        return float(self.table["adjusted_p"].min())

    @property
    def significant(self) -> bool:
        """Whether some strategy's lead is too large for luck, allowing for all that were compared."""
        return self.p_value <= self.significance

    @cached_property
    def overfitting(self) -> float:
        """The probability that the best strategy on half of the data is below the median on the rest."""
        return overfitting_probability(self._log_growth) if self.results else math.nan

    @property
    def convincing(self) -> bool:
        """Whether the best strategy's lead is too large for luck, and outlasts a delay and the flagged prices."""
        real = self.best is not None and self.table["adjusted_p"][self.best] <= self.significance
        return bool(real and not any(doubt.serious for doubt in self._doubts))

    @cached_property
    def verdict(self) -> str:
        """The findings in a few plain sentences. A lead costs up to three more backtests."""
        against = self.lineup.setup.benchmark_name
        if self.best is None:
            return f"Nothing to test: {against} is the yardstick, and hindsight cannot be traded."
        result, tried = self.results[self.best], len(self.results)
        lead = result.log_wealth - self.benchmark.log_wealth
        ours, theirs = wording.wealth_pair(result.wealth, self.benchmark.wealth)
        subject = f"{self.best}, the best of {tried}," if tried > 1 else self.best
        ended = "typically ended" if self.best in self.lineup.seeds else "ended"
        place = "ahead of" if lead > NO_LEAD else "behind" if lead < -NO_LEAD else "level with"
        luck = wording.on_luck(self.table["adjusted_p"][self.best], self.significance, tried, "strategies")
        return wording.paragraph(
            f"{subject} {ended} at {ours}, {place} {against} at {theirs}.",
            "" if result.ruin is None else f"It was ruined at {date_text(result.ruin)}.",
            luck if NO_LEAD < lead < math.inf else on_falling_behind(result.figures["break_even_fee"]),
            *(doubt.text for doubt in self._doubts),
            self._on_risk(),
            self._on_others(),
            *map(self._on_seeds, self.results),
        )

    def summary(self) -> dict[str, Any]:
        """The verdict and its figures, as plain values."""
        names = ("verdict", "best", "significant", "convincing", "p_value", "overfitting")
        tables = {"strategies": self.table, "risk": self.risk_table}
        return {name: getattr(self, name) for name in names} | {
            name: table.to_dict("index") for name, table in tables.items()
        }

    @cached_property
    def _doubts(self) -> list[Doubt]:
        return [] if self.best is None else doubts_about(self.reruns[self.best])

    def _on_risk(self) -> str:
        """Of the runs that aim at lower risk, the calmest."""
        aiming = [label for label, result in self.results.items() if aims_at_lower_risk(result)]
        if not aiming:
            return ""
        calmest = min(aiming, key=lambda label: self.results[label].figures["volatility"])
        subject = (
            f"{calmest}, the calmest of {len(aiming)} that aim at lower risk,"
            if len(aiming) > 1
            else f"{calmest} aims at lower risk, and"
        )
        row: Any = self.risk_table.loc[calmest]
        return on_risk(row, subject, self.significance, len(aiming))

    def _on_seeds(self, label: str) -> str:
        spread = self.lineup.seeds.get(label)
        if spread is None:
            lucky = label == self.best and is_random(self.results[label].strategy)
            return f"{self.results[label].strategy.name} is random, and this is one seed." if lucky else ""
        low, high = wording.wealth_pair(spread.wealth.min(), spread.wealth.max())
        ahead = (spread.wealth > self.benchmark.wealth).sum()
        shown = self.lineup.results[label]
        return wording.paragraph(
            f"{label} is random: {len(spread.wealth)} seeds ended between {low} and {high}, {ahead} of them ahead, "
            f"and it is judged by the middle one (seed {spread.middle_seed}).",
            "" if shown is spread.middle else f"The run shown is seed 0, at {shown.wealth:.3g}.",
        )

    def _on_others(self) -> str:
        p_values = self.table["adjusted_p"]
        others = [
            str(label) for label, p in p_values.items() if p <= self.significance and label != self.best
        ]
        if not others:
            return ""
        named = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        return f"Other leads too large for luck (delays and flagged prices untested): {named}."

    @cached_property
    def _bootstrap(self) -> Bootstrap | None:
        periods = len(self.benchmark.periods)
        if periods < FEWEST_PERIODS:
            return None
        return Bootstrap(periods, block_length(periods, periods), self.resamples, self.seed)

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
