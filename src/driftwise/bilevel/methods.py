"""The named optimisers. Each is a choice of parts, and takes every other argument of `Optimizer`."""

from typing import Any

from driftwise.bilevel.hypergradients import ConjugateGradient, Direct, Neumann
from driftwise.bilevel.memory import PastLosses, StoredEstimates
from driftwise.bilevel.optimizer import Optimizer
from driftwise.bilevel.problem import ClosedForm, Loss
from driftwise.bilevel.steps import AdamStep, MomentumStep, Step


class OBBO(Optimizer):
    """The online Bregman bilevel optimiser: a Bregman step along the mean of the last `window` estimates.

    Examples
    --------
    >>> optimizer = OBBO(inner, outer, params=params, hyper=hyper, lr=0.1, window=10, inner_lr=0.1)
    >>> optimizer.step(train, validation)
    >>> optimizer.hyper
    """

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        window: int = 10,
        decay: float = 1.0,
        step: str | Step = "adagrad",
        **options: Any,
    ) -> None:
        super().__init__(inner, outer, memory=StoredEstimates(window, decay), step=step, **options)


class SOBBO(OBBO):
    """Stochastic OBBO: minibatches of `batch_size` rows, and a Neumann series cut at a random depth."""

    default_hypergradient = Neumann(random_depth=True)


class SOBOW(Optimizer):
    """One inner step, conjugate gradients, and a projected step along decaying stored estimates."""

    default_hypergradient = ConjugateGradient()
    default_inner_steps = 1

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        window: int = 10,
        decay: float = 0.9,
        step: str | Step = "euclidean",
        **options: Any,
    ) -> None:
        super().__init__(inner, outer, memory=StoredEstimates(window, decay), step=step, **options)


class OAGD(Optimizer):
    """Online alternating gradient descent: a projected step on the last `window` losses, evaluated again."""

    default_hypergradient = Direct()

    def __init__(
        self,
        inner: ClosedForm | Loss,
        outer: Loss | None = None,
        *,
        window: int = 10,
        decay: float = 1.0,
        step: str | Step = "euclidean",
        **options: Any,
    ) -> None:
        super().__init__(inner, outer, memory=PastLosses(window, decay), step=step, **options)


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
