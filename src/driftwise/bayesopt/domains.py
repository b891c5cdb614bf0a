"""Where an optimiser searches. It works on unit points, whose coordinates lie between 0 and 1."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from driftwise.arrays import Floats
from driftwise.errors import InputError
from driftwise.numerics.simplex import project


class Box:
    """The points between `low` and `high` in every coordinate."""

    low: Floats
    high: Floats

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.array(low, dtype=float, ndmin=1), np.array(high, dtype=float, ndmin=1)
        self.dimensions = len(self.low)
        shaped = self.dimensions > 0 and self.low.shape == self.high.shape == (self.dimensions,)
        if not (shaped and np.isfinite(self.high - self.low).all() and (self.low < self.high).all()):
            raise InputError(
                f"A box needs finite bounds of one length, each low below its high; got {low!r} and {high!r}."
            )

    def to_unit(self, points: Floats) -> Floats:
        return (points - self.low) / (self.high - self.low)

    def from_unit(self, units: Floats) -> Floats:
        return np.clip(self.low + units * (self.high - self.low), self.low, self.high)

    def sample(self, random: np.random.Generator, count: int) -> Floats:
        return random.random((count, self.dimensions))

    def nearest(self, units: Floats) -> Floats:
        return np.clip(units, 0.0, 1.0)

    def vertices(self) -> Floats:
        if self.dimensions > 12:
            raise InputError(
                "A linear kernel searches every corner of a box, so it takes at most 12 dimensions."
            )
        return np.array(list(product((0.0, 1.0), repeat=self.dimensions)))

    def linear_features(self, units: Floats) -> Floats:
        """Centred coordinates, and a constant for the intercept."""
        return np.column_stack([2 * units - 1, np.ones(len(units))])


class Simplex:
    """The non-negative points whose `dimensions` coordinates sum to 1."""

    def __init__(self, dimensions: int) -> None:
        if not isinstance(dimensions, int | np.integer) or dimensions < 1:
            raise InputError(f"A simplex needs a whole number of dimensions, at least 1; got {dimensions!r}.")
        self.dimensions = int(dimensions)

    def to_unit(self, points: Floats) -> Floats:
        return points

    def from_unit(self, units: Floats) -> Floats:
        return units.copy()

    def sample(self, random: np.random.Generator, count: int) -> Floats:
        return random.dirichlet(np.ones(self.dimensions), count)

    def nearest(self, units: Floats) -> Floats:
        projected = np.array(units, order="C")
        for point in projected:
            project(point)
        return projected

    def vertices(self) -> Floats:
        return np.eye(self.dimensions)

    def linear_features(self, units: Floats) -> Floats:
        """The coordinates themselves: they sum to 1, so they already hold an intercept."""
        return units
