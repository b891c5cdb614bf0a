"""The sets in which hyperparameters may lie. Arrays here hold one problem a row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.kernels import box_step
from driftwise.errors import InputError


class Constraint(ABC):
    @abstractmethod
    def check(self, hyper: Floats) -> None:
        """Raise unless `hyper` lies in the set."""

    @abstractmethod
    def quadratic_step(self, hyper: Floats, move: Floats, metric: Floats) -> Floats:
        """The point of the set that minimises ⟨move, λ⟩ + ½ Σ metric·(λ − hyper)²."""

    @abstractmethod
    def mirror_step(self, dual: Floats, from_dual: Callable[[Floats], Floats]) -> Floats:
        """The point of the set that minimises φ(λ) − ⟨dual, λ⟩, where `from_dual` inverts a separable ∇φ."""


@dataclass(frozen=True, eq=False)
class Box(Constraint):
    """Bounds on the hyperparameters: numbers, or one for each of the flattened hyperparameters."""

    lower: Any = -np.inf
    upper: Any = np.inf

    def check(self, hyper: Floats) -> None:
        try:
            lower, upper = self._bounds(hyper)
        except ValueError:
            raise InputError(
                f"Each bound of a Box must be one number or {hyper.shape[-1]} of them."
            ) from None
        # A start on the bound may have been rounded to single precision.
        if (lower > upper).any() or not np.allclose(hyper.clip(lower, upper), hyper, rtol=1e-6, atol=0):
            raise InputError(f"hyper must start inside the constraint, from {self.lower} to {self.upper}.")

    def quadratic_step(self, hyper: Floats, move: Floats, metric: Floats) -> Floats:
        lower, upper = self._bounds(hyper)
        moved = hyper.copy()
        box_step(moved.ravel(), move.ravel(), metric.ravel(), 1.0, lower.ravel(), upper.ravel())
        return moved

    def mirror_step(self, dual: Floats, from_dual: Callable[[Floats], Floats]) -> Floats:
        return np.clip(from_dual(dual), *self._bounds(dual))

    def _bounds(self, like: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.empty(like.shape), np.empty(like.shape)
        lower[...], upper[...] = self.lower, self.upper
        return lower, upper


@dataclass(frozen=True)
class Simplex(Constraint):
    """Each problem's hyperparameters are not negative and sum to 1."""

    def check(self, hyper: Floats) -> None:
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


def normalised(points: Floats) -> Floats:
    points /= points.sum(-1, keepdims=True)
    return points
