"""One short run of each example. Their tables over five seeds are in docs/figures.md."""

import runpy
from pathlib import Path

import pytest

from driftwise.bilevel import OBBO, SOGD

EXAMPLES = Path(__file__).parents[2] / "examples"
for needed in ("torch", "sklearn", "river"):
    pytest.importorskip(needed)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_weights_tell_clean_examples_from_mislabelled_ones():
    scores, weights = example("example_weights")["run"](0)
    assert scores["OBBO"] > scores["clean only"] - 0.02 > scores["untuned"]
    assert weights[:400].mean() < 0.3 * weights[400:].mean()


def test_a_penalty_for_each_feature_beats_any_one_penalty():
    scores = example("feature_penalties")["run"](0, rounds=80)[0]
    assert scores["OBBO"] < scores["best of five fixed"]


def test_a_tuned_loss_helps_rare_classes():
    scores = example("loss_tuning")["run"](0, rounds=20, adam_steps=200)[0]
    assert scores["OBBO"] > scores["untuned"]


def test_the_self_tuning_ridge_follows_a_drift():
    errors = example("drifting_regression")["run"](0, rows=1500).mean()
    assert errors["SelfTuningRidge"] < errors["river"]
    assert errors["OBBO, 10 rows and the last fit"] < errors["best penalties, window of 10"]


def test_the_smoother_is_as_good_as_cross_validation():
    scores = example("smoothing")["run"](0)[0]
    assert scores["OBBO"] < 1.02 * scores["Whittaker"]


@pytest.mark.parametrize("kind", [OBBO, SOGD])
def test_meta_learning_lowers_the_error_on_new_tasks(kind):
    losses = example("meta_learning")["run"](kind, rounds=120)
    assert losses.tail(40).mean() < 0.5 * losses.head(20).mean()
