"""An account's settings as JSON. Every parameter is written out, so that a later change of default moves nothing."""

import logging
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from driftwise.engine.strategy import Strategy, nested
from driftwise.errors import InputError, StateError
from driftwise.parameters import Parameter, parameters_of
from driftwise.strategies import as_strategy, strategy_class

logger = logging.getLogger("driftwise")

Description = dict[str, Any]

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # in the text of a function, and new in every process
_CODE = re.compile(r"\.py\s*(:|$)")  # how a spec names a file to run


def names_code(value: Any) -> bool:
    """Whether reading this text as a spec could run a file. Stored text never may."""
    return isinstance(value, str) and _CODE.search(value) is not None


def describe(strategy: Strategy) -> Description:
    """It is the user's `own` if it cannot be made again from its text."""
    kind: type = type(strategy)
    own, parameters = not kind.__module__.startswith("driftwise."), {}
    for key, declared in parameters_of(kind).items():
        value = getattr(strategy, key)
        parameters[key] = written = _written(value, declared)
        own |= isinstance(written, str) and written != value and not _readable(written, declared)
    if strategy.name == "targets":  # its table gains rows, so only where to find it is a setting
        parameters |= {"weights": None, "file": parameters["file"] and absolute(parameters["file"])}
    return {"name": strategy.name, "own": own, "parameters": parameters}


def is_own(strategy: Strategy) -> bool:
    """Whether it must be given again, for its own sake or a nested one's."""
    return any(describe(each)["own"] for each in nested(strategy))


def revive(description: Description, given: str | Strategy | None = None) -> Strategy:
    """The strategy described. A user's own must be `given`, since no code is stored."""
    name, stored = description["name"], description["parameters"]
    if given is not None:
        strategy = as_strategy(given)
        if not _agrees(describe(strategy), description):
            raise InputError(
                f"The account was made with {name} and {stored}, not with {strategy.spec}. "
                "Give that strategy, or make a new account."
            )
        return strategy
    if description["own"] or any(map(names_code, stored.values())):
        raise StateError(
            f"The account uses your own strategy, {name}, whose code or table is not stored. "
            "Give it again: with -s as for init, or in Python with LiveAccount(folder, strategy)."
        )
    kind = strategy_class(name)
    if gone := sorted(stored.keys() - parameters_of(kind).keys()):
        logger.warning("%s no longer takes %s, and goes on without.", name, ", ".join(gone))
    return kind(**{key: _read(value) for key, value in stored.items() if key not in gone})


def renamed(stored: Any, old: str, new: str) -> Any:
    """A description in which fixed weights name an asset anew."""
    if isinstance(stored, dict):
        return {key: renamed(value, old, new) for key, value in stored.items()}
    if isinstance(stored, list):
        return [renamed(value, old, new) for value in stored]
    pattern = rf"(?<![^+=]){re.escape(quote(old, safe=''))}(?=:[-\d])"
    return re.sub(pattern, quote(new, safe=""), stored) if isinstance(stored, str) else stored


def remembered(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Options of `load`, less the frames. Files get whole paths, since a scheduled job starts in another folder."""
    kept = {key: value for key, value in reading.items() if key not in ("signals", "volume")}
    sources = reading.get("signals", {}).items()
    if files := {name: absolute(each) for name, each in sources if isinstance(each, str | PathLike)}:
        kept["signals"] = files
    if isinstance(reading.get("volume"), str | PathLike):
        kept["volume"] = absolute(reading["volume"])
    return kept


def absolute(path: str | PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())


def _written(value: Any, declared: Parameter) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Strategy):
        return describe(value)
    if isinstance(value, tuple | list) and value and all(isinstance(each, Strategy) for each in value):
        return [describe(each) for each in value]
    return _ADDRESS.sub("", declared.write(value))


def _readable(text: str, declared: Parameter) -> bool:
    if names_code(text) or not declared.read:
        return False
    try:
        declared.read(text)
    except InputError:
        return False
    return True


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(revive, value))
    return revive(value) if isinstance(value, dict) else value


def _agrees(now: Any, stored: Any) -> bool:
    """Equal, but for parameters that have been added or removed since."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return all(_agrees(now[key], stored[key]) for key in now.keys() & stored.keys() - {"own"})
    if isinstance(now, list) and isinstance(stored, list):
        return len(now) == len(stored) and all(map(_agrees, now, stored))
    return str(now) == str(stored)
