"""Named parameters, and the unit coordinates in which an optimiser sees them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from numbers import Real as Number
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Options, parameter

MOST_VERTICES = 4096
FEW = 20  # whole numbers, between which no step is small


class Real(Options):
    """The numbers from `low` to `high`."""

    low: float = parameter(help="The least value.")
    high: float = parameter(help="The greatest value.")
    _: KW_ONLY
    log: bool = parameter(False, "Search by ratios rather than by differences.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.high - self.low < math.inf or (self.log and self.low <= 0):
            raise InputError(f"A range needs low below high, and above 0 on a log scale; got {self}.")

    @property
    def width(self) -> int:
        return 1

    def encode(self, value: Any, name: str) -> Floats:
        slack = 1e-6 * (self.high - self.low)  # a bound may have been rounded to single precision
        if not (isinstance(value, Number) and self.low - slack <= float(value) <= self.high + slack) or (
            self.log and not float(value) > 0
        ):
            raise InputError(f"{name} must lie in {self}; got {value!r}.")
        return np.clip(self._units(np.array([float(value)])), 0.0, 1.0)

    def decode(self, units: Floats) -> Any:
        return self._values(units).item()

    def nearest(self, units: Floats) -> Floats:
        return np.clip(units, 0.0, 1.0)

    def vertices(self) -> Floats:
        return self.nearest(np.array([[0.0], [1.0]]))

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _units(self, values: Floats) -> Floats:
        low, high = self._ends()
        return np.log(values / low) / math.log(high / low) if self.log else (values - low) / (high - low)

    def _values(self, units: Floats) -> Floats:
        low, high = self._ends()
        values = low * (high / low) ** units if self.log else low + units * (high - low)
        return np.clip(values, self.low, self.high)


class Integer(Real):
    """The whole numbers from `low` to `high`, both included."""

    low: int = parameter(help="The least value.")
    high: int = parameter(help="The greatest value.")

    def encode(self, value: Any, name: str) -> Floats:
        whole = isinstance(value, Number) and float(value).is_integer()
        if not (whole and self.low <= value <= self.high):
            raise InputError(f"{name} must be a whole number in {self}; got {value!r}.")
        return super().encode(value, name)

    def decode(self, units: Floats) -> Any:
        return min(max(round(super().decode(units)), self.low), self.high)  # a float may not hold the ends

    def nearest(self, units: Floats) -> Floats:
        return self._units(np.round(self._values(np.clip(units, 0.0, 1.0))))

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5  # so that the ends are drawn as often as the rest


@dataclass(frozen=True)
class Choice:
    """One of some values that have no order."""

    values: Sequence[Any]

    def __post_init__(self) -> None:
        # A set has no order from run to run, so a seed would not repeat its run.
        if isinstance(self.values, str | set | frozenset) or not isinstance(self.values, Collection):
            raise InputError(f"A Choice takes a list of values; got {self.values!r}.")
        values = tuple(_plain(each) for each in self.values)
        object.__setattr__(self, "values", values)
        if not values or any(self._position(value) != i for i, value in enumerate(values)):
            raise InputError(f"A Choice needs at least one value, and each only once; got {values!r}.")

    @property
    def width(self) -> int:
        return len(self.values)

    def encode(self, value: Any, name: str) -> Floats:
        if (position := self._position(value)) is None:
            raise InputError(f"{name} must be one of {list(self.values)}; got {value!r}.")
        return np.eye(1, self.width, position).ravel()

    def decode(self, units: Floats) -> Any:
        return self.values[int(units.argmax())]

    def nearest(self, units: Floats) -> Floats:
        one_hot: Floats = (np.arange(self.width) == units.argmax(axis=1)[:, None]).astype(float)
        return one_hot

    def vertices(self) -> Floats:
        return np.eye(self.width)

    def _position(self, value: Any) -> int | None:
        """Values of its own type come first, so that 1, 1.0 and True can be different choices."""
        equal = [
            i for i, each in enumerate(self.values) if each is value or _plain(each == _plain(value)) is True
        ]
        return min(equal, key=lambda i: type(self.values[i]) is not type(_plain(value)), default=None)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, which can be compared and saved."""
    return value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_ | np.str_) else value


Range = Real | Choice


class Space:
    """Named parameters side by side. A number takes one coordinate, and a choice one for each of its values."""

    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self.ranges, self.dimensions = dict(ranges), 0
        self._columns: dict[str, slice] = {}
        for name, each in ranges.items():
            if not (isinstance(name, str) and isinstance(each, Real | Choice)):
                raise InputError(f"A space maps names to a Real, Integer or Choice; got {name!r}: {each!r}.")
            self._columns[name] = slice(self.dimensions, self.dimensions + each.width)
            self.dimensions += each.width
        self.coarse = any(
            isinstance(each, Choice) or (isinstance(each, Integer) and each.high - each.low < FEW)
            for each in ranges.values()
        )
        self.ordered = np.array(
            [isinstance(each, Real) for each in ranges.values() for _ in range(each.width)]
        )

    def check_searchable(self) -> None:
        if not self.ranges:
            raise InputError("A space needs at least one parameter.")

    def to_unit(self, point: Any) -> Floats:
        if not hasattr(point, "keys"):
            raise InputError(
                f"A point is a dict with a value for each of {', '.join(self.ranges)}; got {point!r}."
            )
        if unknown := [name for name in point.keys() if name not in self.ranges]:  # noqa: SIM118
            raise unknown_choice("parameter", unknown[0], self.ranges)
        if missing := [name for name in self.ranges if name not in point]:
            raise InputError(f"The point has no value for {', '.join(missing)}.")
        return np.concatenate([each.encode(point[name], name) for name, each in self.ranges.items()])

    def from_unit(self, units: Floats) -> dict[str, Any]:
        return {name: each.decode(units[self._columns[name]]) for name, each in self.ranges.items()}

    def sample(self, random: np.random.Generator, count: int) -> Floats:
        return self.nearest(random.random((count, self.dimensions)))

    def nearest(self, units: Floats) -> Floats:
        return np.hstack([each.nearest(units[:, self._columns[name]]) for name, each in self.ranges.items()])

    def vertices(self) -> Floats:
        corners = [each.vertices() for each in self.ranges.values()]
        if math.prod(map(len, corners)) > MOST_VERTICES:
            raise InputError(
                f"A linear kernel searches every corner, so a space may have {MOST_VERTICES} at most."
            )
        return np.array([np.concatenate(corner) for corner in product(*corners)])
