"""A strategy's parameters are declared once, as dataclass fields. Specs, the CLI and sweeps all read that."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, get_type_hints

from driftwise.errors import InputError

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


def parameter(default: Any, help: str = "", **details: Any) -> Any:
    """Declare a field with its help and valid values. `details` are the fields of Parameter.

    A value that is no number, boolean or word needs `read` (from text or an object) and `write` (to text).
    """
    return field(default=default, metadata={"parameter": Parameter(default, help, **details)})


def parameters_of(owner: type) -> Mapping[str, Parameter]:
    return _declared(owner)


@cache
def _declared(owner: type) -> Mapping[str, Parameter]:
    kinds = get_type_hints(owner)
    return {
        each.name: replace(each.metadata.get("parameter", Parameter(each.default)), kind=kinds[each.name])
        for each in fields(owner)
    }


def check_parameters(owner: object, prefix: str = "") -> None:
    """Replace each field of a dataclass, frozen or not, with its checked value."""
    for key, declared in parameters_of(type(owner)).items():
        object.__setattr__(owner, key, declared.checked(getattr(owner, key), prefix + key))
