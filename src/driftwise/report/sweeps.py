"""Figures of a sweep."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from driftwise.analysis.sweeping.table import Sweep
from driftwise.analysis.wording import place
from driftwise.errors import InputError
from driftwise.markets.calendar import date_text
from driftwise.report import charts, paths
from driftwise.report.heat_maps import heat_map
from driftwise.report.sweep_rows import benchmark_name, best_run, matching, runs_of, winner_of

_MOST_RANKS = 1000
_IN_SAMPLE = {"color": charts.GREY, "width": 1.5, "dash": "dash"}


def draw_sweep(sweep: Sweep, kind: str | None = None, **options: Any) -> go.Figure:
    """One figure of the report.

    Parameters
    ----------
    kind
        heatmap, runs, walk_forward, fees, wealth or drawdowns. The default is heatmap, or runs where no
        parameter was swept.
    **options
        Values of `sweep.conditions`, such as `dataset="djia"` or `fee=0.001`: by default the first of each.
        For "heatmap", also `strategy` (a name), and `x` and `y` (of `sweep.parameters`).
    """
    figures = {
        "heatmap": heat_map,
        "runs": runs_figure,
        "walk_forward": walk_forward_figure,
        "fees": fee_figure,
        "wealth": lambda sweep, **where: paths.wealth_figure(best_run(sweep, **where)),
        "drawdowns": lambda sweep, **where: paths.drawdown_figure(best_run(sweep, **where)),
    }
    return charts.draw(figures, kind or ("heatmap" if sweep.parameters else "runs"), sweep, **options)


def runs_figure(sweep: Sweep, **where: Any) -> go.Figure:
    winner, where = winner_of(sweep, where)
    runs = runs_of(sweep, where).sort_values("wealth", ascending=False)
    runs["rank"] = np.arange(1, len(runs) + 1)
    shown = runs.iloc[:: -(-len(runs) // _MOST_RANKS)]
    traces = [
        go.Scatter(
            x=rows["rank"].to_numpy(),
            y=charts.drawable(rows["wealth"]),
            text=[charts.literal(spec) for spec in rows["spec"]],
            name=charts.label(name),
            mode="markers",
            hovertemplate="%{text}<br><b>%{y}</b><extra></extra>",
        )
        for name, rows in shown.groupby("strategy", sort=False)
    ]
    level = charts.drawable([winner["buy_and_hold"]] * 2)
    traces.append(charts.line(benchmark_name(sweep), [0.5, len(runs) + 0.5], level, charts.THEIRS))
    ahead = int((runs["wealth"] > winner["buy_and_hold"] * (1 + 1e-9)).sum())
    note = f"Final wealth, in sample: {ahead:,} of {len(runs):,} runs ended ahead of {benchmark_name(sweep)}."
    axis = charts.time_axis(runs.index) | {"title": "Rank"}
    title = f"All runs on {place(where)}"
    return charts.wealth_chart(traces, title, note + charts.off_scale(runs["wealth"]), axis)


@np.errstate(all="ignore")
def walk_forward_figure(sweep: Sweep, **where: Any) -> go.Figure:
    where = winner_of(sweep, where)[1]
    folds = matching(sweep.walk_forward, where)
    if folds.empty:
        raise InputError(f"{where['dataset']} is too short to walk forward.")
    closes = sweep.markets[where["dataset"]].closes
    ends = closes[np.r_[closes.searchsorted(folds["first"].iloc[0]) - 1, closes.searchsorted(folds["last"])]]
    wealth = np.vstack([[1.0, 1.0], folds[["wealth", "buy_and_hold"]].to_numpy(float).cumprod(axis=0)])
    ours, theirs = (
        charts.line(name, charts.times(ends), charts.drawable(path), style, mode="lines+markers")
        for name, path, style in zip(
            ("walk-forward", benchmark_name(sweep)), wealth.T, (charts.OURS, charts.THEIRS), strict=True
        )
    )
    held = [f"{charts.literal(row.chosen)} since {date_text(row.first)}" for row in folds.itertuples()]
    ours.update(text=["the start", *held], hovertemplate="%{text}<br>%{x}: <b>%{y}</b><extra></extra>")
    note = (
        "Wealth out of sample, at the end of each fold. A fold trades the setting that was richest before it."
    )
    title, axis = f"Walk-forward on {place(where)}", charts.time_axis(closes)
    return charts.wealth_chart([ours, theirs], title, note + charts.off_scale(wealth), axis)


def fee_figure(sweep: Sweep, **where: Any) -> go.Figure:
    where = {key: value for key, value in winner_of(sweep, where)[1].items() if key != "fee"}
    winners = matching(sweep.winners, where).sort_values("fee")
    curves = {
        "best setting (hindsight)": ("wealth", _IN_SAMPLE),
        f"{benchmark_name(sweep)}, whole time": ("buy_and_hold", _IN_SAMPLE | {"dash": "dot"}),
        "walk-forward": ("walk_forward", charts.OURS),
        f"{benchmark_name(sweep)}, same folds": ("walk_forward_buy_and_hold", charts.THEIRS),
    }
    fees = winners["fee"].to_numpy() * 1e4
    traces = [
        charts.line(name, fees, charts.drawable(winners[column]), style, mode="lines+markers")
        for name, (column, style) in curves.items()
    ]
    note = "Final wealth at each fee that was swept. The setting is chosen anew for each."
    axis = {"title": "Fee, in basis points", "zeroline": False}
    return charts.wealth_chart(traces, f"Fees on {place(where)}", note, axis)
