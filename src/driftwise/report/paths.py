"""Wealth, drawdowns and weights over time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.arrays import Ints
from driftwise.backtesting.result import Result
from driftwise.report import charts

MOST_ASSETS, MOST_SPANS = 30, 260


def wealth_figure(results: Mapping[str, Result]) -> go.Figure:
    closes, ends = _closes_shown(results)
    x, traces, note = charts.times(closes), [], ""
    for name, style in charts.styles(results).items():
        wealth = np.r_[1.0, results[name].wealth_path.to_numpy()[ends]]
        traces.append(charts.line(name, x, charts.drawable(wealth), style))
        note = note or charts.off_scale(wealth)
    note = f"What 1 became after fees, on a log scale. bah is buy-and-hold.{note}"
    return charts.wealth_chart(traces, "Wealth", note, charts.time_axis(closes), 440)


def drawdown_figure(results: Mapping[str, Result]) -> go.Figure:
    """With many strategies, the five richest and buy-and-hold show at first. The legend adds the others."""
    closes, ends = _closes_shown(results)
    x, styles, traces = charts.times(closes), charts.styles(results), []
    shown = ["bah", *[name for name in styles if not results[name].strategy.hindsight][:5]]
    for name, style in styles.items():
        worst = np.maximum.reduceat(results[name].drawdowns.to_numpy(), np.r_[0, ends[:-1] + 1])
        visible = True if name in shown or len(results) <= 2 else "legendonly"
        depth = np.r_[0.0, -worst].astype(np.float32)
        traces.append(charts.line(name, x, depth, style | {"width": 1.2}, visible=visible))
    hidden = any(trace.visible is not True for trace in traces)
    return charts.finish(
        traces,
        "Drawdowns",
        "The share of wealth lost since its last peak." + " Click the legend to show the others." * hidden,
        320,
        xaxis=charts.time_axis(closes),
        yaxis={"tickformat": ".1~%", "autorangeoptions": {"maxallowed": 0}},
        showlegend=True,
    )


def weights_figure(result: Result) -> go.Figure:
    held = result.weights[largest_holdings(result)]
    means, note = charts.span_means(held, MOST_SPANS)
    if held.shape[1] < result.weights.shape[1]:
        note += (
            f" These are the {held.shape[1]} most held of {result.weights.shape[1]:,} assets, "
            f"with {held.sum(axis=1).mean():.0%} of wealth on average."
        )
    title, top = f"Weights of {result.strategy.label}", float(means.to_numpy().max()) or 1.0
    scale = {"colorscale": charts.BLUES, "zmin": 0, "zmax": top}
    return asset_map(means, title, f"The share of wealth in each asset.{note}", ".1~%", **scale)


def largest_holdings(result: Result) -> pd.Index:
    return result.weights.mean().nlargest(MOST_ASSETS).index


def asset_map(table: pd.DataFrame, title: str, note: str, digits: str, **scale: Any) -> go.Figure:
    """A heat map of assets over time. `digits` is the d3 format of its values."""
    heat = go.Heatmap(
        x=charts.times(table.index),
        y=[charts.literal(asset) for asset in table.columns],
        z=np.ascontiguousarray(table.to_numpy().T.clip(-1e38, 1e38), dtype=np.float32),
        colorbar={"thickness": 12, "outlinewidth": 0, "tickformat": digits},
        hovertemplate=f"%{{y}}<br>%{{x}}: <b>%{{z:{digits}}}</b><extra></extra>",
        hoverongaps=False,
        **scale,
    )
    return charts.finish(
        heat,
        title,
        note,
        max(200, 15 * table.shape[1] + 60),
        xaxis=(charts.time_axis(table.index) if len(table) > 6 else {"type": "category"})
        | {"showgrid": False},
        yaxis=charts.rows_axis(table.columns) | {"showgrid": False, "tickfont": {"size": 11}},
    )


def _closes_shown(results: Mapping[str, Result]) -> tuple[pd.Index, Ints]:
    """The first close and those that end some periods, and the positions of those periods."""
    first = next(iter(results.values()))
    periods, most = len(first.periods), min(max(12_000 // len(results), 400), 3000)
    ends = np.unique(np.linspace(0, periods - 1, most).round().astype(np.int64))
    return first.market.closes[first.warmup :][np.r_[0, ends + 1]], ends
