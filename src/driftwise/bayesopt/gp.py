"""A zero-mean Gaussian process over points and whole-number times: its likelihood and its posterior."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bayesopt.kernels import NOISE, NOISE_FLOOR, first_scale, space_kernel, space_term, time_tables
from driftwise.numerics.jit import compiled, kernel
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


class Points(NamedTuple):
    """Points that are zero outside a run of dimensions. Row i covers those from blocks[i] on.

    Points of different blocks share no dimension, so a linear kernel makes them independent. Single assets
    have one column and a block each; general points have all the columns and block 0.
    """

    values: Floats
    blocks: Ints


class Observations(NamedTuple):
    """What the process is conditioned on, sorted by block and then by time, and the form of its kernel."""

    points: Points
    times: Ints
    responses: Floats
    matern: bool
    components: int


class Conditioned(NamedTuple):
    scales: Floats
    tables: Floats
    shape: Skyline
    space: Floats  # the space kernel at each entry of the shape; empty for single assets
    slopes: Floats  # and its derivative
    factor: Floats
    whitened: Floats  # L⁻¹ times the responses
    loss: float  # the negative log marginal likelihood


class Posterior(NamedTuple):
    """The process at some candidates at one time."""

    mean: Floats
    variance: Floats
    explained: (
        Floats  # by candidate: L⁻¹ times its covariance with the observations of its block within reach
    )


@kernel
def _single_assets(data: Observations) -> bool:
    """Whether the space kernel is one product, which is cheaper to compute again than to keep."""
    return data.points.values.shape[1] == 1 and not data.matern


@compiled
def condition(data: Observations, hyper: Floats, now: int) -> Conditioned:
    """Factorise the Gram matrix, ready to predict at time `now`, which no observation is later than."""
    values, blocks = data.points
    times, size = data.times, len(data.times)
    scales = np.empty(len(hyper) - first_scale(data.components))
    for i in range(len(scales)):
        scales[i] = math.exp(hyper[first_scale(data.components) + i])
    earliest = now
    for time in times:
        earliest = min(earliest, time)
    tables = time_tables(hyper, data.components, now - earliest)

    first, start = np.empty(size, dtype=np.int64), 0
    for i in range(size):
        while blocks[start] != blocks[i] or times[i] - times[start] >= tables.shape[1]:
            start += 1
        first[i] = start
    shape = skyline(first)

    kept = 0 if _single_assets(data) else shape.entries
    space, slopes, gram = np.empty(kept), np.empty(kept), np.empty(shape.entries)
    noise = NOISE_FLOOR + math.exp(hyper[NOISE])
    for i in range(size):
        row, time, block = shape.origin[i], times[i], blocks[i]
        if kept:
            for j in range(first[i], i + 1):
                space[row + j], slopes[row + j] = space_kernel(
                    data.matern, scales, block, values, i, values, j
                )
                gram[row + j] = space[row + j] * tables[0, time - times[j]]
        else:
            scale = scales[block] * values[i, 0]
            for j in range(first[i], i + 1):
                gram[at(row + j)] = scale * values[at(j), 0] * tables[0, at(time - times[at(j)])]
        gram[row + i] += noise
    log_determinant = factorise(shape, gram)
    whitened = data.responses.copy()
    solve_lower(shape, gram, whitened, 0)
    loss = 0.5 * (dot(whitened, whitened) + log_determinant + size * math.log(2 * math.pi))
    return Conditioned(scales, tables, shape, space, slopes, gram, whitened, loss)


@compiled
def loss_gradient(data: Observations, hyper: Floats, fit: Conditioned) -> Floats:
    """The gradient of `fit.loss`: half the trace of (K⁻¹ − ααᵀ) times each derivative of K."""
    values, blocks = data.points
    scales, tables, shape, space, slopes, factor, whitened, _ = fit
    (inverse, rows), alpha, times = inverse_entries(shape, factor), whitened.copy(), data.times
    solve_upper(shape, factor, alpha)
    gradient, by_lag = np.zeros(len(hyper)), np.zeros(tables.shape[1])
    offset, noise = first_scale(data.components), math.exp(hyper[NOISE])
    for i in range(len(alpha)):
        row, time, block, own = rows[i], times[i], blocks[i], alpha[i]
        # The other entries stand for their mirror images too, so the diagonal's weight is halved.
        inverse[row + i] = 0.5 * (inverse[row + i] + own * own)
        gradient[NOISE] += (inverse[row + i] - own * own) * noise
        if len(space):
            for j in range(shape.first[i], i + 1):
                weight, entry, lag = inverse[row + j] - own * alpha[j], shape.origin[i] + j, time - times[j]
                by_lag[lag] += weight * space[entry]
                weight *= tables[0, lag] * slopes[entry]
                for column in range(values.shape[1]):
                    term = space_term(data.matern, values[i, column], values[j, column])
                    gradient[offset + block + column] += weight * term
        else:
            scale, total = scales[block] * values[i, 0], 0.0
            for j in range(shape.first[i], i + 1):
                weight = (inverse[at(row + j)] - own * alpha[at(j)]) * values[at(j), 0]
                by_lag[at(time - times[at(j)])] += weight * scale
                total += weight * tables[0, at(time - times[at(j)])]
            gradient[offset + block] += total * values[i, 0]
    for k in range(1, offset):
        gradient[k] = dot(by_lag, tables[k])
    for i in range(len(scales)):
        gradient[offset + i] *= scales[i]
    return gradient


@compiled
def predict(data: Observations, fit: Conditioned, candidates: Points, now: int) -> Posterior:
    """The posterior at `candidates`, which are sorted by block."""
    values, blocks = data.points
    count, reach = len(candidates.blocks), fit.tables.shape[1]
    starts, stops = np.empty(count, dtype=np.int64), np.empty(count, dtype=np.int64)
    start = stop = longest = 0
    for c in range(count):
        while stop < len(blocks) and blocks[stop] <= candidates.blocks[c]:
            stop += 1
        while start < stop and (blocks[start] < candidates.blocks[c] or now - data.times[start] >= reach):
            start += 1
        starts[c], stops[c], longest = start, stop, max(longest, stop - start)

    posterior = Posterior(np.empty(count), np.empty(count), np.zeros((count, longest)))
    for c in range(count):
        start, stop, block = starts[c], stops[c], candidates.blocks[c]
        explained = posterior.explained[c, : stop - start]
        for i in range(start, stop):
            space, _ = space_kernel(data.matern, fit.scales, block, candidates.values, c, values, i)
            explained[i - start] = space * fit.tables[0, now - data.times[i]]
        solve_lower(fit.shape, fit.factor, explained, start)
        posterior.mean[c] = dot(explained, fit.whitened[start:stop])
        posterior.variance[c] = max(covariance(data, fit, candidates, posterior, c, c), 0.0)
    return posterior


@kernel
def covariance(
    data: Observations, fit: Conditioned, candidates: Points, posterior: Posterior, a: int, b: int
) -> float:
    """The posterior covariance of two candidates."""
    values, blocks = candidates
    if blocks[a] != blocks[b]:
        return 0.0
    space, _ = space_kernel(data.matern, fit.scales, blocks[a], values, a, values, b)
    return float(space * fit.tables[0, 0] - dot(posterior.explained[a], posterior.explained[b]))
