"""The one way to declare an option: a `parameter` field of an `Options` class.

Checks, `help()`, editors, specs, the CLI and sweeps all read that declaration. The CLI imports this for its help,
so it loads no numerical library.
"""

import inspect
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, wraps
from types import NoneType, UnionType
from typing import (
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from driftwise.errors import InputError, unknown_choice

P = ParamSpec("P")
A = TypeVar("A", bound="Options")
R = TypeVar("R")
S = TypeVar("S")

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Parameter:
    """One declared parameter. `low` and `high` are allowed values; `above` and `below` are not."""

    default: Any
    help: str = ""
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    choices: Sequence[Any] = ()
    read: Callable[[Any], Any] | None = None
    write: Callable[[Any], str] = str
    kind: Any = None
    optional: bool = False  # whether None is allowed

    @property
    def valid_values(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        bounds = {"at least": self.low, "above": self.above, "at most": self.high, "below": self.below}
        limits = " and ".join(f"{word} {bound:.15g}" for word, bound in bounds.items() if bound is not None)
        noun = {int: "a whole number", float: "a number", bool: "true or false"}.get(self.kind, "text")
        return f"{noun}, {limits}" if limits else noun

    def checked(self, value: Any, label: str) -> Any:
        """`value`, given as text or as an object, in the declared type. `label` names it in the error."""
        if value is None and self.optional:
            return None
        if self.read:
            return self.read(value)
        try:
            typed = self._typed(value)
        except (ValueError, KeyError, TypeError, OverflowError):
            pass
        else:
            if self._allows(typed):
                return typed
        raise InputError(f"{label} must be {self.valid_values}; got {value!r}.")

    def _typed(self, value: Any) -> Any:
        if self.kind is bool:
            return _BOOLEANS[str(value).lower()]
        if self.kind is int and not str(value).isdecimal():  # such as 5.0 or 1e4
            value = float(value)
            if not value.is_integer():
                raise ValueError
        if self.kind is str and self.choices:
            return str(value).lower()
        return self.kind(value) if self.kind in (int, float, str) else value

    def _allows(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        if self.kind not in (int, float):
            return True
        return bool(
            (abs(value) < 2**63 if self.kind is int else math.isfinite(value))
            and (self.low is None or value >= self.low)
            and (self.high is None or value <= self.high)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )


def parameter(default: Any = MISSING, help: str = "", **details: Any) -> Any:
    """Declare a field with its help and valid values. `details` are the fields of Parameter.

    A `Literal` type gives the choices, and `| None` allows None. A value that is no number, boolean or word
    passes unchecked, unless it has `read` (from text or an object) and `write` (to text).
    """
    return field(default=default, metadata={"parameter": Parameter(default, help, **details)})


@dataclass_transform(frozen_default=True)
class Options:
    """Makes each subclass a frozen dataclass whose fields are checked, and listed in its docstring."""

    def __init_subclass__(cls) -> None:
        summary = inspect.cleandoc(cls.__doc__ or cls.__name__)
        dataclass(frozen=True)(cls)
        cls.__doc__ = _documented(summary, cls)

    def __new__(cls, *_: Any, **values: Any) -> Self:
        if values and (unknown := sorted(values.keys() - parameters_of(cls).keys())):
            raise unknown_choice(cls._noun(), unknown[0], parameters_of(cls))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_parameters(self, self._label)

    @classmethod
    def of(cls, wider: "Options") -> Self:
        """These options, out of a set that includes them."""
        part = super().__new__(cls)  # they have been checked
        values = vars(wider)
        vars(part).update({key: values[key] for key in parameters_of(cls)})
        return part

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {
            key: value
            for key, declared in parameters_of(type(self)).items()
            if hasattr(value := getattr(self, key), "shape")
            or declared.default is MISSING
            or (
                value != declared.default and (value or declared.default != "")
            )  # "" is read as an empty mapping
        }

    @classmethod
    def _noun(cls) -> str:
        return "option"

    def _label(self, key: str) -> str:
        return key


def takes(arguments: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    """Let a function of one Options object be called with that class's fields, which editors and `help()` show."""

    def decorate(function: Callable[[A], R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return function(arguments(*args, **kwargs))

        return _presented(call, arguments, 1)

    return decorate


def method_takes(
    arguments: Callable[P, A],
) -> Callable[[Callable[[S, A], R]], Callable[Concatenate[S, P], R]]:
    """As `takes`, for a method or a class method."""

    def decorate(method: Callable[[S, A], R]) -> Callable[Concatenate[S, P], R]:
        @wraps(method)
        def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
            return method(self, arguments(*args, **kwargs))

        return _presented(call, arguments, 0)

    return decorate


def _presented(call: R, arguments: Any, skipped: int) -> R:
    shown = list(inspect.signature(arguments.__init__).parameters.values())[skipped:]
    returned = call.__annotations__["return"]
    vars(call)["__signature__"] = inspect.Signature(shown, return_annotation=returned)
    call.__doc__ = _documented(inspect.cleandoc(call.__doc__ or ""), arguments)
    return call


def check_parameters(owner: object, label: Callable[[str], str] = str) -> None:
    """Replace each field of a dataclass, frozen or not, with its checked value."""
    values = vars(owner)
    for key, declared in parameters_of(type(owner)).items():
        value = values[key]
        if value is not declared.default or declared.read or (declared.kind is float and type(value) is int):
            values[key] = declared.checked(value, label(key))


def parameters_of(owner: type) -> Mapping[str, Parameter]:
    return _declared(owner)


@cache
def _declared(owner: type) -> Mapping[str, Parameter]:
    hints = get_type_hints(owner)
    return {
        each.name: _typed(each.metadata.get("parameter", Parameter(each.default)), hints[each.name])
        for each in fields(owner)
        if each.init
    }


def _typed(declared: Parameter, hint: Any) -> Parameter:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    others = [kind for kind in kinds if kind is not NoneType]
    kind = others[0] if len(others) == 1 else hint
    if get_origin(kind) is Literal:
        declared, kind = replace(declared, choices=get_args(kind)), type(get_args(kind)[0])
    return replace(declared, kind=kind, optional=NoneType in kinds)


def _documented(summary: str, owner: type) -> str:
    """`summary` and then each parameter's meaning, in NumPy's style, which the CLI's help reads too."""
    entries = [
        f"{each.name}\n{textwrap.fill(meaning, 110, initial_indent='    ', subsequent_indent='    ')}"
        for each in sorted(fields(owner), key=lambda each: bool(each.kw_only))
        if "parameter" in each.metadata and (meaning := each.metadata["parameter"].help)
    ]
    return "\n".join([summary, "", "Parameters", "----------", *entries]) if entries else summary


def read_pairs(given: Any, form: str) -> dict[str, Any]:
    """A mapping by name, from itself or from NAME=VALUE,NAME=VALUE. `form` says how to write one."""
    if given is None or (isinstance(given, str | dict) and not given):
        return {}
    pairs = (
        [each.rpartition("=")[::2] for each in given.split(",") if each] if isinstance(given, str) else given
    )
    try:
        named = {str(name).strip(): value for name, value in dict(pairs).items()}
    except (TypeError, ValueError):
        named = {"": given}
    if "" in named:
        raise InputError(f"{form}; got {given!r}.")
    return named
