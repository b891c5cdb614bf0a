"""How verdicts write their figures."""

import math
from typing import Any

import numpy as np

from driftwise.analysis.bootstrap import FEWEST_PERIODS
from driftwise.markets.calendar import date_text


def on_luck(p_value: float, significance: float, tried: int, what: str, lead: str = "The lead") -> str:
    """Whether a lead could be luck, when it is the best of `tried` strategies or settings (`what`)."""
    if math.isnan(p_value):
        return f"Whether {lead.lower()} is luck cannot be tested on fewer than {FEWEST_PERIODS} periods."
    allowance = f", allowing for the {tried:,} {what} tried" if tried > 1 else ""
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
    if p_value <= significance:
        return f"{lead} is unlikely to be luck ({p}{allowance})."
    return f"{lead} could be luck ({p}{allowance})."


def fee_text(fee: float) -> str:
    return f"{fee * 1e4:.3g} bps" if fee < 0.0995 else f"{fee:.0%}"


@np.errstate(over="ignore")
def to_wealth(log_wealth: Any) -> Any:
    return np.exp(log_wealth)


def wealth_pair(ours: float, theirs: float) -> tuple[str, str]:
    """Two figures, with enough digits to tell them apart."""
    digits = next((count for count in range(3, 7) if f"{ours:.{count}g}" != f"{theirs:.{count}g}"), 3)
    first, second = (
        f"{wealth:,.0f}" if 10**digits - 0.5 <= wealth < 1e6 else f"{wealth:.{digits}g}"
        for wealth in (ours, theirs)
    )
    return first, second


def place(conditions: dict[str, Any]) -> str:
    """Conditions in words, as "djia, fee 10 bps"."""
    return ", ".join(
        value if key == "dataset" else f"{key} {condition_text(key, value)}"
        for key, value in conditions.items()
    )


def condition_text(key: str, value: Any) -> str:
    if key == "fee":
        return f"{value * 1e4:g} bps"
    return f"{value:g}" if isinstance(value, float) else str(value)


def when(label: object) -> str:
    """A period's label in a sentence: a date, or "period 12"."""
    return f"period {label}" if isinstance(label, int | np.integer) else date_text(label)


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
