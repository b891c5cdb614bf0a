"""One module a strategy, named after its spec: `olmar-e` is in `olmar_e.py`. Only those in use are imported."""

import pkgutil
import re
import sys
import zlib
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice

_DEEPEST = 40  # Python's stack would not hold many more
_OWN = re.compile(r"(?P<place>[^=]+?\.py(:\w+)?)(:(?P<settings>.*))?")


@cache
def all_names() -> tuple[str, ...]:
    """Every strategy, the hindsight benchmarks too."""
    return tuple(
        each.name.replace("_", "-") for each in pkgutil.iter_modules(__path__) if each.name != "parts"
    )


def strategy_names() -> list[str]:
    """Every online strategy that runs on its defaults. The hindsight benchmarks are left out."""
    return [name for name in self_contained_names() if not strategy_class(name).hindsight]


def self_contained_names() -> list[str]:
    return [name for name in all_names() if not strategy_class(name).needs_input]


@cache
def strategy_class(name: str) -> type[Strategy]:
    if name not in all_names():
        raise unknown_choice("strategy", name, all_names())
    members = vars(import_module(f"{__name__}.{name.replace('-', '_')}")).values()
    classes = (each for each in members if isinstance(each, type) and issubclass(each, Strategy))
    return next(each for each in classes if each.name == name)


def as_strategy(spec: str | Strategy) -> Strategy:
    """The strategy named by `name` or `name:key=value,key=value`, where a name may be `file.py:Class`.

    A strategy object passes through.
    """
    if isinstance(spec, Strategy):
        return spec
    if not isinstance(spec, str):
        given = f"the class {spec.__name__}" if isinstance(spec, type) else f"a {type(spec).__name__}"
        raise InputError(
            f"A strategy is a spec such as 'olmar:window=5' or an object such as OLMAR(); got {given}."
        )
    if own := _OWN.fullmatch(spec.strip()):
        chosen, settings = load_own(own["place"]), own["settings"] or ""
        if not (isinstance(chosen, type) and issubclass(chosen, Strategy)):
            raise InputError(f"{own['place']} is not a subclass of driftwise.Strategy.")
    else:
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
    strategy: Strategy = chosen(**values)
    return strategy


def load_own(place: str) -> Any:
    """The object that `path/to/file.py:name` names. The file is run as a module."""
    file, _, name = place.rpartition(":")
    path = Path(file).expanduser()
    if not (file.endswith(".py") and path.is_file()):
        raise InputError(f"Name your own code as path/to/file.py:Name. There is no such file in {place!r}.")
    members = vars(_run_file(path.resolve(), path.read_bytes()))
    if name not in members:
        raise unknown_choice(f"name in {file}", name, [each for each in members if not each.startswith("_")])
    return members[name]


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    import cloudpickle

    module = ModuleType(f"own_{path.stem}_{zlib.crc32(bytes(path) + source):08x}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    cloudpickle.register_pickle_by_value(module)  # a sweep's workers cannot import it
    sys.path.append(str(path.parent))  # for the modules beside it
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path.name} could not be run: {error!r}") from error
    return module


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """The non-empty parts of `text`. Round brackets protect a spec that stands inside another."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth > _DEEPEST:
            raise InputError(f"Brackets in a spec may be nested at most {_DEEPEST} deep.")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
