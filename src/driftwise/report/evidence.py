"""Figures of whether a lead is luck, and of what would remove it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.evidence import Evidence
from driftwise.engine.rules import Rules
from driftwise.errors import InputError
from driftwise.parameters import parameters_of
from driftwise.report import charts
from driftwise.report.formats import amount

_LAGS, _LONGEST_LAG = (0, 1, 2, 5), int(parameters_of(Rules)["lag"].high or 0)


def draw_evidence(evidence: Evidence, kind: str = "lead") -> go.Figure:
    """One of FIGURES. "lags", "seeds" and "best_asset" run the backtests again."""
    if kind in FIGURES and not evidence.results:
        raise InputError(f"There is no {kind!r} figure. {evidence.verdict}")
    return charts.draw(FIGURES, kind, evidence)


def lead_figure(evidence: Evidence) -> go.Figure:
    table = evidence.table.sort_values("lead", ascending=False)
    table = table.where(table.abs() < charts.WIDEST_WEALTH)
    real = table["adjusted_p"] <= evidence.significance
    traces = [
        go.Scatter(
            x=rows["lead"].to_numpy(),
            y=[charts.literal(each) for each in rows.index],
            error_x={
                "array": (rows["lead_high"] - rows["lead"]).fillna(0).to_numpy(),
                "arrayminus": (rows["lead"] - rows["lead_low"]).fillna(0).to_numpy(),
                "width": 0,
            },
            mode="markers",
            marker={"color": colour, "size": 9},
            name=name,
            cliponaxis=False,
            hovertemplate="%{y}: <b>%{x:+.1%}</b> a year<extra></extra>",
        )
        for name, rows, colour in (
            ("unlikely to be luck", table[real], charts.BLUE),
            ("no proven lead", table[~real], charts.GREY),
        )
    ]
    note = (
        f"Annual growth over that of buy-and-hold, with {1 - 2 * evidence.significance:.0%} bootstrap intervals. "
        "An interval treats its strategy alone; the colour allows for all that were compared."
    )
    axis = {"tickformat": "+,.1~%", "rangemode": "tozero", "zerolinecolor": charts.INK}
    return _by_row(traces, table.index, "Lead over buy-and-hold", note, axis)


def fee_figure(evidence: Evidence) -> go.Figure:
    fee, break_even = evidence.benchmark.rules.fee, evidence.table["break_even_fee"]
    highest = max(1.25 * break_even[break_even < 0.008].max(), 0.005) if (break_even < 0.008).any() else 0.005
    table = evidence.by_fee(np.linspace(0, max(highest, min(2 * fee, (1 + fee) / 2)), 11), rerun=False)
    note = (
        "Final wealth if the same trades had paid another fee. A strategy that adapts to fees may do better."
    )
    axis = {"title": "Fee, in basis points", "hoverformat": ".3~g", "zeroline": False}
    figure = _curves(evidence, table.set_axis(table.index * 1e4), "Fees", note, axis)
    if shown := _near_the_top(table):
        figure.update_yaxes(charts.log_axis(np.power(10.0, shown)), range=shown)
    if not evidence.benchmark.rules.named_fees:
        mark = {
            "text": "this run",
            "textposition": "end",
            "textangle": 0,
            "xanchor": "left",
            "yanchor": "top",
        }
        figure.add_vline(fee * 1e4, line={"color": charts.GREY, "width": 1, "dash": "dot"}, label=mark)
    return figure


def lags(evidence: Evidence) -> pd.DataFrame:
    lag = evidence.benchmark.rules.lag
    return evidence.by_lag(sorted({*_LAGS, lag, min(lag + 1, _LONGEST_LAG)}))


def lag_figure(evidence: Evidence, table: pd.DataFrame) -> go.Figure:
    note = "Final wealth when trades are made late. At lag 0, the close that is seen is the close that is traded."
    axis = {"title": "Lag, in closes", "tickvals": list(table.index), "zeroline": False}
    return _curves(evidence, table, "Lag", note, axis, mode="lines+markers")


@np.errstate(all="ignore")
def period_figure(evidence: Evidence) -> go.Figure:
    table = evidence.by_period()[list(_styles(evidence))].T
    lead = np.nan_to_num(np.log((table / table.loc["bah"]).to_numpy()), posinf=1e3, neginf=-1e3)
    reach = max(float(np.quantile(np.abs(lead), 0.8)), 0.1)
    heat = go.Heatmap(
        x=[span.replace(" to ", " to<br>") if len(span) > 26 else span for span in table.columns],
        y=[charts.literal(name) for name in table.index],
        z=lead,
        text=table.map(amount).to_numpy(),
        texttemplate="%{text}",
        textfont={"size": 13, "color": charts.INK},
        hovertemplate="%{y}<br>%{x}: <b>%{text}</b><extra></extra>",
        colorscale=charts.RED_TO_BLUE,
        **{"zmin": -reach, "zmax": reach, "showscale": False, "xgap": 2, "ygap": 2},
    )
    note = "What 1 became in each part of the time. Blue is ahead of buy-and-hold, and red is behind."
    return _by_row([heat], table.index, "Sub-periods", note, {"type": "category", "showgrid": False})


def seed_figure(evidence: Evidence, table: pd.DataFrame) -> go.Figure:
    if table.columns.empty:
        raise InputError("There is no 'seeds' figure, since none of these strategies takes a seed.")
    runs = table.melt(var_name="strategy", value_name="wealth")
    own = pd.Series({name: evidence.results[str(name)].wealth for name in table.columns})
    traces = [
        _dots(f"seeds 0 to {len(table) - 1}", runs.set_index("strategy")["wealth"], charts.BLUE, "circle"),
        _dots("this run", own, charts.INK, "circle-open", 15),
        _dots("bah", pd.Series(evidence.benchmark.wealth, own.index), charts.INK, "line-ns-open", 18),
    ]
    note = f"Final wealth under other seeds.{charts.off_scale(table)}"
    return _by_row(
        traces, own.index, "Seeds", note, charts.log_axis([each for dots in traces for each in dots.x])
    )


def best_asset_figure(table: pd.DataFrame) -> go.Figure:
    table = table.sort_values("wealth", ascending=False)
    table = table.set_axis([f"{name}, without {asset}" for name, asset in table["asset"].items()])
    traces = [
        _dots("with the asset", table["wealth"], charts.GREY, "circle-open"),
        _dots("without it", table["wealth_without"], charts.BLUE, "circle"),
        _dots("bah without it", table["buy_and_hold_without"], charts.INK, "line-ns-open", 18),
    ]
    note = "Final wealth when the market lacks the asset on which the strategy made most."
    note += charts.off_scale(table.drop(columns="asset"))
    note += " A strategy that cannot run without it has no blue dot." * bool(table.isna().any(axis=None))
    return _by_row(
        traces, table.index, "Without the best asset", note, charts.log_axis(table.drop(columns="asset"))
    )


FIGURES: dict[str, Callable[[Evidence], go.Figure]] = {
    "lead": lead_figure,
    "fees": fee_figure,
    "lags": lambda evidence: lag_figure(evidence, lags(evidence)),
    "periods": period_figure,
    "seeds": lambda evidence: seed_figure(evidence, evidence.by_seed()),
    "best_asset": lambda evidence: best_asset_figure(evidence.without_best_asset()),
}


def _styles(evidence: Evidence) -> dict[str, charts.Style]:
    return charts.styles({**evidence.results, "bah": evidence.benchmark})


def _curves(
    evidence: Evidence, table: pd.DataFrame, title: str, note: str, axis: dict[str, Any], **details: Any
) -> go.Figure:
    traces = [
        charts.line(name, table.index.to_numpy(), charts.drawable(table[name]), style, **details)
        for name, style in _styles(evidence).items()
        if name in table
    ]
    return charts.wealth_chart(traces, title, note + charts.off_scale(table), axis)


def _near_the_top(table: pd.DataFrame) -> list[float] | None:
    """A log axis's range that leaves out how far losers fall, which would flatten the crossings with bah."""
    logs = pd.DataFrame(np.log10(charts.drawable(table)), columns=table.columns)
    top, level = logs.max().max(), logs["bah"].min()
    floor = min(level - max(top - level, 2), logs.drop(columns="bah").max().max() - 2)
    return [floor, top + 0.05 * (top - floor)] if logs.min().min() < floor else None


def _dots(name: str, wealth: "pd.Series[float]", colour: str, symbol: str, size: int = 10) -> go.Scatter:
    return go.Scatter(
        x=charts.drawable(wealth),
        y=[charts.literal(row) for row in wealth.index],
        name=name,
        mode="markers",
        marker={"color": colour, "symbol": symbol, "size": size, "line_width": 1.5 * ("open" in symbol)},
        hovertemplate="%{y}: <b>%{x}</b>",
    )


def _by_row(traces: list[Any], rows: pd.Index, title: str, note: str, axis: dict[str, Any]) -> go.Figure:
    height = max(130, 60 + 26 * len(rows))
    return charts.finish(
        traces, title, note, height, xaxis=axis, yaxis=charts.rows_axis(rows), showlegend=True
    )
