"""The one online round, which every optimiser fills with its hypergradient, memory and step."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.gradient_check import HypergradientCheck, compare
from driftwise.bilevel.history import RoundLog
from driftwise.bilevel.hypergradients import (
    ConjugateGradient,
    Direct,
    Estimate,
    Hypergradient,
    Implicit,
    Unrolled,
    WarmStarted,
)
from driftwise.bilevel.inner_loop import EXACT, InnerLoop, RoundContext
from driftwise.bilevel.inner_steps import InnerAdam
from driftwise.bilevel.kernels import clip_norms
from driftwise.bilevel.memory import Memory
from driftwise.bilevel.options import ComposedOptions, SharedOptions
from driftwise.bilevel.problem import ClosedForm, NoSecondDerivativeError, Problem
from driftwise.bilevel.regret import LocalRegret
from driftwise.bilevel.single_loop import FirstOrder
from driftwise.bilevel.solvers import Array, precision, require
from driftwise.bilevel.state import OptimizerState, restored, saved, upgraded
from driftwise.bilevel.steps import Adaptive, Euclidean, Step
from driftwise.bilevel.whitening import Whitened
from driftwise.errors import InputError, MissingExtraError, SolverError
from driftwise.parameters import method_takes

if TYPE_CHECKING:
    import pandas as pd


class Report(NamedTuple):
    """What a round measured before it moved the hyperparameters. In a batch each has a first axis more."""

    outer_loss: Any
    inner_loss: Any
    hypergradient: Floats


class Optimizer:
    """An online bilevel optimiser, composed of a hypergradient, a memory and a step."""

    default_hypergradient: Hypergradient = Unrolled()
    default_step: Step = Euclidean()
    default_inner_steps = 10

    @method_takes(ComposedOptions)
    def __init__(self, options: ComposedOptions) -> None:
        self._build(options)

    def step(self, train: Any, validation: Any) -> Report:
        """Fit the parameters on `train`, score them on `validation`, and move the hyperparameters.

        Raises
        ------
        SolverError
            If a loss is not finite, or the inner problem diverges or is not convex. Nothing has then changed.
        """
        old, buffers = self._current(), self._problem.buffers()
        if not old.rounds and self._options.hyper is None and not self._options.paper:
            old = old._replace(hyper=self._rows(self._problem.suited(old.hyper.reshape(self._shape), train)))
        try:
            with np.errstate(all="ignore"):
                new, report = self._advance(old, train, validation)
        except BaseException as error:
            self._problem.restore_buffers(buffers)
            if isinstance(error, NoSecondDerivativeError) and self._turn_first_order():
                return self.step(train, validation)
            if not isinstance(error, SolverError):
                raise
            raise SolverError(f"Round {old.rounds + 1}: {error}. The optimiser is unchanged.") from None
        gradient = report.hypergradient.reshape(old.hyper.shape)
        self._log.record(old.rounds, report.outer_loss, report.inner_loss, gradient, new.regret, old.hyper)
        self._adopt(new)
        if (
            new.rounds == 10
            and self._options.outer
            and not gradient.any()
            and (new.hyper == self._first_hyper).all()
        ):
            logging.getLogger("driftwise").warning(
                "hyper has not moved, since its hypergradient is exactly 0. A loss must use it as a tensor: "
                "float(), item() and detach() cut its derivative."
            )
        return report

    def check_hypergradient(
        self, train: Any, validation: Any, *, exact: bool | None = None
    ) -> HypergradientCheck:
        """Compare the hypergradient that `step` would find with finite differences. Changes nothing.

        If `exact`, the default for a convex problem, they are of the outer loss at the inner minimiser. Otherwise
        they are of the loss after the inner steps. A default method that solves for v cannot match those, so the
        derivative of one inner step is checked in its place, which still shows a fault in the losses.
        """
        if exact is None:
            with suppress(SolverError):
                return self.check_hypergradient(train, validation, exact=True)
        state, method = self._current(), self._method

        def estimate(hyper: Floats, method: Hypergradient, **changes: Any) -> Estimate:
            context = self._context(state._replace(hyper=hyper), train, validation)
            with context.task.same_noise(), np.errstate(all="ignore"):
                return method.estimate(context.trial(context.task, **changes))

        changes: dict[str, Any] = {"constants": {}}
        solves = self._loop.steps and not isinstance(method, Unrolled | Whitened)
        if solves and not exact and self._options.hypergradient is None:
            context = self._context(state, train, validation)
            with context.task.same_noise(), np.errstate(all="ignore"):
                (trial := context.trial(context.task)).prepare()
            method, changes = Unrolled(), {"loop": InnerLoop(1, trial.lr(), finds_l1=False)}
        found = estimate(state.hyper, method, **changes)
        if exact:
            method, changes = _ScoreOnly(), {"loop": EXACT, "start": found.params}
        return compare(
            self._problem.to_numpy(found.gradient),
            lambda hyper: self._problem.to_numpy(estimate(hyper, method, **changes).outer_loss),
            state.hyper.reshape(self._shape),
            precision(found.params),
            exact=bool(exact),
        )

    @property
    def hyper(self) -> Any:
        """The hyperparameters for the next round, in the form in which they were given."""
        return self._problem.shown_hyper(self._state.hyper.reshape(self._shape))

    @property
    def params(self) -> Any:
        """The parameters that the last round fitted."""
        return self._problem.shown_params(self._state.params)

    @property
    def rounds(self) -> int:
        """The number of rounds completed."""
        return self._state.rounds

    @property
    def regret(self) -> Any:
        """The bilevel local regret so far: a number, or one for each problem of a batch."""
        if not self._regret:
            raise InputError("Regret costs an exact solve each round, so it is off. Pass regret=True.")
        return self._state.regret.reshape(self._shape[:-1]).copy()[()]

    @property
    def history(self) -> "pd.DataFrame":
        """The latest rounds, counted from 1: their losses, and the hyperparameters that they used."""
        return self._log.frame(self.rounds, batched=len(self._shape) == 2)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that the next rounds depend on, for `pickle` or `torch.save`."""
        settings = {
            "parts": self._parts(),
            "paper": self._options.paper,
            "first_size": self._first_size.tolist(),
        }
        return saved(self._current(), self._log, self._problem) | settings

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the `state_dict` of an optimiser that was built alike. `paper` and the starts may differ."""
        fields, resumed = upgraded(state), copy(self)
        resumed._first_size = np.resize(fields.get("first_size", self._first_size), self._first_size.shape)
        resumed._choose_parts(replace(self._options, paper=fields["paper"]))
        resumed._adopt(restored(fields, resumed._state, resumed._log, self._problem, resumed._parts()))
        vars(self).update(vars(resumed))

    def _build(self, options: SharedOptions) -> None:
        self._problem, self._first_params, hyper = _open_problem(options)
        if not hyper.size or not np.isfinite(hyper).all():
            raise InputError("hyper must hold at least one number, and only finite ones.")
        self._shape = hyper.shape
        rows = self._first_hyper = self._rows(hyper)
        self._first_size = np.sqrt((rows**2).sum(-1) / (rows != 0).sum(-1).clip(1))
        self._choose_parts(options)

    def _choose_parts(self, options: SharedOptions) -> None:
        self._options, hyper = options, self._first_hyper
        self._memory, step = self._memory_and_step(options)
        self._loop, self._method = self._fitting(options)
        self._step, lr = (step, 0.1 if options.lr is None else options.lr) if step else self._adaptive_step()
        self._lr = _step_sizes(lr, len(hyper))
        self._constraint = options.constraint or self._problem.constraint
        self._regret = LocalRegret(self._memory.window) if options.regret is True else options.regret or None
        self._constraint.check(hyper)
        self._step.check(hyper)
        self._log = RoundLog(options.history, hyper.shape, self._problem.names, bool(self._regret))
        self._state = OptimizerState(
            rounds=0,
            params=self._first_params,
            hyper=hyper,
            memory=self._memory.empty(hyper.size),
            moments=np.zeros((self._step.slots, *hyper.shape)),
            true_gradients=np.zeros((self._regret.window if self._regret else 0, hyper.size)),
            regret=np.zeros(len(hyper)),
            carried={},
        )

    def _turn_first_order(self) -> bool:
        """Do without second derivatives from now on, unless the user asked for them."""
        options, kept = self._options, (self._state, self._log)
        if options.hypergradient or options.paper or callable(options.inner_lr):
            return False
        self._choose_parts(replace(options, hypergradient=FirstOrder()))
        self._state, self._log = kept
        return True

    def _adaptive_step(self) -> tuple[Step, Any]:
        """The step that adapts, and its first size."""
        size = self._first_size
        # A network is fitted within a few rounds, so logits and offsets, which start at zero, have no time to lose.
        bold = isinstance(self._method, Whitened) and not size.any()
        lag = max(self._memory.window, 1 if bold else self._method.lag)
        if self._problem.hyper_is_deep:  # the moves of its weights add up, and longer ones would saturate it
            return Adaptive(gain=Adaptive.gain / lag, longest=0.002), 0.001
        # Small starting values, such as weights on a simplex, show that the unit is too long a step.
        lr = 0.1 * (lag**-0.5 * np.where(size > 0, np.minimum(size, 1), 1))
        return Adaptive(gain=Adaptive.gain / lag, longest=lag**-0.5, bold=bold), lr

    def _memory_and_step(self, options: Any) -> tuple[Memory, Step | None]:
        return options.memory, self._fixed_step(options)

    def _fixed_step(self, options: Any) -> Step | None:
        """None stands for a step that adapts."""
        return options.step or (self.default_step if options.paper or options.lr is not None else None)

    def _fitting(self, options: Any) -> tuple[InnerLoop, Hypergradient]:
        given, lr, rule = options.hypergradient, options.inner_lr, options.inner_optimizer
        method = given or self.default_hypergradient
        closed = isinstance(self._problem, ClosedForm)
        if closed and (options.inner_steps, lr, rule) == (None, None, None):
            if given is None and isinstance(method, Unrolled | ConjugateGradient):
                method = Direct()
            if isinstance(method, Implicit):
                return InnerLoop(None, None, options.batch_size), method
        adapts = lr is None and not options.paper
        # A large network gets to a good score sooner by more rounds that each do less.
        light = adapts and self._first_params is not None and self._first_params.shape[-1] > 10_000
        whitens = not closed and (lr, rule, options.proximal, options.batch) == (None,) * 4
        if given is None and isinstance(method, Unrolled) and adapts:
            deep = light and whitens and self._problem.is_deep
            method = Whitened() if deep else WarmStarted(2) if light else WarmStarted()
        if isinstance(method, Whitened):
            if not whitens:
                raise InputError(
                    "Whitened steps need losses in PyTorch, with no inner_lr, inner_optimizer, proximal or batch."
                )
            return InnerLoop(options.inner_steps or 1, None, options.batch_size), method
        if given is None and isinstance(method, Direct) and not (closed or options.paper):
            method = ConjugateGradient()  # a network has no exact solve
        if lr is None and isinstance(rule, InnerAdam):
            lr, adapts = 1e-3, False
        if options.batch_size and isinstance(method, Unrolled):
            raise InputError("batch_size needs an implicit hypergradient. Use SOBBO.")
        if callable(lr) and not isinstance(method, Unrolled):
            raise InputError(
                "An inner_lr is learned through the inner steps, so it needs hypergradient='unrolled'."
            )
        return InnerLoop(
            options.inner_steps or (min(5, self.default_inner_steps) if light else self.default_inner_steps),
            lr,
            options.batch_size,
            rule,
            adapts,
            finds_l1=adapts or not isinstance(method, Unrolled),
            measures_every=4 if light else 1,
            even=options.proximal is not None,
        ), method

    def _context(self, old: OptimizerState, train: Any, validation: Any) -> RoundContext:
        hyper = old.hyper.reshape(self._shape)
        task = self._problem.pose(hyper, train, validation)
        start = task.start(old.params)
        return RoundContext(
            task,
            hyper,
            lambda other: self._problem.pose(self._problem.to_numpy(other), train, validation),
            start,
            self._loop,
            dict(old.carried) if start is old.params else {},
            old.rounds,
            self._options.seed,
        )

    def _advance(self, old: OptimizerState, train: Any, validation: Any) -> tuple[OptimizerState, Report]:
        problem, context = self._problem, self._context(old, train, validation)
        estimate = self._method.estimate(context)
        outer_loss, gradient = problem.to_numpy(estimate.outer_loss), self._rows(estimate.gradient)
        require(np.isfinite(outer_loss), "the outer loss is not finite. Check the validation data for NaN")

        def revisit(*data: Any) -> Floats:
            past = problem.pose(context.hyper, *data)
            start = past.start(context.start)
            again = context.trial(past, start=start, **({} if start is context.start else {"carried": {}}))
            return self._rows(self._method.revisit(again, estimate.params))

        blend, memory = self._memory.blend(
            old.memory, old.rounds, gradient, lambda: problem.keep((train, validation)), revisit
        )
        hyper, moments = self._move(old, blend)
        regret = self._add_regret(old, context, estimate)
        report = Report(
            outer_loss[()], problem.to_numpy(estimate.inner_loss)[()], gradient.reshape(self._shape)
        )
        return OptimizerState(
            old.rounds + 1, estimate.params, hyper, memory, moments, *regret, context.carried
        ), report

    def _move(self, old: OptimizerState, gradient: Floats) -> tuple[Floats, Floats]:
        require(
            np.isfinite(gradient).all(-1),
            "the hypergradient is not finite. Look for a root, norm or logarithm at 0, or lower inner_lr",
        )
        if self._options.clip is not None:
            clip_norms(gradient.ravel(), gradient.shape[1], self._options.clip)
        moments = old.moments.copy()
        hyper = self._rows(
            self._step.move(old.hyper.copy(), gradient, self._lr, self._constraint, moments, old.rounds)
        )
        finite = np.isfinite(hyper + moments.sum(0)).all(-1)
        require(finite, "the step overflowed. Lower lr, or set clip or a constraint")
        return hyper, moments

    def _add_regret(
        self, old: OptimizerState, context: RoundContext, estimate: Estimate
    ) -> tuple[Floats, Floats]:
        if self._regret is None:
            return old.true_gradients, old.regret
        if (self._loop, self._method) != (EXACT, Direct()):
            estimate = Direct().estimate(context.trial(context.task, start=estimate.params, loop=EXACT))
        increment, stored = self._regret.increment(
            old.true_gradients,
            old.rounds,
            self._rows(estimate.gradient),
            old.hyper,
            self._lr,
            self._constraint,
        )
        return stored, old.regret + increment

    def _parts(self) -> str:
        return f"{self._memory}, {type(self._step).__name__} and seed {self._options.seed}"

    def _rows(self, array: Array) -> Floats:
        return np.ascontiguousarray(self._problem.to_numpy(array), np.float64).reshape(-1, self._shape[-1])

    def _current(self) -> OptimizerState:
        state = self._state
        params, hyper = self._problem.collect(state.params, state.hyper)
        untouched = params is state.params and hyper is state.hyper
        return state if untouched else state._replace(params=params, hyper=hyper)

    def _adopt(self, state: OptimizerState) -> None:
        self._state = state
        self._problem.publish(state.params, state.hyper.reshape(self._shape))


class _ScoreOnly(Hypergradient):
    def estimate(self, context: RoundContext) -> Estimate:
        params, inner_loss = context.fit()
        return Estimate(None, context.task.outer(params)[0], params, inner_loss)


def _open_problem(options: SharedOptions) -> tuple[Problem, Array | None, Floats]:
    """The problem, with its first parameters and hyperparameters as flat vectors."""
    inner, outer, batch = options.inner, options.outer, options.batch
    if isinstance(inner, ClosedForm) and outer is None:
        flat = inner.initial_hyper(options.hyper)
        if flat.ndim > 2 or (flat.ndim == 2 and batch not in (None, len(flat))):
            raise InputError(f"hyper must be a vector, or have one row a problem, not shape {flat.shape}.")
        if batch is not None and flat.ndim == 1:
            flat = np.tile(flat, (batch, 1))
        return inner, None if options.params is None else inner.as_params(options.params), flat
    if isinstance(inner, type) or not callable(inner) or not callable(outer):
        raise InputError("Give either an inner and an outer loss function, or one problem such as Ridge().")
    try:
        import_module("torch")
    except ImportError as error:
        raise MissingExtraError("A bilevel problem with your own loss functions", "torch") from error
    from driftwise.bilevel.pytorch.problem import TorchProblem

    problem = TorchProblem(
        inner, outer, options.params, options.hyper, batch, options.trace, options.proximal
    )
    return problem, *problem.first_point()


def _step_sizes(lr: Any, problems: int) -> Floats:
    """A column with each problem's step size."""
    sizes = np.ravel(lr)
    if (
        sizes.dtype.kind not in "iuf"
        or len(sizes) not in (1, problems)
        or not np.all((sizes >= 0) & (sizes < np.inf))
    ):
        raise InputError(
            f"lr must be a number of at least 0, or one for each problem of a batch, not {lr!r}."
        )
    return np.full((problems, 1), sizes[:, None], dtype=np.float64)
