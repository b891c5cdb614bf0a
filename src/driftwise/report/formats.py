"""How each metric is named and written, in the terminal and on the page."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from driftwise.engine.costs import Charges

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result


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
    return "never" if math.isinf(fee) else f"{fee * 1e4:,.1f} bps"


def gain(value: float) -> str:
    text = percent(value)
    return text if text.startswith("-") else f"+{text}"


def money(value: float) -> str:
    for word, size in {"billion": 1e9, "trillion": 1e12}.items():
        if size <= abs(value) < 999.5 * size:
            return f"{value / size:.3g} {word}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def asset_name(asset: object) -> str:
    """A number alone would not read as a name."""
    return f"asset {asset}" if str(asset).isdecimal() else str(asset)


def sizes_and_rules(result: "Result") -> list[str]:
    rules = result.rules
    return [
        counted(len(result.periods), "period"),
        counted(len(result.record.assets), "asset"),
        "fees by asset" if rules.named_fees else f"fee {rules.fee * 1e4:g} bps",
        f"lag {rules.lag}",
        *(["filled at the open"] if rules.fill == "open" else []),
        *([f"impact {rules.impact:g} on {rules.capital:,.0f}"] if rules.impact else []),
    ]


def next_holdings(result: "Result", most: int) -> str:
    """The largest of the next weights, as "60.0% in AMD, 40.0% in asset 21"."""
    held = result.next_weights[result.next_weights.abs() >= 0.0005].sort_values(
        ascending=False, kind="stable", key=abs
    )
    largest = ", ".join(f"{weight:.1%} in {asset_name(asset)}" for asset, weight in held.head(most).items())
    return f"{largest} and {len(held) - most:,} more" if len(held) > most else largest or "nothing"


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
    "tracking_error": ("tracking error", percent),
    "information_ratio": ("information ratio", ratio),
    "in_cash": ("mean share in cash", percent),
    **{f"cost_{kind}": (f"{kind} a year", lambda share: f"{share:.2%}") for kind in Charges._fields},
    "capacity": (
        "capital that ends the lead",
        lambda capital: {0: "no lead", math.inf: "none"}.get(capital, f"{capital:,.0f}"),
    ),
}
HEADLINE = ("wealth", "annual_growth", "sharpe", "max_drawdown", "turnover", "break_even_fee")


def metric_name(key: str) -> str:
    return METRIC_FORMATS[key][0]


def metric_text(key: str, value: float) -> str:
    return "-" if math.isnan(value) else METRIC_FORMATS[key][1](value)
