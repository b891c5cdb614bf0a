"""A sweep's wealth over its parameters."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.sweeping.table import Sweep
from driftwise.analysis.wording import place
from driftwise.errors import InputError, unknown_choice
from driftwise.report import charts
from driftwise.report.formats import amount
from driftwise.report.sweep_rows import benchmark_name, runs_of, winner_of

_MOST_VALUES, _MOST_LABELLED = 80, 16


def swept_by_strategy(sweep: Sweep, **where: Any) -> dict[str, list[str]]:
    """The strategies that have a heat map, each with its swept parameters, those with most values first."""
    counts = (
        runs_of(sweep, winner_of(sweep, where)[1]).groupby("strategy", sort=False)[sweep.parameters].nunique()
    )
    ranked = {
        str(name): row[row > 0].sort_values(ascending=False, kind="stable") for name, row in counts.iterrows()
    }
    return {name: list(row.index) for name, row in ranked.items() if len(row)}


@np.errstate(all="ignore")
def heat_map(
    sweep: Sweep, strategy: str | None = None, x: str | None = None, y: str | None = None, **where: Any
) -> go.Figure:
    winner, where = winner_of(sweep, where)
    swept = swept_by_strategy(sweep, **where)
    if not swept:
        raise InputError("No parameter was swept, so there is no heat map. Draw 'runs' instead.")
    strategy = strategy or next(iter(swept))
    if strategy not in swept:
        raise unknown_choice("swept strategy", strategy, swept)
    if unknown := {x, y} - {None, *swept[strategy]}:
        raise unknown_choice("swept parameter", unknown.pop(), swept[strategy])
    spare = [name for name in swept[strategy] if name not in (x, y)]
    axes = list(dict.fromkeys(filter(None, (axis or (spare and spare.pop(0)) for axis in (x, y)))))
    runs = runs_of(sweep, where | {"strategy": strategy})
    means = np.log(runs["wealth"].clip(1e-300, 1e300)).groupby([runs[axis] for axis in axes]).mean()
    whole = means.unstack(0) if len(axes) == 2 else means.to_frame("").T
    peak = np.unravel_index(np.nanargmax(whole.to_numpy(float)), whole.shape)
    down, across = (-(-count // _MOST_VALUES) for count in whole.shape)
    grid = whole.iloc[peak[0] % down :: down, peak[1] % across :: across]  # thinned, with the peak kept

    note = f"Final wealth, in sample. Blue is ahead of {benchmark_name(sweep)}, and red is behind."
    note += " Trust a plateau, not a peak."
    if averaged := [*spare, "seed"] if "seed" in runs and runs["seed"].notna().any() else spare:
        note += f" Geometric means over {', '.join(averaged)}."
    if grid.shape != whole.shape:
        note += " Only some of the values are shown."
    titles = [*map(charts.literal, axes), ""]
    return charts.finish(
        _cells(grid, float(np.log(np.clip(winner["buy_and_hold"], 1e-300, 1e300)))),
        f"Heat map of {strategy} on {place(where)}",
        note,
        int(np.clip(70 + 32 * len(grid), 200, 520)),
        xaxis={"title": titles[0], "type": "category", "showgrid": False},
        yaxis={"title": titles[1], "type": "category", "showgrid": False},
    )


def _cells(log_wealth: pd.DataFrame, centre: float) -> go.Heatmap:
    z = log_wealth.to_numpy(float)
    reach = max(float(np.nanmax(np.abs(z - centre))), 1e-3)
    ticks = centre + reach * np.array([-1, -0.5, 0, 0.5, 1])
    words = [amount(wealth) for wealth in np.exp(ticks)]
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
        textfont={"color": charts.INK},
        hovertemplate=("%{x}, %{y}" if any(y) else "%{x}") + ": <b>%{text}</b><extra></extra>",
        colorbar={"thickness": 12, "outlinewidth": 0, "tickvals": ticks, "ticktext": words},
        colorscale=charts.RED_TO_BLUE,
        **{"zmin": ticks[0], "zmax": ticks[-1], "xgap": 1, "ygap": 1, "hoverongaps": False},
    )
