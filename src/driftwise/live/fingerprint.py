"""Which code made a state. A version number cannot tell, since code changes between releases too."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from driftwise.engine.strategy import Strategy
from driftwise.parameters import parameters_of

_PACKAGE = Path(__file__).parents[1]
_DECIDING = ("strategies", "engine", "bayesopt", "bilevel", "numerics")


@cache
def release() -> str:
    return version("driftwise")


def fingerprint(strategy: Strategy) -> str:
    """A digest of the release, of our code that a decision runs, and of the sources of a user's strategies."""
    return hashlib.sha256("".join([release(), _our_code(), *_own_code(strategy)]).encode()).hexdigest()


@cache
def _our_code() -> str:
    files = sorted(file for folder in _DECIDING for file in (_PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _own_code(value: Any) -> Iterator[str]:
    """The file or notebook cell of each method of a user's strategy, at any depth of parameters."""
    if isinstance(value, tuple | list):
        for each in value:
            yield from _own_code(each)
    elif isinstance(value, Strategy):
        kind: type = type(value)
        yield from _own_code([getattr(value, name) for name in parameters_of(kind)])
        for base in kind.__mro__:
            if not base.__module__.startswith("driftwise."):
                yield from _own_code([inspect.unwrap(member) for member in vars(base).values()])
    elif inspect.isfunction(value):
        with suppress(OSError):  # typed at a prompt, or generated
            yield "".join(inspect.findsource(value)[0])
