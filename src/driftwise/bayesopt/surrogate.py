"""The optimiser's model of an objective: a Gaussian process with any kernel, at any real times."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from driftwise.arrays import Floats
from driftwise.bayesopt.gp import NOISE_FLOOR
from driftwise.bayesopt.kernels import Constant, Cycle, Fading, Kernel, LogNormal, Matern, Named, Power, Sites
from driftwise.numerics.lbfgs import backtrack, next_step, no_curvature, remember
from driftwise.numerics.simplex import dot

NOISE = LogNormal("noise", 0.015, 2.0)
# The priors' medians of the length and period of each component, in evaluations.
TIME_KERNELS = {
    "gabor": [(50.0, 1000.0)],
    "spectral-mixture": [(50.0, 1000.0), (50.0, 80.0), (50.0, 20.0)],
    "static": [],
}
ACCIDENT_NOISE = 2.0  # added to the variance of such a result
BREAK = 300.0  # the pause, in evaluations, that a break counts as
BASELINE = 6  # latest points, with whose average others are contrasted
# Only these steer a refit. Later ones differ by machine, and one refit after another would magnify that.
REFIT_DECIMALS = 4
TOLERANCE = 0.01  # a refit stops once a step promises a smaller gain in log posterior


def objective_kernel(dimensions: int, space_kernel: str, time_kernel: str) -> Kernel:
    """A shape that lasts, plus a tilt, bumps and a level that change. Variances are shares of the values' own."""

    def variance(name: str, median: float) -> Kernel:
        return Constant(LogNormal(f"{name} variance", median, 2.0))

    def changing(name: str, median: float) -> Kernel:
        cycles = TIME_KERNELS[time_kernel]
        return reduce(
            add,
            [
                variance(f"{name} {i}", median / len(cycles))
                * Cycle(
                    LogNormal(f"{name} {i} length", length, 1.0), LogNormal(f"{name} {i} period", period, 1.5)
                )
                for i, (length, period) in enumerate(cycles)
            ],
        )

    def bumps(name: str) -> Kernel:
        lengths = LogNormal("lengths", np.sqrt(0.4 * dimensions), 0.5, dimensions)
        return Matern(lengths, LogNormal(f"{name} stretch", 1.0, 0.7))

    moves, curved = bool(TIME_KERNELS[time_kernel]), space_kernel == "matern"
    kernel = variance("offset", 1.0) + Power(1) * (changing if moves else variance)("tilt", 0.5)
    if curved:
        kernel += Power(2) * variance("dome", 0.3) + bumps("lasting") * variance("lasting", 0.2)
    if moves:
        kernel += variance("level", 0.1) * Fading(LogNormal("level length", 30.0, 1.0))
    if moves and curved:
        kernel += bumps("bumps") * changing("bumps", 2.0)
    return kernel


class Frame(NamedTuple):
    """What a belief takes as given, besides its hyperparameters."""

    dome: float = 0.0  # how far the prior mean falls from the centre to a corner
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0
    breaks: Sequence[float] = ()  # their times
    accidents: Sequence[int] = ()  # their positions among the observations

    def place(self, sites: Sites) -> Sites:
        later_breaks = (sites.times[:, None] < self.breaks).sum(axis=1)
        return Sites((sites.points - self.centre) * self.scale, sites.times - BREAK * later_breaks)

    def prior_mean(self, placed: Sites) -> Floats:
        mean: Floats = self.dome * (1 / 3 - (placed.points**2).mean(axis=1))
        return mean


