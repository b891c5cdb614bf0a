"""Figures of forecasts and of studies."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from driftwise.errors import unknown_choice
from driftwise.forecasting.forecaster import Forecaster
from driftwise.forecasting.result import Study
from driftwise.markets.calendar import date_text
from driftwise.report.charts import literal

_INK, _BLUE, _BAND = "#333333", "#1f77b4", "rgba(31,119,180,0.18)"
_LEAST_BARS_SHOWN = 120


def forecast_figure(forecaster: Forecaster) -> go.Figure:
    """The latest prices, and the forecast within its interval."""
    prices = forecaster.prices.iloc[-max(_LEAST_BARS_SHOWN, 3 * forecaster.horizon) :]
    frame = forecaster.forecast()
    facts = [f"{name} penalty {value:.3g}" for name, value in frame.attrs["penalties"].items()]
    facts += [f"trust in {name} {value:.0%}" for name, value in frame.attrs["trust"].items()]
    frame = frame.reindex(range(forecaster.horizon + 1), fill_value=prices.iloc[-1])
    band = {"line_width": 0, "legendgroup": "band", "name": f"{100 * forecaster.level:g}% interval"}
    traces = [
        _line(prices, name="Price", line_color=_INK),
        _line(frame["lower"], showlegend=False, **band),
        _line(frame["upper"], fill="tonexty", fillcolor=_BAND, **band),
        _line(frame["forecast"], name="Forecast", line_color=_BLUE),
    ]
    title = f"Forecast of {literal(forecaster.asset)}"
    return _titled(go.Figure(traces), title, "Bars ahead", "Price", ", ".join(facts))


def study_figure(study: Study, kind: str = "errors", event: int | None = None) -> go.Figure:
    """One of a study's figures.

    Parameters
    ----------
    kind : {"errors", "windows", "forecasts", "penalties", "regret"}
    event : int, optional
        A row of `study.events`. By default "windows" and "forecasts" show the event with the first optimiser's
        median loss, and "penalties" the median over all events.
    """
    typical = int(study.losses.iloc[:, 0].sort_values().index[len(study.losses) // 2])
    shown = typical if event is None else event
    figures = {
        "errors": lambda: _errors(study),
        "windows": lambda: _windows(study, shown),
        "forecasts": lambda: _forecasts(study, shown),
        "penalties": lambda: _penalties(study, event),
        "regret": lambda: _regret(study),
    }
    if kind not in figures:
        raise unknown_choice("figure", kind, figures)
    return figures[kind]()


def study_figures(study: Study) -> dict[str, go.Figure]:
    """All of a study's figures, by kind."""
    return {
        kind: study_figure(study, kind) for kind in ("errors", "windows", "forecasts", "penalties", "regret")
    }


def _errors(study: Study) -> go.Figure:
    table = study.table
    dots = go.Scatter(
        x=table.index,
        y=table["mean"],
        mode="markers",
        error_y={"array": table["se"], "color": _INK, "thickness": 1},
        marker={"color": list(_colours(study).values()), "size": 11},
    )
    subtitle = f"{len(study.losses):,} events, {study.design.penalty} penalty, ± one standard error"
    figure = _titled(go.Figure(dots), "Forecast error after events", "", "Mean squared error", subtitle)
    if 0 < 10 * table["mean"].min() < table["mean"].max():  # or one wild method would flatten the rest
        return figure.update_yaxes(
            type="log", dtick="D2", tickformat="~g", title="Mean squared error (log scale)"
        )
    return figure.update_yaxes(rangemode="tozero")


def _windows(study: Study, event: int) -> go.Figure:
    design, prices = study.design, _event_bars(study, event)["Price"]
    rounds = sorted({0, design.rounds // 2, design.rounds - 1})
    titles = [f"Round {done + 1}" for done in rounds]
    figure = make_subplots(len(rounds), 1, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.1)
    for row, done in enumerate(rounds, start=1):
        split = done + design.train
        parts = [
            ("Price", prices, "#cccccc"),
            ("Training", prices.iloc[done:split], _BLUE),
            ("Validation", prices.iloc[split - 1 : split + design.validation], "#ff7f0e"),
            ("Test", prices.loc[0:], "#2ca02c"),
        ]
        for name, part, colour in parts:
            figure.add_trace(
                _line(part, name=name, line_color=colour, legendgroup=name, showlegend=row == 1), row, 1
            )
    figure.update_xaxes(title="Bars after the event", row=len(rounds))
    return _titled(figure, f"Windows before {_event_name(study, event)}", "", "Price")


def _forecasts(study: Study, event: int) -> go.Figure:
    bars = _event_bars(study, event).loc[-4 * study.design.horizon :]
    figure = go.Figure([_line(bars["Price"], name="Price", line_color=_INK)])
    for method, colour in _colours(study).items():
        dash = "solid" if method in study.step_sizes else "dot"
        figure.add_trace(_line(bars[method].dropna(), name=method, line={"color": colour, "dash": dash}))
    return _titled(figure, f"Forecasts after {_event_name(study, event)}", "Bars after the event", "Price")


def _penalties(study: Study, event: int | None) -> go.Figure:
    paths, kinds, colours = study.penalties(event), study.fixed_penalty.index, _colours(study)
    figure = go.Figure()
    for method in study.step_sizes.index:
        for kind, dash in zip(kinds, ("solid", "dash"), strict=False):
            name = f"{method}, {kind}" if len(kinds) > 1 else method
            figure.add_trace(
                _line(paths[method, kind], name=name, line={"color": colours[method], "dash": dash})
            )
    subtitle = "Median over events" if event is None else _event_name(study, event)
    return _titled(figure, "The penalty's path", "Round", "Penalty", subtitle).update_yaxes(type="log")


def _regret(study: Study) -> go.Figure:
    colours = _colours(study)
    traces = [
        _line(path, name=method, line_color=colours[str(method)]) for method, path in study.regret.items()
    ]
    return _titled(go.Figure(traces), "Bilevel local regret", "Round", "Regret", "Median over events")


def _event_bars(study: Study, event: int) -> pd.DataFrame:
    """Numbered from the event, so that nights and weekends leave no holes."""
    return study.forecasts(event).set_axis(np.arange(1 - study.design.history, study.design.horizon + 1))


def _event_name(study: Study, event: int) -> str:
    row = study.events.loc[event]
    return f"{literal(row['asset'])} at {date_text(row['known'])}"


def _colours(study: Study) -> dict[str, str]:
    return dict(zip(study.losses.columns, qualitative.D3, strict=False))


def _line(values: "pd.Series[float]", **style: object) -> go.Scatter:
    return go.Scatter(
        x=values.index, y=values.to_numpy(), mode="lines" if len(values) > 1 else "markers", **style
    )


def _titled(figure: go.Figure, title: str, x: str, y: str, subtitle: str = "") -> go.Figure:
    if x:
        figure.update_xaxes(title=x)
    figure.update_yaxes(title=y)
    return figure.update_layout(
        template="plotly_white", title={"text": title, "subtitle": {"text": subtitle}}
    )
