import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.parameters import parameter
from driftwise.engine.strategy import Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise, uniform
from driftwise.strategies.parts.limits import check_size

BLOCK = 256  # samples that are read twice while they are in the cache


class UpState(NamedTuple):
    weights: Floats
    draws: Floats  # blocks by assets by samples. A sample's portfolio is its draws over their total
    totals: Floats  # blocks by samples
    wealths: Floats  # blocks by samples, but for a common factor. 0 where the last block is padded
    scratch: Floats


class UP(Strategy):
    """Universal portfolio: the average of all constant portfolios, weighted by their wealth (Cover)."""

    samples: int = parameter(10_000, "How many constant portfolios stand for all.", low=1)
    seed: int = parameter(0, "The seed of that sample.", low=0)

    def init(self, assets: Sequence[str]) -> UpState:
        draws = self._draws(assets)
        totals = draws.sum(axis=1)
        wealths = (np.arange(totals.size) < self.samples).astype(np.float64).reshape(totals.shape)
        return UpState(uniform(len(assets)), draws, totals, wealths, np.zeros(BLOCK))

    @staticmethod
    @kernel
    def step(state: UpState, period: Period) -> None:
        weights, relatives, growths = state.weights, period.relatives, state.scratch
        # Dividing by the growth of the average keeps the wealths' sum steady, with no logarithm a sample.
        scale = 1.0 / dot(weights, relatives)
        for i in range(len(weights)):
            weights[i] = 0.0
        for block in range(len(state.draws)):
            draws, totals, wealths = state.draws[block], state.totals[block], state.wealths[block]
            for k in range(BLOCK):
                growths[k] = 0.0
            for i in range(len(weights)):
                row, relative = draws[i], scale * relatives[i]
                for k in range(BLOCK):
                    growths[k] += relative * row[k]
            for k in range(BLOCK):
                inverse = 1.0 / totals[k]
                wealths[k] *= growths[k] * inverse
                growths[k] = wealths[k] * inverse
            for i in range(len(weights)):
                weights[i] += dot(draws[i], growths)
        normalise(weights)

    def resize(self, state: UpState, old: Sequence[str], new: Sequence[str]) -> UpState:
        """Each sample keeps its wealth, and the draws of the assets that stay."""
        if len(new) > len(old):
            draws = np.concatenate([state.draws, self._draws(new[len(old) :])], axis=1)
        else:
            draws = state.draws.compress(np.isin(old, new), axis=1)
        totals = draws.sum(axis=1)
        weights = np.einsum("bis,bs->i", draws, state.wealths / totals)
        return state._replace(weights=weights / weights.sum(), draws=draws, totals=totals)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        entries = self.samples * (len(assets) + 4)
        seconds, advice = 3e-10 * entries * periods, "Use fewer samples."
        check_size(self.name, len(assets), periods, memory=8 * entries, seconds=seconds, advice=advice)

    def _draws(self, assets: Sequence[str]) -> Floats:
        """A Latin hypercube of exponentials, which is uniform on the simplex once divided by its totals.

        Each asset's order is seeded by its name, so that the order of the columns does not matter.
        """
        quantiles = -np.log((np.arange(self.samples) + 0.5) / self.samples)
        blocks = -(-self.samples // BLOCK)
        draws, padded = np.empty((blocks, len(assets), BLOCK)), np.ones(blocks * BLOCK)
        for i, asset in enumerate(assets):
            key = int.from_bytes(hashlib.sha256(asset.encode()).digest()[:8])
            padded[: self.samples] = np.random.default_rng([self.seed, key]).permutation(quantiles)
            draws[:, i] = padded.reshape(blocks, BLOCK)
        return draws
