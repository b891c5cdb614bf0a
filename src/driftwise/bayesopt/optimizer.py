"""ABO as an ask-and-tell optimiser for any objective."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftwise.arrays import Floats, Ints
from driftwise.bayesopt.acquisition import choose, propose
from driftwise.bayesopt.fitting import Prior, refit, standardise
from driftwise.bayesopt.gp import Conditioned, Observations, Points, condition, predict
from driftwise.domains import Box as Box
from driftwise.domains import Simplex as Simplex
from driftwise.errors import InputError
from driftwise.numerics.lbfgs import no_curvature
from driftwise.parameters import Parameter, check_parameters, parameter

# The priors' medians: the variance, length scale and period of each Gabor component, and the noise variance.
TIME_KERNELS = {
    "gabor": [1.0, 30.0, 300.0],
    "spectral-mixture": [0.5, 50.0, 1000.0, 0.25, 50.0, 80.0, 0.25, 50.0, 20.0],
    "static": [1.0, 1e30, 1e30],
}
NOISE_SHARE = 0.02
PRIOR_WIDTH = 1.5
ITERATIONS = 10
SAMPLES = 128  # in each round of the search
ZOOMS = (0.1, 0.02)  # how far each later round strays from the best candidates so far

_TIME = Parameter(None, low=0, kind=int)


class Memory(NamedTuple):
    """All that an optimiser has learnt. The latest observations come last."""

    units: Floats
    times: Ints
    values: Floats
    told: Ints  # one entry: the observations so far
    hyper: Floats


class _Model(NamedTuple):
    data: Observations
    level: float
    unit: float


@dataclass(eq=False)
class Optimizer:
    """Follows the optimum of an objective that changes with time. Times are whole steps that never go back.

    Parameters
    ----------
    domain
        A `Box` or a `Simplex`.
    time_kernel
        "gabor", "spectral-mixture" (three Gabor components), or "static" for an objective that stands still.
    space_kernel
        "matern" (5/2) or "linear", each with a length scale for every dimension.
    q
        Proposals by expected improvement, of which `ask` returns the one with the best posterior mean.
    window
        The observations remembered.
    design
        Random points asked for before the model chooses.
    minimize
        Seek low values rather than high ones.
    """

    domain: Box | Simplex
    _: KW_ONLY
    time_kernel: str = parameter("gabor", choices=tuple(TIME_KERNELS))
    space_kernel: str = parameter("matern", choices=("matern", "linear"))
    q: int = parameter(2, low=1, high=100)
    window: int = parameter(100, low=2, high=5000)
    design: int = parameter(5, low=1)
    minimize: bool = False
    seed: int = parameter(0, low=0)

    def __post_init__(self) -> None:
        check_parameters(self, lambda key: f"Optimizer: {key}")
        if not isinstance(self.domain, Box | Simplex):
            raise InputError(
                f"The domain must be a Box(low, high) or a Simplex(dimensions); got {self.domain!r}."
            )
        self.domain.check_searchable()
        units = np.zeros((self.window, self.domain.dimensions))
        if self.space_kernel == "linear":
            self._vertices = self.domain.vertices()
        width = self._points(units).values.shape[1]
        scale = (10.0 if self.space_kernel == "matern" else 1.0) / width
        self._prior = Prior(
            np.log([NOISE_SHARE, *TIME_KERNELS[self.time_kernel], *[scale] * width]), PRIOR_WIDTH
        )
        times, told = np.zeros(self.window, dtype=np.int64), np.zeros(1, dtype=np.int64)
        self.memory = Memory(units, times, np.zeros(self.window), told, self._prior.centre.copy())

    def ask(self, time: int | None = None) -> Floats:
        """The point to try at `time`, by default one step after the last observation. It changes nothing."""
        now = self._time(time)
        if self.memory.told[0] < self.design:
            return self.domain.from_unit(self.domain.sample(self._random(), 1)[0])
        return self._search(now, explore=True)

    def best(self, time: int | None = None) -> Floats:
        """The point with the best posterior mean at `time`."""
        return self._search(self._time(time), explore=False)

    def tell(self, point: ArrayLike, value: float, time: int | None = None) -> None:
        """Record that the objective had `value` at `point` and `time`, and refit the hyperparameters."""
        now, units = self._time(time), self._units(point)
        if len(units) != 1 or not np.allclose(self.domain.nearest(units), units, rtol=0, atol=1e-6):
            raise InputError(f"tell takes one point of the domain; got {point!r}.")
        number = np.asarray(value)  # an objective of one coordinate gives an array of one entry
        if not (number.size == 1 and number.dtype.kind in "biuf" and np.isfinite(number)):
            raise InputError(
                f"The objective's value must be finite, and one number; got {value!r} at time {now}."
            )
        memory = self.memory
        for history, newest in (
            (memory.units, units[0]),
            (memory.times, now),
            (memory.values, number.item()),
        ):
            history[:-1] = history[1:]
            history[-1] = newest
        memory.told[0] += 1
        refit(self._model().data, memory.hyper, self._prior, no_curvature(len(memory.hyper)), ITERATIONS, now)

    def predict(self, points: ArrayLike, time: int | None = None) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of the objective at each point, without the noise."""
        now, (data, level, unit) = self._time(time), self._model()
        posterior = predict(
            data, condition(data, self.memory.hyper, now), self._points(self._units(points)), now
        )
        return level + unit * posterior.mean, abs(unit) * np.sqrt(posterior.variance)

    def _search(self, now: int, explore: bool) -> Floats:
        data = self._model().data
        fit = condition(data, self.memory.hyper, now)
        if self.space_kernel == "linear":  # the acquisition is convex, so a vertex is best
            return self.domain.from_unit(self._shortlist(data, fit, self._vertices, now, explore)[0])
        random = self._random()
        units = np.vstack([self.memory.units[-len(data.times) :], self.domain.sample(random, SAMPLES)])
        for zoom in ZOOMS:
            centres = self._shortlist(data, fit, units, now, explore)
            near = centres[np.arange(SAMPLES) % len(centres)] + random.normal(
                0, zoom, (SAMPLES, units.shape[1])
            )
            units = np.vstack([centres, self.domain.nearest(near)])
        return self.domain.from_unit(self._shortlist(data, fit, units, now, explore)[0])

    def _shortlist(
        self, data: Observations, fit: Conditioned, units: Floats, now: int, explore: bool
    ) -> Floats:
        """The choice among `units`, then the other candidates that are worth a closer look."""
        candidates = self._points(units)
        posterior = predict(data, fit, candidates, now)
        leader = int(posterior.mean.argmax())
        if not explore:
            return units[[leader]]
        allowed = np.ones(len(units), dtype=np.bool_)
        proposals = propose(data, fit, candidates, posterior, allowed, posterior.mean[leader], self.q, 0)
        return units[list(dict.fromkeys([choose(proposals, posterior.mean), leader, *proposals.tolist()]))]

    def _model(self) -> _Model:
        memory = self.memory
        if not memory.told[0]:
            raise InputError("Tell the optimiser at least one observation first.")
        rows = slice(-min(int(memory.told[0]), self.window), None)
        level, sign = float(memory.values[rows].mean()), -1.0 if self.minimize else 1.0
        responses = sign * (memory.values[rows] - level)
        unit = sign * standardise(responses)
        components = len(TIME_KERNELS[self.time_kernel]) // 3
        points, matern = self._points(memory.units[rows]), self.space_kernel == "matern"
        return _Model(Observations(points, memory.times[rows], responses, matern, components), level, unit)

    def _points(self, units: Floats) -> Points:
        features = units if self.space_kernel == "matern" else self.domain.linear_features(units)
        return Points(np.array(features, order="C"), np.zeros(len(units), dtype=np.int64))

    def _units(self, points: ArrayLike) -> Floats:
        array = np.array(points, dtype=float, ndmin=2)
        if array.shape[1:] != (self.domain.dimensions,) or not np.isfinite(array).all():
            raise InputError(f"A point needs {self.domain.dimensions} finite coordinates; got {points!r}.")
        return self.domain.to_unit(array)

    def _time(self, time: int | None) -> int:
        told, latest = self.memory.told[0], int(self.memory.times[-1])
        if time is None:
            return latest + 1 if told else 0
        now: int = _TIME.checked(time, "time")
        if now < latest:
            raise InputError(f"Time cannot go back: got {now} after an observation at {latest}.")
        if told and now - self.memory.times[-min(told, self.window)] > 1_000_000:
            raise InputError(
                "The window may span at most 1,000,000 steps. Count time in steps, not in seconds."
            )
        return now

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.memory.told[0]])
