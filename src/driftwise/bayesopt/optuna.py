"""The optimiser as a sampler for Optuna."""

import secrets
from contextlib import suppress
from threading import Lock
from typing import Any

from driftwise.bayesopt.optimizer import Optimizer, SearchOptions
from driftwise.bayesopt.spaces import Choice, Integer, Range, Real
from driftwise.errors import InputError, MissingExtraError

try:
    from optuna import Study
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
    from optuna.samplers import BaseSampler, RandomSampler
    from optuna.search_space import intersection_search_space
    from optuna.study import StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ImportError:
    raise MissingExtraError("ABOSampler", "optuna") from None

_ONE_AT_A_TIME = Lock()  # Optuna's threads share a sampler


class ABOSampler(BaseSampler):
    """Samples the parameters that all complete trials share with an `Optimizer`, and any others at random.

    A trial's time is its user attribute "time", if that is set before it suggests anything, or else its number.
    Failed and pruned trials are avoided. `options` are the optimiser's, but the study gives the direction.
    """

    def __init__(self, seed: int | None = None, **options: Any) -> None:
        # Workers in separate processes would try the same points if they shared a default seed.
        self._options = SearchOptions(seed=secrets.randbits(31) if seed is None else seed, **options)
        self._random = RandomSampler(seed)
        self._subject: tuple[str, dict[str, BaseDistribution]] | None = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        if len(study.directions) > 1:
            raise InputError("ABOSampler follows one objective; this study has several.")
        shared = intersection_search_space(study.get_trials(deepcopy=False))
        return {name: each for name, each in shared.items() if not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with _ONE_AT_A_TIME:
            if self._subject != (study.study_name, search_space):
                options: dict[str, Any] = vars(self._options).copy()
                options["minimize"] = study.direction == StudyDirection.MINIMIZE
                self._optimizer = Optimizer(
                    {name: _range(each) for name, each in search_space.items()}, **options
                )
                self._subject, self._told = (study.study_name, search_space), set[int]()
            for past in study.get_trials(deepcopy=False):
                if past.state.is_finished() and past.number not in self._told:
                    self._tell(past, search_space)
            point = self._optimizer.ask(_time(trial))
        return {name: _outward(each, point[name]) for name, each in search_space.items()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def _tell(self, trial: FrozenTrial, space: dict[str, BaseDistribution]) -> None:
        self._told.add(trial.number)
        if all(trial.distributions.get(name) == each for name, each in space.items()):
            point = {name: _inward(each, trial.params[name]) for name, each in space.items()}
            value = trial.value if trial.state == TrialState.COMPLETE else None
            with suppress(
                InputError
            ):  # Optuna lets an enqueued trial repeat another, or lie outside the space
                self._optimizer.tell(point, float("nan") if value is None else value, _time(trial))


def _time(trial: FrozenTrial) -> Any:
    return trial.user_attrs.get("time", trial.number)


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
    return round((value - given.low) / given.step) if given.step and not given.log else value


def _outward(given: Any, value: Any) -> Any:
    if isinstance(given, CategoricalDistribution):
        return given.choices[value]
    return min(given.low + value * given.step, given.high) if given.step and not given.log else value
