"""A strategy as JSON. Every parameter is written out, so that a later change of default moves nothing."""

import re
from typing import Any

from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, StateError
from driftwise.parameters import Parameter, parameters_of
from driftwise.strategies import as_strategy, strategy_class

Description = dict[str, Any]

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # in the text of a function, and new in every process


def describe(strategy: Strategy) -> Description:
    kind: type = type(strategy)
    declared = parameters_of(kind)
    return {
        "name": strategy.name,
        "own": not kind.__module__.startswith("driftwise."),
        "parameters": {key: _written(getattr(strategy, key), each) for key, each in declared.items()},
    }


def revive(description: Description, given: str | Strategy | None = None) -> Strategy:
    """The strategy described. A user's own must be `given`, since no code is stored."""
    if given is not None:
        strategy = as_strategy(given)
        if not _agrees(describe(strategy), description):
            raise InputError(
                f"The account was made with {description['name']} and {description['parameters']}, not with "
                f"{strategy.spec}. Give that strategy, or make a new account."
            )
        return strategy
    if description["own"]:
        raise StateError(
            f"The account uses your own strategy, {description['name']}, whose code is not stored. "
            "Open it in Python, with LiveAccount(folder, strategy)."
        )
    parameters = {key: _read(value) for key, value in description["parameters"].items()}
    return strategy_class(description["name"])(**parameters)


def _written(value: Any, declared: Parameter) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Strategy):
        return describe(value)
    if isinstance(value, tuple | list) and value and all(isinstance(each, Strategy) for each in value):
        return [describe(each) for each in value]
    return _ADDRESS.sub("", declared.write(value))


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(revive, value))
    return revive(value) if isinstance(value, dict) else value


def _agrees(now: Any, stored: Any) -> bool:
    """Equal, but for parameters that have been added since."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return all(key in now and _agrees(now[key], each) for key, each in stored.items())
    if isinstance(now, list) and isinstance(stored, list):
        return len(now) == len(stored) and all(map(_agrees, now, stored))
    return str(now) == str(stored)
