"""The sections on whether a lead is luck, and on what would remove it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis import wording
from driftwise.analysis.evidence import Evidence
from driftwise.analysis.sensitivity import is_random
from driftwise.backtesting.break_even import NO_LEAD
from driftwise.report import evidence as figures
from driftwise.report.formats import p_value, percent, ratio
from driftwise.report.page.blocks import Block, Chart, Columns, Table
from driftwise.report.page.patience import Patience, left_out


def luck_blocks(evidence: Evidence) -> list[Block]:
    if not evidence.results:
        return []
    table = evidence.table.sort_values("lead", ascending=False).reset_index()
    for name, write in {"lead": percent, "sharpe": ratio}.items():
        ends = zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)
        table[f"{name}_range"] = [None if pd.isna(a + b) else f"{write(a)} to {write(b)}" for a, b in ends]
    interval = (f"{1 - 2 * evidence.significance:.0%} interval", str)
    columns: Columns = {
        "strategy": ("strategy", str),
        "lead": ("annual lead", percent),
        "lead_range": interval,
        "sharpe": ("Sharpe", ratio),
        "sharpe_range": interval,
        "p_value": ("p alone", p_value),
        "adjusted_p": ("p among all", p_value),
        "deflated_sharpe": ("deflated Sharpe", percent),
    }
    note = (
        "p among all is Hansen's SPA test, which allows for every strategy here, but not for any that you tried "
        "before. The deflated Sharpe ratio is the probability that the lead exceeds the best that luck would give."
    )
    if not pd.isna(evidence.overfitting):
        note += (
            f" The probability of overfitting is {evidence.overfitting:.0%}: that often, the best strategy on half "
            "of the data is below the median on the rest."
        )
    return [Chart.of(figures.lead_figure(evidence)), Table.of("", table, columns, note=note)]


Tables = dict[str, pd.DataFrame | None]  # by strategy; None where time ran out


@dataclass(frozen=True)
class Reruns:
    """The backtests with other lags and seeds, and without the best asset, that were made in time."""

    evidence: Evidence
    lags: Tables
    seeds: Tables
    dropped: Tables

    @classmethod
    def make(cls, evidence: Evidence, patience: Patience) -> Self:
        reruns = cls(evidence, {}, {}, {})
        for name, result in sorted(evidence.results.items(), key=lambda item: -item[1].log_wealth):
            alone = replace(evidence, results={name: result})
            if len(result.market.assets) > 1:
                reruns.dropped[name] = patience.attempt(alone.without_best_asset)
            reruns.lags[name] = patience.attempt(partial(figures.lags, alone))
            if is_random(result):
                reruns.seeds[name] = patience.attempt(alone.by_seed)
        return reruns

    def blocks(self) -> list[Block]:
        evidence = self.evidence
        if not evidence.results:
            return []
        return [
            Chart.of(figures.fee_figure(evidence)),
            *_panel("Lag", self.lags, lambda made: figures.lag_figure(evidence, _side_by_side(made))),
            Chart.of(figures.period_figure(evidence)),
            *_panel("Seeds", self.seeds, lambda made: figures.seed_figure(evidence, _side_by_side(made))),
            *_panel(
                "Without the best asset",
                self.dropped,
                lambda made: figures.best_asset_figure(pd.concat(made)),
            ),
        ]

    def verdict(self) -> str:
        """The evidence's verdict, and for a strategy that leads, what the reruns did to it."""
        best, benchmark = self.evidence.best, self.evidence.benchmark
        if best is None or not self.evidence.results[best].log_wealth - benchmark.log_wealth > NO_LEAD:
            return self.evidence.verdict
        sentences, lags, dropped = [self.evidence.verdict], self.lags[best], self.dropped.get(best)
        if (seeds := self.seeds.get(best)) is not None:
            low, high = wording.wealth_pair(seeds[best].min(), seeds[best].max())
            sentences.append(f"Over {len(seeds)} seeds, {best} ends between {low} and {high}.")
        if lags is not None and (later := benchmark.rules.lag + 1) in lags.index:
            ours, theirs = wording.wealth_pair(*(lags[name][later] for name in (best, "bah")))
            sentences.append(f"Trading one close later, {best} ends at {ours} against bah's {theirs}.")
        if dropped is not None and not pd.isna((row := dropped.iloc[0])["wealth_without"]):
            ours, theirs = wording.wealth_pair(row["wealth_without"], row["buy_and_hold_without"])
            sentences.append(
                f"Without its best asset ({row['asset']}), it ends at {ours} against bah's {theirs}."
            )
        return wording.paragraph(*sentences)


def _panel(title: str, tables: Tables, draw: Callable[[list[pd.DataFrame]], go.Figure]) -> list[Block]:
    made = [table for table in tables.values() if table is not None]
    notes = left_out(title, [name for name, table in tables.items() if table is None])
    return [Chart.of(draw(made)), *notes] if made else [*notes]


def _side_by_side(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame({name: column for table in tables for name, column in table.items()})
