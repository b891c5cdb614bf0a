"""ABO's Gaussian process: zero mean, and a linear kernel over portfolios times a Gabor kernel over whole periods.

Its hyperparameters are a vector of logarithms, whose entries are named below.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel, pasted
from driftwise.numerics.portable import exp, log, rotation, sum_of_products
from driftwise.numerics.simplex import dot
from driftwise.numerics.skyline import (
    Skyline,
    at,
    factorise,
    inverse_entries,
    skyline,
    solve_lower,
    solve_upper,
)

# From SCALES on there is one for each dimension: the reciprocal of the paper's length scale.
NOISE, VARIANCE, LENGTH, PERIOD, SCALES = range(5)
NOISE_FLOOR = 1e-6  # of the responses' mean square; keeps the Gram matrix positive definite
REACH = 8.0  # length scales, beyond which a Gabor kernel is below 1.3e-14 and counts as zero


class Points(NamedTuple):
    """Points that are zero outside a run of dimensions. Row i covers those from blocks[i] on.

    Points of different blocks share no dimension, so a linear kernel makes them independent. Single assets
    have one column and a block each; general points have all the columns and block 0.
    """

    values: Floats
    blocks: Ints


class Observations(NamedTuple):
    """What the process is conditioned on, sorted by block and then by time."""

    points: Points
    times: Ints
    responses: Floats


class Gabor(NamedTuple):
    """The time kernel by lag, until it has died out, and its derivatives by the log length and period."""

    value: Floats
    by_length: Floats
    by_period: Floats


class Conditioned(NamedTuple):
    scales: Floats
    gabor: Gabor
    shape: Skyline
    space: Floats  # the space kernel at each entry of the shape; empty for single assets
    factor: Floats
    whitened: Floats  # L⁻¹ times the responses
    loss: float  # the negative log marginal likelihood


class AtCandidates(NamedTuple):
    """The process at some candidates at one time."""

    mean: Floats
    variance: Floats
    explained: (
        Floats  # by candidate: L⁻¹ times its covariance with the observations of its block within reach
    )


@compiled
def _gabor(hyper: Floats, longest_lag: int) -> Gabor:
    lags = int(min(REACH * exp(hyper[LENGTH]), longest_lag)) + 1
    table = np.empty((3, lags))
    gabor = Gabor(table[0], table[1], table[2])
    variance, inverse_length = exp(hyper[VARIANCE]), exp(-hyper[LENGTH])
    frequency = 2 * math.pi * exp(-hyper[PERIOD])
    turn, phase = rotation(frequency), 1.0 + 0.0j
    for lag in range(lags):
        square = (lag * inverse_length) ** 2
        envelope = variance * exp(-0.5 * square)
        gabor.value[lag] = envelope * phase.real
        gabor.by_length[lag] = envelope * phase.real * square
        gabor.by_period[lag] = envelope * phase.imag * frequency * lag
        phase *= turn
    return gabor


@pasted
def _linear(scales: Floats, block: int, a: Floats, i: int, b: Floats, j: int) -> float:
    """The space kernel between the points a[i] and b[j]."""
    return float(sum_of_products((a[i], b[j], scales), (0, 0, block), a.shape[1]))


@compiled
def condition(data: Observations, hyper: Floats, now: int) -> Conditioned:
    """Factorise the Gram matrix, ready to predict at time `now`, which no observation is later than."""
    values, blocks = data.points
    times, size = data.times, len(data.times)
    scales = np.empty(len(hyper) - SCALES)
    for i in range(len(scales)):
        scales[i] = exp(hyper[SCALES + i])
    earliest = now
    for time in times:
        earliest = min(earliest, time)
    gabor = _gabor(hyper, now - earliest)
    in_time = gabor.value

    first, start = np.empty(size, dtype=np.int64), 0
    for i in range(size):
        while blocks[start] != blocks[i] or times[i] - times[start] >= len(in_time):
            start += 1
        first[i] = start
    shape = skyline(first)

    # For single assets the space kernel is one product, which is cheaper to compute again than to keep.
    kept = 0 if values.shape[1] == 1 else shape.entries
    space, gram = np.empty(kept), np.empty(shape.entries)
    noise = NOISE_FLOOR + exp(hyper[NOISE])
    for i in range(size):
        row, time, block = shape.origin[i], times[i], blocks[i]
        if kept:
            for j in range(first[i], i + 1):
                space[row + j] = _linear(scales, block, values, i, values, j)
                gram[row + j] = space[row + j] * in_time[time - times[j]]
        else:
            scale = scales[block] * values[i, 0]
            for j in range(first[i], i + 1):
                gram[at(row + j)] = scale * values[at(j), 0] * in_time[at(time - times[at(j)])]
        gram[row + i] += noise
    log_determinant = factorise(shape, gram)
    whitened = data.responses.copy()
    solve_lower(shape, gram, whitened, 0)
    loss = 0.5 * (dot(whitened, whitened) + log_determinant + size * log(2 * math.pi))
    return Conditioned(scales, gabor, shape, space, gram, whitened, loss)


@compiled
def loss_gradient(data: Observations, hyper: Floats, fit: Conditioned) -> Floats:
    """The gradient of `fit.loss`: half the trace of (K⁻¹ − ααᵀ) times each derivative of K."""
    values, blocks = data.points
    scales, gabor, shape, space, factor, whitened, _ = fit
    in_time = gabor.value
    (inverse, rows), alpha, times = inverse_entries(shape, factor), whitened.copy(), data.times
    solve_upper(shape, factor, alpha)
    gradient, by_lag = np.zeros(len(hyper)), np.zeros(len(in_time))
    noise = exp(hyper[NOISE])
    for i in range(len(alpha)):
        row, time, block, own = rows[i], times[i], blocks[i], alpha[i]
        # The other entries stand for their mirror images too, so the diagonal's weight is halved.
        inverse[row + i] = 0.5 * (inverse[row + i] + own * own)
        gradient[NOISE] += (inverse[row + i] - own * own) * noise
        if len(space):
            for j in range(shape.first[i], i + 1):
                weight, entry, lag = inverse[row + j] - own * alpha[j], shape.origin[i] + j, time - times[j]
                by_lag[lag] += weight * space[entry]
                weight *= in_time[lag]
                for column in range(values.shape[1]):
                    gradient[SCALES + block + column] += weight * (values[i, column] * values[j, column])
        else:
            scale, total = scales[block] * values[i, 0], 0.0
            for j in range(shape.first[i], i + 1):
                weight = (inverse[at(row + j)] - own * alpha[at(j)]) * values[at(j), 0]
                by_lag[at(time - times[at(j)])] += weight * scale
                total += weight * in_time[at(time - times[at(j)])]
            gradient[SCALES + block] += total * values[i, 0]
    gradient[VARIANCE] = dot(by_lag, in_time)
    gradient[LENGTH] = dot(by_lag, gabor.by_length)
    gradient[PERIOD] = dot(by_lag, gabor.by_period)
    for i in range(len(scales)):
        gradient[SCALES + i] *= scales[i]
    return gradient


@compiled
def predict(data: Observations, fit: Conditioned, candidates: Points, now: int) -> AtCandidates:
    """The posterior at `candidates`, which are sorted by block."""
    values, blocks = data.points
    count, reach = len(candidates.blocks), len(fit.gabor.value)
    starts, stops = np.empty(count, dtype=np.int64), np.empty(count, dtype=np.int64)
    start = stop = longest = 0
    for c in range(count):
        while stop < len(blocks) and blocks[stop] <= candidates.blocks[c]:
            stop += 1
        while start < stop and (blocks[start] < candidates.blocks[c] or now - data.times[start] >= reach):
            start += 1
        starts[c], stops[c], longest = start, stop, max(longest, stop - start)

    posterior = AtCandidates(np.empty(count), np.empty(count), np.zeros((count, longest)))
    for c in range(count):
        start, stop, block = starts[c], stops[c], candidates.blocks[c]
        explained = posterior.explained[c, : stop - start]
        for i in range(start, stop):
            space = _linear(fit.scales, block, candidates.values, c, values, i)
            explained[i - start] = space * fit.gabor.value[now - data.times[i]]
        solve_lower(fit.shape, fit.factor, explained, start)
        posterior.mean[c] = dot(explained, fit.whitened[start:stop])
        posterior.variance[c] = max(covariance(fit, candidates, posterior, c, c), 0.0)
    return posterior


@kernel
def covariance(fit: Conditioned, candidates: Points, posterior: AtCandidates, a: int, b: int) -> float:
    """The posterior covariance of two candidates."""
    values, blocks = candidates
    if blocks[a] != blocks[b]:
        return 0.0
    space = _linear(fit.scales, blocks[a], values, a, values, b)
    return float(space * fit.gabor.value[0] - dot(posterior.explained[a], posterior.explained[b]))
