"""The one online round, which every optimiser fills with its hypergradient, memory and step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import check_count, check_positive, require
from driftwise.bilevel.hypergradients import Direct, Estimate, Hypergradient, Neumann
from driftwise.bilevel.inner_loop import InnerLoop
from driftwise.bilevel.kernels import clip_norms
from driftwise.bilevel.memory import Memory
from driftwise.bilevel.problem import Problem, Round
from driftwise.bilevel.regret import LocalRegret
from driftwise.bilevel.solvers import Array
from driftwise.bilevel.state import State
from driftwise.bilevel.steps import Step
from driftwise.domains import Constraint
from driftwise.errors import InputError

_EXACT = InnerLoop(None)


class Report(NamedTuple):
    """What a round measured before it moved the hyperparameters. In a batch each has a first axis more."""

    outer_loss: Any
    inner_loss: Any
    hypergradient: Floats


@dataclass(frozen=True, kw_only=True)
class Parts:
    """All of an optimiser that never changes. `shape` is that of the flat hyperparameters."""

    problem: Problem
    shape: tuple[int, ...]
    loop: InnerLoop
    method: Hypergradient
    memory: Memory
    step: Step
    lr: Floats
    constraint: Constraint
    clip: float | None
    regret: LocalRegret | None
    seed: int

    def __post_init__(self) -> None:
        check_count("seed", self.seed, least=0)
        if self.clip is not None:
            check_positive("clip", self.clip)
        if not isinstance(self.constraint, Constraint):
            raise InputError(f"constraint must be Box(lower, upper) or Simplex(), not {self.constraint!r}.")
        if not isinstance(self.regret, LocalRegret | None):
            raise InputError(f"regret must be True, False or LocalRegret(...), not {self.regret!r}.")

    def __str__(self) -> str:
        return f"{self.memory}, {type(self.step).__name__} and seed {self.seed}"

    def start(self, params: Array | None, hyper: Floats) -> State:
        hyper = self._rows(hyper)
        self.constraint.check(hyper)
        self.step.check(hyper)
        return State(
            rounds=0,
            params=params,
            hyper=hyper,
            memory=self.memory.empty(hyper.size),
            moments=np.zeros((self.step.slots, *hyper.shape)),
            true_gradients=np.zeros((self.regret.window if self.regret else 0, hyper.size)),
            regret=np.zeros(len(hyper)),
        )

    def advance(self, old: State, train: Any, validation: Any) -> tuple[State, Report]:
        problem, point = self.problem, old.hyper.reshape(self.shape)
        # Seeded by the round, so that resuming and retrying need no generator's state.
        random = self.loop.batch_size or isinstance(self.method, Neumann)
        rng = np.random.default_rng((self.seed, old.rounds)) if random else None
        task = problem.pose(point, train, validation)
        start = task.start(old.params)
        estimate = self.method.estimate(task, start, self.loop, rng)
        outer_loss, gradient = problem.to_numpy(estimate.outer_loss), self._rows(estimate.gradient)
        require(np.isfinite(outer_loss), "the outer loss is not finite. Check the validation data for NaN")

        def revisit(*data: Any) -> Floats:
            past = problem.pose(point, *data)
            return self._rows(self.method.revisit(past, start, estimate.params, self.loop, rng))

        blend, memory = self.memory.blend(
            old.memory, old.rounds, gradient, lambda: problem.keep((train, validation)), revisit
        )
        hyper, moments = self._move(old, blend)
        regret = self._add_regret(old, task, estimate)
        report = Report(
            outer_loss[()], problem.to_numpy(estimate.inner_loss)[()], gradient.reshape(self.shape)
        )
        return State(old.rounds + 1, estimate.params, hyper, memory, moments, *regret), report

    def _move(self, old: State, gradient: Floats) -> tuple[Floats, Floats]:
        require(
            np.isfinite(gradient).all(-1),
            "the hypergradient is not finite. Look for a root, norm or logarithm at 0, or lower inner_lr",
        )
        if self.clip is not None:
            clip_norms(gradient.ravel(), gradient.shape[1], float(self.clip))
        moments = old.moments.copy()
        hyper = self._rows(
            self.step.move(old.hyper.copy(), gradient, self.lr, self.constraint, moments, old.rounds)
        )
        finite = np.isfinite(hyper + moments.sum(0)).all(-1)
        require(finite, "the step overflowed. Lower lr, or set clip or a constraint")
        return hyper, moments

    def _add_regret(self, old: State, task: Round, estimate: Estimate) -> tuple[Floats, Floats]:
        if self.regret is None:
            return old.true_gradients, old.regret
        if (self.loop, self.method) != (_EXACT, Direct()):
            estimate = Direct().estimate(task, estimate.params, _EXACT, None)
        increment, stored = self.regret.increment(
            old.true_gradients, old.rounds, self._rows(estimate.gradient), old.hyper, self.lr, self.constraint
        )
        return stored, old.regret + increment

    def _rows(self, array: Array) -> Floats:
        return np.ascontiguousarray(self.problem.to_numpy(array), np.float64).reshape(-1, self.shape[-1])
