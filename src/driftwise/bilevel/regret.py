"""Bilevel local regret: how far the hyperparameters have been from stationary."""

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.memory import StoredEstimates
from driftwise.domains import Constraint
from driftwise.parameters import Options, parameter


class LocalRegret(Options):
    """The sum over rounds of the squared length of the mean of the last `window` true hypergradients.

    At a constraint the Euclidean gradient mapping (λ − λ⁺)/lr replaces that mean. Give optimisers
    that you compare the same `window` and `lr`.
    """

    window: int = parameter(10, "How many true hypergradients are averaged.", low=1)
    lr: float | None = parameter(
        None, "The step of the gradient mapping: by default the optimiser's.", above=0
    )

    def increment(
        self, stored: Floats, rounds: int, gradient: Floats, hyper: Floats, lr: Floats, constraint: Constraint
    ) -> tuple[Floats, Floats]:
        """This round's regret for each problem, and the next ring of true hypergradients."""
        mean, stored = StoredEstimates(self.window).average(stored, rounds, gradient)
        size = self.lr or np.where(lr > 0, lr, 1e-9)
        moved = constraint.quadratic_step(hyper, size * mean, np.ones(hyper.shape))
        mapping = np.where(moved == hyper - size * mean, mean, (hyper - moved) / size)
        return (mapping**2).sum(-1), stored
