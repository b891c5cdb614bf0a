"""Figures of a sweep."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.sweeping.table import Sweep
from driftwise.backtesting.result import Result
from driftwise.data.dates import date_text
from driftwise.errors import InputError, unknown_choice
from driftwise.report import charts, paths
from driftwise.report.formats import amount

_MOST_VALUES, _MOST_RANKS, _MOST_LABELLED = 80, 1000, 16
_OURS, _THEIRS = {"color": charts.BLUE, "width": 2}, {"color": charts.INK, "width": 2}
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


def place(conditions: dict[str, Any]) -> str:
    """Conditions in words, as "djia, fee 0.001"."""
    return ", ".join(
        str(value) if key == "dataset" else f"{key} {value}" for key, value in conditions.items()
    )


def swept_by_strategy(sweep: Sweep, **where: Any) -> dict[str, list[str]]:
    """The strategies that have a heat map, each with its swept parameters, those with most values first."""
    counts = (
        _runs(sweep, _winner(sweep, where)[1]).groupby("strategy", sort=False)[sweep.parameters].nunique()
    )
    ranked = {
        str(name): row[row > 0].sort_values(ascending=False, kind="stable") for name, row in counts.iterrows()
    }
    return {name: list(row.index) for name, row in ranked.items() if len(row)}


@np.errstate(all="ignore")
def heat_map(
    sweep: Sweep, strategy: str | None = None, x: str | None = None, y: str | None = None, **where: Any
) -> go.Figure:
    winner, where = _winner(sweep, where)
    swept = swept_by_strategy(sweep, **where)
    if not swept:
        raise InputError("No parameter was swept, so there is no heat map. Draw 'runs' instead.")
    strategy = strategy or next(iter(swept))
    if strategy not in swept:
        raise unknown_choice("swept strategy", strategy, swept)
    for axis in {x, y} - {None, *swept[strategy]}:
        raise unknown_choice("swept parameter", axis, swept[strategy])
    spare = [name for name in swept[strategy] if name not in (x, y)]
    axes = list(dict.fromkeys(filter(None, (axis or (spare and spare.pop(0)) for axis in (x, y)))))
    runs = _runs(sweep, where | {"strategy": strategy})
    means = np.log(runs["wealth"].clip(1e-300, 1e300)).groupby([runs[axis] for axis in axes]).mean()
    whole = means.unstack(0) if len(axes) == 2 else means.to_frame("").T
    grid = whole.iloc[:: -(-len(whole) // _MOST_VALUES), :: -(-whole.shape[1] // _MOST_VALUES)]

    note = "Final wealth, in sample. Blue is ahead of buy-and-hold, and red is behind. Trust a plateau, not a peak."
    if averaged := spare + ["seed"] * ("seed" in runs and bool(runs["seed"].notna().any())):
        note += f" Geometric means over {', '.join(averaged)}."
    note += " Only some of the values are shown." * (grid.shape != whole.shape)
    titles = [*map(charts.literal, axes), ""]
    return charts.finish(
        _cells(grid, float(np.log(np.clip(winner["buy_and_hold"], 1e-300, 1e300)))),
        f"{strategy} on {place(where)}",
        note,
        int(np.clip(70 + 32 * len(grid), 200, 520)),
        xaxis={"title": titles[0], "type": "category", "showgrid": False},
        yaxis={"title": titles[1], "type": "category", "showgrid": False},
    )


def runs_figure(sweep: Sweep, **where: Any) -> go.Figure:
    winner, where = _winner(sweep, where)
    runs = _runs(sweep, where).sort_values("wealth", ascending=False)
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
    traces.append(charts.line("buy-and-hold", [0.5, len(runs) + 0.5], level, _THEIRS))
    ahead = int((runs["wealth"] > winner["buy_and_hold"] * (1 + 1e-9)).sum())
    note = f"Final wealth, in sample: {ahead:,} of {len(runs):,} runs ended ahead of buy-and-hold."
    axis = charts.time_axis(runs.index) | {"title": "Rank"}
    title = f"All runs on {place(where)}"
    return charts.finish(
        traces, title, note + charts.off_scale(runs["wealth"]), 340, xaxis=axis, yaxis=charts.LOG_AXIS
    )


@np.errstate(all="ignore")
def walk_forward_figure(sweep: Sweep, **where: Any) -> go.Figure:
    where = _winner(sweep, where)[1]
    folds = _matching(sweep.walk_forward, where)
    if folds.empty:
        raise InputError(f"{where['dataset']} is too short to walk forward.")
    closes = sweep.markets[where["dataset"]].closes
    ends = closes[np.r_[closes.searchsorted(folds["first"].iloc[0]) - 1, closes.searchsorted(folds["last"])]]
    wealth = np.vstack([[1.0, 1.0], folds[["wealth", "buy_and_hold"]].to_numpy(float).cumprod(axis=0)])
    ours, theirs = (
        charts.line(name, charts.times(ends), charts.drawable(path), style, mode="lines+markers")
        for name, path, style in zip(
            ("walk-forward", "buy-and-hold"), wealth.T, (_OURS, _THEIRS), strict=True
        )
    )
    held = [f"{charts.literal(row.chosen)} since {date_text(row.first)}" for row in folds.itertuples()]
    ours.update(text=["the start", *held], hovertemplate="%{text}<br>%{x}: <b>%{y}</b><extra></extra>")
    note = (
        "Wealth out of sample, at the end of each fold. A fold trades the setting that was richest before it."
    )
    title, axis = f"Walk-forward on {place(where)}", charts.time_axis(closes)
    return charts.finish(
        [ours, theirs], title, note + charts.off_scale(wealth), 340, xaxis=axis, yaxis=charts.LOG_AXIS
    )


def fee_figure(sweep: Sweep, **where: Any) -> go.Figure:
    where = {key: value for key, value in _winner(sweep, where)[1].items() if key != "fee"}
    winners = _matching(sweep.winners, where).sort_values("fee")
    curves = {
        "best setting (hindsight)": ("wealth", _IN_SAMPLE),
        "buy-and-hold, whole time": ("buy_and_hold", _IN_SAMPLE | {"dash": "dot"}),
        "walk-forward": ("walk_forward", _OURS),
        "buy-and-hold, same folds": ("walk_forward_buy_and_hold", _THEIRS),
    }
    fees = winners["fee"].to_numpy() * 1e4
    traces = [
        charts.line(name, fees, charts.drawable(winners[column]), style, mode="lines+markers")
        for name, (column, style) in curves.items()
    ]
    note = "Final wealth at each fee that was swept. The setting is chosen anew for each."
    axis = {"title": "Fee, in basis points", "zeroline": False}
    return charts.finish(traces, f"Fees on {place(where)}", note, 340, xaxis=axis, yaxis=charts.LOG_AXIS)


def best_run(sweep: Sweep, **where: Any) -> dict[str, Result]:
    """The richest run, made again and labelled as the hindsight that it is, and buy-and-hold."""
    plan = sweep._plan
    row = _runs(sweep, _winner(sweep, where)[1], hindsight=False)["wealth"].idxmax()
    scenario, setting = divmod(int(row), len(plan.settings))
    (dataset, rules), strategy = plan.scenarios[scenario], plan.settings[setting].strategy
    assert strategy is not None  # it finished
    result = plan.datasets[dataset].backtest(strategy, rules)
    return {f"{strategy.spec} (hindsight)": result, "bah": result.buy_and_hold}


def marked_runs(sweep: Sweep) -> pd.DataFrame:
    """The runs that finished, with the hindsight benchmarks marked in `strategy` and `spec`."""
    runs = pd.DataFrame(sweep)[sweep["error"] == ""].copy()
    names = {each.name for each in sweep._plan.settings if each.strategy and each.strategy.hindsight}
    runs["hindsight"] = runs["strategy"].isin(names)
    for column in ("strategy", "spec"):
        runs[column] = runs[column].mask(runs["hindsight"], runs[column] + " (hindsight)")
    return runs


def _cells(log_wealth: pd.DataFrame, centre: float) -> go.Heatmap:
    z = log_wealth.to_numpy(float)
    reach = max(float(np.nanmax(np.abs(z - centre))), 1e-3)
    ticks = centre + reach * np.array([-1, -0.5, 0, 0.5, 1])
    words = [amount(wealth) for wealth in np.exp(ticks)]
    words[2] += " (bah)"
    x, y = (
        [charts.literal(f"{value:.10g}" if isinstance(value, float) else value) for value in values]
        for values in (log_wealth.columns, log_wealth.index)
    )
    return go.Heatmap(
        x=x,
        y=y,
        z=z.astype(np.float32),
        text=[["" if np.isnan(value) else f"{value:.3g}" for value in row] for row in np.exp(z)],
        texttemplate="%{text}" if max(z.shape) <= _MOST_LABELLED else None,
        textfont={"size": 12, "color": charts.INK},
        hovertemplate="%{x}" + ", %{y}" * any(y) + ": <b>%{text}</b><extra></extra>",
        colorbar={"thickness": 12, "outlinewidth": 0, "tickvals": ticks, "ticktext": words},
        colorscale=charts.RED_TO_BLUE,
        **{"zmin": ticks[0], "zmax": ticks[-1], "xgap": 1, "ygap": 1, "hoverongaps": False},
    )


def _winner(sweep: Sweep, where: dict[str, Any]) -> tuple["pd.Series[Any]", dict[str, Any]]:
    """The first row of `winners` that meets `where`, and all of its conditions."""
    winners = sweep.winners
    if winners.empty:
        raise InputError(f"There is nothing to draw. {sweep.verdict}")
    for key, value in where.items():
        if key not in sweep.conditions:
            raise unknown_choice("condition", key, sweep.conditions)
        if not (winners[key] == value).any():
            raise unknown_choice(key, value, map(str, winners[key].unique()))
        winners = winners[winners[key] == value]
    winner = winners.iloc[0]
    return winner, {key: winner[key] for key in sweep.conditions}


def _runs(sweep: Sweep, where: dict[str, Any], hindsight: bool = True) -> pd.DataFrame:
    runs = _matching(marked_runs(sweep), where)
    return runs if hindsight else runs[~runs["hindsight"]]


def _matching(table: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
    return table[table[list(where)].eq(pd.Series(where, dtype=object)).all(axis=1)]
