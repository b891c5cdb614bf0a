"""The named optimisers. Each is a choice of parts, and takes every other argument of `Optimizer`."""

from typing import Any

from driftwise.bilevel.hypergradients import ConjugateGradient, Direct, Neumann
from driftwise.bilevel.memory import Memory, PastLosses, StoredEstimates
from driftwise.bilevel.optimizer import Optimizer
from driftwise.bilevel.problem import ClosedForm, Loss
from driftwise.bilevel.steps import AdamStep, MomentumStep, Step


class _Windowed(Optimizer):
    memory_kind: type[Memory] = StoredEstimates
    default_decay = 1.0
    default_step = "euclidean"

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        window: int = 10,
        decay: float | None = None,
        step: str | Step | None = None,
        **options: Any,
    ) -> None:
        memory = self.memory_kind(window, self.default_decay if decay is None else decay)
        super().__init__(inner, outer, memory=memory, step=step or self.default_step, **options)


class OBBO(_Windowed):
    """The online Bregman bilevel optimiser: a Bregman step along the mean of the last `window` estimates.

    Examples
    --------
    >>> optimizer = OBBO(inner, outer, params=params, hyper=hyper, lr=0.1, window=10, inner_lr=0.1)
    >>> optimizer.step(train, validation)
    >>> optimizer.hyper
    """

    default_step = "adagrad"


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


class Adam(Optimizer):
    """Adam on each round's hypergradient."""

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        window: int = 1,
        **options: Any,
    ) -> None:
        step = AdamStep(momentum=betas[0], decay=betas[1], epsilon=epsilon)
        super().__init__(inner, outer, memory=StoredEstimates(window), step=step, **options)


class SGDM(Optimizer):
    """Gradient descent with momentum on each round's hypergradient."""

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        momentum: float = 0.9,
        window: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(inner, outer, memory=StoredEstimates(window), step=MomentumStep(momentum), **options)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__.lower(): kind for kind in (OBBO, SOBBO, OAGD, SOBOW, Adam, SGDM)
}
