"""The ranges over which `tuned` searches another strategy's parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from driftwise.arrays import Floats
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Parameter, parameters_of

Space = tuple[tuple[str, float, float], ...]  # each parameter's name, low and high

AROUND_DEFAULT = 4.0  # with no space given, each number ranges this many times up and down


def read_space(space: Any) -> Space:
    try:
        if isinstance(space, str):
            space = [part.split(":") for part in space.split("+") if part]
        elif isinstance(space, Mapping):
            space = [(key, *bounds) for key, bounds in space.items()]
        return tuple((key.strip(), float(low), float(high)) for key, low, high in space)
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            "tuned: write space as {'window': (2, 30)} or space=window:2:30+epsilon:1:50."
        ) from None


def write_space(space: Space) -> str:
    return "+".join(
        f"{key}:" + ":".join(str(bound).removesuffix(".0").replace("e+", "e") for bound in bounds)
        for key, *bounds in space
    )


def checked_space(strategy: Strategy, space: Space) -> Space:
    """`space` if it suits the strategy. In place of an empty one, ranges around its positive parameters."""
    numbers = {
        key: declared
        for key, declared in parameters_of(type(strategy)).items()
        if declared.kind in (int, float) and not declared.choices and key != "seed"
    }
    values = {key: getattr(strategy, key) for key in numbers}
    space = space or tuple((key, *_around(value, numbers[key])) for key, value in values.items() if value > 0)
    if not space:
        raise InputError(f"tuned: {strategy.name} has no positive number to tune.")
    if len({key for key, _, _ in space}) < len(space):
        raise InputError("tuned: give each parameter one range.")
    for key, low, high in space:
        if key not in numbers:
            raise unknown_choice(f"{strategy.name} parameter to tune", key, numbers)
        if not numbers[key].checked(low, f"tuned: {key}") < numbers[key].checked(high, f"tuned: {key}"):
            raise InputError(f"tuned: the range of {key} must rise; got {low:g} to {high:g}.")
    return space


def at(strategy: Strategy, space: Space, units: Floats) -> Strategy:
    """The strategy at a point of the unit box. A positive range is searched on a log scale."""
    declared, values = parameters_of(type(strategy)), {}
    for (key, low, high), unit in zip(space, units.tolist(), strict=True):
        value = min(low * (high / low) ** unit if low > 0 else low + unit * (high - low), high)
        values[key] = round(value) if declared[key].kind is int else value
    return replace(strategy, **values)


def _around(value: float, declared: Parameter) -> tuple[float, float]:
    low, high = value / AROUND_DEFAULT, value * AROUND_DEFAULT
    low = max(low, declared.low or 0, (value + declared.above) / 2 if declared.above else 0)
    high = min(high, declared.high or high, (value + declared.below) / 2 if declared.below else high)
    return (math.ceil(low), math.floor(high)) if declared.kind is int else (low, high)
