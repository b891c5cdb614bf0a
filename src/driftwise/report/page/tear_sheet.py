"""What a page shows of one run: its key figures, its years and months, its falls and its holdings."""

from calendar import month_abbr

import pandas as pd

from driftwise.analysis.breakdown import Breakdown
from driftwise.analysis.wording import when
from driftwise.backtesting.result import Result
from driftwise.markets.calendar import date_text
from driftwise.report import paths
from driftwise.report.formats import gain, metric_text, money, percent
from driftwise.report.page.blocks import (
    Block,
    Chart,
    Columns,
    KeyFigure,
    KeyFigures,
    TextTable,
    WeightsByDate,
)

_FALLS = 5


def key_figures(result: Result, label: str) -> KeyFigures:
    capital, benchmark, against = result.rules.capital, result.benchmark, result.setup.benchmark_name
    years = len(result.periods) / result.periods_per_year
    names = {
        "annual_growth": "Growth a year",
        "max_drawdown": "Deepest fall",
        "volatility": "Volatility a year",
    }
    return KeyFigures(
        f"{label} at a glance",
        [
            KeyFigure(
                f"{money(capital)} became",
                money(capital * result.wealth),
                f"{against}: {money(capital * benchmark.wealth)}",
            ),
            *(
                KeyFigure(
                    name,
                    metric_text(key, result.figures[key]),
                    f"{against}: {metric_text(key, benchmark.figures[key])}",
                )
                for key, name in names.items()
            ),
            KeyFigure(
                "Costs paid", money(Breakdown(result).by_year["costs"].sum()), "fees, impact and borrowing"
            ),
            KeyFigure(
                "Turnover a year", f"{result.turnover.sum() / years:,.0%}", "of wealth, bought plus sold"
            ),
        ],
    )


def years_and_months(result: Result, label: str) -> list[Block]:
    breakdown = Breakdown(result)
    years: Columns = {
        "year": ("year", str),
        "return": ("return", gain),
        "benchmark": (result.setup.benchmark_name, gain),
        "turnover": ("turnover", "{:,.0%}".format),
        "costs": ("costs paid", money),
        "value": ("value at its end", money),
    }
    dated = result.market.dated
    names = {month: month_abbr[month] if dated else str(month) for month in range(1, 13)}
    months: Columns = {"year": ("year", str)} | {name: (name, gain) for name in names.values()}
    note = f"From a start of {money(result.rules.capital)}. The first and last years may be partial."
    by_year, by_month = (
        breakdown.by_year.reset_index(),
        breakdown.by_month.rename(columns=names).reset_index(),
    )
    return [
        TextTable.of(f"Years of {label}", by_year, years, None, note=note, signed=True),
        TextTable.of(
            f"Months of {label}",
            by_month,
            months,
            None,
            note="" if dated else "A month is 21 periods.",
            signed=True,
        ),
    ]


def worst_falls(result: Result, label: str) -> list[Block]:
    falls = Breakdown(result).drawdowns.head(_FALLS)
    if falls.empty:
        return [f"{label} never fell below an earlier peak."]
    falls = falls.assign(recovery=["not yet" if pd.isna(each) else each for each in falls["recovery"]])
    columns: Columns = {
        "depth": ("loss", percent),
        "peak": ("from the peak at", date_text),
        "trough": ("lowest at", date_text),
        "recovery": ("recovered at", date_text),
        "periods": ("periods below the peak", "{:,}".format),
    }
    return [TextTable.of(f"The deepest falls of {label}", falls, columns, words=0)]


def holdings(result: Result, label: str, most_cells: int) -> list[Block]:
    """`most_cells` bounds the weights that the reader can look up, and so the page's size."""
    weights = result.weights.loc[:, result.weights.any()]
    latest = weights.iloc[-max(1, most_cells // max(1, weights.shape[1])) :]
    note = "The shares of wealth held during the period that ends then."
    if len(latest) < len(weights):
        note += f" This page has room for the last {len(latest):,} periods. --save-weights writes them all."
    return [
        Chart.of(paths.weights_figure(result, label)),
        Chart.of(paths.exposure_figure(result, label)),
        WeightsByDate.of(f"What {label} held on a date", note, latest),
        _next_weights(result, label),
    ]


def _next_weights(result: Result, label: str) -> Block:
    weights = result.next_weights[result.next_weights != 0].sort_values(
        ascending=False, kind="stable", key=abs
    )
    close, value = when(result.periods[-1]), result.rules.capital * result.wealth
    if weights.empty:
        return f"{label} holds nothing after the close of {close}."
    table = pd.DataFrame({"asset": weights.index, "weight": weights, "money": weights * value})
    columns: Columns = {
        "asset": ("asset", str),
        "weight": ("weight", "{:.2%}".format),
        "money": ("in money", money),
    }
    title = f"What {label} would hold after the close of {close}"
    note = f"Together {weights.sum():.1%} of a wealth of {money(value)}."
    return TextTable.of(title, table, columns, None, note=note, folded=len(table) > 30)
