"""The optimiser as a sampler for Optuna."""

import math
import secrets
import zlib
from contextlib import suppress
from copy import copy
from statistics import median
from threading import Lock
from time import sleep
from typing import Any

import numpy as np

from driftwise.bayesopt.optimizer import Optimizer, SearchOptions
from driftwise.bayesopt.spaces import Choice, Integer, Range, Real
from driftwise.errors import InputError, MissingExtraError

try:
    from optuna import Study
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
    from optuna.samplers import BaseSampler, RandomSampler
    from optuna.study import StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ImportError:
    raise MissingExtraError("ABOSampler", "optuna") from None

Distributions = dict[str, BaseDistribution]

# A trial's system attribute, since its parameters are stored only as it suggests them.
CLAIM = "driftwise:point"
ATTEMPTS = 8  # at a point that no other process has claimed meanwhile

_ONE_AT_A_TIME = Lock()  # Optuna's threads share a sampler


class ABOSampler(BaseSampler):
    """Samples with an `Optimizer` over every parameter that a trial has had, and new ones at random.

    A trial's time is its user attribute "time", or its number if no trial has that. Running and failed trials
    are avoided. `options` are the optimiser's, but the study gives the direction.
    """

    def __init__(self, seed: int | None = None, **options: Any) -> None:
        self._options = SearchOptions(seed=secrets.randbits(31) if seed is None else seed, **options)
        self._subject: Any = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        if len(study.directions) > 1:
            raise InputError("ABOSampler follows one objective; this study has several.")
        space: dict[str, Any] = {}
        for past in _trials(study):
            for name, each in past.distributions.items():
                if space.setdefault(name, each) != each:  # Optuna lets only a number's range change
                    known, space[name] = space[name], copy(each)
                    space[name].low = min(known.low, space[name].low)
                    space[name].high = max(known.high, space[name].high)
        return {name: space[name] for name in sorted(space) if not space[name].single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with _ONE_AT_A_TIME:
            trials = _trials(study)
            times = _times(trials)
            self._catch_up(study, trials, times, search_space)
            running = _running(trials, trial, search_space)
            for _ in range(ATTEMPTS):
                point = self._optimizer.suggest(times[trial.number], list(running.values()), trial.number)
                claim = {name: _outward(each, point[name]) for name, each in search_space.items()}
                study._storage.set_trial_system_attr(trial._trial_id, CLAIM, claim)
                known, running = running, _running(_trials(study), trial, search_space)
                if running == known or point not in running.values():
                    break
                sleep(secrets.randbelow(100) / 1000)  # or two that saw each other would move together
        return claim

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        # By the trial, so that workers with one seed differ.
        seed = zlib.crc32(ascii((self._options.seed, trial.number, param_name)).encode())
        return RandomSampler(seed).sample_independent(study, trial, param_name, param_distribution)

    def _catch_up(
        self, study: Study, trials: list[FrozenTrial], times: dict[int, Any], space: Distributions
    ) -> None:
        timed = any("time" in each.user_attrs for each in trials)
        if self._subject != (subject := (study.study_name, trials[0].datetime_start, timed, space)):
            options = vars(self._options).copy()
            options["minimize"] = study.direction == StudyDirection.MINIMIZE
            self._optimizer = Optimizer({name: _range(each) for name, each in space.items()}, **options)
            self._subject, self._told = subject, set[int]()
        for past in trials:
            if past.state.is_finished() and past.params and past.number not in self._told:
                self._told.add(past.number)
                with suppress(InputError):  # an enqueued trial may repeat another
                    self._optimizer.tell(_point(past, space), _value(past, trials), times[past.number])


def _trials(study: Study) -> list[FrozenTrial]:
    """From the storage, since a Hyperband pruner shows a sampler only one bracket of the study."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def _value(trial: FrozenTrial, trials: list[FrozenTrial]) -> float:
    """A pruned trial's last report, plus what complete trials usually gained after that step. NaN is a failure."""
    if trial.state == TrialState.COMPLETE:
        return float(trial.values[0])
    if trial.state == TrialState.FAIL or (step := trial.last_step) is None:
        return math.nan
    gains = [
        each.values[0] - each.intermediate_values[step]
        for each in trials
        if each.state == TrialState.COMPLETE and step in each.intermediate_values
    ]
    return float(trial.intermediate_values[step] + median(gains or [math.nan]))


def _times(trials: list[FrozenTrial]) -> dict[int, Any]:
    """By number. Among trials with times, one that has none takes that of the trial before it, or else the first."""
    given = {each.number: each.user_attrs["time"] for each in trials if "time" in each.user_attrs}
    if not given:
        return {each.number: each.number for each in trials}
    latest = next(iter(given.values()))
    return {each.number: (latest := given.get(each.number, latest)) for each in trials}


def _running(trials: list[FrozenTrial], own: FrozenTrial, space: Distributions) -> dict[int, dict[str, Any]]:
    return {
        each.number: _point(each, space)
        for each in trials
        if each.state == TrialState.RUNNING
        and each.number != own.number
        and (each.params or CLAIM in each.system_attrs)
    }


def _point(trial: FrozenTrial, space: Distributions) -> dict[str, Any]:
    """A parameter that the trial has not used has the value that it was offered, or else the middle one."""
    values = trial.system_attrs.get(CLAIM, {}) | trial.params
    return {
        name: _inward(each, values[name]) if name in values else _middle(each) for name, each in space.items()
    }


def _middle(given: BaseDistribution) -> Any:
    searched = _range(given)
    return searched.decode(np.full(searched.width, 0.5))


def _range(given: Any) -> Range:
    """Choices and steps are counted from 0."""
    if isinstance(given, CategoricalDistribution):
        return Choice(range(len(given.choices)))
    if given.step and not given.log:
        return Integer(0, round((given.high - given.low) / given.step))
    return (Integer if isinstance(given, IntDistribution) else Real)(given.low, given.high, log=given.log)


def _inward(given: Any, value: Any) -> Any:
    if isinstance(given, CategoricalDistribution):
        return int(given.to_internal_repr(value))
    value = min(max(value, given.low), given.high)  # an enqueued value may lie outside
    return round((value - given.low) / given.step) if given.step and not given.log else value


def _outward(given: Any, value: Any) -> Any:
    if isinstance(given, CategoricalDistribution):
        return given.choices[value]
    return min(given.low + value * given.step, given.high) if given.step and not given.log else value
