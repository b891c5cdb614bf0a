"""Bilevel local regret: how far the hyperparameters have been from stationary."""

from dataclasses import dataclass

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import check_count, check_positive
from driftwise.bilevel.memory import StoredEstimates
from driftwise.domains import Constraint


@dataclass(frozen=True)
class LocalRegret:
    """The sum over rounds of the squared length of the mean of the last `window` true hypergradients.

    At a constraint the Euclidean gradient mapping (λ − λ⁺)/lr replaces that mean. `lr` defaults to the
    optimiser's. Give optimisers that you compare the same `window` and `lr`.
    """

    window: int = 10
    lr: float | None = None

    def __post_init__(self) -> None:
        check_count("window", self.window)
        if self.lr is not None:
            check_positive("lr", self.lr)

    def increment(
        self, stored: Floats, rounds: int, gradient: Floats, hyper: Floats, lr: Floats, constraint: Constraint
    ) -> tuple[Floats, Floats]:
        """This round's regret for each problem, and the next ring of true hypergradients."""
        mean, stored = StoredEstimates(self.window).average(stored, rounds, gradient)
        size = lr if self.lr is None else self.lr
        moved = constraint.quadratic_step(hyper, size * mean, np.ones(hyper.shape))
        mapping = np.where(moved == hyper - size * mean, mean, (hyper - moved) / size)
        return (mapping**2).sum(-1), stored
