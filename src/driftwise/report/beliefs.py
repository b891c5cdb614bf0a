"""What a strategy believed over time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from driftwise.backtesting.result import Result
from driftwise.errors import InputError, unknown_choice
from driftwise.report import charts, paths

_MOST_PANELS = 12
_MEANINGS = {
    "mean": "The posterior mean of each asset's return in the coming period.",
    "deviation": "The posterior standard deviation of each asset's return.",
    "proposal": "How often expected improvement proposed each asset.",
    "length_scale": "The kernel's length scale along each asset's weight. A short one means that it matters.",
    "hyperparameters": "The model's hyperparameters, as fitted to the data up to each period.",
    "forecast": "What the strategy expected of each asset in the coming period.",
    "uncertainty": "The standard deviation of that forecast.",
    "volatility": "Each asset's estimated volatility.",
    "sizing": "The evidence of an edge, and what else set the size of the bets.",
    "parameters": "The parameters in use.",
    "shares": "Each member's share of the mixture.",
}


def belief_kinds(result: Result) -> dict[str, bool]:
    """For each belief, whether it is a group of named numbers and not an array by asset. Nothing is rerun."""
    latest = result.trader.strategy.beliefs(result.trader.state)
    return {name: isinstance(belief, Mapping) for name, belief in latest.items()}


def belief_figure(result: Result, label: str, belief: str | None = None) -> go.Figure:
    """One of `result.beliefs`: by default the first."""
    kinds = belief_kinds(result)
    if not kinds:
        raise InputError(f"{label} keeps no beliefs to draw. abo, gp-kelly and tuned do.")
    name = next(iter(kinds)) if belief is None else belief
    if name not in kinds:
        raise unknown_choice("belief", name, kinds)
    title = f"Beliefs of {label}: {name.replace('_', ' ')}"
    part = (
        "The part of the forecast that comes from this family of features."
        if name.startswith("from_")
        else ""
    )
    meaning, table = _MEANINGS.get(name, part), result.beliefs[name]
    if kinds[name]:
        return _panels(table, title, meaning)
    shown = table[paths.largest_holdings(result)]
    rows, note = charts.sampled(shown.clip(upper=1) if name == "proposal" else shown, paths.MOST_SPANS)
    if shown.shape[1] < table.shape[1]:
        note += f" These are the {shown.shape[1]} most held of {table.shape[1]:,} assets."
    return paths.asset_map(rows, title, meaning + note, ".3~g", **_scale(rows))


def _scale(table: pd.DataFrame) -> dict[str, object]:
    """Colours that a few extreme values do not wash out, and that turn at 0 if there are both signs."""
    values = table.to_numpy()[np.isfinite(table.to_numpy())]
    low, high = np.quantile(values, [0.01, 0.99]) if len(values) else (0.0, 1.0)
    if low < 0:
        reach = max(-low, high)
        return {"colorscale": charts.RED_TO_BLUE, "zmin": -reach, "zmax": reach}
    return {"colorscale": charts.BLUES} | ({"zmin": low, "zmax": high} if low < high else {})


def _panels(table: pd.DataFrame, title: str, note: str) -> go.Figure:
    """A small plot for each number, since their units differ."""
    if table.shape[1] > _MOST_PANELS:
        note += f" These are the {_MOST_PANELS} largest of {table.shape[1]}."
        table = table[table.apply(pd.to_numeric, errors="coerce").mean().nlargest(_MOST_PANELS).index]
    table = charts.sampled(table, paths.MOST_POINTS)[0]
    columns = 2 if table.shape[1] > 1 else 1
    rows = max(1, -(-table.shape[1] // columns))
    names = [charts.label(str(name).replace("_", " ")) for name in table.columns]
    figure = make_subplots(
        rows, columns, subplot_titles=names, vertical_spacing=0.4 / rows, horizontal_spacing=0.16
    )
    for position, (name, values) in enumerate(table.items()):
        place = {"row": position // columns + 1, "col": position % columns + 1}
        y = values.to_numpy()
        if y.dtype.kind not in "iuf":
            y = np.array([charts.literal(value) for value in y])
        elif values.min() > 0 and values.max() > 30 * values.min():
            figure.update_yaxes(charts.log_axis(y) | {"tickformat": ".3~g"}, **place)
        style = {"color": charts.BLUE, "width": 1.3}
        figure.add_trace(charts.line(name, charts.times(table.index), y, style), **place)
    figure.update_xaxes(charts.time_axis(table.index) | {"title": None, "nticks": 4})
    figure.update_annotations(font_size=13)
    return charts.finish(figure, title, note, 40 + 150 * rows, showlegend=False)
