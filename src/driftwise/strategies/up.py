"""Independent exponential draws over their total are uniform on the simplex.

The draws come from a rank-1 lattice, which errs far less than a random sample. With its points in the order of the
powers of 2, every asset reads the same draws from a start of its own, so they always fit in the cache.
"""

import itertools
import math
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


def _lattice_draws(least: int) -> Floats:
    """Exponential quantiles at the powers of 2 modulo a prime 2n + 1. With n prime too, the first n are all."""

    def is_prime(number: int) -> bool:
        return all(number % factor for factor in range(2, math.isqrt(number) + 1))

    count = next(n for n in itertools.count(max(least, 2)) if is_prime(n) and is_prime(2 * n + 1))
    powers, prime = np.ones(1, np.int64), 2 * count + 1
    while len(powers) < count:
        powers = np.r_[powers, powers * pow(2, len(powers), prime) % prime]
    return np.tile(-np.log(np.abs(2 * powers[:count] / prime - 1)), 2)


def _next_starts(draws: Floats, taken: Ints, wanted: int, random: np.random.Generator) -> list[int]:
    """One by one, the start that least raises the lattice's worst-case error (Nuyens and Cools)."""
    count, starts = len(draws) // 2, []
    error_kernel, sums, size = 3 * np.exp(-2 * draws) - 1, np.empty(count), 1 << len(draws).bit_length()
    _sum_over_assets(error_kernel, taken, np.ones(len(taken)), sums)
    spectrum = np.fft.rfft(error_kernel, size)
    ties = 1e-6 * random.random(count)  # which rounding must not decide
    for _ in range(wanted):
        errors = np.fft.irfft(spectrum * np.fft.rfft(np.exp(sums / (len(taken) + wanted)), size).conj())
        starts.append(int((errors[:count] + ties).argmin()))
        sums += error_kernel[starts[-1] :][:count]
    return starts


class UP(Strategy):
    """Universal portfolio: the average of all constant portfolios, weighted by their wealth (Cover)."""

    samples: int = parameter(1000, "At least this many constant portfolios stand for all.", low=1, high=10**7)
    seed: int = parameter(Seed.ANY, "The seed of that sample.", low=0)

    def init(self, assets: Sequence[str]) -> UpState:
        draws = _lattice_draws(self.samples)
        return self._sampled(draws, {}, assets, np.ones(len(draws) // 2))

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
        return Effort(200 * self.samples, advice="Use fewer samples.")

    def _sampled(
        self, draws: Floats, known: dict[str, int], assets: Sequence[str], wealths: Floats
    ) -> UpState:
        """New assets are taken by name, so that the order of the columns does not matter."""
        random, new = np.random.default_rng(self.seed), sorted(set(assets) - known.keys())
        if new:
            taken = np.array([known[asset] for asset in sorted(known.keys() & set(assets))], np.int64)
            known |= zip(
                new, random.permutation(_next_starts(draws, taken, len(new), random)).tolist(), strict=True
            )
        starts, totals = np.array([known[asset] for asset in assets], np.int64), np.empty(len(wealths))
        _sum_over_assets(draws, starts, np.ones(len(assets)), totals)
        return UpState(uniform(len(assets)), draws, starts, 1.0 / totals, wealths, totals)
