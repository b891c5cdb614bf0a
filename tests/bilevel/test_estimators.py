import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from driftwise.bilevel.estimators import SelfTuningLogistic, SelfTuningRidge
from driftwise.errors import InputError


def rows(count, seed=0, sign=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 12))
    return x, sign * x[:, :3].sum(1) + rng.normal(size=count)


@pytest.mark.parametrize("kind", [SelfTuningRidge, SelfTuningLogistic])
def test_scikit_learns_own_checks(kind):
    check_estimator(kind(), on_skip=None)


def test_a_fit_is_as_good_as_cross_validation():
    (x, y), (x_new, y_new) = rows(400), rows(5000, 1)
    order = np.argsort(y)
    assert (
        SelfTuningRidge().fit(x[order], y[order]).score(x_new, y_new)
        > RidgeCV().fit(x, y).score(x_new, y_new) - 0.005
    )
    ours, theirs = (
        log_loss(y_new > 0, model.fit(x, y > 0).predict_proba(x_new))
        for model in (
            SelfTuningLogistic(),
            GridSearchCV(LogisticRegression(), {"C": np.logspace(-2, 2, 5)}, scoring="neg_log_loss"),
        )
    )
    assert ours < theirs + 0.01


def test_a_fit_shrinks_noise_away_and_leaves_a_few_clean_rows_alone():
    x, noise = np.random.default_rng(0).normal(size=(2, 2120, 60))
    assert SelfTuningRidge().fit(x[:120], noise[:120, 0]).score(x[120:], noise[120:, 0]) > -0.2
    x = x[:, :3]
    assert SelfTuningRidge().fit(x[:12], x[:12].sum(1)).score(x, x.sum(1)) > 0.995


def test_memory_shortens_when_the_world_changes():
    model = SelfTuningRidge().partial_fit(*rows(1000))
    steady, resumed = model.half_life_, pickle.loads(pickle.dumps(model))
    model.partial_fit(*rows(100, 1, sign=-1))
    assert model.half_life_ < steady / 3
    assert resumed.partial_fit(*rows(100, 1, sign=-1)).coef_.tolist() == model.coef_.tolist()
    assert model.partial_fit(*rows(400, 2, sign=-1)).coef_[:3] == pytest.approx([-1] * 3, abs=0.3)


def test_units_and_origins_do_not_matter():
    (x, y), units = rows(100), np.logspace(-4, 4, 12)
    plain = SelfTuningRidge().partial_fit(x, y).predict(x)
    moved = SelfTuningRidge().partial_fit((x + 1e4) * units, 50 * y + 1e6).predict((x + 1e4) * units)
    assert (moved - 1e6) / 50 == pytest.approx(plain, abs=1e-4)


def test_a_label_outside_the_classes_is_refused():
    model = SelfTuningLogistic().partial_fit([[0.0]], ["a"], classes=["a", "b"])
    with pytest.raises(InputError, match="classes="):
        model.partial_fit([[1.0]], ["c"])


def test_river_takes_them_a_row_at_a_time():
    pytest.importorskip("river")
    from river import compat, evaluate, metrics

    x, y = rows(300)
    features = [dict(enumerate(row)) for row in x]
    ridge = compat.convert_sklearn_to_river(SelfTuningRidge())
    logistic = compat.convert_sklearn_to_river(SelfTuningLogistic(), classes=[False, True])
    assert evaluate.progressive_val_score(zip(features, y, strict=True), ridge, metrics.MSE()).get() < 1.5
    assert (
        evaluate.progressive_val_score(zip(features, y > 0, strict=True), logistic, metrics.Accuracy()).get()
        > 0.75
    )
