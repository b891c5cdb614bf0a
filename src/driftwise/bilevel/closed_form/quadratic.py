"""The inner loss of every closed-form problem."""

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.problem import Round
from driftwise.bilevel.solvers import Array


class QuadraticRound(Round):
    """g = ½βᵀHβ − ⟨linear, β⟩ + constant, where subclasses multiply and solve by H."""

    def __init__(self, linear: Floats, constant: Array) -> None:
        self.linear, self.constant = linear, constant

    def start(self, previous: Array | None) -> Array:
        fits = previous is not None and previous.shape == self.linear.shape
        return previous if fits else np.zeros_like(self.linear)

    def inner(self, params: Array) -> tuple[Array, Array]:
        gradient = self.hessian_times(params, params) - self.linear
        return self.constant + 0.5 * inner_products(params, gradient - self.linear), gradient

    def minimise(self, params: Array) -> tuple[Array, Array]:
        best = self.solve(params, self.linear)
        return best, self.constant - 0.5 * inner_products(best, self.linear)


def inner_products(a: Floats, b: Floats) -> Array:
    """One for each problem, quick in either memory order."""
    return np.einsum("...i,...i->...", a, b)
