import math
from threading import Lock

import optuna
import pytest

from driftwise.bayesopt import Optimizer
from driftwise.bayesopt.optuna import ABOSampler


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_sampler_follows_a_moving_optimum_through_every_kind_of_parameter(direction, sign):
    def objective(trial):
        trial.set_user_attr("time", 3600.0 * trial.number)
        rate = math.log10(trial.suggest_float("rate", 1e-4, 1, log=True))
        size, share = trial.suggest_int("size", 10, 50, step=10), trial.suggest_float("share", 0, 1, step=0.5)
        kind = trial.suggest_categorical("kind", ["a", None])
        if trial.number == 7:
            raise ArithmeticError
        return sign * ((rate + 3 - trial.number / 30) ** 2 + (size / 20 - 2) ** 2 + share + (kind == "a"))

    study = optuna.create_study(direction=direction, sampler=ABOSampler(seed=0))
    study.optimize(objective, n_trials=60, catch=ArithmeticError)
    late = study.trials_dataframe().tail(10)
    assert (sign * late["value"]).median() < 0.1
    assert late["params_size"].median() == 40


def grid(trial):
    return trial.suggest_int("a", 0, 5) + trial.suggest_int("b", 0, 5)


def workers(count):
    """Studies with one storage and one seed, but a sampler each, as separate processes have."""
    storage = optuna.storages.InMemoryStorage()
    return [
        optuna.create_study(storage=storage, study_name="shared", load_if_exists=True, sampler=ABOSampler(0))
        for _ in range(count)
    ]


@pytest.mark.parametrize("finished", [0, 15])
def test_workers_keep_clear_of_trials_that_have_suggested_only_some_parameters(finished):
    studies = workers(4)
    studies[0].optimize(grid, n_trials=finished)
    trials = [study.ask() for study in studies]
    for trial in trials:
        trial.suggest_int("a", 0, 5)
    for trial in trials:
        grid(trial)
    assert len({tuple(trial.params.values()) for trial in trials}) == 4


def test_a_point_that_another_process_claims_during_the_search_is_given_up(monkeypatch):
    first, second = workers(2)
    first.optimize(grid, n_trials=15)
    slow, quick, suggest = first.ask(), second.ask(), Optimizer.suggest

    def overtaken(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr("driftwise.bayesopt.optuna._ONE_AT_A_TIME", Lock())
        grid(quick)
        return suggest(*arguments)

    monkeypatch.setattr(Optimizer, "suggest", overtaken)
    assert (grid(slow), grid(quick)) == (1, 0)


def late_loss(objective, **options):
    study = optuna.create_study(sampler=ABOSampler(seed=0), **options)
    study.optimize(objective, n_trials=50)
    return study.trials_dataframe()["value"].tail(15).median()


def test_conditional_parameters_and_those_whose_range_varies_are_searched():
    def objective(trial):
        if trial.suggest_categorical("model", ["flat", "bowl"]) == "flat":
            return 0.3
        high = 1 + trial.number % 2 / 10
        return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, high) - 0.7) ** 2

    assert late_loss(objective) < 0.01  # a random point's is 0.2


def test_the_optimum_is_followed_by_pruned_trials_alone():
    def objective(trial):
        loss = (trial.suggest_float("x", 0, 1) - trial.number / 50) ** 2
        trial.report(loss + 5, step=0)
        if trial.number > 2:
            raise optuna.TrialPruned
        return loss

    assert late_loss(objective, pruner=optuna.pruners.HyperbandPruner(1, 9)) < 5.01


def test_a_time_that_is_set_after_the_suggestions_serves():
    def objective(trial):
        loss = (trial.suggest_float("x", 0, 1) - trial.number / 50) ** 2
        trial.set_user_attr("time", f"2024-01-01T00:{trial.number:02}Z")
        return loss

    assert late_loss(objective) < 0.01
