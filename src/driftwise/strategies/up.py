"""Independent exponential draws over their total are uniform on the simplex.

Every asset reads the same shuffled quantiles of that distribution, each from a start of its own. That makes a
Latin hypercube, which errs less than plain sampling, and which fits in the cache for any number of assets.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import dot, normalise, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.seed import Seed


class UpState(NamedTuple):
    weights: Floats
    draws: Floats  # twice over, so that no asset's stretch has to wrap round
    starts: Ints  # by asset
    inverse_totals: Floats  # by sample
    wealths: Floats  # by sample, but for a common factor
    scratch: Floats  # by sample


@kernel
def _sum_over_assets(draws: Floats, starts: Ints, factors: Floats, sums: Floats) -> None:
    """Four assets at a time, here and below, since reading memory costs more than the arithmetic."""
    for k in range(len(sums)):
        sums[k] = 0.0
    for i in range(0, len(starts) - 3, 4):
        a, b, c, d = (
            draws[starts[i] :],
            draws[starts[i + 1] :],
            draws[starts[i + 2] :],
            draws[starts[i + 3] :],
        )
        p, q, r, s = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for k in range(len(sums)):
            sums[k] += (p * a[k] + q * b[k]) + (r * c[k] + s * d[k])
    for i in range(len(starts) // 4 * 4, len(starts)):
        a, p = draws[starts[i] :], factors[i]
        for k in range(len(sums)):
            sums[k] += p * a[k]


@vectorised
def _sum_over_samples(draws: Floats, starts: Ints, factors: Floats, sums: Floats) -> None:
    for i in range(0, len(starts) - 3, 4):
        a, b, c, d = (
            draws[starts[i] :],
            draws[starts[i + 1] :],
            draws[starts[i + 2] :],
            draws[starts[i + 3] :],
        )
        p = q = r = s = 0.0
        for k in range(len(factors)):
            p += factors[k] * a[k]
            q += factors[k] * b[k]
            r += factors[k] * c[k]
            s += factors[k] * d[k]
        sums[i], sums[i + 1], sums[i + 2], sums[i + 3] = p, q, r, s
    for i in range(len(starts) // 4 * 4, len(starts)):
        sums[i] = dot(factors, draws[starts[i] :])


class UP(Strategy):
    """Universal portfolio: the average of all constant portfolios, weighted by their wealth (Cover)."""

    samples: int = parameter(10_000, "How many constant portfolios stand for all.", low=1, high=10**7)
    seed: int = parameter(Seed.ANY, "The seed of that sample.", low=0)

    def init(self, assets: Sequence[str]) -> UpState:
        quantiles = -np.log((np.arange(self.samples) + 0.5) / self.samples)
        draws = np.tile(np.random.default_rng(self.seed).permutation(quantiles), 2)
        return self._sampled(draws, {}, assets, np.ones(self.samples))

    @staticmethod
    @kernel
    def step(state: UpState, period: Period) -> None:
        wealths, inverse_totals, scratch = state.wealths, state.inverse_totals, state.scratch
        # Dividing by the growth of the average keeps the wealths' sum steady, with no logarithm a sample.
        scale = 1.0 / dot(state.weights, period.relatives)
        _sum_over_assets(state.draws, state.starts, period.relatives, scratch)
        for k in range(len(wealths)):
            wealths[k] *= scale * scratch[k] * inverse_totals[k]
            scratch[k] = wealths[k] * inverse_totals[k]
        _sum_over_samples(state.draws, state.starts, scratch, state.weights)
        normalise(state.weights)

    def resize(self, state: UpState, old: Sequence[str], new: Sequence[str]) -> UpState:
        """Each sample keeps its wealth, and the draws of the assets that stay."""
        starts = dict(zip(old, state.starts.tolist(), strict=True))
        resized = self._sampled(state.draws, starts, new, state.wealths)
        _sum_over_samples(
            resized.draws, resized.starts, resized.wealths * resized.inverse_totals, resized.weights
        )
        normalise(resized.weights)
        return resized

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(40 * self.samples, advice="Use fewer samples.")

    def _sampled(
        self, draws: Floats, known: dict[str, int], assets: Sequence[str], wealths: Floats
    ) -> UpState:
        """A new asset's start comes from its name, so that the order of the columns does not matter."""
        taken = set(known.values())
        for asset in sorted(set(assets) - known.keys()):
            start = zlib.crc32(asset.encode()) % self.samples
            while start in taken and len(taken) < self.samples:
                start = (start + 1) % self.samples
            known[asset] = start
            taken.add(start)
        starts, totals = np.array([known[asset] for asset in assets], dtype=np.int64), np.empty(self.samples)
        _sum_over_assets(draws, starts, np.ones(len(assets)), totals)
        return UpState(uniform(len(assets)), draws, starts, 1.0 / totals, wealths, totals)
