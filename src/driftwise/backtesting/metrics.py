"""Figures that describe a result."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result


def summarise(result: "Result") -> dict[str, float]:
    return {"wealth": result.wealth, "turnover": float(result.record.turnover.mean())}
