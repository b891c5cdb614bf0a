"""Choosing among a sweep's settings, and what that choice is worth out of sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from driftwise.analysis import wording
from driftwise.analysis.bootstrap import FEWEST_PERIODS, Bootstrap, block_length
from driftwise.analysis.doubts import Doubt, doubts_about, on_falling_behind
from driftwise.analysis.lineup import Lineup
from driftwise.analysis.lower_risk import aims_at_lower_risk
from driftwise.analysis.overfitting import deflated_sharpe, edges, overfitting_probability
from driftwise.analysis.reruns import Reruns
from driftwise.analysis.sweeping.batches import Dataset
from driftwise.analysis.wording import to_wealth
from driftwise.arrays import Floats, Ints
from driftwise.backtesting.break_even import NO_LEAD
from driftwise.backtesting.result import Result
from driftwise.engine.rules import Rules
from driftwise.strategies.bah import BAH

SIGNIFICANCE = 0.05
WINNER_COLUMNS = (
    *("winner", "settings", "wealth", "buy_and_hold", "break_even_fee"),
    *("walk_forward", "walk_forward_buy_and_hold", "walk_forward_p"),
    *("p_value", "significant", "deflated_sharpe", "overfitting"),
)
FOLD_COLUMNS = ("first", "last", "chosen", "wealth", "buy_and_hold")


@dataclass(frozen=True, eq=False)
class SettingChoice:
    """The choice among the settings that met the same conditions. Seeds are averaged, since luck is no choice."""

    conditions: dict[str, Any]
    labels: list[str]
    log_growth: Floats  # slices by settings
    break_even_fees: Floats
    dataset: Dataset
    rules: Rules
    rerun_winner: Callable[[], Result]  # under its middle seed
    folds: int
    averaged: bool  # whether some setting has several seeds
    threads: int

    @cached_property
    def held(self) -> Result:
        """`bah` under the same rules, by which a change of setting is priced."""
        return self.dataset.backtest(BAH(), self.rules)

    @cached_property
    def benchmark(self) -> Floats:
        return self.dataset.slices(self.held.benchmark)

    @property
    def periods(self) -> pd.Index:
        return self.held.periods

    @property
    def bounds(self) -> Ints:
        """Where each slice starts among the periods, and where the last ends."""
        return self.dataset.bounds

    @cached_property
    def _folds(self) -> list[tuple[slice, int]]:
        """Time is cut into `folds` + 1 parts. Each but the first goes to the setting that was richest before it."""
        cuts = edges(len(self.benchmark), self.folds + 1)[1:]
        # Under a lag, the choice is made that much earlier.
        known = np.searchsorted(self.bounds, self.bounds[cuts[:-1]] - self.rules.lag, side="right") - 1
        return [
            (slice(start, stop), int(self.log_growth[:seen].sum(axis=0).argmax()))
            for start, stop, seen in zip(cuts[:-1], cuts[1:], known, strict=True)
            if seen > 0
        ]

    @cached_property
    def _out_of_sample(self) -> list[Floats]:
        """The slices of each fold. A change of setting pays for selling everything and buying anew."""
        folds, held = [], None
        for span, chosen in self._folds:
            folds.append(self.log_growth[span, chosen].copy())
            folds[-1][0] += self._switch(span.start, folds[:-1]) if held not in (None, chosen) else 0.0
            held = chosen
        return folds

    def _switch(self, start: int, earlier: list[Floats]) -> float:
        return self.held.settled.log_round_trip(self.bounds[start], float(np.concatenate(earlier).sum()))

    def walk_forward(self) -> list[tuple[Any, ...]]:
        """A row of FOLD_COLUMNS for each fold."""
        return [
            (
                *self.periods[[self.bounds[span.start], self.bounds[span.stop] - 1]],
                self.labels[chosen],
                *to_wealth([growth.sum(), self.benchmark[span].sum()]),
            )
            for (span, chosen), growth in zip(self._folds, self._out_of_sample, strict=True)
        ]

    @cached_property
    @np.errstate(all="ignore")
    def winner(self) -> dict[str, Any]:
        """The value of each of WINNER_COLUMNS."""
        totals = self.log_growth.sum(axis=0)
        best, leads = int(totals.argmax()), self.log_growth - self.benchmark[:, None]
        p_values = self._p_values(leads, len(self.periods))
        row = dict.fromkeys(WINNER_COLUMNS, math.nan) | {
            "winner": self.labels[best],
            "settings": len(self.labels),
            "wealth": to_wealth(totals[best]),
            "buy_and_hold": to_wealth(self.benchmark.sum()),
            "break_even_fee": self.break_even_fees[best],
            "p_value": p_values[best],
            "significant": bool(p_values[best] <= SIGNIFICANCE),
            "overfitting": overfitting_probability(self.log_growth, threads=self.threads),
        }
        if len(leads) >= FEWEST_PERIODS:
            row["deflated_sharpe"] = deflated_sharpe(leads)[best]
        if self._folds:
            ours, start = np.concatenate(self._out_of_sample), self._folds[0][0].start
            theirs = self.benchmark[start:]
            row["walk_forward"], row["walk_forward_buy_and_hold"] = to_wealth([ours.sum(), theirs.sum()])
            periods = len(self.periods) - self.bounds[start]
            row["walk_forward_p"] = self._p_values((ours - theirs)[:, None], periods)[0]
        return row

    @property
    def convincing(self) -> bool:
        """Whether the lead out of sample is too large for luck, and nothing else speaks against the winner."""
        return bool(
            self.winner["walk_forward_p"] <= SIGNIFICANCE and not any(d.serious for d in self._doubts)
        )

    @cached_property
    def verdict(self) -> str:
        row = self.winner
        ours, theirs = wording.wealth_pair(row["wealth"], row["buy_and_hold"])
        sentences = [
            f"On {wording.place(self.conditions)}: {self._on_walking_forward()}",
            f"In hindsight the best was {row['winner']}, at {ours} against {theirs} over the whole time.",
        ]
        if self._ahead:  # among losers, a stable ranking would read as a recommendation
            sentences.append(
                wording.on_luck(row["p_value"], SIGNIFICANCE, len(self.labels), "settings", "Its lead")
            )
            if math.isfinite(row["overfitting"]):
                sentences.append(f"The probability of overfitting is {row['overfitting']:.0%}.")
        else:
            sentences.append(on_falling_behind(row["break_even_fee"]))
        sentences += [doubt.text for doubt in self._doubts]
        if self.averaged:
            sentences.append(
                "Each wealth is a geometric mean over the seeds, and a rerun takes the middle one."
            )
        return wording.paragraph(*sentences)

    @property
    def _ahead(self) -> bool:
        return float(self.log_growth.sum(axis=0).max()) - float(self.benchmark.sum()) > NO_LEAD

    @cached_property
    def _doubts(self) -> list[Doubt]:
        """From reruns of the winner. Its risk gets no test, which could not allow for the settings tried."""
        run = self.rerun_winner()
        doubts = doubts_about(Reruns(run)) if self._ahead else []
        if aims_at_lower_risk(run):
            ours, theirs = run.figures, Lineup.of(run).benchmark.figures
            volatility = (
                f"Its volatility was {ours['volatility']:.1%} a year against {theirs['volatility']:.1%}"
            )
            doubts.append(
                Doubt(
                    f"{volatility}, and its Sharpe ratio {ours['sharpe']:.2f} against {theirs['sharpe']:.2f}."
                )
            )
        return doubts

    def _on_walking_forward(self) -> str:
        if not self._folds:
            return "it is too short to walk forward."
        row, start = self.winner, self._folds[0][0].start
        ours, theirs = wording.wealth_pair(row["walk_forward"], row["walk_forward_buy_and_hold"])
        since = wording.when(self.periods[self.bounds[start]])
        lead = float(np.concatenate(self._out_of_sample).sum()) - float(self.benchmark[start:].sum())
        return wording.paragraph(
            f"choosing the setting from past data alone turned 1 into {ours} from {since} on, "
            f"against {theirs} for {self.held.setup.benchmark_name}.",
            wording.on_luck(row["walk_forward_p"], SIGNIFICANCE, 1, "", "That lead")
            if lead > NO_LEAD
            else "",
        )

    def _p_values(self, leads: Floats, periods: int) -> Floats:
        if len(leads) < FEWEST_PERIODS:
            return np.full(leads.shape[1], np.nan)
        return Bootstrap(len(leads), block_length(periods, len(leads))).luck(leads, self.threads)[1]
