"""The sets in which parameters may lie: constraints for `bilevel`, and domains to search for `bayesopt`.

Arrays hold one point a row. A search works on unit points, whose coordinates lie between 0 and 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from driftwise.arrays import Floats
from driftwise.errors import InputError
from driftwise.numerics.simplex import project


class Box:
    """The points between two bounds, each one number or one for every coordinate.

    The bounds may be named `lower` and `upper`, or `low` and `high`. A box to be searched must be finite.
    """

    def __init__(
        self,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        bounds = lower if low is None else low, upper if high is None else high
        try:
            both = np.array(np.broadcast_arrays(*bounds), dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"A Box needs two bounds, of numbers and of one length; got {bounds}.") from None
        self.low: Floats = np.atleast_1d(both[0])
        self.high: Floats = np.atleast_1d(both[1])
        self.lower, self.upper = self.low, self.high
        self.dimensions = self.low.shape[-1]
        if not (self.low <= self.high).all():
            raise InputError(f"A Box needs each low below its high; got {self}.")

    def __repr__(self) -> str:
        return f"Box({self.low.squeeze().tolist()}, {self.high.squeeze().tolist()})"

    def check(self, hyper: Floats) -> None:
        """Raise unless `hyper` lies in the set."""
        try:
            np.broadcast_to(self.low, hyper.shape)
        except ValueError:
            raise InputError(
                f"Each bound of a Box must be one number or {hyper.shape[-1]} of them."
            ) from None
        # A start on the bound may have been rounded to single precision.
        if not np.allclose(self._clip(hyper), hyper, rtol=1e-6, atol=0):
            raise InputError(f"hyper must start inside the constraint, {self}.")

    def quadratic_step(self, hyper: Floats, move: Floats, metric: Floats) -> Floats:
        """The point of the set that minimises ⟨move, λ⟩ + ½ Σ metric·(λ − hyper)²."""
        return self._clip(hyper - move / metric)

    def mirror_step(self, dual: Floats, from_dual: Callable[[Floats], Floats]) -> Floats:
        """The point of the set that minimises φ(λ) − ⟨dual, λ⟩, where `from_dual` inverts a separable ∇φ."""
        return self._clip(from_dual(dual))

    def check_searchable(self) -> None:
        finite = np.isfinite([self.low, self.high]).all()
        if not (finite and self.low.ndim == 1 and self.dimensions and (self.low < self.high).all()):
            raise InputError(f"A box to search needs finite bounds, each low below its high; got {self}.")

    def to_unit(self, points: Floats) -> Floats:
        return (points - self.low) / (self.high - self.low)

    def from_unit(self, units: Floats) -> Floats:
        return self._clip(self.low + units * (self.high - self.low))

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

    def _clip(self, points: Floats) -> Floats:
        return np.minimum(np.maximum(points, self.low), self.high)


@dataclass(frozen=True)
class Simplex:
    """The non-negative points whose coordinates sum to 1. A constraint need not say how many there are."""

    dimensions: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.dimensions, int | np.integer) or self.dimensions < 0:
            raise InputError(f"A simplex needs a whole number of dimensions; got {self.dimensions!r}.")

    def check(self, hyper: Floats) -> None:
        if self.dimensions not in (0, hyper.shape[-1]):
            raise InputError(f"{self} does not suit {hyper.shape[-1]} hyperparameters.")
        if (hyper < 0).any() or not np.allclose(hyper.sum(-1), 1.0):
            raise InputError("hyper must start on the simplex: no negative entry, and a sum of 1.")

    def quadratic_step(self, hyper: Floats, move: Floats, metric: Floats) -> Floats:
        # A shift of `move` changes nothing. This one keeps the softest coordinate's target at its own scale.
        softest = np.lexsort((move, metric))[:, :1]
        target = hyper - (move - np.take_along_axis(move, softest, -1)) / metric
        # Michelot's algorithm, weighted: meet the sum, drop what went negative, and repeat.
        support = np.ones(hyper.shape, dtype=bool)
        while True:
            give = support / metric
            excess = (support * target).sum(-1, keepdims=True) - 1.0
            point = support * target - excess * (give / give.sum(-1, keepdims=True))
            if not (point < 0).any():
                return normalised(point)
            support &= point >= 0

    def mirror_step(self, dual: Floats, from_dual: Callable[[Floats], Floats]) -> Floats:
        def point(shift: Floats) -> Floats:
            return np.fmax(from_dual(dual - shift), 0.0)

        # The sum falls as the multiplier of its constraint rises: bracket that, then bisect.
        middle = dual.max(-1, keepdims=True)
        reach = np.ones_like(middle)
        for _ in range(200):
            short = (point(middle - reach).sum(-1) < 1) | (point(middle + reach).sum(-1) > 1)
            if not short.any():
                break
            reach[short] *= 2
        for _ in range(55 + int(np.log2(reach.max()))):
            reach /= 2
            middle += np.where(point(middle).sum(-1, keepdims=True) > 1, reach, -reach)
        return normalised(point(middle))

    def check_searchable(self) -> None:
        if not self.dimensions:
            raise InputError("To search a simplex, give its number of dimensions, as in Simplex(3).")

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


Constraint = Box | Simplex


def normalised(points: Floats) -> Floats:
    points /= points.sum(-1, keepdims=True)
    return points
