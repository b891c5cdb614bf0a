"""Which code made a state. A version number cannot tell, since code changes between releases too."""

import hashlib
import inspect
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from driftwise.engine.strategy import Strategy, nested
from driftwise.engine.trader import Trader
from driftwise.sources import source_digest


@cache
def release() -> str:
    return version("driftwise")


def fingerprint(strategy: Strategy) -> str:
    """A digest of the release, of our code that a decision runs, and of the sources of a user's strategies."""
    bases = [base for each in nested(strategy) for base in type(each).__mro__]
    ours = sorted({base.__module__ for base in bases if base.__module__.startswith("driftwise.")})
    members = [vars(base).values() for base in bases if not base.__module__.startswith("driftwise.")]
    members += [vars(each).values() for each in nested(strategy)]
    own = [_source(inspect.unwrap(member)) for each in members for member in each]
    return hashlib.sha256(
        "".join([release(), source_digest(Trader.__module__, *ours), *own]).encode()
    ).hexdigest()


def _source(value: Any) -> str:
    """The file or notebook cell of a user's function."""
    with suppress(OSError):  # typed at a prompt, or generated
        return "".join(inspect.findsource(value)[0]) if inspect.isfunction(value) else ""
    return ""
