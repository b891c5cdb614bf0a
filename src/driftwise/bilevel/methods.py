"""The named optimisers. Each is a choice of a hypergradient, a memory and a step."""

from typing import Any

from driftwise.bilevel.hypergradients import ConjugateGradient, Direct, Neumann
from driftwise.bilevel.memory import Memory, PastLosses, StoredEstimates
from driftwise.bilevel.optimizer import Optimizer
from driftwise.bilevel.options import AdamOptions, MomentumOptions, WindowOptions
from driftwise.bilevel.single_loop import FirstOrder, VarianceReduced
from driftwise.bilevel.steps import Adagrad, AdamStep, Decaying, MomentumStep, Step
from driftwise.parameters import method_takes


class _Windowed(Optimizer):
    memory_kind: type[Memory] = StoredEstimates
    default_decay = 1.0
    default_window = adaptive_window = 10

    @method_takes(WindowOptions)
    def __init__(self, options: WindowOptions) -> None:
        self._build(options)

    def _memory_and_step(self, options: Any) -> tuple[Memory, Step | None]:
        step = self._fixed_step(options)
        decay = self.default_decay if options.decay is None else options.decay
        return self.memory_kind(
            options.window or (self.default_window if step else self.adaptive_window), decay
        ), step


class OBBO(_Windowed):
    """The online Bregman bilevel optimiser: a Bregman step along the mean of the last `window` estimates.

    Examples
    --------
    >>> from driftwise.bilevel import SmoothingSpline
    >>> optimizer = OBBO(SmoothingSpline())
    >>> report = optimizer.step([1.0, 3.0, 2.0, 4.0], [5.0])
    >>> optimizer.rounds
    1
    """

    default_step = Adagrad()
    adaptive_window = 1


class SOBBO(OBBO):
    """Stochastic OBBO: minibatches of `batch_size` rows, and a Neumann series cut at a random depth."""

    default_hypergradient = Neumann(random_depth=True)


class SOBOW(_Windowed):
    """One inner step, conjugate gradients, and a projected step along decaying stored estimates."""

    default_hypergradient = ConjugateGradient()
    default_inner_steps = 1
    default_decay = 0.9


class OAGD(_Windowed):
    """Online alternating gradient descent: a projected step on the last `window` losses, evaluated again."""

    default_hypergradient = Direct()
    memory_kind = PastLosses


class SOGD(_Windowed):
    """Simultaneous online gradient descent: β, v and λ take one step each, with no window and no inner loop."""

    default_hypergradient = VarianceReduced()
    default_inner_steps = 1
    default_step = Decaying()
    default_window = adaptive_window = 1


class F2OBO(_Windowed):
    """A fully first-order method, for losses whose second derivatives are missing or dear."""

    default_hypergradient = FirstOrder()
    default_inner_steps = 5
    default_window = adaptive_window = 1


class Adam(Optimizer):
    """Adam on each round's hypergradient."""

    @method_takes(AdamOptions)
    def __init__(self, options: AdamOptions) -> None:
        self._build(options)

    def _memory_and_step(self, options: Any) -> tuple[Memory, Step | None]:
        momentum, decay = options.betas
        return StoredEstimates(options.window), AdamStep(momentum, decay, options.epsilon)


class SGDM(Optimizer):
    """Gradient descent with momentum on each round's hypergradient."""

    @method_takes(MomentumOptions)
    def __init__(self, options: MomentumOptions) -> None:
        self._build(options)

    def _memory_and_step(self, options: Any) -> tuple[Memory, Step | None]:
        return StoredEstimates(options.window), MomentumStep(options.momentum)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__.lower(): kind for kind in (OBBO, SOBBO, OAGD, SOBOW, SOGD, F2OBO, Adam, SGDM)
}
