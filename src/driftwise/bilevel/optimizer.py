"""The one online loop, which every optimiser fills with its hypergradient, memory and step."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.arguments import Loss, chosen, open_problem, step_sizes
from driftwise.bilevel.checks import check_count, check_positive, require
from driftwise.bilevel.constraints import Constraint
from driftwise.bilevel.history import History
from driftwise.bilevel.hypergradients import (
    HYPERGRADIENTS,
    Direct,
    Estimate,
    Hypergradient,
    Neumann,
    Unrolled,
)
from driftwise.bilevel.inner_loop import InnerLoop
from driftwise.bilevel.kernels import clip_norms
from driftwise.bilevel.memory import Memory
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.regret import LocalRegret
from driftwise.bilevel.state import State, restored, saved
from driftwise.bilevel.steps import STEPS, Step
from driftwise.errors import InputError, SolverError

if TYPE_CHECKING:
    import pandas as pd


class Report(NamedTuple):
    """What a round measured before it moved the hyperparameters. In a batch each has a first axis more."""

    outer_loss: Any
    inner_loss: Any
    hypergradient: Floats


class Optimizer:
    """An online bilevel optimiser, composed of a hypergradient, a memory and a step.

    Parameters
    ----------
    inner, outer : callable
        ``loss(params, hyper, data)`` in PyTorch. Or give one closed-form problem, such as `Ridge`, alone.
    params, hyper : tensor, dict or list of tensors, or nn.Module
        Starting values. A closed-form problem takes arrays, and needs neither.
    lr : float or array
        The step size of the hyperparameters, or one for each problem of a batch.
    memory, step, hypergradient
        The three parts. A step or a hypergradient may be given by name.
    inner_steps, inner_lr : optional
        Gradient steps on the inner loss each round. By default a closed-form problem is solved exactly.
    constraint : Box or Simplex, optional
    clip : float, optional
        The greatest length of the blended hypergradient.
    batch : int, optional
        The number of independent problems, which lie along the first axis of everything.
    batch_size, seed : int
        The rows in a minibatch, and the seed of all sampling.
    regret : bool or LocalRegret
        Also compute each round's true hypergradient, and from it the local regret.
    history : int, optional
        How many of the latest rounds to record: by default 10,000, or as many as fit in 16 MB.
    trace : bool
        Record a round of PyTorch losses once, and replay it for as long as they do the same operations.
    """

    default_hypergradient: Hypergradient = Unrolled()
    default_inner_steps = 10

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        memory: Memory,
        step: str | Step,
        params: Any = None,
        hyper: Any = None,
        lr: Any = 0.1,
        hypergradient: str | Hypergradient | None = None,
        inner_steps: int | None = None,
        inner_lr: float | None = None,
        constraint: Constraint | None = None,
        clip: float | None = None,
        batch: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        regret: bool | LocalRegret = False,
        history: int | None = None,
        trace: bool = True,
    ) -> None:
        self._problem, params, hyper = open_problem(inner, outer, params, hyper, batch, trace)
        self._shape, hyper = hyper.shape, np.ascontiguousarray(np.atleast_2d(hyper))
        self._loop, self._method = self._fitting(hypergradient, inner_steps, inner_lr, batch_size)
        self._memory, self._step = memory, chosen("step", step, Step, STEPS)
        self._constraint = self._problem.constraint if constraint is None else constraint
        self._regret = LocalRegret(memory.window) if regret is True else regret or None
        self._clip, self._seed, self._lr = clip, seed, step_sizes(lr, len(hyper))
        self._check_start(hyper)
        self._history = History(history, hyper.shape, self._problem.names, bool(self._regret))
        moments = np.zeros((self._step.slots, *hyper.shape))
        truth = np.zeros((self._regret.window if self._regret else 0, hyper.size))
        self._state = State(0, params, hyper, memory.empty(hyper.size), moments, truth, np.zeros(len(hyper)))

    def step(self, train: Any, validation: Any) -> Report:
        """Fit the parameters on `train`, score them on `validation`, and move the hyperparameters.

        Raises
        ------
        SolverError
            If a loss is not finite, or the inner problem diverges or is not convex. Nothing has then changed.
        """
        old, buffers = self._state, self._problem.buffers()
        try:
            with np.errstate(all="ignore"):
                new, report = self._advance(old, train, validation)
        except SolverError as error:
            self._problem.restore_buffers(buffers)
            raise SolverError(f"Round {old.rounds + 1}: {error}. The optimiser is unchanged.") from None
        gradient = report.hypergradient.reshape(old.hyper.shape)
        self._history.record(
            old.rounds, report.outer_loss, report.inner_loss, gradient, new.regret, old.hyper
        )
        self._adopt(new)
        return report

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
        return self._history.frame(self.rounds, batched=len(self._shape) == 2)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that the next rounds depend on, for `pickle` or `torch.save`."""
        return saved(self._state, self._history, self._problem, self._parts())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the `state_dict` of an optimiser that was built with the same arguments."""
        self._adopt(restored(state, self._state, self._history, self._problem, self._parts()))

    def _advance(self, old: State, train: Any, validation: Any) -> tuple[State, Report]:
        problem, method, loop = self._problem, self._method, self._loop
        point = old.hyper.reshape(self._shape)
        # Seeded by the round, so that resuming and retrying need no generator's state.
        random = loop.batch_size or isinstance(method, Neumann)
        rng = np.random.default_rng((self._seed, old.rounds)) if random else None
        task = problem.pose(point, train, validation)
        start = task.start(old.params)
        estimate = method.estimate(task, start, loop, rng)
        outer_loss, gradient = problem.to_numpy(estimate.outer_loss), self._rows(estimate.gradient)
        require(np.isfinite(outer_loss), "the outer loss is not finite. Check the validation data for NaN")

        def revisit(*data: Any) -> Floats:
            return self._rows(method.revisit(problem.pose(point, *data), start, estimate.params, loop, rng))

        blend, memory = self._memory.blend(
            old.memory, old.rounds, gradient, lambda: problem.keep((train, validation)), revisit
        )
        require(
            np.isfinite(blend).all(-1),
            "the hypergradient is not finite. Look for a root, norm or logarithm at 0, or lower inner_lr",
        )
        if self._clip is not None:
            clip_norms(blend.ravel(), blend.shape[1], float(self._clip))
        moments = old.moments.copy()
        hyper = self._step.move(old.hyper, blend, self._lr, self._constraint, moments, old.rounds)
        require(
            np.isfinite(hyper + moments.sum(0)).all(-1),
            "the step overflowed. Lower lr, or set clip or a constraint",
        )
        new = State(
            old.rounds + 1, estimate.params, hyper, memory, moments, *self._add_regret(task, estimate)
        )
        return new, Report(
            outer_loss[()], problem.to_numpy(estimate.inner_loss)[()], gradient.reshape(self._shape)
        )

    def _add_regret(self, task: Round, estimate: Estimate) -> tuple[Floats, Floats]:
        old = self._state
        if not self._regret:
            return old.true_gradients, old.regret
        if self._loop != InnerLoop(None) or self._method != Direct():
            estimate = Direct().estimate(task, estimate.params, InnerLoop(None), None)
        increment, stored = self._regret.increment(
            old.true_gradients,
            old.rounds,
            self._rows(estimate.gradient),
            old.hyper,
            self._lr,
            self._constraint,
        )
        return stored, old.regret + increment

    def _fitting(
        self, given: str | Hypergradient | None, steps: int | None, lr: float | None, batch_size: int | None
    ) -> tuple[InnerLoop, Hypergradient]:
        method = self.default_hypergradient
        if given is not None:
            method = chosen("hypergradient", given, Hypergradient, HYPERGRADIENTS)
        if steps is None and lr is None and isinstance(self._problem, ClosedForm):
            if given is None and not isinstance(method, Neumann):
                method = Direct()
            if not isinstance(method, Unrolled):
                return InnerLoop(None, None, batch_size), method
        if batch_size is not None and isinstance(method, Unrolled):
            raise InputError("batch_size needs an implicit hypergradient. Use SOBBO.")
        return InnerLoop(self.default_inner_steps if steps is None else steps, lr, batch_size), method

    def _check_start(self, hyper: Floats) -> None:
        check_count("seed", self._seed, least=0)
        if self._clip is not None:
            check_positive("clip", self._clip)
        if not isinstance(self._constraint, Constraint):
            raise InputError(f"constraint must be Box(lower, upper) or Simplex(), not {self._constraint!r}.")
        if not hyper.size or not np.isfinite(hyper).all():
            raise InputError("hyper must hold at least one number, and only finite ones.")
        self._constraint.check(hyper)
        self._step.check(hyper)

    def _adopt(self, state: State) -> None:
        self._state = state
        self._problem.publish(state.params, state.hyper.reshape(self._shape))

    def _rows(self, gradient: Any) -> Floats:
        return np.ascontiguousarray(self._problem.to_numpy(gradient)).reshape(self._state.hyper.shape)

    def _parts(self) -> str:
        return f"{self._memory}, {type(self._step).__name__} and seed {self._seed}"
