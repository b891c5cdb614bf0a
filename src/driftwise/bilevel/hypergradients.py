"""Estimates of the hypergradient ∇_λf − ∇²_λβ g · v, where v solves ∇²_ββ g · v = ∇_βf."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.bilevel.inner_loop import Descent, InnerLoop, descend
from driftwise.bilevel.problem import Pullback, Round
from driftwise.bilevel.solvers import NOT_CONVEX, Array, conjugate_gradient, dot, require
from driftwise.parameters import Options, parameter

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


class Unrolled(Hypergradient, Options):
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


class Direct(Implicit, Options):
    """Solves exactly: by the problem's own factorisation, or else by conjugate gradients to convergence."""

    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array:
        return task.solve(params, vector)


class ConjugateGradient(Implicit, Options):
    """Conjugate gradients from zero."""

    steps: int = parameter(20, "The most Hessian-vector products.", low=1)
    tolerance: float = parameter(1e-6, "The relative residual at which to stop.", above=0)

    def solve(self, task: Round, params: Array, vector: Array, loop: InnerLoop, rng: Rng) -> Array:
        return conjugate_gradient(lambda v: task.hessian_times(params, v), vector, self.steps, self.tolerance)


class Neumann(Implicit, Options):
    """The first terms of the series lr·Σ(I − lr·H)ⁱ."""

    terms: int = parameter(20, "How many terms.", low=1)
    lr: float | None = parameter(None, "By default the inner loop's step size.", above=0)
    random_depth: bool = parameter(
        False, "Draw one term to stand for all: the same on average, at half the cost."
    )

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
