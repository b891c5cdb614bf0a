"""The options of `risk`. The CLI imports this for its help, so it loads no numerical library."""

from dataclasses import KW_ONLY
from typing import Any

from driftwise.parameters import Options, parameter


class RiskOptions(Options):
    """How to measure a portfolio's risk."""

    _: KW_ONLY
    horizon: int = parameter(1, "The periods for which the positions are held.", low=1)
    level: float = parameter(
        0.99, "The chance that a loss stays within the value at risk.", above=0.5, high=0.9999
    )
    holdings: str | Any = parameter(
        None, "In place of weights: a file of assets and their numbers of shares."
    )
    cash: float | None = parameter(None, "The money held beside the holdings.")
    capital: float | None = parameter(None, "The wealth in money that the weights are shares of.", above=0)
