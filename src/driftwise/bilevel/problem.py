"""What the optimisers ask of a problem.

Parameters and hyperparameters are flat vectors along the last axis, and a batch adds one axis in front.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.solvers import Array, newton, solve_to_rounding
from driftwise.domains import Box
from driftwise.errors import InputError

T = TypeVar("T")
Loss = Callable[[Any, Any, Any], Any]
Pullback = Callable[[Array], tuple[Array, Array]]


class NoSecondDerivativeError(InputError):
    """The inner loss uses an operation that can be differentiated only once."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The inner loss has no second derivative ({cause}). F2OBO needs none, unless for regret or a check."
        )


class Round(ABC):
    """One round's inner loss g and outer loss f, with the data and the hyperparameters λ fixed."""

    has_proximal = False

    @abstractmethod
    def start(self, previous: Array | None) -> Array:
        """The parameters β from which to fit, given those of the last round, if any."""

    @abstractmethod
    def inner(self, params: Array) -> tuple[Array, Array]:
        """g, and its gradient in β."""

    @abstractmethod
    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        """f, its gradient in β, and its gradient in λ."""

    @abstractmethod
    def hessian_times(self, params: Array, vector: Array) -> Array:
        """The gradient in β of ⟨∇_β g, vector⟩."""

    @abstractmethod
    def mixed_times(self, params: Array, vector: Array) -> Array:
        """The gradient in λ of ⟨∇_β g, vector⟩."""

    def inner_for_step(self, params: Array) -> tuple[Array, Array]:
        """`inner`, for a real inner step. Nothing else may change a network's running statistics."""
        return self.inner(params)

    def trial(self) -> "Round":
        """This round, for steps that are not real."""
        return self

    def checksum(self) -> Array | None:
        """A number that changes with the training data, if they can be seen."""
        return None

    def same_noise(self) -> AbstractContextManager[None]:
        """After this block, the losses draw again the random numbers that they drew within it."""
        return nullcontext()

    def hyper_gradient_change(self, params: Array, moved: Array) -> Array:
        """g's gradient in λ at `moved`, less that at `params`."""
        return self.mixed_times((params + moved) / 2, moved - params)

    def find_l1(self, params: Array, sample: "Round") -> None:  # noqa: B027
        """Make a proximal step of any L1 penalty that `sample` shows. The Hessian misses what it holds at zero."""

    def proximal_step(self, params: Array, gradient: Array, lr: Array) -> tuple[Array, Pullback]:
        """prox(β − lr·gradient), and the pullback of prox to its argument and to λ."""
        raise NotImplementedError

    def learned_lr(self, function: Callable[[Any], Any]) -> tuple[Array, Callable[[Array], Array]]:
        """The step size that `function` makes of λ, and its pullback."""
        raise InputError("inner_lr can be a function of hyper only for losses written in PyTorch.")

    def linearise(self, params: Array) -> tuple[Array, Array, Pullback]:
        """`inner_for_step`, and a function from a vector to both second-order products, which may share work."""
        return *self.inner(params), lambda v: (self.hessian_times(params, v), self.mixed_times(params, v))

    def minimise(self, params: Array) -> tuple[Array, Array]:
        """The minimiser of g, and g there. `params` is a guess."""
        return newton(self.inner, self.hessian_times, params)

    def solve(self, params: Array, vector: Array) -> Array:
        """The inverse of g's Hessian in β, times `vector`."""
        return solve_to_rounding(partial(self.hessian_times, params), vector)

    def matrices(self, vector: Array) -> list[Array]:
        """A vector like the parameters, cut into their tensors, each with a row for each output."""
        raise NotImplementedError

    def watch_layers(self, rows: int, rng: np.random.Generator) -> AbstractContextManager[dict[int, Array]]:
        """For a whitened step. Gives a dict that the loss fills with rows of what `matrices` multiply."""
        raise NotImplementedError

    def safe_lr(self) -> Array:
        """A step size at which gradient descent on g converges."""
        raise InputError("This problem needs inner_lr, the step size of the inner loop.")

    def sample(self, size: int, rng: np.random.Generator) -> "Round":
        """This round on `size` random rows of its data."""
        raise InputError("This problem cannot be cut into minibatches. Leave batch_size out.")

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of this round that never branches on an array, and so may be recorded."""
        return function(self, *arguments)


class Problem(ABC):
    """Poses the rounds, and translates between flat vectors and what the user sees."""

    constraint: Box = Box()
    is_deep = hyper_is_deep = False  # whether the parameters, or hyper, are a network of several layers

    @abstractmethod
    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        """The round for these data at these hyperparameters."""

    def suited(self, hyper: Floats, train: Any) -> Floats:
        """The default start `hyper`, moved if the first training data would leave it no gradient."""
        return hyper

    def names(self, size: int) -> list[str]:
        """The history's column for each of `size` hyperparameters."""
        return ["hyper"] if size == 1 else [f"hyper[{i}]" for i in range(size)]

    def shown_hyper(self, hyper: Floats) -> Any:
        return hyper.copy()

    def shown_params(self, params: Array) -> Any:
        return deepcopy(params)

    def publish(self, params: Array, hyper: Floats) -> None:  # noqa: B027
        """Hear of the optimiser's new state."""

    def collect(self, params: Array, hyper: Floats) -> tuple[Array, Floats]:
        """The state that was published, with any changes that the user has made to it since."""
        return params, hyper

    def buffers(self) -> list[Array]:
        """A copy of any state that evaluating a loss changes, such as a network's running statistics."""
        return []

    def restore_buffers(self, saved: list[Array]) -> None:  # noqa: B027
        """Put back what `buffers` gave."""

    def to_numpy(self, array: Array) -> Floats:
        return np.asarray(array, dtype=np.float64)

    def as_params(self, array: Array) -> Array:
        """A copy of saved parameters, in the form that rounds take."""
        return self.like_params(array)

    def like_params(self, array: Array) -> Array:
        return np.array(array, dtype=np.float64)

    def for_saving(self, array: Floats) -> Array:
        return array.copy()

    def keep(self, data: T) -> T:
        """A copy of `data` that outlives the caller's buffers."""
        return deepcopy(data)


class ClosedForm(Problem):
    """A problem in NumPy. To write one, return your own `Round` from `pose`."""

    def initial_hyper(self, hyper: Any) -> Floats:
        """The starting hyperparameters from what the user gave, which may be None."""
        return np.array(0.0 if hyper is None else hyper, dtype=np.float64, ndmin=1)
