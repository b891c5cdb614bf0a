"""Covariance functions over points and time, which combine by + and *.

Each names its hyperparameters and their priors, and reads their logarithms from a mapping.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats

Named = Mapping[str, Floats]

# Given a loss's derivative by each entry of a Gram matrix, adds its derivatives by the log hyperparameters.
Backward = Callable[[Floats, Named], None]


class LogNormal(NamedTuple):
    """The prior of `size` hyperparameters that share a name."""

    name: str
    median: float
    width: float
    size: int = 1


class Sites(NamedTuple):
    """Points, a row each with coordinates from −1 to 1, and a time for each or one for all."""

    points: Floats
    times: Floats


class Kernel(ABC):
    def priors(self) -> list[LogNormal]:
        return [each for each in vars(self).values() if isinstance(each, LogNormal)]

    @abstractmethod
    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        """The covariances, in a shape that broadcasts to `a` by `b`. `Backward` holds only where `a` is `b`."""

    def diagonal(self, hyper: Named, a: Sites) -> Floats:
        return np.ones(len(a.points))

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other)


@dataclass(frozen=True)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def priors(self) -> list[LogNormal]:
        return list(dict.fromkeys(self.left.priors() + self.right.priors()))


class Sum(_Pair):
    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        (left, left_backward), (right, right_backward) = self.left(hyper, a, b), self.right(hyper, a, b)

        def backward(weights: Floats, gradient: Named) -> None:
            left_backward(weights, gradient)
            right_backward(weights, gradient)

        return left + right, backward

    def diagonal(self, hyper: Named, a: Sites) -> Floats:
        return self.left.diagonal(hyper, a) + self.right.diagonal(hyper, a)


class Product(_Pair):
    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        (left, left_backward), (right, right_backward) = self.left(hyper, a, b), self.right(hyper, a, b)

        def backward(weights: Floats, gradient: Named) -> None:
            left_backward(weights * right, gradient)
            right_backward(weights * left, gradient)

        return left * right, backward

    def diagonal(self, hyper: Named, a: Sites) -> Floats:
        return self.left.diagonal(hyper, a) * self.right.diagonal(hyper, a)


@dataclass(frozen=True)
class Constant(Kernel):
    variance: LogNormal

    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        variance = np.exp(hyper[self.variance.name])

        def backward(weights: Floats, gradient: Named) -> None:
            gradient[self.variance.name][:] += weights.sum() * variance

        return variance, backward

    def diagonal(self, hyper: Named, a: Sites) -> Floats:
        return np.exp(hyper[self.variance.name])


@dataclass(frozen=True)
class Power(Kernel):
    """A weighted sum of each coordinate's `degree`th power: a plane for 1, a bowl or a dome for 2."""

    degree: int

    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        return a.points**self.degree @ (b.points**self.degree / b.points.shape[1]).T, lambda *_: None

    def diagonal(self, hyper: Named, a: Sites) -> Floats:
        squares: Floats = ((a.points**self.degree) ** 2).mean(axis=1)
        return squares


@dataclass(frozen=True)
class Matern(Kernel):
    """Matérn 5/2 over points. Each coordinate has its length, which kernels may share, times a common stretch."""

    lengths: LogNormal
    stretch: LogNormal

    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        scales = np.sqrt(5) * np.exp(-hyper[self.lengths.name] - hyper[self.stretch.name])
        x, y = a.points * scales, b.points * scales
        squares = np.maximum((x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T, 0.0)
        distances = np.sqrt(squares)
        decay = np.exp(-distances)
        slope = (1 + distances) * decay

        def backward(weights: Floats, gradient: Named) -> None:
            pull = weights * slope
            by_length = (2 / 3) * (pull.sum(axis=1) @ (x * x) - (x * (pull @ x)).sum(axis=0))
            gradient[self.lengths.name][:] += by_length
            gradient[self.stretch.name][:] += by_length.sum()

        return slope + squares * decay / 3, backward


@dataclass(frozen=True)
class Fading(Kernel):
    """exp(−lag / length) over time: a level that wanders and may jump."""

    length: LogNormal

    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        lags = np.abs(a.times[:, None] - b.times) * np.exp(-hyper[self.length.name])
        value = np.exp(-lags)

        def backward(weights: Floats, gradient: Named) -> None:
            gradient[self.length.name][:] += np.vdot(weights, value * lags)

        return value, backward


@dataclass(frozen=True)
class Cycle(Kernel):
    """A Gabor kernel over time: a cosine within an envelope, here Matérn 5/2 so that a turn may be sudden."""

    length: LogNormal
    period: LogNormal

    def __call__(self, hyper: Named, a: Sites, b: Sites) -> tuple[Floats, Backward]:
        lags = a.times[:, None] - b.times
        distances = np.abs(lags) * (np.sqrt(5) * np.exp(-hyper[self.length.name]))
        decay, third = np.exp(-distances), distances * distances / 3
        envelope = (1 + distances + third) * decay
        frequency = 2 * np.pi * np.exp(-hyper[self.period.name])
        turn = np.exp(1j * frequency * a.times)[:, None] * np.exp(-1j * frequency * b.times)

        def backward(weights: Floats, gradient: Named) -> None:
            gradient[self.length.name][:] += np.vdot(weights, third * (1 + distances) * decay * turn.real)
            gradient[self.period.name][:] += frequency * np.vdot(weights, envelope * turn.imag * lags)

        return envelope * turn.real, backward