class Belief:
    """The posterior after `values` at `sites`."""

    def __init__(self, kernel: Kernel, hyper: Named, sites: Sites, values: Floats, frame: Frame) -> None:
        self.kernel, self.hyper, self.sites, self.values, self.frame = kernel, hyper, sites, values, frame
        self._placed = frame.place(sites)
        gram, self._backward = kernel(hyper, self._placed, self._placed)
        gram.flat[:: len(gram) + 1] += np.exp(hyper[NOISE.name]) + NOISE_FLOOR
        gram[list(frame.accidents), list(frame.accidents)] += ACCIDENT_NOISE
        factor, singular = lapack.dpotrf(gram, lower=True)
        if singular:
            self.loss = np.inf
            return
        self._whitener: Floats = lapack.dtrtri(factor, lower=True)[0]
        self._whitened = self._whitener @ (values - frame.prior_mean(self._placed))
        self.loss = 0.5 * self._whitened @ self._whitened + np.log(factor.diagonal()).sum()

    def add_loss_gradient(self, gradient: Named) -> None:
        """The loss is the negative log marginal likelihood: half the trace of (K⁻¹ − ααᵀ) times each dK."""
        alpha = self._whitened @ self._whitener
        weights = 0.5 * (self._whitener.T @ self._whitener - np.outer(alpha, alpha))
        self._backward(weights, gradient)
        gradient[NOISE.name][:] += weights.trace() * np.exp(self.hyper[NOISE.name])

    def predict(self, sites: Sites) -> tuple[Floats, Floats]:
        """The mean and the deviation, without the noise."""
        mean, variance, _ = self._explain(sites)
        return mean, np.sqrt(np.maximum(variance, 0.0))

    def contrast(self, sites: Sites) -> tuple[Floats, Floats]:
        """The mean at sites of one time, and the deviation of each one's difference from the latest points' average.

        Doubt about a level that all points share is then no reason to explore.
        """
        count, latest = len(sites.points), Sites(self.sites.points[-BASELINE:], sites.times)
        both = Sites(np.vstack([sites.points, latest.points]), sites.times)
        mean, variance, explained = self._explain(both)
        prior, _ = self.kernel(self.hyper, self.frame.place(both), self.frame.place(latest))
        shared = prior.mean(axis=1) - explained @ explained[count:].mean(axis=0)
        doubt = variance + shared[count:].mean() - 2 * shared
        return mean[:count], np.sqrt(np.maximum(doubt[:count], 0.0))

    def believing(self, sites: Sites) -> "Belief":
        """Kriging believer: the posterior if `sites` turned out as expected. No mean moves, but doubt falls."""
        both = Sites(np.vstack([self.sites.points, sites.points]), np.r_[self.sites.times, sites.times])
        believed = Belief(
            self.kernel, self.hyper, both, np.r_[self.values, self.predict(sites)[0]], self.frame
        )
        return believed if np.isfinite(believed.loss) else self

    def relevance(self, probes: Sites) -> Floats:
        """For each observation, the mean share by which the variance at `probes` would rise without it."""
        _, variance, explained = self._explain(probes)
        rises = (explained @ self._whitener) ** 2 / (self._whitener**2).sum(axis=0)
        shares: Floats = (rises / np.maximum(variance, 1e-12)[:, None]).mean(axis=0)
        return shares

    def _explain(self, sites: Sites) -> tuple[Floats, Floats, Floats]:
        placed = self.frame.place(sites)
        explained = self.kernel(self.hyper, placed, self._placed)[0] @ self._whitener.T
        variance = self.kernel.diagonal(self.hyper, placed) - (explained**2).sum(axis=1)
        return self.frame.prior_mean(placed) + explained @ self._whitened, variance, explained


class Surrogate:
    """A kernel, and its MAP hyperparameters so far."""

    def __init__(self, kernel: Kernel, noise: LogNormal = NOISE) -> None:
        self.kernel, self._priors = kernel, [noise, *kernel.priors()]
        sizes = [each.size for each in self._priors]
        self._centre = np.repeat(np.log([each.median for each in self._priors]).round(REFIT_DECIMALS), sizes)
        self._width = np.repeat([each.width for each in self._priors], sizes)
        ends = np.cumsum(sizes).tolist()
        self._places = {
            each.name: slice(end - each.size, end) for each, end in zip(self._priors, ends, strict=True)
        }
        self.logs: Floats = self._centre.copy()
        self.curvature = no_curvature(len(self.logs))

    def named(self, vector: Floats) -> Named:
        return {name: vector[place] for name, place in self._places.items()}

    def state_dict(self) -> dict[str, Any]:
        arrays = {"logs": self.logs} | self.curvature._asdict()
        return {name: array.tolist() for name, array in arrays.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, array in ({"logs": self.logs} | self.curvature._asdict()).items():
            array[...] = np.reshape(state[name], array.shape)

    def fit(self, sites: Sites, values: Floats, frame: Frame, iterations: int = 0) -> Belief:
        """Move the hyperparameters by at most `iterations` steps of L-BFGS, and condition on them."""

        def at(logs: Floats) -> tuple[Belief, float]:
            belief = Belief(self.kernel, self.named(logs), sites, values, frame)
            return belief, belief.loss + 0.5 * (((logs - self._centre) / self._width) ** 2).sum()

        belief, loss = at(self.logs)
        if not np.isfinite(loss):  # the new observations make the last estimate singular
            self.logs = self._centre.copy()
            belief, loss = at(self.logs)
        if not iterations:
            return belief
        # A rough inverse curvature to start from: the observations tell most about the noise.
        information = np.full(len(self.logs), 0.05 * len(values))
        information[self._places[NOISE.name]] *= 6
        diagonal = 1 / (information + 1 / self._width**2)
        gradient, step = self._gradient(belief), np.empty(len(self.logs))
        for _ in range(iterations):
            next_step(self.curvature, gradient, diagonal, step)
            too_long = True
            while too_long:
                if not (slope := dot(gradient, step)) < -TOLERANCE:
                    return belief
                trial, trial_loss = at(self.logs + step)
                too_long = backtrack(step, slope, round(float(trial_loss - loss), REFIT_DECIMALS))
            self.logs, belief, loss = self.logs + step, trial, trial_loss
            previous, gradient = gradient, self._gradient(belief)
            remember(self.curvature, step, previous, gradient)
        return belief

    def _gradient(self, belief: Belief) -> Floats:
        gradient: Floats = (self.logs - self._centre) / self._width**2
        belief.add_loss_gradient(self.named(gradient))
        return gradient.round(REFIT_DECIMALS)
