"""One module a strategy, named after its spec: `olmar-e` is in `olmar_e.py`. Only those in use are imported."""

import pkgutil
from functools import cache
from importlib import import_module

from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice


@cache
def all_names() -> tuple[str, ...]:
    """Every strategy, the hindsight benchmarks too."""
    return tuple(
        module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if not module.ispkg
    )


def strategy_names() -> list[str]:
    """Every online strategy. The hindsight benchmarks are left out."""
    return [name for name in all_names() if not strategy_class(name).hindsight]


@cache
def strategy_class(name: str) -> type[Strategy]:
    if name not in all_names():
        raise unknown_choice("strategy", name, all_names())
    members = vars(import_module(f"{__name__}.{name.replace('-', '_')}")).values()
    classes = (each for each in members if isinstance(each, type) and issubclass(each, Strategy))
    return next(each for each in classes if each.name == name)


def as_strategy(spec: str | Strategy) -> Strategy:
    """The strategy named by `name` or `name:key=value,key=value`. A strategy object passes through."""
    if isinstance(spec, Strategy):
        return spec
    if not isinstance(spec, str):
        given = f"the class {spec.__name__}" if isinstance(spec, type) else f"a {type(spec).__name__}"
        raise InputError(
            f"A strategy is a spec such as 'olmar:window=5' or an object such as OLMAR(); got {given}."
        )
    name, _, settings = spec.partition(":")
    chosen = strategy_class(name.strip().lower())
    values: dict[str, str] = {}
    for setting in split_outside_brackets(settings, ","):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key.lower() in values:
            raise InputError(
                f"Cannot read {setting!r} in {spec!r}. Write name:key=value,key=value, each key once."
            )
        values[key.lower()] = value
    return chosen(**values)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """The non-empty parts of `text`. Round brackets protect a spec that stands inside another."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
