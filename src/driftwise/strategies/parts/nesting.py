"""A strategy as another's parameter. Its spec stands in brackets if it has parameters of its own."""

from typing import Any

from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.strategies import as_strategy


def read_inner(spec: Any) -> Strategy:
    bracketed = isinstance(spec, str) and spec.startswith("(") and spec.endswith(")")
    strategy = as_strategy(spec[1:-1] if bracketed else spec)
    if strategy.hindsight:
        raise InputError(f"{strategy.name} is chosen with hindsight, so no online strategy can contain it.")
    return strategy


def write_inner(strategy: Strategy) -> str:
    spec = strategy.spec  # once, or each level of nesting would double the time
    return f"({spec})" if ":" in spec else spec
