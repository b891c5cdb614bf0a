"""The ranges over which `tuned` searches another strategy's parameters, and their form in a spec."""

import math
from collections.abc import Mapping
from typing import Any

from driftwise.bayesopt.spaces import Choice, Integer, Range, Real
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Parameter, parameters_of

Ranges = tuple[tuple[str, Range], ...]  # as given: the strategy has yet to say what type each parameter has

AROUND_DEFAULT = 4.0  # with no space given, each number ranges this many times up and down


def read_space(space: Any) -> Ranges:
    try:
        if isinstance(space, str):
            space = [part.split(":") for part in space.split("+") if part]
        elif isinstance(space, Mapping):
            space = [(key, each) if isinstance(each, Range) else (key, *each) for key, each in space.items()]
        return tuple((key.strip(), _read_range(key, *details)) for key, *details in space)
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            "tuned: write space as {'window': (2, 30)}, with Real, Integer or Choice, or as "
            "space=window:2:30+response:net/log."
        ) from None


def _read_range(key: str, first: Any, *rest: Any) -> Range:
    if isinstance(first, Real):
        return first
    if not rest:
        return Choice(
            [str(each) for each in (first.values if isinstance(first, Choice) else first.split("/"))]
        )
    low, high, words = float(first), float(rest[0]), set(rest[1:])
    if words - {"whole", "linear"}:
        raise ValueError
    if not low < high:
        raise InputError(f"tuned: the range of {key} must rise; got {low:g} to {high:g}.")
    kind: type[Real] = Integer if "whole" in words else Real
    return kind(low, high, log=low > 0 and "linear" not in words)


def write_space(space: Ranges) -> str:
    return "+".join(f"{key}:{_write_range(each)}" for key, each in space)


def _write_range(given: Range) -> str:
    if isinstance(given, Choice):
        return "/".join(given.values)
    bounds = [str(bound).removesuffix(".0").replace("e+", "e") for bound in (given.low, given.high)]
    words = {"whole": isinstance(given, Integer), "linear": given.low > 0 and not given.log}
    return ":".join(bounds + [word for word, holds in words.items() if holds])


def checked_space(strategy: Strategy, space: Ranges) -> dict[str, Range]:
    """`space` in the types of the strategy's parameters. In place of an empty one, ranges around its numbers."""
    declared = {key: each for key, each in parameters_of(type(strategy)).items() if key != "seed"}
    tunable = {key: each for key, each in declared.items() if each.kind in (int, float, bool, str)}
    space = space or tuple(
        (key, _around(key, value, each))
        for key, each in tunable.items()
        if _is_number(each) and ((value := getattr(strategy, key)) or 0) > 0
    )
    if not space:
        raise InputError(f"tuned: {strategy.name} has no positive number to tune.")
    if len(dict(space)) < len(space):
        raise InputError("tuned: give each parameter one range.")
    if unknown := [key for key, _ in space if key not in tunable]:
        raise unknown_choice(f"{strategy.name} parameter to tune", unknown[0], tunable)
    return {key: _typed(key, given, tunable[key]) for key, given in space}


def _typed(key: str, given: Range, declared: Parameter) -> Range:
    if isinstance(given, Choice):
        return Choice([declared.checked(each, f"tuned: {key}") for each in given.values])
    if not _is_number(declared):
        raise InputError(
            f"tuned: {key} is {declared.valid_values}, so give it a Choice, or {key}:one/another."
        )
    low, high = (declared.checked(each, f"tuned: {key}") for each in (given.low, given.high))
    return (Integer if declared.kind is int else type(given))(low, high, log=given.log)


def _is_number(declared: Parameter) -> bool:
    return declared.kind in (int, float) and not declared.choices


def _around(key: str, value: float, declared: Parameter) -> Range:
    low, high = value / AROUND_DEFAULT, value * AROUND_DEFAULT
    low = max(low, declared.low or 0, (value + declared.above) / 2 if declared.above else 0)
    high = min(high, declared.high or high, (value + declared.below) / 2 if declared.below else high)
    return _read_range(key, *((math.ceil(low), math.floor(high)) if declared.kind is int else (low, high)))
