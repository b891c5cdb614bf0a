"""Any strategy's state as bytes: a line of JSON, then the arrays. Unpacking imports nothing and runs no code."""

import json
import random
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class Unpackable(Exception):
    """The state holds something that bytes cannot stand for, or a class that is no longer there."""


class Packer:
    """Describes values as JSON. Each object is [kind, ...], and arrays are set aside in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.classes: dict[str, type] = {}
        self._numbers: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._numbers:  # two names for one array must stay so
            return ["again", self._numbers[id(value)][0]]
        described = self._describe_object(value)
        self._numbers[id(value)] = len(self._numbers), value
        return described

    def _describe_object(self, value: Any) -> list[Any]:
        kind = type(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcmMSU":
            array, order = np.asarray(value), "F" if value.flags.fnc else "C"
            self.arrays.append(array.T if order == "F" else array)
            return ["array" if kind is np.ndarray else "scalar", array.dtype.str, array.shape, order]
        if isinstance(value, SimpleNamespace) or (isinstance(value, tuple) and hasattr(value, "_asdict")):
            name = f"{kind.__module__}:{kind.__qualname__}"
            self.classes[name] = kind
            fields = value._asdict() if isinstance(value, tuple) else vars(value)
            return ["fields", name, {key: self.describe(each) for key, each in fields.items()}]
        if kind in _SEQUENCES.values():
            return [kind.__name__, *self._each(value)]
        if kind is dict:
            return ["dict", *self._each(value.items())]
        if kind is deque:
            return ["deque", *self._each([list(value), value.maxlen])]
        if kind is np.random.Generator and type(bits := value.bit_generator).__name__ in _BIT_GENERATORS:
            return ["Generator", *self._each([bits.state, getattr(bits.seed_seq, "state", {})])]
        if kind is np.random.RandomState:
            return ["RandomState", self.describe(value.get_state(legacy=False))]
        if kind is random.Random:
            return ["Random", self.describe(value.getstate())]
        raise Unpackable(f"a {kind.__name__}")

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return [self.describe(each) for each in values]


def pack(value: Any) -> bytes:
    packer = Packer()
    try:
        description = packer.describe(value)
    except RecursionError:
        raise Unpackable("something that contains itself") from None
    by_owner: dict[int, list[NDArray[Any]]] = {}
    for array in packer.arrays:
        by_owner.setdefault(id(array if array.base is None else array.base), []).append(array)
    if any(np.shares_memory(*pair) for views in by_owner.values() for pair in combinations(views, 2)):
        raise Unpackable("an array that is a view of another")
    return b"".join([json.dumps(description).encode(), b"\n", *(each.tobytes() for each in packer.arrays)])


def unpack(packed: bytes, classes: Mapping[str, type]) -> Any:
    """The value again. Its NamedTuples and namespaces are of `classes`, or of modules already imported."""
    offset = packed.index(b"\n") + 1
    built: list[Any] = []

    def build(description: Any) -> Any:
        if not isinstance(description, list):
            return description
        if description[0] == "again":
            return built[description[1]]
        built.append(build_object(*description))
        return built[-1]

    def build_object(kind: str, *parts: Any) -> Any:
        nonlocal offset
        if kind in ("array", "scalar"):
            dtype, shape, order = parts
            array = np.ndarray(shape, dtype, packed, offset, order=order).copy(order)
            offset += array.nbytes
            return array if kind == "array" else array[()]
        if kind == "fields":
            name, fields = parts
            return _class(name, list(fields), classes)(**{key: build(each) for key, each in fields.items()})
        values = [build(each) for each in parts]
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](values)
        if kind == "dict":
            return dict(values)
        return deque(*values) if kind == "deque" else _generator(kind, *values)

    return build(json.loads(packed[:offset]))


def _class(name: str, fields: list[str], known: Mapping[str, type]) -> Any:
    module, _, attribute = name.partition(":")
    found: Any = known.get(name) or getattr(sys.modules.get(module), attribute, None)
    if isinstance(found, type) and (
        issubclass(found, SimpleNamespace)
        or (issubclass(found, tuple) and getattr(found, "_fields", None) == tuple(fields))
    ):
        return found
    raise Unpackable(f"a {attribute} of another layout")


def _generator(kind: str, state: Any, seeds: Any = None) -> Any:
    if kind == "Random":
        plain = random.Random()
        plain.setstate(state)
        return plain
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise Unpackable(f"a {state['bit_generator']}")
    bits = getattr(np.random, state["bit_generator"])(np.random.SeedSequence(**seeds or {}))
    if kind == "RandomState":
        legacy = np.random.RandomState(bits)
        legacy.set_state(state)
        return legacy
    bits.state = state
    return np.random.Generator(bits)
