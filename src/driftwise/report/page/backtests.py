"""The page of a backtest, or of comparisons on one or more markets."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from driftwise import progress
from driftwise.analysis.evidence import Evidence, evidence
from driftwise.analysis.lineup import Lineup
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.markets.calendar import date_text
from driftwise.report import paths
from driftwise.report.beliefs import belief_figure, belief_kinds
from driftwise.report.formats import METRIC_FORMATS, metric_name, percent, sizes_and_rules
from driftwise.report.page import provenance, tear_sheet
from driftwise.report.page.blocks import Block, Chart, Columns, Menu, Page, Section, TextTable, Verdict
from driftwise.report.page.luck import luck_blocks, sensitivity_blocks
from driftwise.report.page.rerun import backtests_section
from driftwise.report.page.terms import terms_section

# Shared among a page's markets, so that its size does not grow with them.
_MOST_DETAILED, _MOST_BELIEVERS, _MOST_WEIGHTS = 12, 4, 3_000_000
_FIRST_METRICS = (
    "wealth",
    "annual_growth",
    "volatility",
    "sharpe",
    "max_drawdown",
    "turnover",
    "break_even_fee",
)
_METRICS_A_TABLE = 7


def backtest_page(subjects: Sequence[Result | Comparison], command: str | None, reruns: int) -> Page:
    lineups = list(map(Lineup.of, subjects))
    names, several = [each.setup.market.name for each in lineups], len(lineups) > 1
    labels = list(dict.fromkeys(label for each in lineups for label in each.results))
    page = Page(
        f"{labels[0] if len(labels) == 1 else f'{len(labels)} strategies'} on "
        + (", ".join(names) if len(names) <= 3 else f"{len(names)} markets"),
        "Each market is tested alone: no p-value allows for the others."
        if several
        else _setting(lineups[0].first),
        [],
    )
    with progress.task("Writing the report", len(subjects)) as advance:
        for name, subject in zip(names, subjects, strict=True):
            weighed, about = evidence(subject), name if several else ""
            page.verdicts.append(Verdict(weighed.verdict, about, weighed.convincing))
            sections = _sections(weighed, reruns, len(subjects))
            page.sections += [Section(title, blocks, about) for title, blocks in sections.items()]
            advance(1)
    page.sections += [terms_section(), backtests_section(lineups, command)]
    return page


def _sections(weighed: Evidence, reruns: int, markets: int) -> dict[str, list[Block]]:
    lineup = weighed.lineup
    ranked = {label: run for label, run in lineup.ranked.items() if label in lineup.results}
    labels = sorted(ranked, key=lambda label: label != weighed.best)[: max(2, _MOST_DETAILED // markets)]
    detailed = {label: ranked[label] for label in labels}
    holdings, room = {}, _MOST_WEIGHTS // markets
    for number, (label, run) in enumerate(detailed.items()):
        share = room if number == len(detailed) - 1 else room * 2 // 3  # most for the richest
        holdings[label] = tear_sheet.holdings(run, label, share)
        room -= min(share, run.weights.size)
    setting = [_setting(lineup.first)] if markets > 1 else []
    left_out = (
        [f"Only the richest {len(detailed)} strategies are detailed."] if len(detailed) < len(ranked) else []
    )
    return {
        "Results": [*setting, tear_sheet.key_figures(detailed[labels[0]], labels[0]), *_results(lineup)],
        "Year by year": [
            *left_out,
            Menu({label: tear_sheet.years_and_months(run, label) for label, run in detailed.items()}),
        ],
        "Risk": [
            Chart.of(paths.drawdown_figure(lineup)),
            Menu({label: tear_sheet.worst_falls(run, label) for label, run in detailed.items()}),
            *(Chart.of(paths.rolling_figure(lineup, figure)) for figure in ("volatility", "sharpe")),
        ],
        "Holdings": [Menu(holdings)],
        "Is it luck?": luck_blocks(weighed),
        "What would remove a lead?": sensitivity_blocks(weighed, reruns),
        "More metrics": _more_metrics(lineup),
        "Beliefs": _beliefs(ranked, max(1, _MOST_BELIEVERS // markets)),
        "Data check": provenance.data_check(lineup.setup.market)
        + _delistings(detailed[labels[0]], labels[0]),
    }


def _setting(result: Result) -> str:
    first, last = map(date_text, result.periods[[0, -1]])
    span = f"{first} to {last}" if result.market.dated else "no dates, so a year is 252 periods"
    periods, *others = sizes_and_rules(result)
    return " · ".join([f"{periods} ({span})", *others, f"against {result.setup.benchmark_name}"])


def _metrics(lineup: Lineup, keys: Sequence[str], title: str = "", note: str = "") -> TextTable:
    table = pd.DataFrame([{"strategy": label, **run.figures} for label, run in lineup.ranked.items()])
    columns: Columns = {"strategy": ("strategy", str)} | {key: METRIC_FORMATS[key] for key in keys}
    return TextTable.of(title, table, columns, note=note, benchmark=lineup.benchmark_label)


def _results(lineup: Lineup) -> list[Block]:
    notes = ["Wealth is what 1 became. The shaded row is the benchmark."]
    if any(each.strategy.hindsight for each in lineup.results.values()):
        notes.append("Nobody could have traded a row marked (hindsight).")
    notes += [
        f"{label} is the middle of {len(each.wealth)} seeds, from {each.wealth.min():.3g} to {each.wealth.max():.3g}."
        for label, each in lineup.seeds.items()
        if each.middle is lineup.results[label]
    ]
    return [Chart.of(paths.wealth_figure(lineup)), _metrics(lineup, _FIRST_METRICS, note=" ".join(notes))]


def _more_metrics(lineup: Lineup) -> list[Block]:
    """In tables that are narrow enough to print."""
    keys = [key for key in METRIC_FORMATS if key not in _FIRST_METRICS]
    parts = [keys[first : first + _METRICS_A_TABLE] for first in range(0, len(keys), _METRICS_A_TABLE)]
    return [replace(_metrics(lineup, part, ", ".join(map(metric_name, part))), folded=True) for part in parts]


def _beliefs(ranked: dict[str, Result], most: int) -> list[Block]:
    """Each costs one more run. Among several strategies, those with only a forecast are passed over."""
    kinds = {label: belief_kinds(run) for label, run in ranked.items()}
    labels = [label for label, kind in kinds.items() if any(kind.values()) or (kind and len(kinds) == 1)]
    blocks: list[Block] = []
    for label in labels[:most]:
        result = replace(ranked[label])  # a copy, so that its cached beliefs are freed
        try:
            blocks.append(
                Menu.of_figures(
                    {each.replace("_", " "): belief_figure(result, label, each) for each in kinds[label]}
                )
            )
        except Exception as error:  # a user's strategy may raise anything
            blocks.append(f"The beliefs of {label} could not be drawn: {error!r}.")
    if labels[most:]:
        blocks.append(f"Not shown: {', '.join(labels[most:])}. A report of one backtest shows its beliefs.")
    return blocks


def _delistings(result: Result, label: str) -> list[Block]:
    if result.delistings.empty:
        return ["No asset left the market."]
    columns: Columns = {
        "period": ("period", date_text),
        "asset": ("asset", str),
        "reason": ("reason", str),
        "traded_again": ("traded again", lambda again: "yes" if again else "no"),
        "weight_sold": (f"sold by {label}", percent),
    }
    count = len(result.delistings)
    return [
        TextTable.of(
            f"Assets that left the market: {count:,}", result.delistings, columns, words=4, folded=count > 10
        )
    ]
