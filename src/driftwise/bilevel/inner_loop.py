"""Fitting the parameters within a round, differentiating through that, and noticing when it goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.inner_steps import (
    Carried,
    InnerOptimizer,
    InnerSGD,
    adapt_lr,
    measure_curvature,
    present_lr,
)
from driftwise.bilevel.problem import Pullback, Round
from driftwise.bilevel.solvers import Array, dot, length, precision, require

NOT_FINITE = (
    "the inner loss or its gradient is not finite. Check the training data for NaN; if hyper has run away, "
    "lower lr or set a constraint"
)
_DIVERGES = "the inner loop diverges. Lower inner_lr, or bound hyper with constraint=Box(...)"
_UNBOUNDED = (
    "the inner problem is not convex: its loss falls without end. Add a penalty on the parameters, or keep "
    "the penalty positive with constraint=Box(...)"
)


@dataclass(frozen=True)
class InnerLoop:
    """`steps` warm-started steps, or an exact solve if that is None. With a `batch_size`, each has its own minibatch.

    Unless it `adapts`, their size is `lr`: a number, a function of hyper, or None for the problem's own.
    """

    steps: int | None
    lr: Any = None
    batch_size: int | None = None
    optimizer: InnerOptimizer | None = None
    adapts: bool = False
    finds_l1: bool = True
    measures_every: int = 1  # rounds from one measure of the curvature to the next
    even: bool = False  # one step size for all coordinates, which a proximal map of the user's needs


EXACT = InnerLoop(None)
_PLAIN, _ACCELERATED = InnerSGD(), InnerSGD(0.9, nesterov=True)


class Descent(NamedTuple):
    """Where the inner steps ended, and the loss and squared gradient length at both ends."""

    params: Array
    carried: Carried
    gradient: Array
    first_loss: Array
    first_slope: Array
    loss: Array
    slope: Array


class _TakenStep(NamedTuple):
    lr: Array
    direction: Array
    through_direction: Callable[[Array, Carried], Array]
    through_proximal: Pullback | None
    through_gradient: Pullback


def descend(
    task: Round,
    params: Array,
    lr: Array | None,
    carried: Carried,
    optimizer: InnerOptimizer,
    steps: int,
    tape: list[_TakenStep] | None = None,
) -> Descent:
    """Take inner steps, of a size that adapts if `lr` is None. `tape` gets what differentiating them needs."""
    first, carried, adapts = None, dict(carried), lr is None
    for left in reversed(range(steps)):
        if tape is None:
            loss, gradient = task.inner_for_step(params)
        else:
            loss, gradient, through_gradient = task.linearise(params)
        first = first or (loss, dot(gradient, gradient))
        if adapts:
            lr = adapt_lr(params, gradient_mapping(task, params, gradient, present_lr(carried)), carried)
        through_proximal = None
        if task.has_proximal:
            image, through_proximal = task.proximal_step(params, gradient, lr)
            gradient = (params - image) / lr
        # The last proximal step has no momentum, so that it lands exactly on a bound or on zero.
        lands = task.has_proximal and not left
        direction, through_direction = (_PLAIN if lands else optimizer).direction(gradient, carried)
        params = image if lands else params - lr * direction
        if tape is not None:
            tape.append(_TakenStep(lr, direction, through_direction, through_proximal, through_gradient))
    loss, gradient = task.inner(params)
    last = loss, dot(gradient, gradient)
    return Descent(params, carried, gradient, *(first or last), *last)


def gradient_mapping(task: Round, params: Array, gradient: Array, lr: Array) -> Array:
    return (params - task.proximal_step(params, gradient, lr)[0]) / lr if task.has_proximal else gradient


def unroll(task: Round, by_lr_too: bool, *arguments: Any) -> tuple[Array, Array, Array, Descent]:
    """The outer loss after `descend`, its derivatives in λ and in each coordinate's step size, and the descent."""
    tape: list[_TakenStep] = []
    descent = descend(task, *arguments, tape=tape)  # type: ignore[misc]
    loss, adjoint, by_hyper = task.outer(descent.params)
    by_lr, adjoints = 0 * adjoint, Carried()
    while tape:
        step = tape.pop()
        if by_lr_too:
            by_lr = by_lr - adjoint * step.direction
        by_gradient = step.through_direction(-step.lr * adjoint, adjoints)
        if step.through_proximal:
            by_point, more = step.through_proximal(-by_gradient / step.lr)
            adjoint, by_hyper = adjoint + by_gradient / step.lr + by_point, by_hyper + more
            by_gradient = -step.lr * by_point
        by_params, more = step.through_gradient(by_gradient)
        adjoint, by_hyper = adjoint + by_params, by_hyper + more
    return loss, by_hyper, by_lr, descent


