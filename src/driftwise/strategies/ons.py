"""With g the relatives over the portfolio's growth, ONS projects δ(1 + 1/β) A⁻¹Σg in the norm of A = I + Σggᵀ.

On the simplex g·p = (g − 1)·p + 1, so the same point minimises ½ pᵀ(I + Σeeᵀ)p − (δ(1 + 1/β) − 1) Σe·p with
e = g − 1. That needs no inverse, is far better conditioned, and lets zeros stand for a new asset's past.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, project, uniform
from driftwise.numerics.simplex_qp import Face, add_outer, empty_face, minimise
from driftwise.parameters import parameter
from driftwise.strategies.parts.steps import dispersion


class OnsState(NamedTuple):
    weights: Floats
    point: Floats  # the projection, before the uniform portfolio is mixed in
    curvature: Floats
    linear: Floats
    face: Face
    excess: Floats  # scratch
    gain: float
    eta: float


@kernel
def _solve_afresh(state: OnsState) -> None:
    """Start from the answer for no curvature. It holds few assets, and each one held costs the solver dearly."""
    for i in range(len(state.point)):
        state.point[i] = state.linear[i]
    project(state.point)
    state.face.size[0] = 0
    minimise(state.face, state.curvature, state.linear, state.point)


class ONS(Strategy):
    """Online Newton step: follow log wealth's gradient and curvature (Agarwal, Hazan, Kale and Schapire)."""

    delta: float = parameter(0.125, "The scale of the Newton step.", above=0, high=1e9)
    beta: float = parameter(1.0, "Smaller values give the gradients more weight.", low=1e-9)
    eta: float = parameter(0.0, "The share that is spread equally over all assets.", low=0, high=1)

    def init(self, assets: Sequence[str]) -> OnsState:
        size, gain = len(assets), self.delta * (1.0 + 1.0 / self.beta) - 1.0
        problem = np.eye(size), np.zeros(size), empty_face(size)
        return OnsState(uniform(size), uniform(size), *problem, np.zeros(size), gain, self.eta)

    @staticmethod
    @kernel
    def step(state: OnsState, period: Period) -> None:
        weights, point, excess = state.weights, state.point, state.excess
        if dispersion(period.relatives)[1] == 0.0:
            return
        growth = dot(weights, period.relatives)
        for i in range(len(weights)):
            excess[i] = period.relatives[i] / growth - 1.0
            state.linear[i] += state.gain * excess[i]
        for i in range(len(weights)):
            row, scale = state.curvature[i], excess[i]
            for j in range(len(weights)):
                row[j] += scale * excess[j]
        add_outer(state.face, excess)
        if state.face.size[0] == 0 or not minimise(state.face, state.curvature, state.linear, point):
            _solve_afresh(state)
        for i in range(len(weights)):
            weights[i] = (1.0 - state.eta) * point[i] + state.eta / len(weights)

    def resize(self, state: OnsState, old: Sequence[str], new: Sequence[str]) -> OnsState:
        resized: OnsState = super().resize(state._replace(face=empty_face(0)), old, new)
        return resized._replace(face=empty_face(len(new)))

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(16 * assets**2, advice="Use fewer assets.")
