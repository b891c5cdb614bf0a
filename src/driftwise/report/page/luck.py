"""The sections on whether a lead is luck, and on what would remove it."""

from dataclasses import replace

import pandas as pd

from driftwise.analysis.evidence import Evidence
from driftwise.analysis.lower_risk import aims_at_lower_risk
from driftwise.report import evidence as figures
from driftwise.report.formats import p_value, percent, ratio
from driftwise.report.page.blocks import Block, Chart, Columns, TextTable
from driftwise.strategies.parts.seed import is_random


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
    notes = ["A p-value is the chance of so large a lead from luck alone."]
    if not pd.isna(evidence.overfitting):
        notes.append(f"The probability of overfitting is {evidence.overfitting:.0%}.")
    if evidence.lineup.seeds:
        notes.append("A random strategy counts with its middle seed.")
    blocks: list[Block] = [
        Chart.of(figures.lead_figure(evidence)),
        TextTable.of("", table, columns, note=" ".join(notes)),
    ]
    return [*blocks, _risk(evidence)] if any(map(aims_at_lower_risk, evidence.results.values())) else blocks


def _risk(evidence: Evidence) -> TextTable:
    against = evidence.lineup.setup.benchmark_name
    columns: Columns = {
        "strategy": ("strategy", str),
        "volatility": ("volatility", percent),
        "benchmark_volatility": (against, percent),
        "volatility_p": ("p of a lower one", p_value),
        "sharpe": ("Sharpe", ratio),
        "benchmark_sharpe": (against, ratio),
        "sharpe_p": ("p of a higher one", p_value),
    }
    return TextTable.of(
        "Is the risk lower?", evidence.risk_table.sort_values("volatility").reset_index(), columns
    )


def sensitivity_blocks(evidence: Evidence, reruns: int) -> list[Block]:
    if not evidence.results:
        return []
    richest, drawn = evidence.richest(reruns), [figures.fee_figure(evidence), figures.period_figure(evidence)]
    if richest.results:
        drawn.append(figures.lag_figure(richest))
    if (
        len(evidence.lineup.setup.market.assets) > 1
        and richest.without_best_asset()["wealth_without"].notna().any()
    ):
        drawn.append(figures.best_asset_figure(richest))
    spread = {
        label: each
        for label, each in evidence.reruns.items()
        if label in evidence.lineup.seeds or (label in richest.results and is_random(each.result.strategy))
    }
    if spread:
        drawn.append(figures.seed_figure(replace(richest, reruns=spread)))
    blocks: list[Block] = [*map(Chart.of, drawn), *evidence.failures]
    if len(richest.results) < len(evidence.results):
        blocks.append(
            f"The richest {reruns} of {len(evidence.results)} strategies were rerun for these figures."
        )
    return blocks
