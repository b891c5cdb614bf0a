import math

import optuna
import pytest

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
