"""With g the relatives over the portfolio's growth, ONS projects δ(1 + 1/β) A⁻¹Σg in the norm of A = I + Σggᵀ.

On the simplex g·p = (g − 1)·p + 1, so the same point minimises ½ pᵀ(I + Σeeᵀ)p − (δ(1 + 1/β) − 1) Σe·p with
e = g − 1. That needs no inverse, is far better conditioned, and lets zeros stand for a new asset's past.

The solver reads only the rows of the assets that it holds. The others take in many periods' terms in one pass, and
only from the diagonal on, since the matrix is symmetric.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.states import carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, project, uniform
from driftwise.numerics.simplex_qp import SOLVED, Face, add_outer, descend, empty_face
from driftwise.parameters import parameter
from driftwise.strategies.parts.steps import dispersion

BLOCK = 16  # periods, which stay in the cache for thousands of assets


class OnsState(NamedTuple):
    weights: Floats
    point: Floats  # the projection, before the uniform portfolio is mixed in
    curvature: Floats
    linear: Floats
    face: Face
    excesses: Floats  # the latest periods, as a ring
    behind: Ints  # by row of the curvature: how many of those it lacks
    halved: Bools  # by row: whether it is kept only from the diagonal on
    added: Ints  # one entry: how many periods in all
    gain: float
    eta: float


@kernel
def _catch_up(state: OnsState, i: int) -> None:
    curvature, count, first = state.curvature, state.added[0], i if state.halved[i] else 0
    for j in range(first):
        entry = curvature[j, i]
        for k in range(count - state.behind[j], count):
            entry += state.excesses[k % BLOCK, i] * state.excesses[k % BLOCK, j]
        curvature[i, j] = entry
    for k in range(count - state.behind[i], count):
        row, excess, scale = (
            curvature[i, first:],
            state.excesses[k % BLOCK, first:],
            state.excesses[k % BLOCK, i],
        )
        for j in range(len(row)):
            row[j] += scale * excess[j]
    state.behind[i], state.halved[i] = 0, False


@kernel
def _add_block(state: OnsState) -> None:
    """Bring all rows up to date. Two take four periods at a time, since reading costs more than the arithmetic."""
    excesses, behind = state.excesses, state.behind
    for i in range(0, len(behind) - 1, 2):
        if behind[i] == behind[i + 1] == BLOCK:
            upper, lower = state.curvature[i], state.curvature[i + 1]
            for k in range(0, BLOCK, 4):
                a, b, c, d = excesses[k], excesses[k + 1], excesses[k + 2], excesses[k + 3]
                p, q, r, s, t, u, v, w = a[i], b[i], c[i], d[i], a[i + 1], b[i + 1], c[i + 1], d[i + 1]
                for j in range(np.uint64(i), np.uint64(len(upper))):
                    first, second, third, fourth = a[j], b[j], c[j], d[j]
                    upper[j] = upper[j] + p * first + q * second + r * third + s * fourth
                    lower[j] = lower[j] + t * first + u * second + v * third + w * fourth
            behind[i] = behind[i + 1] = 0
            state.halved[i] = state.halved[i + 1] = True
    for i in range(len(behind)):
        if behind[i]:
            _catch_up(state, i)


@kernel
def _solve(state: OnsState) -> bool:
    for i in range(len(state.point)):
        if state.point[i] > 0.0 and state.behind[i]:
            _catch_up(state, i)
    for member in state.face.members[: state.face.size[0]]:
        _catch_up(state, member)
    while True:
        outcome = descend(state.face, state.curvature, state.linear, state.point, state.behind)
        if outcome < 0:
            return outcome == SOLVED
        _catch_up(state, outcome)


@kernel
def _solve_afresh(state: OnsState) -> None:
    """Start from the answer for no curvature. It holds few assets, and each one held costs the solver dearly."""
    for i in range(len(state.point)):
        state.point[i] = state.linear[i]
    project(state.point)
    state.face.size[0] = 0
    _solve(state)


class ONS(Strategy):
    """Online Newton step: follow log wealth's gradient and curvature (Agarwal, Hazan, Kale and Schapire)."""

    delta: float = parameter(0.125, "The scale of the Newton step.", above=0, high=1e9)
    beta: float = parameter(1.0, "Smaller values give the gradients more weight.", low=1e-9)
    eta: float = parameter(0.0, "The share that is spread equally over all assets.", low=0, high=1)

    def init(self, assets: Sequence[str]) -> OnsState:
        size, gain = len(assets), self.delta * (1.0 + 1.0 / self.beta) - 1.0
        problem = np.eye(size), np.zeros(size), empty_face(size)
        behind, halved, added = np.zeros(size, np.int64), np.zeros(size, np.bool_), np.zeros(1, np.int64)
        recent = np.zeros((BLOCK, size))
        return OnsState(uniform(size), uniform(size), *problem, recent, behind, halved, added, gain, self.eta)

    @staticmethod
    @kernel
    def step(state: OnsState, period: Period) -> None:
        weights, point, excess = state.weights, state.point, state.excesses[state.added[0] % BLOCK]
        if dispersion(period.relatives)[1] == 0.0:
            return
        if state.added[0] % BLOCK == 0:  # first, so that the solver finds every halved row behind
            _add_block(state)
        growth = dot(weights, period.relatives)
        for i in range(len(weights)):
            excess[i] = period.relatives[i] / growth - 1.0
            state.linear[i] += state.gain * excess[i]
        state.added[0] += 1
        for i in range(len(weights)):
            state.behind[i] += 1
        add_outer(state.face, excess)
        if state.face.size[0] == 0 or not _solve(state):
            _solve_afresh(state)
        for i in range(len(weights)):
            weights[i] = (1.0 - state.eta) * point[i] + state.eta / len(weights)

    def resize(self, state: OnsState, old: Sequence[str], new: Sequence[str]) -> OnsState:
        fresh = self.init(new)
        resized: OnsState = carry_over(state._replace(face=None), fresh, old, new)  # type: ignore[arg-type]
        return resized._replace(face=fresh.face)

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(16 * assets**2, advice="Use fewer assets.")
