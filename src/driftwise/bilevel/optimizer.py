"""The optimiser that users hold."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwise.bilevel.arguments import chosen, open_problem, step_sizes
from driftwise.bilevel.history import History
from driftwise.bilevel.hypergradients import HYPERGRADIENTS, Direct, Hypergradient, Neumann, Unrolled
from driftwise.bilevel.inner_loop import InnerLoop
from driftwise.bilevel.memory import Memory
from driftwise.bilevel.parts import Parts, Report
from driftwise.bilevel.problem import ClosedForm, Loss
from driftwise.bilevel.regret import LocalRegret
from driftwise.bilevel.state import State, restored, saved
from driftwise.bilevel.steps import STEPS, Step
from driftwise.domains import Box as Box
from driftwise.domains import Simplex as Simplex
from driftwise.errors import InputError, SolverError

if TYPE_CHECKING:
    import pandas as pd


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
        constraint: Box | Simplex | None = None,
        clip: float | None = None,
        batch: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        regret: bool | LocalRegret = False,
        history: int | None = None,
        trace: bool = True,
    ) -> None:
        self._problem, params, hyper = open_problem(inner, outer, params, hyper, batch, trace)
        if not hyper.size or not np.isfinite(hyper).all():
            raise InputError("hyper must hold at least one number, and only finite ones.")
        loop, method = self._fitting(hypergradient, inner_steps, inner_lr, batch_size)
        self._parts = Parts(
            problem=self._problem,
            shape=hyper.shape,
            loop=loop,
            method=method,
            memory=memory,
            step=chosen("step", step, Step, STEPS),
            lr=step_sizes(lr, len(np.atleast_2d(hyper))),
            constraint=self._problem.constraint if constraint is None else constraint,
            clip=clip,
            regret=LocalRegret(memory.window) if regret is True else regret or None,
            seed=seed,
        )
        self._state = self._parts.start(params, hyper)
        self._history = History(history, self._state.hyper.shape, self._problem.names, bool(regret))

    def step(self, train: Any, validation: Any) -> Report:
        """Fit the parameters on `train`, score them on `validation`, and move the hyperparameters.

        Raises
        ------
        SolverError
            If a loss is not finite, or the inner problem diverges or is not convex. Nothing has then changed.
        """
        old, buffers = self._current(), self._problem.buffers()
        try:
            with np.errstate(all="ignore"):
                new, report = self._parts.advance(old, train, validation)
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
        return self._problem.shown_hyper(self._state.hyper.reshape(self._parts.shape))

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
        if not self._parts.regret:
            raise InputError("Regret costs an exact solve each round, so it is off. Pass regret=True.")
        return self._state.regret.reshape(self._parts.shape[:-1]).copy()[()]

    @property
    def history(self) -> "pd.DataFrame":
        """The latest rounds, counted from 1: their losses, and the hyperparameters that they used."""
        return self._history.frame(self.rounds, batched=len(self._parts.shape) == 2)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that the next rounds depend on, for `pickle` or `torch.save`."""
        return saved(self._current(), self._history, self._problem, str(self._parts))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the `state_dict` of an optimiser that was built with the same arguments."""
        self._adopt(restored(state, self._state, self._history, self._problem, str(self._parts)))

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

    def _current(self) -> State:
        state = self._state
        params, hyper = self._problem.collect(state.params, state.hyper)
        untouched = params is state.params and hyper is state.hyper
        return state if untouched else state._replace(params=params, hyper=hyper)

    def _adopt(self, state: State) -> None:
        self._state = state
        self._problem.publish(state.params, state.hyper.reshape(self._parts.shape))
