"""The page of a backtest, or of comparisons on one or more markets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from driftwise import progress
from driftwise.analysis.evidence import Evidence, evidence
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.markets.calendar import date_text
from driftwise.report import paths
from driftwise.report.backtests import with_buy_and_hold
from driftwise.report.beliefs import belief_figure, belief_kinds
from driftwise.report.formats import METRIC_FORMATS, next_holdings, percent, sizes_and_rules
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Block, Chart, Choice, Columns, Page, Section, Table, Verdict
from driftwise.report.page.luck import Reruns, luck_blocks
from driftwise.report.page.patience import Patience
from driftwise.report.page.rerun import backtests_section

# Shared among a page's markets, so that its size does not grow with them.
_MOST_WEIGHTS, _MOST_BELIEVERS = 40, 4
_FIRST_METRICS = (
    "wealth",
    "annual_growth",
    "volatility",
    "sharpe",
    "max_drawdown",
    "turnover",
    "break_even_fee",
)
_HINDSIGHT = (
    "A row marked (hindsight) was chosen with the whole market in view, so nobody could have traded it."
)


@dataclass(frozen=True)
class _Runs:
    """What was run on one market."""

    results: Mapping[str, Result]
    evidence: Evidence

    @property
    def first(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def ranked(self) -> list[str]:
        """Richest first, and hindsight last."""
        runs = self.results
        return sorted(runs, key=lambda name: (runs[name].strategy.hindsight, -runs[name].log_wealth))


def backtest_page(subjects: Sequence[Result | Comparison], command: str | None, seconds: float) -> Page:
    markets = [
        _Runs({each.strategy.label: each} if isinstance(each, Result) else each.results, evidence(each))
        for each in subjects
    ]
    names, several = [runs.first.market.name for runs in markets], len(markets) > 1
    labels = list(dict.fromkeys(label for runs in markets for label in runs.results))
    page = Page(
        f"{labels[0] if len(labels) == 1 else f'{len(labels)} strategies'} on "
        + (", ".join(names) if len(names) <= 3 else f"{len(names)} markets"),
        "Each market is tested alone: no p-value allows for the others."
        if several
        else _setting(markets[0].first),
        [],
    )
    patience = Patience(seconds)
    with progress.task("Writing the report", 2 * len(markets)) as advance:
        for number, (name, runs) in enumerate(zip(names, markets, strict=True)):
            with patience.share(len(markets) - number) as share:
                reruns = Reruns.make(runs.evidence, share)
            page.verdicts.append(Verdict(reruns.verdict(), name * several, runs.evidence.significant))
            advance(1)
            sections = {
                "Results": [_setting(runs.first)] * several + _results(runs),
                "Is it luck?": luck_blocks(runs.evidence),
                "Sensitivity": reruns.blocks(),
                "Holdings": _holdings(runs, max(3, _MOST_WEIGHTS // len(markets))),
                "Beliefs": _beliefs(runs, max(1, _MOST_BELIEVERS // len(markets))),
                "Data check": provenance.data_check(runs.first.market) + _delistings(runs),
            }
            page.sections += [
                Section(title, blocks, name * several) for title, blocks in sections.items() if blocks
            ]
            advance(1)
    page.sections.append(backtests_section([list(runs.results.values()) for runs in markets], command))
    return page


def _setting(result: Result) -> str:
    first, last = result.periods[[0, -1]]
    span = f"{date_text(first)} to {date_text(last)}"
    span = span if isinstance(first, pd.Timestamp) else "no dates, so a year is 252 periods"
    periods, *others = sizes_and_rules(result)
    return " · ".join([f"{periods} ({span})", *others])


def _results(runs: _Runs) -> list[Block]:
    results = with_buy_and_hold(runs.results)
    table = pd.DataFrame(
        [{"strategy": name, **results[name].figures} for name in _Runs(results, runs.evidence).ranked]
    )
    first = {"strategy": ("strategy", str)} | {key: METRIC_FORMATS[key] for key in _FIRST_METRICS}
    others = {"strategy": ("strategy", str)} | {k: v for k, v in METRIC_FORMATS.items() if k not in first}
    note = "At the break-even fee, the same trades end level with buy-and-hold (bah). "
    note += _HINDSIGHT * any(each.strategy.hindsight for each in results.values())
    return [
        Table.of("", table, first, note=note),
        Table.of("More metrics", table, others, note="Alpha and beta are against buy-and-hold.", folded=True),
        Chart.of(paths.wealth_figure(results)),
        Chart.of(paths.drawdown_figure(results)),
    ]


def _holdings(runs: _Runs, most: int) -> list[Block]:
    shown = runs.ranked[:most]
    rows = [[name, next_holdings(runs.results[name], 6)] for name in shown]
    return [
        Choice.of((name, paths.weights_figure(runs.results[name])) for name in shown),
        Table(
            "What to hold next",
            ["strategy", "largest weights"],
            rows,
            2,
            more=len(runs.results) - len(shown),
            folded=len(rows) > 8,
        ),
    ]


def _beliefs(runs: _Runs, most: int) -> list[Block]:
    """Each costs one more run. Among several strategies, those with only a forecast are passed over."""
    kinds = {name: belief_kinds(runs.results[name]) for name in runs.ranked}
    names = [name for name, kind in kinds.items() if any(kind.values()) or (kind and len(kinds) == 1)]
    names.sort(key=lambda name: runs.results[name].strategy.name != "abo")
    blocks: list[Block] = []
    for name in names[:most]:
        result = replace(runs.results[name])  # a copy, so that its cached beliefs are freed
        for grouped in (False, True):
            if beliefs := [belief for belief, kind in kinds[name].items() if kind == grouped]:
                blocks.append(
                    Choice.of((each.replace("_", " "), belief_figure(result, each)) for each in beliefs)
                )
    if names[most:]:
        blocks.append(f"Not shown: {', '.join(names[most:])}. A report of one backtest shows its beliefs.")
    return blocks


def _delistings(runs: _Runs) -> list[Block]:
    shown = runs.results[runs.ranked[0]]
    if shown.delistings.empty:
        return ["No asset left the market."]
    columns: Columns = {
        "period": ("period", date_text),
        "asset": ("asset", str),
        "reason": ("reason", str),
        "traded_again": ("traded again", lambda again: "yes" if again else "no"),
        "weight_sold": (f"sold by {shown.strategy.label}", percent),
    }
    count = len(shown.delistings)
    return [
        Table.of(
            f"Assets that left the market: {count:,}", shown.delistings, columns, words=4, folded=count > 10
        )
    ]
