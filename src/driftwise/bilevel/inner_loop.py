"""Fitting the parameters within a round, and noticing when that goes wrong."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bilevel.problem import Pullback, Round
from driftwise.bilevel.solvers import Array, dot, require

_NOT_FINITE = (
    "the inner loss or its gradient is not finite. Check the training data for NaN; if hyper has run away, "
    "lower lr or set a constraint"
)
_DIVERGES = "the inner loop diverges. Lower inner_lr, or bound hyper with constraint=Box(...)"
_UNBOUNDED = (
    "the inner problem is not convex: its loss falls without end. Add a penalty on the parameters, or keep "
    "the penalty positive with constraint=Box(...)"
)


class Descent(NamedTuple):
    """Where gradient descent ended, and the loss and squared gradient length at both ends."""

    params: Array
    gradient: Array
    first_loss: Array
    first_slope: Array
    loss: Array
    slope: Array


def descend(task: Round, params: Array, lr: Array, steps: int, tape: list[Pullback] | None = None) -> Descent:
    """Take gradient steps on the inner loss, leaving on `tape` what differentiating through them needs."""
    first = None
    for _ in range(steps):
        if tape is None:
            loss, gradient = task.inner(params)
        else:
            loss, gradient, pullback = task.linearise(params)
            tape.append(pullback)
        first = first or (loss, dot(gradient, gradient))
        params = params - lr * gradient
    loss, gradient = task.inner(params)
    last = loss, dot(gradient, gradient)
    return Descent(params, gradient, *(first or last), *last)


@dataclass(frozen=True)
class InnerLoop:
    """`steps` warm-started gradient steps of size `lr`, or an exact solve if `steps` is None.

    With a `batch_size`, every step draws its own minibatch.
    """

    steps: int | None
    lr: float | None = None
    batch_size: int | None = None

    def step_size(self, task: Round) -> Array:
        return task.safe_lr() if self.lr is None else float(self.lr)

    def minibatch(self, task: Round, rng: np.random.Generator | None) -> Round:
        return task if self.batch_size is None or rng is None else task.sample(self.batch_size, rng)

    def fit(self, task: Round, params: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """The fitted parameters, and their inner loss."""
        if self.steps is None:
            params, loss = task.minimise(params)
            require(abs(loss) < np.inf, _NOT_FINITE)
            return params, loss
        for steps in [self.steps] if self.batch_size is None else [1] * self.steps:
            batch = self.minibatch(task, rng)
            descent = batch.run(descend, params, self.step_size(batch), steps)
            # One minibatch may be steeper than the rest, so it is the whole data that must diverge.
            self.check(task, descent)
            params = descent.params
        return params, descent.loss

    def check(self, task: Round, descent: Descent) -> None:
        """Raise if the descent is running away.

        Gradient descent on a convex loss with a stable step never lengthens the gradient. On a network, or
        by rounding, it harmlessly may, so a longer gradient is only the cue to look further.
        """
        if ((descent.slope < descent.first_slope) & (abs(descent.loss) < np.inf)).all():
            return
        require(abs(descent.first_loss) + descent.first_slope < np.inf, _NOT_FINITE)
        require(~(descent.loss == -np.inf), _UNBOUNDED)
        require(abs(descent.loss) + descent.slope < np.inf, _DIVERGES)
        lr = self.step_size(task)
        step, size = lr * descent.gradient, dot(descent.params, descent.params)
        steeper = (descent.slope > descent.first_slope) & (dot(step, step) > 1e-11 * size)
        if (falling := steeper & (descent.loss < descent.first_loss)).any():
            # Far along the gradient, a convex loss lies above its tangent, and a bounded one above its bound.
            far_loss = task.inner(descent.params - 1e6 * step)[0]
            tangent_fall = 1e6 * dot(step, descent.gradient)
            require(~(falling & (-far_loss > 10 * tangent_fall + 1e3 * abs(descent.loss))), _UNBOUNDED)
        rising, onward = steeper & ~falling, descent
        for _ in range(20):
            if not rising.any():
                return
            onward = task.run(descend, onward.params, lr, 5)
            require(~rising | (onward.slope < 1e8 * descent.slope), _DIVERGES)
            rising = rising & (onward.loss > onward.first_loss)
        require(~rising, _DIVERGES)
