"""Hypergradients that solve for nothing: β and v take their steps together, and converge over the rounds."""

from abc import abstractmethod
from copy import deepcopy
from typing import NamedTuple

from driftwise.bilevel.hypergradients import Estimate, Hypergradient
from driftwise.bilevel.inner_loop import Descent, RoundContext, gradient_mapping
from driftwise.bilevel.inner_steps import adapt_lr, present_lr
from driftwise.bilevel.problem import Round
from driftwise.bilevel.solvers import Array, dot, length, like, ratio
from driftwise.parameters import Options, parameter


class _Slopes(NamedTuple):
    """The losses and ∇_βf at one point, and the directions that β, v and λ step against."""

    inner_loss: Array
    outer_loss: Array
    outer_gradient: Array
    params: Array
    solution: Array
    hyper: Array


class _SingleLoop(Hypergradient):
    lag = 10

    @abstractmethod
    def slopes(self, context: RoundContext, params: Array, solution: Array, last: bool) -> _Slopes:
        """The direction of λ is needed only in the round's `last` step."""

    def hessian_times(self, task: Round, params: Array, vector: Array) -> Array:
        return task.hessian_times(params, vector)

    def estimate(self, context: RoundContext) -> Estimate:
        task, carried, params, first = context.task, context.carried, context.start, None
        lr, solution = context.prepare(self.hessian_times), carried.get("solution", 0 * params)
        # v has moments of its own, and the step size of β.
        moments = {name.removeprefix("v_"): value for name, value in carried.items() if name.startswith("v_")}
        for left in reversed(range(context.loop.steps or 1)):
            slopes = self.slopes(context, params, solution, last=not left)
            first, gradient = first or (slopes.inner_loss, dot(slopes.params, slopes.params)), slopes.hyper
            if context.loop.adapts:
                lr = adapt_lr(
                    params, gradient_mapping(task, params, slopes.params, present_lr(carried)), carried
                )
                moments["steady"] = carried["steady"]
            # v fades while it overshoots along itself, as it does when stale or when the curvature is negative.
            gain = dot(solution, slopes.outer_gradient)[..., None]
            curvature = gain + dot(solution, slopes.solution)[..., None]
            solution = solution * (0.8 + 0.2 * (curvature > 0) * ratio(gain, curvature).clip(0, 1))
            if task.has_proximal:
                params, through_proximal = task.proximal_step(params, slopes.params, lr)
                solution, by_hyper = through_proximal(solution - lr * slopes.solution)
                gradient = gradient + by_hyper / (lr + 0 * params)[..., :1]
            else:
                params = params - lr * context.optimizer.direction(slopes.params, carried)[0]
                solution = solution - lr * context.optimizer.direction(slopes.solution, moments)[0]
        carried |= {f"v_{name}": value for name, value in moments.items()} | {"solution": solution}
        loss, end = task.inner(params)
        last = loss, dot(end, end)
        context.accept(Descent(params, carried, end, *(first or last), *last))
        return Estimate(gradient, slopes.outer_loss, params, loss)


class VarianceReduced(_SingleLoop, Options):
    """SOGD's directions. Each has a momentum, which this round's data correct for the move since the last step."""

    forgetting: float = parameter(
        0.5, "The share η of the momentum's error that a step drops.", above=0, high=1
    )

    def slopes(self, context: RoundContext, params: Array, solution: Array, last: bool) -> _Slopes:
        carried, errors = context.carried, {}
        if "earlier_params" in carried and self.forgetting < 1:
            past = context.trial(
                context.pose(carried["earlier_hyper"]), _rng=[deepcopy(context.rng)]
            ).minibatch()
            with past.same_noise():
                then = _exact_slopes(past, carried["earlier_params"], carried["earlier_solution"])
            errors = {name: carried[f"along_{name}"] - getattr(then, name) for name in _DIRECTIONS}
        now = _exact_slopes(context.minibatch(), params, solution)
        now = now._replace(
            **{name: getattr(now, name) + (1 - self.forgetting) * e for name, e in errors.items()}
        )
        carried |= {f"along_{name}": getattr(now, name) for name in _DIRECTIONS}
        carried |= {"earlier_params": params, "earlier_solution": solution}
        carried["earlier_hyper"] = like(params, context.hyper)
        return now


_DIRECTIONS = ("params", "solution", "hyper")


def _exact_slopes(task: Round, params: Array, solution: Array) -> _Slopes:
    inner_loss, gradient, pullback = task.linearise(params)
    outer_loss, by_params, by_hyper = task.outer(params)
    curved, mixed = pullback(solution)
    return _Slopes(inner_loss, outer_loss, by_params, gradient, curved - by_params, by_hyper - mixed)


class FirstOrder(_SingleLoop, Options):
    """Follows the minimisers of g and of g + εf, and compares g's gradients there. Takes no second derivative.

    To first order the second is β − εv, and ε is set afresh in each step to keep the two a fixed share apart.
    """

    gap: float = parameter(0.01, "That distance, as a share of the length of β.", above=0)

    def slopes(self, context: RoundContext, params: Array, solution: Array, last: bool) -> _Slopes:
        weight = self._weight(task := context.minibatch(), params, solution)
        moved = params - weight * solution
        with task.same_noise():
            moved_gradient = task.inner(moved)[1]
        inner_loss, gradient = task.inner_for_step(params)
        outer_loss, by_params, by_hyper = task.outer(params)
        if last:
            by_hyper = by_hyper + ratio(task.hyper_gradient_change(2 * params - moved, moved), 2 * weight)
        residual = ratio(gradient - moved_gradient, weight) - by_params
        return _Slopes(inner_loss, outer_loss, by_params, gradient, residual, by_hyper)

    def hessian_times(self, task: Round, params: Array, vector: Array) -> Array:
        # Both points lie on one side of any kink at zero.
        weight = self._weight(task, params, vector)
        with task.same_noise():
            far_gradient = task.inner(params + 2 * weight * vector)[1]
        return ratio(far_gradient - task.inner(params + weight * vector)[1], weight)

    def _weight(self, task: Round, params: Array, vector: Array) -> Array:
        weight = ratio(self.gap * (length(params) + (length(params) == 0)), length(vector))
        if task.has_proximal:  # no coordinate may cross zero, where a penalty has its kink
            weight = weight / (1 + 3 * weight * length(ratio(vector, params)))
        return weight
