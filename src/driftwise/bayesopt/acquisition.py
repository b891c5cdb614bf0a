"""ABO's proposals by expected improvement with Kriging believer, and the choice among them."""

import math

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.bayesopt.gp import AtCandidates, Conditioned, Points, covariance
from driftwise.numerics.jit import compiled, kernel


@kernel
def log_expected_improvement(mean: float, variance: float, incumbent: float) -> float:
    """log E[(f − incumbent)₊]. The logarithm still ranks candidates whose improvement underflows."""
    if variance <= 0.0:
        return math.log(mean - incumbent) if mean > incumbent else -math.inf
    deviation = math.sqrt(variance)
    z = (mean - incumbent) / deviation
    log_density = -0.5 * (z * z + math.log(2 * math.pi))
    if z > -30.0:
        return math.log(deviation * (math.exp(log_density) + 0.5 * z * math.erfc(-z / math.sqrt(2.0))))
    small = 1.0 / (z * z)
    return log_density + math.log(deviation * small * (1.0 - small * (3.0 - small * (15.0 - 105.0 * small))))


@kernel
def best_mean(mean: Floats, allowed: Bools) -> float:
    best = -math.inf
    for c in range(len(mean)):
        if allowed[c]:
            best = max(best, mean[c])
    return best


@compiled
def propose(
    fit: Conditioned,
    candidates: Points,
    posterior: AtCandidates,
    allowed: Bools,
    incumbent: float,
    count: int,
    favoured: int,
) -> Ints:
    """Up to `count` distinct candidates, each with the highest expected improvement given those before it.

    A proposal is believed to be worth its posterior mean. That moves no mean, and takes a rank-one term off the
    covariance. Ties go to the first candidate from `favoured` on.
    """
    mean, variance, remaining = posterior.mean, posterior.variance.copy(), allowed.copy()
    size = len(mean)
    proposals = np.empty(min(count, size), dtype=np.int64)
    believed, scores = np.zeros((len(proposals), size)), np.empty(size)
    incumbent_moved = True
    for made in range(len(proposals)):
        best = -1
        for turn in range(size):
            c = favoured + turn - (size if favoured + turn >= size else 0)
            if incumbent_moved or believed[made - 1, c] != 0.0:
                scores[c] = log_expected_improvement(mean[c], variance[c], incumbent)
            if remaining[c] and (best < 0 or scores[c] > scores[best]):
                best = c
        if best < 0:
            return proposals[:made]
        proposals[made], remaining[best] = best, False
        incumbent_moved, incumbent = mean[best] > incumbent, max(incumbent, mean[best])
        if variance[best] > 1e-12 * posterior.variance[best]:
            deviation = math.sqrt(variance[best])
            for c in range(size):
                if candidates.blocks[c] == candidates.blocks[best]:
                    shared = covariance(fit, candidates, posterior, c, best)
                    for earlier in range(made):
                        shared -= believed[earlier, c] * believed[earlier, best]
                    believed[made, c] = shared / deviation
                    variance[c] -= believed[made, c] ** 2
    return proposals


@kernel
def choose(proposals: Ints, mean: Floats) -> int:
    """The proposal with the highest posterior mean: the paper's guard against paying for exploration."""
    best = proposals[0]
    for proposal in proposals:
        if mean[proposal] > mean[best]:
            best = proposal
    return int(best)
