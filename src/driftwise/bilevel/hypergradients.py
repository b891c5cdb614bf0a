"""Estimates of the hypergradient ∇_λf − ∇²_λβ g · v, where v solves ∇²_ββ g · v = ∇_βf."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bilevel.checks import NOT_CONVEX, check_count, check_positive, require
from driftwise.bilevel.inner_loop import Descent, InnerLoop, descend
from driftwise.bilevel.problem import Pullback, Round
from driftwise.bilevel.solvers import Array, conjugate_gradient, dot

Rng = np.random.Generator | None


class Estimate(NamedTuple):
    gradient: Array
    outer_loss: Array
    params: Array
    inner_loss: Array


class Hypergradient(ABC):
    @abstractmethod
    def estimate(self, task: Round, start: Array, loop: InnerLoop, rng: Rng) -> Estimate:
        """Fit the parameters from `start`, and estimate the hypergradient."""

    def revisit(self, task: Round, start: Array, fitted: Array, loop: InnerLoop, rng: Rng) -> Array:
        """An earlier round's hypergradient at the present point, where `start` was just moved to `fitted`."""
        return self.estimate(task, task.start(start), loop, rng).gradient


@dataclass(frozen=True)
class Unrolled(Hypergradient):
    """Differentiates through the inner steps, with their start held constant. Needs no convexity."""

    def estimate(self, task: Round, start: Array, loop: InnerLoop, rng: Rng) -> Estimate:
        gradient, loss, descent = task.run(_unroll, start, loop.step_size(task), loop.steps)
        loop.check(task, descent)
        return Estimate(gradient, loss, descent.params, descent.loss)


def _unroll(task: Round, start: Array, lr: Array, steps: int) -> tuple[Array, Array, Descent]:
    tape: list[Pullback] = []
    descent = descend(task, start, lr, steps, tape)
    loss, adjoint, gradient = task.outer(descent.params)
    adjoint = lr * adjoint
    while tape:
        by_params, by_hyper = tape.pop()(adjoint)
        adjoint, gradient = adjoint - lr * by_params, gradient - by_hyper
    return gradient, loss, descent


class Implicit(Hypergradient):
    """Treats the fitted parameters as the inner minimiser, and solves for v."""

    @abstractmethod
    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array: ...

    def estimate(self, task: Round, start: Array, loop: InnerLoop, rng: Rng) -> Estimate:
        params, inner_loss = loop.fit(task, start, rng)
        return Estimate(*self._at(task, params, loop, rng), params, inner_loss)

    def revisit(self, task: Round, start: Array, fitted: Array, loop: InnerLoop, rng: Rng) -> Array:
        if loop.steps is None or task.start(fitted) is not fitted:
            fitted = task.minimise(task.start(fitted))[0]
        return self._at(task, fitted, loop, rng)[0]

    def _at(self, task: Round, params: Array, loop: InnerLoop, rng: Rng) -> tuple[Array, Array]:
        batch = loop.minibatch(task, rng)
        loss, by_params, by_hyper = batch.outer(params)
        return by_hyper - batch.mixed_times(params, self.solve(task, params, by_params, loop, rng)), loss


@dataclass(frozen=True)
class Direct(Implicit):
    """Solves exactly: by the problem's own factorisation, or else by conjugate gradients to convergence."""

    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array:
        return task.solve(params, vector)


@dataclass(frozen=True)
class ConjugateGradient(Implicit):
    """At most `steps` of conjugate gradients from zero, stopping at a relative residual of `tolerance`."""

    steps: int = 20
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_positive("tolerance", self.tolerance)

    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array:
        return conjugate_gradient(lambda v: task.hessian_times(params, v), vector, self.steps, self.tolerance)


@dataclass(frozen=True)
class Neumann(Implicit):
    """The first `terms` of the series lr·Σ(I − lr·H)ⁱ, where `lr` defaults to the inner loop's.

    With `random_depth`, one term is drawn and multiplied by `terms`: the same on average, at half the cost.
    """

    terms: int = 20
    lr: float | None = None
    random_depth: bool = False

    def __post_init__(self) -> None:
        check_count("terms", self.terms)
        if self.lr is not None:
            check_positive("lr", self.lr)

    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array:
        lr = loop.step_size(task) if self.lr is None else self.lr
        depth = self.terms - 1 if rng is None or not self.random_depth else int(rng.integers(self.terms))
        total = term = vector
        for _ in range(depth):
            term = term - lr * loop.minibatch(task, rng).hessian_times(params, term)
            total = total + term
        if (longer := dot(term, term) > 1.001 * dot(vector, vector)).any():
            product = task.hessian_times(params, term)
            require(~longer | (dot(term, product) > 0), NOT_CONVEX)
            require(
                ~longer | (dot(term, lr * product) < 2 * dot(term, term)),
                "the Neumann series diverges. Lower its lr, which is inner_lr by default",
            )
        return lr * (self.terms * term if self.random_depth else total)


HYPERGRADIENTS: dict[str, Callable[[], Hypergradient]] = {
    "unrolled": Unrolled,
    "conjugate-gradient": ConjugateGradient,
    "neumann": Neumann,
    "direct": Direct,
}