@dataclass
class RoundContext:
    """All that a `Hypergradient` has to work with in one round.

    Attributes
    ----------
    task, hyper, pose
        The round, the hyperparameters at which it is posed, and a function that poses it at others.
    start
        The parameters that the last round left.
    carried
        Named arrays that last from round to round and are saved. Replace them, and never write into one.
    """

    task: Round
    hyper: Floats
    pose: Callable[[Floats], Round]
    start: Array
    loop: InnerLoop
    carried: Carried
    rounds: int
    seed: int
    optimizer: InnerOptimizer = _PLAIN
    constants: Carried | None = None
    _rng: list[np.random.Generator] = field(default_factory=list)  # made when needed, and shared with trials

    @property
    def rng(self) -> np.random.Generator:
        """Seeded by the round, so that resuming and retrying need no generator's state."""
        if not self._rng:
            self._rng.append(np.random.default_rng((self.seed, self.rounds)))
        return self._rng[0]

    def trial(self, task: Round, **changes: Any) -> "RoundContext":
        """For work on `task` that leaves no trace."""
        fields: dict[str, Any] = vars(self) | {"task": task.trial(), "carried": dict(self.carried)}
        return RoundContext(**fields | changes)

    def constant(self, name: str, value: Array) -> Array:
        """`value`, which the hypergradient takes for a constant. Finite differences then hold it too."""
        return value if self.constants is None else self.constants.setdefault(name, value)

    def minibatch(self) -> Round:
        return self.task.sample(self.loop.batch_size, self.rng) if self.loop.batch_size else self.task

    def find_l1(self) -> None:
        size = self.loop.batch_size
        if self.loop.finds_l1 and not self.task.has_proximal:
            self.task.find_l1(
                self.start, self.task.sample(size, np.random.default_rng(0)) if size else self.task
            )

    def prepare(self, times: Callable[[Round, Array, Array], Array] | None = None) -> Array | None:
        """Make ready for inner steps, and give their size, or None if it adapts. `times` multiplies by the Hessian."""
        self.find_l1()
        self.optimizer = self.loop.optimizer or (
            _ACCELERATED if self.loop.adapts and self._repeats() else _PLAIN
        )
        if not self.loop.adapts:
            return self.lr()
        if self.rounds % self.loop.measures_every and "shape" in self.carried:
            return None
        batch = self.minibatch().trial()
        product = times or type(batch).hessian_times
        measure_curvature(
            lambda v: product(batch, self.start, v), self.start, self.carried, self.rng, self.loop.even
        )
        return None

    def lr(self, task: Round | None = None) -> Array:
        """The inner step size as it stands: a number, or an array that multiplies the parameters."""
        if self.loop.adapts:
            return present_lr(self.carried)
        if callable(self.loop.lr):
            return self.task.learned_lr(self.loop.lr)[0]
        return (task or self.task).safe_lr() if self.loop.lr is None else self.loop.lr

    def fit(self) -> tuple[Array, Array]:
        """The fitted parameters, and their inner loss."""
        loop, params = self.loop, self.start
        if loop.steps is None:
            return self._minimise()
        self.prepare()
        for steps in [1] * loop.steps if loop.batch_size else [loop.steps]:
            batch = self.minibatch()
            lr = None if loop.adapts else self.lr(batch)
            descent = batch.run(descend, params, lr, self.stepping_state(), self.optimizer, steps)
            self.accept(descent)
            params = descent.params
        return params, descent.loss

    def stepping_state(self) -> Carried:
        return dict(sorted(self.carried.items()))

    def accept(self, descent: Descent) -> None:
        """Carry the descent on, unless it is running away.

        Gradient descent on a convex loss with a stable step never lengthens the gradient. On a network, or
        by rounding, it harmlessly may, so a longer gradient is only the cue to look further. One minibatch
        may be steeper than the rest, so it is the whole data that must diverge.
        """
        self.carried.update(descent.carried)
        if ((descent.slope < descent.first_slope) & (abs(descent.loss) < np.inf)).all():
            return
        require(abs(descent.first_loss) + descent.first_slope < np.inf, NOT_FINITE)
        require(~(descent.loss == -np.inf), _UNBOUNDED)
        require(abs(descent.loss) + descent.slope < np.inf, _DIVERGES)
        task, lr = self.task.trial(), self.lr()
        mapping = gradient_mapping(task, descent.params, descent.gradient, lr)
        step, size = lr * mapping, dot(descent.params, descent.params)
        steeper = (descent.slope > descent.first_slope) & (dot(step, step) > 1e-11 * size)
        if (falling := steeper & (descent.loss < descent.first_loss)).any() and not task.has_proximal:
            # Far along the gradient, a convex loss lies above its tangent, and a bounded one above its bound.
            far_loss = task.inner(descent.params - 1e6 * step)[0]
            tangent_fall = 1e6 * dot(step, descent.gradient)
            require(~(falling & (-far_loss > 10 * tangent_fall + 1e3 * abs(descent.loss))), _UNBOUNDED)
        if self.loop.adapts:
            return
        rising, onward = steeper & ~falling, descent
        for _ in range(20):
            if not rising.any():
                return
            onward = task.run(descend, onward.params, lr, onward.carried, self.optimizer, 5)
            require(~rising | (onward.slope < 1e8 * descent.slope), _DIVERGES)
            rising = rising & (onward.loss > onward.first_loss)
        # The loss of a proximal problem lacks its penalty, so it may rise all the way to the answer.
        require(~rising | task.has_proximal, _DIVERGES)

    def _repeats(self) -> bool:
        """Whether the last round had these training data too. On fresh data, momentum would fit their noise."""
        if self.loop.batch_size or (checksum := self.task.checksum()) is None:
            return not self.loop.batch_size
        before, self.carried["checksum"] = self.carried.get("checksum", checksum), checksum
        repeats = bool((abs(checksum - before) <= 1e-6 * checksum).all())
        if not repeats:
            self.carried.pop("velocity", None)
        return repeats

    def _minimise(self) -> tuple[Array, Array]:
        params = self.start
        self.find_l1()
        if not self.task.has_proximal:
            params, loss = self.task.minimise(params)
            require(abs(loss) < np.inf, NOT_FINITE)
            return params, loss
        self.loop, self.carried = InnerLoop(200, adapts=True, even=True), {}
        for _ in range(50):
            params, loss = self.fit()
            moved, self.start = length(params - self.start), params
            if (moved <= precision(params) * length(params)).all():
                break
        return params, loss
