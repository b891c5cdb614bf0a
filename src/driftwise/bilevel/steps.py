"""Steps: how a smoothed hypergradient moves the hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import check_decay, check_positive
from driftwise.bilevel.kernels import EPSILON, adaptive_metric
from driftwise.domains import Constraint, Simplex, normalised
from driftwise.errors import InputError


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


@dataclass(frozen=True)
class Euclidean(Step):
    """Projected gradient descent: φ = ½‖λ‖²."""

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.quadratic_step(hyper, lr * gradient, np.ones(hyper.shape))


@dataclass(frozen=True, kw_only=True)
class Adagrad(Step):
    """φ = ½λᵀHλ, where the diagonal H is the root of the summed squared gradients, plus `epsilon`."""

    epsilon: float = EPSILON
    slots: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_positive("epsilon", self.epsilon)

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.quadratic_step(hyper, lr * gradient, self._metric(state[0], rounds, gradient))

    def _metric(self, squares: Floats, rounds: int, gradient: Floats) -> Floats:
        metric = adaptive_metric(
            squares.ravel(), rounds, gradient.ravel(), self._decay(), float(self.epsilon)
        )
        return metric.reshape(gradient.shape)

    def _decay(self) -> float:
        return 1.0


@dataclass(frozen=True)
class MovingAverage(Adagrad):
    """As `Adagrad` with a moving average of the squares, so that steps do not die out on a long stream."""

    decay: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_decay("decay", self.decay, allow_one=False)

    def _decay(self) -> float:
        return float(self.decay)


@dataclass(frozen=True)
class AdamStep(MovingAverage):
    """Adam's update: `MovingAverage`, along a moving average of the gradients."""

    momentum: float = 0.9
    slots: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_decay("momentum", self.momentum, allow_one=False)

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        state[1] += (1 - self.momentum) * (gradient - state[1])
        mean = state[1] / (1 - self.momentum ** (rounds + 1))
        return constraint.quadratic_step(hyper, lr * mean, self._metric(state[0], rounds, gradient))


@dataclass(frozen=True)
class MomentumStep(Euclidean):
    """Gradient descent with heavy-ball momentum."""

    momentum: float = 0.9
    slots: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_decay("momentum", self.momentum, allow_one=False)

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        state[0] = self.momentum * state[0] + gradient
        return super().move(hyper, state[0], lr, constraint, state, rounds)


@dataclass(frozen=True)
class Mirror(Step):
    """The Bregman step of your own φ, which must be a sum over coordinates if there is a constraint.

    Parameters
    ----------
    to_dual, from_dual : callable
        ∇φ and its inverse, on NumPy arrays with one problem a row.
    """

    to_dual: Callable[[Floats], Floats]
    from_dual: Callable[[Floats], Floats]

    def move(
        self, hyper: Floats, gradient: Floats, lr: Floats, constraint: Constraint, state: Floats, rounds: int
    ) -> Floats:
        return constraint.mirror_step(self.to_dual(hyper) - lr * gradient, self.from_dual)


@dataclass(frozen=True)
class Entropic(Step):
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


STEPS: dict[str, Callable[[], Step]] = {
    "euclidean": Euclidean,
    "adagrad": Adagrad,
    "moving-average": MovingAverage,
    "entropic": Entropic,
}
