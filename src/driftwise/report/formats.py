"""How each metric is named and written, in the terminal and on the page."""

import math
from collections.abc import Callable


def amount(value: float) -> str:
    return f"{value:.4g}"


def percent(value: float) -> str:
    return f"{value:.1%}" if abs(value) < 1e3 else f"{100 * value:.3g}%"


def ratio(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e4 else amount(value)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def basis_points(fee: float) -> str:
    if fee == 0:
        return "no lead"
    return "none" if math.isinf(fee) else f"{fee * 1e4:,.1f} bps"


METRIC_FORMATS: dict[str, tuple[str, Callable[[float], str]]] = {
    "wealth": ("wealth", amount),
    "annual_growth": ("annual growth", percent),
    "volatility": ("volatility", percent),
    "sharpe": ("Sharpe", ratio),
    "sortino": ("Sortino", ratio),
    "calmar": ("Calmar", ratio),
    "max_drawdown": ("max drawdown", percent),
    "turnover": ("turnover a period", percent),
    "break_even_fee": ("break-even fee", basis_points),
    "regret": ("log regret to bcrp (hindsight)", ratio),
    "alpha": ("annual alpha", percent),
    "beta": ("beta", ratio),
    "alpha_t": ("t of alpha", ratio),
    "alpha_p": ("p of alpha", lambda value: f"{value:.2g}"),
}
HEADLINE = ("wealth", "annual_growth", "sharpe", "max_drawdown", "turnover", "break_even_fee")


def metric_name(key: str) -> str:
    return METRIC_FORMATS[key][0]


def metric_text(key: str, value: float) -> str:
    return "-" if math.isnan(value) else METRIC_FORMATS[key][1](value)
