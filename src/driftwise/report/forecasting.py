"""Figures of forecasts and of studies."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from driftwise.analysis.wording import when
from driftwise.errors import unknown_choice
from driftwise.forecasting.forecaster import Forecaster
from driftwise.forecasting.options import ForecastOptions
from driftwise.forecasting.study.result import Study
from driftwise.report import charts
from driftwise.report.formats import asset_name

_BAND = "rgba(31,99,198,0.18)"
_LEAST_BARS_SHOWN = 120


def forecast_figure(forecaster: Forecaster, asset: str | None = None) -> go.Figure:
    """The forecast of one `asset`, by default the first."""
    frames = forecaster.by_asset()
    asset = next(iter(frames)) if asset is None else str(asset)
    if asset not in frames:
        raise unknown_choice("asset", asset, frames)
    return fan_figure(pd.DataFrame(forecaster.prices)[asset].dropna(), frames[asset], forecaster.options)


def fan_figure(prices: "pd.Series[float]", forecast: pd.DataFrame, options: ForecastOptions) -> go.Figure:
    """The latest of an asset's prices, and the forecast within its intervals."""
    prices = prices.iloc[-max(_LEAST_BARS_SHOWN, 3 * len(forecast)) :]
    frame = forecast.reindex(range(len(forecast) + 1), fill_value=prices.iloc[-1])
    past = _line(prices.set_axis(range(1 - len(prices), 1)), name="Price", line_color=charts.INK)
    if isinstance(prices.index, pd.DatetimeIndex):
        past.update(text=charts.times(prices.index), hovertemplate="%{text}: <b>%{y}</b><extra></extra>")
    traces = [past]
    for level, (lower, upper) in reversed(options.bands.items()):
        band = {"line_width": 0, "legendgroup": lower, "name": f"{100 * level:g}% interval"}
        traces.append(_line(frame[lower], showlegend=False, **band))
        traces.append(_line(frame[upper], fill="tonexty", fillcolor=_BAND, **band))
    traces.append(_line(frame["forecast"], name="Forecast", line_color=charts.BLUE))
    bands = "band" if len(options.bands) == 1 else "bands"
    note = f"Each later price should lie in the {bands} {options.percents} of the time."
    return _titled(go.Figure(traces), f"Forecast of {asset_name(prices.name)}", "Bars ahead", "Price", note)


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
        error_y={"array": table["se"], "color": charts.INK, "thickness": 1},
        marker={"color": list(_colours(study).values()), "size": 11},
    )
    subtitle = f"{len(study.losses):,} events, {study.design.penalty} penalty, ± one standard error"
    figure = _titled(
        go.Figure(dots), "Forecast error after events", "", "Mean squared error", subtitle
    ).update_layout(showlegend=False)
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
            ("Training", prices.iloc[done:split], charts.BLUE),
            ("Validation", prices.iloc[split - 1 : split + design.validation], "#ff7f0e"),
            ("Test", prices.loc[0:], "#2ca02c"),
        ]
        for name, part, colour in parts:
            figure.add_trace(
                _line(part, name=name, line_color=colour, legendgroup=name, showlegend=row == 1), row, 1
            )
    figure.update_xaxes(title="Bars after the event", row=len(rounds))
    note = "Each round fits a curve to the training bars, and tunes its penalty on the validation bars."
    return _titled(figure, f"Windows before {_event_name(study, event)}", "", "Price", note, 440)


def _forecasts(study: Study, event: int) -> go.Figure:
    bars = _event_bars(study, event).loc[-4 * study.design.horizon :]
    figure = go.Figure([_line(bars["Price"], name="Price", line_color=charts.INK)])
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
    which = "the median over events" if event is None else _event_name(study, event)
    subtitle = f"A higher penalty makes a stiffer curve. This is {which}."
    return _titled(figure, "The penalty's path", "Round", "Penalty", subtitle).update_yaxes(
        charts.log_axis(paths)
    )


def _regret(study: Study) -> go.Figure:
    colours = _colours(study)
    traces = [
        _line(path, name=method, line_color=colours[str(method)]) for method, path in study.regret.items()
    ]
    note = (
        "How far the penalty was from a local best, added up over the rounds. This is the median over events."
    )
    return _titled(go.Figure(traces), "Bilevel local regret", "Round", "Regret", note)


def _event_bars(study: Study, event: int) -> pd.DataFrame:
    """Numbered from the event, so that nights and weekends leave no holes."""
    return study.forecasts(event).set_axis(np.arange(1 - study.design.history, study.design.horizon + 1))


def _event_name(study: Study, event: int) -> str:
    row = study.events.loc[event]
    return f"the event in {asset_name(row['asset'])} ({when(row['known'])})"


def _colours(study: Study) -> dict[str, str]:
    return dict(zip(study.losses.columns, charts.COLOURS, strict=False))


def _line(values: "pd.Series[float]", **style: object) -> go.Scatter:
    return go.Scatter(
        x=values.index, y=values.to_numpy(), mode="lines" if len(values) > 1 else "markers", **style
    )


def _titled(figure: go.Figure, title: str, x: str, y: str, note: str = "", height: int = 340) -> go.Figure:
    if x:
        figure.update_xaxes(title=x)
    return charts.finish(figure.update_yaxes(title=y), title, note, height, showlegend=True)
