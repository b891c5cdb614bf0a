"""Forecasts of the next relatives from the last few prices."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.parameters import parameter

CEILING = 1e100  # on prices and forecasts, so that their squares stay finite


class Forecasting(Strategy):
    """A strategy whose state holds a `forecast` of each asset's next relative."""

    def beliefs(self, state: Any) -> Mapping[str, Floats]:
        return {"forecast": state.forecast}


class RecentPrices(NamedTuple):
    """The last few prices. An asset that lists late counts as flat before it."""

    inverses: Floats  # 1 over the relatives: a ring in which period t owns row t mod the window


def window_parameter() -> Any:
    return parameter(5, "How many of the latest prices the forecast uses.", low=2, high=1000)


def flat_prices(window: int, assets: int) -> RecentPrices:
    return RecentPrices(np.ones((window, assets)))


@kernel
def forecast_mean(recent: RecentPrices, period: Period, forecast: Floats) -> None:
    """Take in the period, and forecast a return to the window's mean price."""
    if _fill_window(recent, period, forecast):
        window = len(recent.inverses)
        for later in range(period.age + 2, period.age + window + 1):
            inverses = recent.inverses[later % window]
            for i in range(len(forecast)):
                forecast[i] = 1.0 + min(forecast[i] * inverses[i], CEILING)
        for i in range(len(forecast)):
            forecast[i] /= window


@kernel
def forecast_peak(recent: RecentPrices, period: Period, forecast: Floats) -> None:
    """Take in the period, and forecast a return to the window's highest price."""
    if _fill_window(recent, period, forecast):
        window = len(recent.inverses)
        for later in range(period.age + 2, period.age + window + 1):
            inverses = recent.inverses[later % window]
            for i in range(len(forecast)):
                forecast[i] = max(1.0, min(forecast[i] * inverses[i], CEILING))


@kernel
def _fill_window(recent: RecentPrices, period: Period, forecast: Floats) -> bool:
    """Whether the warm-up is over. The forecast is then set to 1, and until then to the latest relatives."""
    ready = period.age > len(recent.inverses)
    inverses, relatives = recent.inverses[period.age % len(recent.inverses)], period.relatives
    for i in range(len(forecast)):
        inverses[i] = 1.0 / relatives[i]
        forecast[i] = 1.0 if ready else relatives[i]
    return ready
