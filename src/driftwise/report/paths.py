"""Wealth, risk and weights over time."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.breakdown import Breakdown
from driftwise.analysis.lineup import Lineup
from driftwise.arrays import Ints
from driftwise.backtesting.result import Result
from driftwise.report import charts

MOST_ASSETS, MOST_SPANS, MOST_POINTS = 30, 260, 500


def wealth_figure(lineup: Lineup) -> go.Figure:
    closes, ends = _closes_shown(lineup)
    x, traces, note = charts.times(closes), [], ""
    for name, style in charts.styles(lineup).items():
        wealth = np.r_[1.0, lineup.ranked[name].wealth_path.to_numpy()[ends]]
        traces.append(charts.line(name, x, charts.drawable(wealth), style))
        note = note or charts.off_scale(wealth)
    note = (
        f"What 1 became after costs, on a log scale. The black line is {lineup.setup.benchmark_name}.{note}"
    )
    return charts.wealth_chart(traces, "Wealth", note, charts.time_axis(closes), 400).update_layout(
        meta={"dataset": lineup.setup.market.name}
    )


def drawdown_figure(lineup: Lineup) -> go.Figure:
    closes, ends = _closes_shown(lineup)
    starts = np.r_[0, ends[:-1] + 1]
    worst = {
        name: np.maximum.reduceat(run.drawdowns.to_numpy(), starts) for name, run in lineup.ranked.items()
    }
    table = pd.DataFrame({name: np.r_[0.0, -depth] for name, depth in worst.items()}, closes)
    axis = {"tickformat": ".1~%", "autorangeoptions": {"maxallowed": 0}}
    return _risk_chart(lineup, table, "Drawdowns", "The share of wealth lost since its last peak.", axis)


def rolling_figure(lineup: Lineup, figure: str) -> go.Figure:
    """`figure` is "volatility" or "sharpe"."""
    table = pd.DataFrame({name: Breakdown(run).rolling[figure] for name, run in lineup.ranked.items()})
    title, meaning, axis = {
        "volatility": (
            "Rolling volatility",
            "How much returns varied",
            {"tickformat": ".1~%", "rangemode": "tozero"},
        ),
        "sharpe": ("Rolling Sharpe ratio", "Return for each unit of volatility", {"hoverformat": ".2f"}),
    }[figure]
    note = f"{meaning}, at an annual rate, over the last {Breakdown(lineup.first).window:,} periods."
    return _risk_chart(lineup, charts.sampled(table, MOST_POINTS)[0], title, note, axis)


def _risk_chart(
    lineup: Lineup, table: pd.DataFrame, title: str, note: str, axis: dict[str, Any]
) -> go.Figure:
    """These lines cross all the time, so only the richest three and the benchmark show at first."""
    tradable = [name for name, run in lineup.ranked.items() if not run.strategy.hindsight]
    shown = {lineup.benchmark_label, *tradable[:3]} if len(lineup.ranked) > 4 else set(lineup.ranked)
    x = charts.times(table.index)
    traces = [
        charts.line(
            name,
            x,
            charts.compact(table[name]),
            style | {"width": 0.75 * style["width"]},
            visible=name in shown or "legendonly",
        )
        for name, style in charts.styles(lineup).items()
    ]
    return charts.finish(
        traces, title, note, 260, xaxis=charts.time_axis(table.index), yaxis=axis, showlegend=True
    )


def exposure_figure(result: Result, label: str) -> go.Figure:
    table, note = charts.sampled(Breakdown(result).exposure, MOST_SPANS)
    styles = {"long": charts.OURS, "largest": {"color": charts.GREY, "width": 1}}
    if table["short"].any():
        styles |= {"short": {"color": charts.RED, "width": 2}, "net": charts.THEIRS}
    x = charts.times(table.index)
    return charts.finish(
        [charts.line(name, x, charts.compact(table[name]), style) for name, style in styles.items()],
        f"Exposure of {label}",
        f"The share of wealth in the market, and in its largest position. The rest is cash.{note}",
        220,
        xaxis=charts.time_axis(table.index),
        yaxis={"tickformat": ".1~%", "rangemode": "tozero"},
        showlegend=True,
    )


def weights_figure(result: Result, label: str) -> go.Figure:
    held = result.weights[largest_holdings(result)]
    shown, note = charts.sampled(held, MOST_SPANS)
    if held.shape[1] < result.weights.shape[1]:
        note += f" These are the {held.shape[1]} most held of {result.weights.shape[1]:,} assets."
    sizes = shown.abs().to_numpy()
    top = float(max(sizes.max(), min(3 * sizes.mean(), 1.0))) or 1.0  # or equal weights would all be darkest
    scale = {"colorscale": charts.BLUES, "zmin": 0, "zmax": top}
    if (shown < 0).any(axis=None):
        scale, note = {"colorscale": charts.RED_TO_BLUE, "zmin": -top, "zmax": top}, f" Red is short.{note}"
    return asset_map(
        shown, f"Weights of {label}", f"The share of wealth in each asset.{note}", ".1~%", **scale
    )


def largest_holdings(result: Result) -> pd.Index:
    return result.weights.abs().mean().nlargest(MOST_ASSETS).index


def asset_map(table: pd.DataFrame, title: str, note: str, digits: str, **scale: Any) -> go.Figure:
    """A heat map of assets over time. `digits` is the d3 format of its values."""
    heat = go.Heatmap(
        x=charts.times(table.index),
        y=[charts.literal(asset) for asset in table.columns],
        z=charts.compact(table.T),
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


def _closes_shown(lineup: Lineup) -> tuple[pd.Index, Ints]:
    """The first close and those that end some periods, and the positions of those periods."""
    first = lineup.first
    periods, most = len(first.periods), min(max(12_000 // len(lineup.ranked), 400), 3000)
    ends = np.unique(np.linspace(0, periods - 1, most).round().astype(np.int64))
    return first.market.closes[first.warmup :][np.r_[0, ends + 1]], ends
