"""With g the relatives over the portfolio's growth, ONS projects δ(1 + 1/β) A⁻¹Σg in the norm of A = I + Σggᵀ.

On the simplex g·p = (g − 1)·p + 1, so the same point minimises ½ pᵀ(I + Σeeᵀ)p − (δ(1 + 1/β) − 1) Σe·p with
e = g − 1. That needs no inverse, is far better conditioned, and lets zeros stand for a new asset's past.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.parameters import parameter
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, uniform
from driftwise.numerics.simplex_qp import Face, add_outer, empty_face, minimise
from driftwise.strategies.parts.limits import check_size


class OnsState(NamedTuple):
    weights: Floats
    newton_weights: Floats  # before the uniform portfolio is mixed in
    curvature: Floats
    linear: Floats
    face: Face
    excess: Floats  # scratch
    gain: float
    eta: float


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
        weights, excess = state.weights, state.excess
        growth = dot(weights, period.relatives)
        for i in range(len(weights)):
            excess[i] = period.relatives[i] / growth - 1.0
            state.linear[i] += state.gain * excess[i]
        for i in range(len(weights)):
            row, scale = state.curvature[i], excess[i]
            for j in range(len(weights)):
                row[j] += scale * excess[j]
        add_outer(state.face, excess)
        if not minimise(state.face, state.curvature, state.linear, state.newton_weights):
            state.face.size[0] = 0  # a huge move has spoilt the updated factor
            minimise(state.face, state.curvature, state.linear, state.newton_weights)
        for i in range(len(weights)):
            weights[i] = (1.0 - state.eta) * state.newton_weights[i] + state.eta / len(weights)

    def resize(self, state: OnsState, old: Sequence[str], new: Sequence[str]) -> OnsState:
        resized: OnsState = super().resize(state._replace(face=empty_face(0)), old, new)
        return resized._replace(face=empty_face(len(new)))

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        pairs = len(assets) ** 2
        seconds, advice = 6e-10 * pairs * periods, "Use fewer assets."
        check_size(self.name, len(assets), periods, memory=16 * pairs, seconds=seconds, advice=advice)
