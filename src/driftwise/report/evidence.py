"""Figures of whether a lead is luck, and of what would remove it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.evidence import Evidence
from driftwise.analysis.sensitivity import Sensitivity
from driftwise.backtesting.break_even import HIGHEST_FEE
from driftwise.backtesting.seeds import SEEDS
from driftwise.engine.rules import Rules
from driftwise.errors import InputError
from driftwise.parameters import parameters_of
from driftwise.report import charts
from driftwise.report.formats import amount, asset_name
from driftwise.strategies.parts.seed import is_random

_LAGS, _LONGEST_LAG = range(6), int(parameters_of(Rules)["lag"].high or 0)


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
    against = evidence.lineup.setup.benchmark_name
    note = (
        f"Annual growth over that of {against}, with {1 - 2 * evidence.significance:.0%} intervals. "
        "An interval treats its strategy alone. The colour is stricter, and allows for all that were compared."
    )
    axis = {"tickformat": "+,.1~%", "rangemode": "tozero", "zerolinecolor": charts.INK}
    return _by_row(traces, table.index, f"Lead over {against}", note, axis)


def fee_figure(evidence: Evidence) -> go.Figure:
    """The axis reaches past every break-even fee."""
    rules, break_even = evidence.lineup.setup.rules, evidence.table["break_even_fee"]
    crossings = break_even[break_even.between(0, 1, "neither")].tolist()
    highest = min(1.25 * max([0.004, 1.6 * rules.fee, *crossings]), HIGHEST_FEE)
    table = evidence.by_fee(np.union1d(np.linspace(0, highest, 16), [rules.fee, *crossings]), rerun=False)
    note = (
        "Final wealth if the same trades had paid another fee. A strategy that adapts to fees may do better."
    )
    axis = {"title": "Fee, in basis points", "hoverformat": ".3~g", "zeroline": False}
    figure = _curves(evidence, table.set_axis(table.index * 1e4), "Fees", note, axis)
    if shown := _near_the_top(table, evidence.lineup.benchmark_label):
        figure.update_yaxes(charts.log_axis(np.power(10.0, shown)), range=shown)
    if not rules.named_fees:
        mark = {
            "text": "this run",
            "textposition": "end",
            "textangle": 0,
            "xanchor": "left",
            "yanchor": "top",
        }
        figure.add_vline(rules.fee * 1e4, line={"color": charts.GREY, "width": 1, "dash": "dot"}, label=mark)
    return figure


def lag_figure(sensitivity: Sensitivity) -> go.Figure:
    own = sensitivity.lineup.setup.rules.lag
    table = sensitivity.by_lag(sorted({*_LAGS, own, min(own + 1, _LONGEST_LAG)}))
    note = "Final wealth when trades are made late. At lag 0, the close that is seen is the close that is traded."
    axis = {"title": "Lag, in closes", "tickvals": list(table.index), "zeroline": False}
    broken = (
        table.reindex(table.index.union([len(_LAGS)])) if own > len(_LAGS) else table
    )  # no line over a gap
    return _curves(sensitivity, broken, "Lag", note, axis, mode="lines+markers")


@np.errstate(all="ignore")
def period_figure(evidence: Evidence) -> go.Figure:
    table, lineup = evidence.by_period(), evidence.lineup
    table = table[[name for name in lineup.ranked if name in table]].T
    lead = np.nan_to_num(
        np.log((table / table.loc[lineup.benchmark_label]).to_numpy()), posinf=1e3, neginf=-1e3
    )
    reach = max(float(np.quantile(np.abs(lead), 0.8)), 0.1)
    heat = go.Heatmap(
        x=[span.replace(" to ", " to<br>") for span in table.columns],
        y=[charts.literal(name) for name in table.index],
        z=lead,
        text=table.map(amount).to_numpy(),
        texttemplate="%{text}",
        textfont={"size": 13, "color": charts.INK},
        hovertemplate="%{y}<br>%{x}: <b>%{text}</b><extra></extra>",
        colorscale=charts.RED_TO_BLUE,
        **{"zmin": -reach, "zmax": reach, "showscale": False, "xgap": 2, "ygap": 2},
    )
    note = f"What 1 became in each part of the time. Blue is ahead of {lineup.setup.benchmark_name}, and red is behind."
    return _by_row([heat], table.index, "Sub-periods", note, {"type": "category", "showgrid": False})


def seed_figure(sensitivity: Sensitivity) -> go.Figure:
    lineup = sensitivity.lineup
    random = {name: run for name, run in sensitivity.reruns.items() if is_random(run.result.strategy)}
    if not random:
        raise InputError("There is no 'seeds' figure, since none of these strategies takes a seed.")
    seeded = Sensitivity(lineup, {name: run for name, run in random.items() if name not in lineup.seeds})
    table = seeded.by_seed(SEEDS)
    for name in random.keys() & lineup.seeds.keys():
        table[name] = lineup.seeds[name].wealth
    runs = table.melt(var_name="strategy", value_name="wealth")
    own = pd.Series({name: lineup.results[name].wealth for name in random})
    traces = [
        _dots(f"seeds 0 to {len(table) - 1}", runs.set_index("strategy")["wealth"], charts.BLUE, "circle"),
        _dots("the run shown", own, charts.INK, "circle-open", 15),
        _dots(
            lineup.benchmark_label,
            pd.Series(lineup.benchmark.wealth, own.index),
            charts.INK,
            "line-ns-open",
            18,
        ),
    ]
    note = f"Final wealth under other random draws.{charts.off_scale(table)}"
    return _by_row(
        traces, own.index, "Seeds", note, charts.log_axis([each for dots in traces for each in dots.x])
    )


def best_asset_figure(sensitivity: Sensitivity) -> go.Figure:
    table = sensitivity.without_best_asset().sort_values("wealth", ascending=False)
    table.index = pd.Index(
        [f"{name}, without {asset_name(asset)}" for name, asset in table.pop("asset").items()]
    )
    theirs = f"{sensitivity.lineup.benchmark_label} without it"
    traces = [
        _dots("with the asset", table["wealth"], charts.GREY, "circle-open"),
        _dots("without it", table["wealth_without"], charts.BLUE, "circle"),
        _dots(theirs, table["buy_and_hold_without"], charts.INK, "line-ns-open", 18),
    ]
    note = f"Final wealth when the market lacks the asset on which the strategy made most.{charts.off_scale(table)}"
    if table.isna().any(axis=None):
        note += " A strategy that cannot run without it has no blue dot."
    return _by_row(traces, table.index, "Without the best asset", note, charts.log_axis(table))


FIGURES: dict[str, Callable[[Evidence], go.Figure]] = {
    "lead": lead_figure,
    "fees": fee_figure,
    "lags": lag_figure,
    "periods": period_figure,
    "seeds": seed_figure,
    "best_asset": best_asset_figure,
}


def _curves(
    sensitivity: Sensitivity, table: pd.DataFrame, title: str, note: str, axis: dict[str, Any], **details: Any
) -> go.Figure:
    traces = [
        charts.line(name, table.index.to_numpy(), charts.drawable(table[name]), style, **details)
        for name, style in charts.styles(sensitivity.lineup).items()
        if name in table
    ]
    return charts.wealth_chart(traces, title, note + charts.off_scale(table), axis)


def _near_the_top(table: pd.DataFrame, benchmark: str) -> list[float] | None:
    """A log axis's range that leaves out how far losers fall, which would flatten the crossings."""
    logs = pd.DataFrame(np.log10(charts.drawable(table)), columns=table.columns)
    top, level = logs.max().max(), logs[benchmark].min()
    floor = min(level - max(top - level, 0.05), logs.drop(columns=benchmark).max().max() - 0.3)
    return [floor, top + 0.05 * (top - floor)] if logs.min().min() < floor else None


def _dots(name: str, wealth: "pd.Series[float]", colour: str, symbol: str, size: int = 10) -> go.Scatter:
    return go.Scatter(
        x=charts.drawable(wealth),
        y=[charts.literal(row) for row in wealth.index],
        name=charts.literal(name),
        mode="markers",
        marker={
            "color": colour,
            "symbol": symbol,
            "size": size,
            "line_width": 1.5 if "open" in symbol else 0,
        },
        hovertemplate="%{y}: <b>%{x}</b>",
    )


def _by_row(traces: list[Any], rows: pd.Index, title: str, note: str, axis: dict[str, Any]) -> go.Figure:
    height = max(100, 60 + 26 * len(rows))
    return charts.finish(
        traces, title, note, height, xaxis=axis, yaxis=charts.rows_axis(rows), showlegend=True
    )
