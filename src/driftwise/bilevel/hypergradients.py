"""Estimates of the hypergradient ∇_λf − ∇²_λβ g · v, where v solves ∇²_ββ g · v = ∇_βf."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from driftwise.bilevel.inner_loop import EXACT, RoundContext, unroll
from driftwise.bilevel.problem import Round
from driftwise.bilevel.solvers import (
    Array,
    conjugate_gradient,
    dot,
    least_residual,
    ratio,
    require,
    solve_to_rounding,
)
from driftwise.parameters import Options, parameter


class Estimate(NamedTuple):
    """A round's hypergradient and outer loss, and the fitted parameters with their inner loss."""

    gradient: Array
    outer_loss: Array
    params: Array
    inner_loss: Array


class Hypergradient(ABC):
    """A way to fit the parameters and estimate the hypergradient. Subclass it, or `Implicit`, for your own."""

    lag = 1
    """For about how many rounds an estimate repeats the last one's error. A step that adapts is slowed to suit."""

    @abstractmethod
    def estimate(self, context: RoundContext) -> Estimate: ...

    def revisit(self, context: RoundContext, fitted: Array) -> Array:
        """An earlier round's hypergradient at the present point, where the start was just moved to `fitted`."""
        return self.estimate(context).gradient


class Unrolled(Hypergradient, Options):
    """Differentiates through the inner steps, with their start held constant. Needs no convexity."""

    def estimate(self, context: RoundContext) -> Estimate:
        task, loop, lr = context.task, context.loop, context.prepare()
        arguments = context.start, lr, context.stepping_state(), context.optimizer, loop.steps
        loss, gradient, by_lr, descent = task.run(unroll, callable(loop.lr), *arguments)
        context.accept(descent)
        if callable(loop.lr):
            gradient = gradient + task.learned_lr(loop.lr)[1](by_lr)
        return Estimate(gradient, loss, descent.params, descent.loss)


class Hessian:
    """∇²_ββ g at the fitted parameters. Under a proximal map with Jacobian J it is J·H·J + J·(I − J)/lr.

    That leaves out the coordinates held on a bound or at zero, and adds the curvature of the map's penalty.
    """

    def __init__(self, context: RoundContext, params: Array) -> None:
        self._task, self._params, self._through_proximal = context.task, params, None
        if self._task.has_proximal:
            self._lr, gradient = context.lr(), self._task.inner(params)[1]
            self._through_proximal = self._task.proximal_step(params, gradient, self._lr)[1]

    def times(self, vector: Array, minibatch: Round | None = None) -> Array:
        free = self.free(vector)
        product = (minibatch or self._task).hessian_times(self._params, free)
        return self.free(product + (vector - free) / self._lr) if self._through_proximal else product

    def solve(self, vector: Array) -> Array:
        if self._through_proximal:
            return solve_to_rounding(self.times, vector)
        return self._task.solve(self._params, vector)

    def free(self, vector: Array) -> Array:
        return self._through_proximal(vector)[0] if self._through_proximal else vector

    def with_proximal(self, by_hyper: Array, by_params: Array, solution: Array) -> Array:
        """`by_hyper`, plus what comes of the proximal map's own use of λ."""
        if not self._through_proximal:
            return by_hyper
        product = self._task.hessian_times(self._params, solution)
        return by_hyper + self._through_proximal(by_params + solution / self._lr - product)[1]


class Implicit(Hypergradient):
    """Treats the fitted parameters as the inner minimiser, and solves for v."""

    @abstractmethod
    def solve(self, hessian: Hessian, vector: Array, context: RoundContext) -> Array:
        """The v, or a stand-in, for which `hessian.times(v)` is `vector`."""

    def estimate(self, context: RoundContext) -> Estimate:
        params, inner_loss = context.fit()
        return Estimate(*self.at(context, params), params, inner_loss)

    def revisit(self, context: RoundContext, fitted: Array) -> Array:
        task = context.task
        if context.loop.steps and task.start(fitted) is not fitted:  # that round has other parameters
            context.start, context.loop, context.carried = task.start(fitted), EXACT, {}
        if context.loop.steps is None:
            fitted = context.fit()[0]
        else:
            context.find_l1()
        return self.at(context, fitted)[0]

    def at(self, context: RoundContext, params: Array) -> tuple[Array, Array]:
        """The hypergradient and the outer loss at fitted parameters."""
        batch, hessian = context.minibatch(), Hessian(context, params)
        loss, by_params, by_hyper = batch.outer(params)
        solution = hessian.free(self.solve(hessian, hessian.free(by_params), context))
        return hessian.with_proximal(by_hyper, by_params, solution) - batch.mixed_times(
            params, solution
        ), loss


class WarmStarted(Implicit, Options):
    """Improves the last round's v by a few steps of least residual, so that it converges over the rounds."""

    steps: int = parameter(
        5, "Hessian-vector products a round, beside its guesses. Squared in the first.", low=1
    )

    def solve(self, hessian: Hessian, vector: Array, context: RoundContext) -> Array:
        carried = context.carried
        guesses = [carried[name] for name in ("solution", "correction") if name in carried]
        batch, steps = context.minibatch(), self.steps if guesses else self.steps**2
        solution = least_residual(lambda v: hessian.times(v, batch), vector, context.lr(), guesses, steps)
        if guesses and self.steps > 2:  # a shorter solve would not repay the product that this guess costs
            carried["correction"] = solution - carried["solution"]
        carried["solution"] = solution
        return solution


class Direct(Implicit, Options):
    """Solves exactly: by the problem's own factorisation, or else by conjugate gradients to convergence."""

    def solve(self, hessian: Hessian, vector: Array, context: RoundContext) -> Array:
        return hessian.solve(vector)


class ConjugateGradient(Implicit, Options):
    """Conjugate gradients from zero, as far as the curvature is positive."""

    steps: int = parameter(20, "The most Hessian-vector products.", low=1)
    tolerance: float = parameter(1e-6, "The relative residual at which to stop.", above=0)

    def solve(self, hessian: Hessian, vector: Array, context: RoundContext) -> Array:
        return conjugate_gradient(hessian.times, vector, self.steps, self.tolerance)


class Neumann(Implicit, Options):
    """The first terms of the series Σ(I − lr·H)ⁱ·lr. No term may outgrow the first, as it would on a network."""

    terms: int = parameter(20, "How many terms.", low=1)
    lr: float | None = parameter(None, "By default the inner loop's step size.", above=0)
    random_depth: bool = parameter(
        False, "Draw one term to stand for all: the same on average, at half the cost."
    )

    def solve(self, hessian: Hessian, vector: Array, context: RoundContext) -> Array:
        lr = self.lr or context.lr()
        depth = int(context.rng.integers(self.terms)) if self.random_depth else self.terms - 1
        total = term = lr * vector
        limit = 1.001 * dot(term, vector)
        for _ in range(depth):
            term = term - lr * hessian.times(term, context.minibatch())
            if (longer := (squared := dot(term, term / lr)) > limit).any():
                if self.lr or not context.loop.adapts:
                    stable = dot(term, hessian.times(term)) < 2 * squared
                    require(
                        ~longer | stable,
                        "the Neumann series diverges. Lower its lr, which is inner_lr by default",
                    )
                term = term * (~longer + longer * ratio(limit, squared) ** 0.5)[..., None]
            total = total + term
        return self.terms * term if self.random_depth else total
