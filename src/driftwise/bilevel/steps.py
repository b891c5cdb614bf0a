"""Steps: how a smoothed hypergradient moves the hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.kernels import EPSILON, adaptive_metric
from driftwise.domains import Constraint, Simplex, normalised
from driftwise.errors import InputError
from driftwise.parameters import Options, parameter


class Step(ABC):
    """A rule for moving the hyperparameters. Subclass it for a step of your own."""

    slots: ClassVar[int] = 0
    """How many arrays of state, shaped like `hyper` and zero at the start, the optimiser keeps for it."""

    def check(self, hyper: Floats) -> None:  # noqa: B027
        """Raise if this step cannot start from `hyper`."""

    @abstractmethod
    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        """The next hyperparameters.

        Parameters
        ----------
        hyper, gradient : ndarray of shape (problems, d)
        lr : ndarray of shape (problems, 1)
        constraint : Box or Simplex
        state : ndarray of shape (slots, problems, d)
            To update in place.
        rounds : int
            The number of earlier steps.
        """


class Euclidean(Step, Options):
    """Projected gradient descent: φ = ½‖λ‖²."""

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.quadratic_step(hyper, lr * gradient, np.ones(hyper.shape))


class Adagrad(Step, Options):
    """φ = ½λᵀHλ, where the diagonal H is the root of the summed squared gradients."""

    _: KW_ONLY
    epsilon: float = parameter(EPSILON, "Added to H.", above=0)
    slots: ClassVar[int] = 1

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        (squares,) = state
        return constraint.quadratic_step(
            hyper, lr * gradient, _metric(squares, rounds, gradient, 1.0, self.epsilon)
        )


class MovingAverage(Adagrad):
    """As `Adagrad` with a moving average of the squares, so that steps do not die out on a long stream."""

    decay: float = parameter(0.99, "The share of that average which a round keeps.", low=0, below=1)

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        (squares,) = state
        metric = _metric(squares, rounds, gradient, self.decay, self.epsilon)
        return constraint.quadratic_step(hyper, lr * gradient, metric)


class AdamStep(Step, Options):
    """Adam's update."""

    momentum: float = parameter(0.9, "The decay of the mean gradient.", low=0, below=1)
    decay: float = parameter(0.999, "The decay of the mean squared gradient.", low=0, below=1)
    epsilon: float = parameter(1e-8, "Added to the root of the mean square.", above=0)
    slots: ClassVar[int] = 2

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        squares, mean = state
        mean += (1 - self.momentum) * (gradient - mean)
        metric = _metric(squares, rounds, gradient, self.decay, self.epsilon)
        return constraint.quadratic_step(hyper, lr * (mean / (1 - self.momentum ** (rounds + 1))), metric)


class MomentumStep(Step, Options):
    """Gradient descent with heavy-ball momentum."""

    momentum: float = parameter(0.9, "The share of the velocity which a round keeps.", low=0, below=1)
    slots: ClassVar[int] = 1

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        (velocity,) = state
        velocity[:] = self.momentum * velocity + gradient
        return constraint.quadratic_step(hyper, lr * velocity, np.ones(hyper.shape))


class Adaptive(Step, Options):
    """A moving-average step whose size each coordinate finds for itself, starting from `lr`.

    The size grows while the hypergradient points the way that the coordinate has lately travelled, shrinks while
    it points back, and drifts toward `lr` under noise.
    """

    gain: float = parameter(0.15, "How quickly the size changes. Divide it by the memory's window.", above=0)
    longest: float = parameter(1.0, "The most that the size grows to, for values within ±20.", above=0)
    bold: bool = parameter(False, "Start at that size.")
    slots: ClassVar[int] = 3

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        squares, travel, log_growth = state
        seen = (
            gradient != 0
        )  # an example's weight learns and forgets nothing in a round that lacks the example
        squares += np.where(squares > 0, 0.1 * seen, 1.0) * (gradient**2 - squares)
        # Sharing some of the metric stops a penalty that has ceased to matter from running away.
        metric = np.maximum(np.sqrt(squares + 0.1 * squares.mean(-1, keepdims=True)), abs(gradient)) + EPSILON
        log_growth -= 0.01 * seen * log_growth + self.gain * travel * gradient / metric
        if self.bold and not rounds:
            log_growth[:] = -np.log(EPSILON)
        longest = self.longest * np.maximum(abs(hyper) / 20, 1.0)  # a value beyond 20 is no logarithm
        np.minimum(log_growth, np.log(np.maximum(longest / lr, 1.0)), out=log_growth)
        size = lr * np.exp(log_growth) + (lr == 0)
        moved = constraint.quadratic_step(hyper, (lr > 0) * gradient, metric / size)
        travel += (moved - hyper) / size - 0.2 * seen * travel
        return moved


class Decaying(Step, Options):
    """Projected gradient descent, with a step that falls as the cube root of the round."""

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.quadratic_step(hyper, lr * gradient / np.cbrt(1 + rounds), np.ones(hyper.shape))


class Mirror(Step, Options):
    """The Bregman step of your own φ, which must be a sum over coordinates if there is a constraint."""

    to_dual: Callable[[Floats], Floats] = parameter(help="∇φ, on NumPy arrays with one problem a row.")
    from_dual: Callable[[Floats], Floats] = parameter(help="Its inverse.")

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.mirror_step(self.to_dual(hyper) - lr * gradient, self.from_dual)


class Entropic(Step, Options):
    """Multiplicative steps, for positive hyperparameters or the simplex: φ = Σ λ log λ."""

    def check(self, hyper: Floats) -> None:
        if not (hyper > 0).all():
            raise InputError("The entropic step multiplies the hyperparameters, so they must start above 0.")

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        # A weight that has underflowed to 0 could otherwise never return.
        dual = np.log(np.maximum(hyper, np.finfo(float).tiny)) - lr * gradient
        if isinstance(constraint, Simplex):
            return normalised(np.exp(dual - dual.max(-1, keepdims=True)))
        return constraint.mirror_step(dual, np.exp)


def _metric(squares: Floats, rounds: int, gradient: Floats, decay: float, epsilon: float) -> Floats:
    return adaptive_metric(squares.ravel(), rounds, gradient.ravel(), decay, epsilon).reshape(gradient.shape)


STEPS: dict[str, Callable[[], Step]] = {
    "euclidean": Euclidean,
    "adagrad": Adagrad,
    "moving-average": MovingAverage,
    "entropic": Entropic,
}
