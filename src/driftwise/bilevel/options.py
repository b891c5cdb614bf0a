"""The arguments that every optimiser takes."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

from driftwise.bilevel.hypergradients import (
    ConjugateGradient,
    Direct,
    Hypergradient,
    Neumann,
    Unrolled,
    WarmStarted,
)
from driftwise.bilevel.inner_steps import INNER_OPTIMIZERS, InnerOptimizer
from driftwise.bilevel.memory import Memory
from driftwise.bilevel.problem import ClosedForm, Loss
from driftwise.bilevel.regret import LocalRegret
from driftwise.bilevel.steps import STEPS, Step
from driftwise.bilevel.whitening import Whitened
from driftwise.domains import Box as Box
from driftwise.domains import Constraint
from driftwise.domains import Simplex as Simplex
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Options, Parameter, parameter

HYPERGRADIENTS: dict[str, Callable[[], Hypergradient]] = {
    "warm-started": WarmStarted,
    "whitened": Whitened,
    "unrolled": Unrolled,
    "conjugate-gradient": ConjugateGradient,
    "neumann": Neumann,
    "direct": Direct,
}


def _part(what: str, kind: type, named: Mapping[str, Callable[[], Any]], given: Any) -> Any:
    """`given` itself if it is of the right kind, or else the part that it names."""
    if isinstance(given, kind):
        return given
    if isinstance(given, str) and given in named:
        return named[given]()
    raise unknown_choice(what, given, named)


class SharedOptions(Options):
    inner: ClosedForm | Loss = parameter(
        help="loss(params, hyper, data) in PyTorch, which fits params. Or a closed-form problem, such as Ridge()."
    )
    outer: Loss | None = parameter(None, "loss(params, hyper, data), which scores params on validation data.")
    _: KW_ONLY
    params: Any = parameter(None, "The start: a tensor, a dict or list of tensors, or an nn.Module.")
    hyper: Any = parameter(
        None, "The start, in the same forms. A closed-form problem takes arrays, or neither."
    )
    lr: Any = parameter(
        None,
        "The step size of the hyperparameters, or one for each problem of a batch. By default it adapts.",
    )
    paper: bool = parameter(
        False, "Fill in what is not given as the method's paper does, with nothing that adapts."
    )
    hypergradient: str | Hypergradient | None = parameter(
        None,
        f"A Hypergradient, or one of {', '.join(HYPERGRADIENTS)}.",
        read=partial(_part, "hypergradient", Hypergradient, HYPERGRADIENTS),
    )
    inner_steps: int | None = parameter(
        None, "Steps on the inner loss each round. By default a closed-form problem is solved exactly.", low=1
    )
    inner_lr: float | Callable[[Any], Any] | None = parameter(
        None,
        "The size of those steps, which by default adapts. To learn it, give a function of hyper.",
        read=lambda lr: lr if callable(lr) else Parameter(None, kind=float, above=0).checked(lr, "inner_lr"),
    )
    inner_optimizer: str | InnerOptimizer | None = parameter(
        None,
        f"An InnerOptimizer, or one of {', '.join(INNER_OPTIMIZERS)}. By default nesterov, or sgd with an inner_lr.",
        read=partial(_part, "inner optimiser", InnerOptimizer, INNER_OPTIMIZERS),
    )
    proximal: Box | Callable[[Any, Any, Any], Any] | None = parameter(
        None,
        "A Box for the flattened params, or a map proximal(params, hyper, lr) to apply in each inner step.",
    )
    constraint: Constraint | None = parameter(None, "A Box or Simplex for each problem's flattened hyper.")
    clip: float | None = parameter(None, "The greatest length of the averaged hypergradient.", above=0)
    batch: int | None = parameter(None, "How many independent problems lie along every first axis.", low=1)
    batch_size: int | None = parameter(None, "The rows in a minibatch.", low=1)
    seed: int = parameter(0, "The seed of all sampling.", low=0)
    regret: bool | LocalRegret = parameter(
        False, "Also compute true hypergradients, and from them local regret."
    )
    history: int | None = parameter(
        None, "How many of the latest rounds to record: by default 10,000, or as many as fit in 16 MB.", low=0
    )
    trace: bool = parameter(
        True, "Replay a recorded round for as long as PyTorch losses do the same operations."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.constraint, Constraint | None):
            raise InputError(f"constraint must be Box(lower, upper) or Simplex(), not {self.constraint!r}.")
        if self.proximal is not None and not (isinstance(self.proximal, Box) or callable(self.proximal)):
            raise InputError(f"proximal must be a Box or a function, not {self.proximal!r}.")
        if self.proximal is not None and (isinstance(self.inner, ClosedForm) or callable(self.inner_lr)):
            raise InputError("proximal needs losses written in PyTorch, and an inner_lr that is not learned.")
        if not isinstance(self.regret or None, bool | LocalRegret | None):
            raise InputError(f"regret must be True, False or LocalRegret(...), not {self.regret!r}.")


class StepOptions(SharedOptions):
    _: KW_ONLY
    step: str | Step | None = parameter(
        None, f"A Step, or one of {', '.join(STEPS)}.", read=partial(_part, "step", Step, STEPS)
    )


class ComposedOptions(StepOptions):
    _: KW_ONLY
    memory: Memory = parameter(help="StoredEstimates(...), PastLosses(...) or a Memory of your own.")


class WindowOptions(StepOptions):
    _: KW_ONLY
    window: int | None = parameter(
        None, "How many rounds are averaged: by default the method's own number.", low=1
    )
    decay: float | None = parameter(
        None, "The round that is i rounds old weighs as this to the power i.", low=0, high=1
    )


class AdamOptions(SharedOptions):
    _: KW_ONLY
    betas: tuple[float, float] = parameter((0.9, 0.999), "The decays of the mean gradient and mean square.")
    epsilon: float = parameter(1e-8, "Added to the root of the mean square.", above=0)
    window: int = parameter(1, "How many rounds are averaged.", low=1)


class MomentumOptions(SharedOptions):
    _: KW_ONLY
    momentum: float = parameter(0.9, "The share of the velocity which a round keeps.", low=0, below=1)
    window: int = parameter(1, "How many rounds are averaged.", low=1)
