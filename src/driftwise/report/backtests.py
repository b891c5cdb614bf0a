"""`.plot()` of a backtest and of a comparison."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import plotly.graph_objects as go

from driftwise.analysis.evidence import evidence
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
        wealth, drawdowns, weights, beliefs, lead, fees, lags, periods, seeds or best_asset.
    **options
        For "beliefs", `belief`: a key of `result.beliefs`.
    """
    return charts.draw(_figures(result, {result.strategy.label: result}), kind, **options)


def draw_comparison(comparison: Comparison, kind: str = "wealth", **options: Any) -> go.Figure:
    """As `draw_result`. For "weights" and "beliefs", `strategy` is a row's label: the first that has them."""
    return charts.draw(_figures(comparison, comparison.results), kind, **options)


def with_buy_and_hold(results: Mapping[str, Result]) -> dict[str, Result]:
    return {**results, "bah": next(iter(results.values())).buy_and_hold}


def _figures(subject: Result | Comparison, results: Mapping[str, Result]) -> dict[str, Callable[..., Any]]:
    def named(strategy: str | None) -> list[Result]:
        matches = [run for name, run in results.items() if strategy in (None, name, run.strategy.spec)]
        if not matches:
            raise unknown_choice("strategy", strategy, results)
        return matches

    def beliefs(belief: str | None = None, strategy: str | None = None) -> go.Figure:
        return belief_figure(max(named(strategy), key=lambda run: bool(belief_kinds(run))), belief)

    return {
        "wealth": lambda: paths.wealth_figure(with_buy_and_hold(results)),
        "drawdowns": lambda: paths.drawdown_figure(with_buy_and_hold(results)),
        "weights": lambda strategy=None: paths.weights_figure(named(strategy)[0]),
        "beliefs": beliefs,
        **{kind: partial(lambda kind: draw_evidence(evidence(subject), kind), kind) for kind in FIGURES},
    }
