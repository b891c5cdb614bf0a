"""Ask and tell, for an objective that changes with time."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from driftwise.arrays import Bools, Floats
from driftwise.atomic import replacing
from driftwise.bayesopt import saving
from driftwise.bayesopt.kernels import LogNormal, Sites
from driftwise.bayesopt.search import Domain, search
from driftwise.bayesopt.shocks import Shock, likeliest, standardised
from driftwise.bayesopt.spaces import Range, Space
from driftwise.bayesopt.surrogate import Belief, Frame, Surrogate, objective_kernel
from driftwise.bayesopt.trials import SAME_POINT, Moment, Time, Trial, Trials
from driftwise.domains import Box as Box
from driftwise.domains import Simplex as Simplex
from driftwise.errors import InputError, StateError
from driftwise.parameters import Options, Parameter, method_takes, parameter
from driftwise.plottable import Plottable

OPTIMISM = 0.9  # deviations added to the mean, to rate a point
COARSE_OPTIMISM = 1.2  # where some parameter has no small steps, which would explore for next to nothing
DOME = 6.0  # in deviations of the values. Without it the corners, being least known, draw most exploration.
CHOICE = 0.45  # how far apart two choices are, beside the ends of a range
MIDDLE = 5  # points that the middle of the domain counts as, in placing the dome
ITERATIONS, FIRST_ITERATIONS = 4, 15  # of L-BFGS in a refit
FIRST_FIT = 5  # results, before which the priors stand
FIRST_SHOCK = 8  # results, before which none is a surprise
RECENT = 30  # results that are not forgotten, since the hyperparameters are learnt from neighbours in time
PROBES = 20  # latest points, and as many random ones, at which relevance is measured
NEGLIGIBLE = 3e-4  # relevance below which a result is forgotten
CLEARANCE = 0.01  # from a pending point, as a share of a range
BARRED = 1e6  # taken off a score, for a point that will do only if no other does
FAILURE_NOISE = LogNormal("noise", 0.1, 0.1)  # all but fixed: a few zeros and ones cannot tell it

_COUNT = Parameter(None, low=1, high=1000, kind=int)


class SearchOptions(Options):
    """How an optimiser searches."""

    _: KW_ONLY
    minimize: bool = parameter(False, "Seek low values rather than high ones.")
    time_kernel: Literal["gabor", "spectral-mixture", "static"] = parameter(
        "gabor", "How the objective changes. A spectral mixture is three Gabor kernels; static ignores time."
    )
    space_kernel: Literal["matern", "linear"] = parameter("matern", "Its form at any one time.")
    q: int = parameter(1, "Proposals, of which the one with the best mean is asked for.", low=1, high=100)
    window: int = parameter(100, "The most results that the model holds.", low=2, high=5000)
    design: int = parameter(1, "Results at random points before the model chooses.", low=1)
    seed: int = parameter(0, "Seeds the search.", low=0)


class OptimizerOptions(SearchOptions):
    domain: Mapping[str, Range] | Box | Simplex = parameter(
        help="A dict of Real, Integer and Choice by name, a Box or a Simplex."
    )


class _Fitted(NamedTuple):
    """Beliefs about the standardised objective, which is maximised, and about failing where that has happened."""

    objective: Belief | None
    level: float
    unit: float
    failure: Belief | None


class Optimizer(Plottable):
    """Follows the optimum of an objective that changes with time.

    A time is any number or timestamp, in any unit. If none is given, each result takes one step.

    >>> from driftwise.bayesopt import Optimizer, Real
    >>> optimizer = Optimizer({"x": Real(0, 1)}, minimize=True)
    >>> for day in range(30):
    ...     point = optimizer.ask(time=day)
    ...     optimizer.tell(point, (point["x"] - day / 50) ** 2)
    >>> round(optimizer.best(time=30)["x"], 1)
    0.6
    """

    drawn_by = "driftwise.report.optimum:path_figure"

    @method_takes(OptimizerOptions)
    def __init__(self, options: OptimizerOptions) -> None:
        domain = Space(options.domain) if isinstance(options.domain, Mapping) else options.domain
        if not isinstance(domain, Domain):
            raise InputError(
                "The domain must be a dict of Real, Integer and Choice, a Box(low, high) or a "
                f"Simplex(dimensions); got {domain!r}."
            )
        domain.check_searchable()
        self.domain, self.options = domain, SearchOptions.of(options)
        self._vertices = domain.vertices() if options.space_kernel == "linear" else None
        kernel = objective_kernel(domain.dimensions, options.space_kernel, options.time_kernel)
        self._objective = Surrogate(kernel)
        self._failure = Surrogate(kernel, noise=FAILURE_NOISE)
        self._trials = Trials()
        self._remembered: list[Trial] = []
        self._dropped = 0  # trials that a saved state left out

    @overload
    def ask(self, time: Time | None = None) -> Any: ...
    @overload
    def ask(self, time: Time | None = None, *, count: int) -> list[Any]: ...
    def ask(self, time: Time | None = None, *, count: int | None = None) -> Any:
        """The point to try at `time`, or a list of `count`. Each is pending until told, and others keep clear of it."""
        if count is not None:
            return [self.ask(time) for _ in range(_COUNT.checked(count, "count"))]
        now = self._trials.moment(time)
        units, optimum = self._propose(now, self._trials.pending, self._random())
        self._trials.add(Trial(units, None if time is None else now, asked=True, optimum=optimum))
        return self.domain.from_unit(units)

    def suggest(self, time: Time | None, running: Sequence[Any], seed: int) -> Any:
        """What `ask` would give if the `running` points were pending too, for those who keep track of them elsewhere.

        It changes nothing. Each `seed` searches differently.
        """
        now, others = self._trials.moment(time), [Trial(self._units(each)[0], None, True) for each in running]
        return self.domain.from_unit(self._propose(now, self._trials.pending + others, self._random(seed))[0])

    def tell(self, point: Any, value: float, time: Time | None = None) -> None:
        """Record the objective's value at `point` and `time`, by default the time for which it was asked.

        Results may come in any order. A value that is NaN or infinite records a failure.
        """
        units, number = self._units(point), _number(value)
        if len(units) != 1 or not np.allclose(self.domain.nearest(units), units, rtol=0, atol=SAME_POINT):
            raise InputError(f"tell takes one point of the domain; got {point!r}.")
        trial = self._trials.finish(units[0], number, time)
        if trial.status == "done":
            self._remembered.append(trial)
        self._fitted = self._fit(learn=True)
        if trial.status == "done" and self._forget():
            self._fitted = self._fit(learn=False)

    def fail(self, point: Any, time: Time | None = None) -> None:
        """Record that `point` gave no value. Points that are likely to fail are avoided."""
        self.tell(point, math.nan, time)

    def best(self, time: Time | None = None) -> Any:
        """The point with the best posterior mean at `time`. It changes nothing."""
        now, belief = self._trials.moment(time), self._belief()
        return self.domain.from_unit(
            self._search(belief, now, 0.0, belief.sites.points[:0], self._random())[1]
        )

    def predict(self, points: Any, time: Time | None = None) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of the objective at each point, without the noise."""
        now, belief = self._trials.moment(time), self._belief()
        mean, deviation = belief.predict(self._sites(self._units(points), [now]))
        return self._fitted.level + self._fitted.unit * mean, abs(self._fitted.unit) * deviation

    @property
    def history(self) -> pd.DataFrame:
        """Every trial: its time, value, status, whether the model still holds it, and its parameters."""
        trials, held = self._trials.all, set(self._remembered)
        facts = {key: [getattr(each, key) for each in trials] for key in ("time", "value", "status")}
        frame = pd.DataFrame(facts | {"remembered": [each in held for each in trials]}).rename_axis("trial")
        points = self._table([each.units for each in trials])
        return frame.join(points.rename(columns={key: f"{key}_parameter" for key in frame.columns}))

    @property
    def path(self) -> pd.DataFrame:
        """By time, the point that was thought best when a trial was asked for."""
        optima = {each.time: each.optimum for each in self._trials.finished if each.optimum is not None}
        return self._table(list(optima.values())).set_axis(pd.Index(list(optima), name="time"))

    def save(self, path: str | PathLike[str]) -> None:
        """Write `state_dict` as JSON. The file appears whole or not at all."""
        text, target = json.dumps(self.state_dict()), Path(path).expanduser()
        try:
            with replacing(target) as draft:
                draft.write_text(text)
        except OSError as error:
            raise StateError(f"Cannot write {target}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The optimiser that `save` wrote, which goes on exactly as it would have."""
        try:
            state = json.loads(Path(path).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise StateError(f"Cannot read an optimiser from {path}: {error}.") from None
        return cls.from_state_dict(state)

    def state_dict(self, forgotten: bool = True) -> dict[str, Any]:
        """All that the optimiser is and knows, pending trials included, as values that JSON can hold.

        Without the `forgotten` trials, its size has a limit.
        """
        kept = self._trials.all
        if not forgotten:
            needed = {
                *self._remembered,
                *self._trials.pending,
                *self._trials.finished[-self.options.window :],
            }
            kept = [each for each in kept if each in needed]
        numbers = {trial: number for number, trial in enumerate(kept)}
        return {
            "format": saving.FORMAT,
            "domain": saving.describe_domain(self.domain),
            "options": vars(self.options).copy(),
            "trials": [saving.describe_trial(each) for each in numbers],
            "finished": [numbers[each] for each in self._trials.finished if each in numbers],
            "dropped": self._dropped + len(self._trials.all) - len(kept),
            "remembered": [numbers[each] for each in self._remembered],
            "objective": self._objective.state_dict(),
            "failure": self._failure.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        try:
            if state["format"] != saving.FORMAT:
                raise StateError(
                    f"This release reads optimisers of format {saving.FORMAT}, not {state['format']}."
                )
            optimizer = cls(saving.build_domain(state["domain"]), **state["options"])
            trials = [saving.build_trial(each) for each in state["trials"]]
            optimizer._trials.restore(trials, state["finished"])
            optimizer._dropped = int(state["dropped"])
            optimizer._remembered = [trials[number] for number in state["remembered"]]
            optimizer._objective.load_state_dict(state["objective"])
            optimizer._failure.load_state_dict(state["failure"])
            optimizer._fitted = optimizer._fit(learn=False)
        except (LookupError, TypeError, ValueError, SyntaxError) as error:
            raise StateError(f"This is not a saved optimiser, or it is damaged: {error!r}.") from None
        return optimizer

    def __getstate__(self) -> dict[str, Any]:
        return {key: each for key, each in vars(self).items() if key != "_fitted"}  # which holds closures

    def __repr__(self) -> str:
        domain = self.domain.ranges if isinstance(self.domain, Space) else self.domain
        options = "".join(f", {key}={value!r}" for key, value in self.options.changed().items())
        return f"Optimizer({domain}{options})"

    def _propose(
        self, now: Moment, pending: list[Trial], random: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        """The next unit point, and the one that seems best."""
        pending, fitted = pending[-self.options.window :], self._fitted
        taken = np.array([each.units for each in pending]).reshape(-1, self.domain.dimensions)
        if fitted.objective is None or len(self._remembered) < min(self.options.design, self.options.window):
            units = self.domain.sample(random, 32)
            if not (
                pending or self._trials.all
            ):  # the middle is nearest to an optimum that could be anywhere
                return units[np.argmin(((units - 0.5) ** 2).sum(axis=1))], None
            risk = np.maximum(self._risk(units, now)[0], 0.0)
            return units[np.argmin(risk + BARRED * _crowding(units, taken))], None
        times = [now if each.time is None else each.time for each in pending]
        belief = fitted.objective.believing(self._sites(taken, times)) if pending else fitted.objective
        optimism = COARSE_OPTIMISM if isinstance(self.domain, Space) and self.domain.coarse else OPTIMISM
        proposals: list[Floats] = []
        for _ in range(self.options.q):
            if proposals:
                belief = belief.believing(self._sites(taken[-1:], [now]))
            units, optimum = self._search(belief, now, optimism, taken, random)
            proposals.append(units)
            taken = np.vstack([taken, units])
        if len(proposals) > 1:
            units = proposals[belief.predict(self._sites(np.array(proposals), [now]))[0].argmax()]
        return units, optimum

    def _search(
        self, belief: Belief, now: Moment, optimism: float, taken: Floats, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        times, worst = self._trials.paces([now]), belief.values.min() - 1.0

        def rate(units: Floats) -> tuple[Floats, Floats]:
            mean, deviation = belief.contrast(Sites(2 * units - 1, times))
            score, (risk, doubt) = mean + optimism * deviation, self._risk(units, now)
            # A point has the benefit of the doubt, so that one accident does not condemn it.
            score -= np.clip(risk - doubt, 0.0, 1.0) * np.maximum(score - worst, 1.0)
            return score - BARRED * _crowding(units, taken), mean - BARRED * self._beside_failure(units)

        if self._vertices is None:
            starts = np.array([each.units for each in self._remembered])
            return search(self.domain, rate, starts[-RECENT:], random)
        score, mean = rate(self._vertices)  # the score is convex, so a vertex is best
        return self._vertices[score.argmax()], self._vertices[mean.argmax()]

    def _risk(self, units: Floats, now: Moment) -> tuple[Floats, Floats]:
        """The chance that each point fails, and its deviation."""
        if self._fitted.failure is None:
            return np.zeros(len(units)), np.zeros(len(units))
        return self._fitted.failure.predict(self._sites(units, [now]))

    def _beside_failure(self, units: Floats) -> Bools:
        """Whether each point is not far nearer to a success than to any failure, and so is not to be called best."""
        failure = self._fitted.failure
        if failure is None:
            return np.zeros(len(units), dtype=np.bool_)
        distances, failed = cdist(2 * units - 1, failure.sites.points), failure.values > 0
        beside: Bools = distances[:, failed].min(axis=1) < 10 * distances[:, ~failed].min(
            axis=1, initial=np.inf
        )
        return beside

    @cached_property
    def _fitted(self) -> _Fitted:
        return self._fit(learn=False)

    def _fit(self, learn: bool) -> _Fitted:
        def iterations(count: int) -> int:
            return (
                0
                if not learn or count < FIRST_FIT
                else FIRST_ITERATIONS
                if count == FIRST_FIT
                else ITERATIONS
            )

        latest, held, failure = self._trials.finished[-self.options.window :], self._remembered, None
        failed = np.array([each.status == "failed" for each in latest], dtype=float)
        if failed.any():
            failure = self._failure.fit(self._sites_of(latest), failed, Frame(), iterations(len(latest)))
        if not held:
            return _Fitted(None, 0.0, 1.0, failure)
        sign, sites = -1.0 if self.options.minimize else 1.0, self._sites_of(held)
        values, level, unit = standardised(sign * np.array([each.value for each in held]))
        shocks = [each.shock for each in held]
        if learn and len(held) >= FIRST_SHOCK:  # before the hyperparameters bend to explain it
            shocks = likeliest(
                shocks, lambda each: self._objective.fit(sites, values, self._frame(sites, each)).loss
            )
            for trial, shock in zip(held, shocks, strict=True):
                trial.shock = shock
        objective = self._objective.fit(sites, values, self._frame(sites, shocks), iterations(len(held)))
        return _Fitted(objective, sign * level, sign * unit, failure)

    def _frame(self, sites: Sites, shocks: list[Shock]) -> Frame:
        """The dome's centre starts in the middle, and follows the latest points in all but their choices."""
        recent = sites.points[-RECENT:]
        centre, scale = recent.sum(axis=0) / (len(recent) + MIDDLE), np.ones(1)
        if isinstance(self.domain, Space):  # a choice weighs as one parameter, however many values it has
            centre = np.where(self.domain.ordered, centre, -1.0)
            scale = np.where(self.domain.ordered, 1.0, CHOICE) * math.sqrt(
                len(centre) / len(self.domain.ranges)
            )
        return Frame(
            dome=DOME if self.options.space_kernel == "matern" else 0.0,
            centre=centre,
            scale=scale,
            breaks=[time for time, each in zip(sites.times, shocks, strict=True) if each == "break"],
            accidents=[i for i, each in enumerate(shocks) if each == "accident"],
        )

    def _forget(self) -> bool:
        """Drop the result that tells least about the present, if that is next to nothing or the model is full."""
        spared = min(RECENT, self.options.window // 2)
        if len(self._remembered) <= max(spared, min(self.options.design, self.options.window)):
            return False
        belief = self._belief()
        by_time = np.argsort(belief.sites.times, kind="stable")
        older, latest = by_time[:-spared], by_time[-min(spared, PROBES) :]
        points = np.vstack([belief.sites.points[latest], 2 * self.domain.sample(self._random(), PROBES) - 1])
        relevance = belief.relevance(Sites(points, np.ones(1)))[older]
        # A break is held while anything from before it is.
        relevance[1:][[self._remembered[i].shock == "break" for i in older[1:]]] = np.inf
        if relevance.min() > NEGLIGIBLE and len(self._remembered) <= self.options.window:
            return False
        del self._remembered[older[relevance.argmin()]]
        return True

    def _belief(self) -> Belief:
        if self._fitted.objective is None:
            raise InputError("Tell the optimiser at least one value first.")
        return self._fitted.objective

    def _sites(self, units: Floats, times: Sequence[Moment]) -> Sites:
        return Sites(2 * units - 1, self._trials.paces(times))

    def _sites_of(self, trials: list[Trial]) -> Sites:
        return self._sites(np.array([each.units for each in trials]), [each.time for each in trials])

    def _units(self, points: Any) -> Floats:
        if isinstance(self.domain, Space):
            rows = points.to_dict("records") if isinstance(points, pd.DataFrame) else points
            units = [
                self.domain.to_unit(each) for each in (rows if isinstance(rows, list | tuple) else [rows])
            ]
            return np.array(units).reshape(-1, self.domain.dimensions)
        try:
            array = np.array(points, dtype=float, ndmin=2)
        except (TypeError, ValueError):
            array = np.empty(0)
        if array.shape[1:] != (self.domain.dimensions,) or not np.isfinite(array).all():
            raise InputError(f"A point needs {self.domain.dimensions} finite coordinates; got {points!r}.")
        return self.domain.to_unit(array)

    def _table(self, units: list[Floats]) -> pd.DataFrame:
        points: list[Any] = [self.domain.from_unit(each) for each in units]
        if isinstance(self.domain, Space):
            frame = pd.DataFrame(points, columns=list(self.domain.ranges), dtype=object)
            return frame.apply(_typed)
        return pd.DataFrame(points, columns=[f"x{i}" for i in range(self.domain.dimensions)])

    def _random(self, *more: int) -> np.random.Generator:
        return np.random.default_rng([self.options.seed, self._dropped + len(self._trials.all), *more])


def _typed(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Values of several types stay as they are, or None would become NaN and 1 would become 1.0."""
    return column if len(set(map(type, column))) > 1 else column.infer_objects()


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        number = (value if hasattr(value, "item") else np.asarray(value)).item()  # as of an array or a tensor
        return float(number) if math.isfinite(number) else math.nan
    raise InputError(f"The objective's value must be one number; got {value!r}. For a failure, call fail.")


def _crowding(units: Floats, taken: Floats) -> Floats:
    """For each point, 1 for each taken one that it equals, and less for one that it is merely near."""
    crowding: Floats = np.maximum(1 - cdist(units, taken, "chebyshev") / CLEARANCE, 0.0).sum(axis=1)
    return crowding
