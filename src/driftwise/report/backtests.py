"""`.plot()` of a backtest and of a comparison."""

from collections.abc import Callable
from functools import partial
from typing import Any

import plotly.graph_objects as go

from driftwise.analysis.evidence import evidence
from driftwise.analysis.lineup import Lineup
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.errors import unknown_choice
from driftwise.report import charts, paths
from driftwise.report.beliefs import belief_figure, belief_kinds
from driftwise.report.evidence import FIGURES, draw_evidence


def draw_result(result: Result, kind: str = "wealth", **options: Any) -> go.Figure:
    """One figure of the report.

    Parameters
    ----------
    kind
        wealth, drawdowns, volatility, sharpe, weights, exposure, beliefs, lead, fees, lags, periods, seeds or
        best_asset.
    **options
        For "beliefs", `belief`: a key of `result.beliefs`.
    """
    return charts.draw(_figures(result), kind, **options)


def draw_comparison(
    comparison: Comparison, kind: str = "wealth", dataset: str | None = None, **options: Any
) -> go.Figure:
    """As `draw_result`. `dataset` and, for a figure of one run, `strategy` are the first that fit by default."""
    markets = comparison.by_market
    if dataset not in (None, *markets):
        raise unknown_choice("dataset", dataset, markets)
    return charts.draw(_figures(markets[dataset or next(iter(markets))]), kind, **options)


def _figures(subject: Result | Comparison) -> dict[str, Callable[..., Any]]:
    lineup = Lineup.of(subject)

    def named(strategy: str | None) -> list[tuple[Result, str]]:
        runs = lineup.results
        matches = [(run, name) for name, run in runs.items() if strategy in (None, name, run.strategy.spec)]
        if not matches:
            raise unknown_choice("strategy", strategy, runs)
        return matches

    def beliefs(belief: str | None = None, strategy: str | None = None) -> go.Figure:
        return belief_figure(*max(named(strategy), key=lambda match: bool(belief_kinds(match[0]))), belief)

    return {
        "wealth": lambda: paths.wealth_figure(lineup),
        "drawdowns": lambda: paths.drawdown_figure(lineup),
        "volatility": lambda: paths.rolling_figure(lineup, "volatility"),
        "sharpe": lambda: paths.rolling_figure(lineup, "sharpe"),
        "weights": lambda strategy=None: paths.weights_figure(*named(strategy)[0]),
        "exposure": lambda strategy=None: paths.exposure_figure(*named(strategy)[0]),
        "beliefs": beliefs,
        **{kind: partial(lambda kind: draw_evidence(evidence(subject), kind), kind) for kind in FIGURES},
    }
