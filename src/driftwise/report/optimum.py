"""The figure of an optimiser's search."""

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from driftwise.bayesopt.optimizer import Optimizer
from driftwise.bayesopt.spaces import Choice, Real, Space
from driftwise.report.charts import BLUE, GREY, RED, finish, label, literal


def path_figure(optimizer: Optimizer) -> go.Figure:
    """A panel for each parameter, with the trials and the path of the estimated optimum, and one for the values."""
    history, path = optimizer.history, optimizer.path
    ranges = optimizer.domain.ranges if isinstance(optimizer.domain, Space) else {}
    tried = history.iloc[:, -len(path.columns) :].set_axis(path.columns, axis=1).set_axis(history["time"])
    done, failed = (history["status"].eq(status).to_numpy() for status in ("done", "failed"))
    dots = {"mode": "markers", "marker": {"color": GREY, "size": 5}}
    series = {
        "Trial": (tried[done], dots),
        "Failed": (tried[failed], {"mode": "markers", "marker": {"color": RED, "symbol": "x"}}),
        "Estimated optimum": (path, {"mode": "lines", "line": {"color": BLUE}}),
    }
    panels = len(path.columns) + 1
    figure = make_subplots(panels, 1, shared_xaxes=True, vertical_spacing=0.2 / panels)
    for row, name in enumerate(path.columns, 1):
        searched = ranges.get(name)
        for title, (points, style) in series.items():
            y = points[name].map(literal) if isinstance(searched, Choice) else points[name]
            figure.add_scatter(
                x=points.index,
                y=y,
                name=title,
                legendgroup=title,
                showlegend=row == 1,
                row=row,
                col=1,
                **style,
            )
        log = isinstance(searched, Real) and searched.log
        scale = "category" if isinstance(searched, Choice) else "log" if log else "linear"
        figure.update_yaxes(title=label(name), type=scale, row=row)
    values = history[done]
    figure.add_scatter(
        x=values["time"], y=values["value"], name="Value", showlegend=False, row=panels, col=1, **dots
    )
    vast = 0 < values["value"].min() < values["value"].max() / 1000  # or one value would flatten the rest
    figure.update_yaxes(title="Value", type="log" if vast else "linear", row=panels)
    zoned = isinstance(history["time"].dtype, pd.DatetimeTZDtype)
    figure.update_xaxes(title="Time (UTC)" if zoned else "Time", row=panels)
    return finish(figure, "The optimum's path", height=150 * panels)
