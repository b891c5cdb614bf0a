"""Steps of a portfolio along a forecast, back onto the simplex."""

from typing import Any

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import dot, project, total
from driftwise.parameters import parameter

ROUNDING = 1e-14  # relatives this close are equal but for the division that made them


def epsilon_parameter(default: float) -> Any:
    return parameter(default, "The forecast growth that each step aims for.", low=0, high=1e9)


@vectorised
def dispersion(forecast: Floats) -> tuple[float, float]:
    """The mean, and the sum of squares about it. That is exactly 0 if the entries differ only by rounding."""
    mean, squares = total(forecast) / len(forecast), 0.0
    for i in range(len(forecast)):
        squares += (forecast[i] - mean) * (forecast[i] - mean)
    return mean, squares if squares > len(forecast) * (ROUNDING * mean) ** 2 else 0.0


@kernel
def tilt(weights: Floats, forecast: Floats, mean: float, size: float) -> None:
    """Add `size` times the forecast's excess over its mean, and project."""
    for i in range(len(weights)):
        weights[i] += size * (forecast[i] - mean)
    project(weights)


@kernel
def aim_for_growth(weights: Floats, forecast: Floats, epsilon: float) -> None:
    """OLMAR's step: the least move that lifts the forecast growth to `epsilon`, projected."""
    mean, squares = dispersion(forecast)
    shortfall = epsilon - dot(weights, forecast)
    if squares > 0.0 and shortfall > 0.0:
        tilt(weights, forecast, mean, shortfall / squares)


@kernel
def shrink(value: float, threshold: float) -> float:
    """The soft threshold: `value` moved towards 0 by `threshold`, and no further."""
    return value - min(max(value, -threshold), threshold)
