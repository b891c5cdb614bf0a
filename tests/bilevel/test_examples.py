import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_penalties_follow_the_useful_features():
    found = runpy.run_path(str(EXAMPLES / "drifting_penalties.py"))
    before, after = found["penalties"].values()
    assert 10 * before[:3].max() < before[3:].min()
    assert 10 * after[9:].max() < after[:9].min()
    assert found["errors"]["one penalty a feature"] < 0.8 * found["errors"]["one penalty for all"]


def test_meta_learning_lowers_the_error_on_new_tasks():
    pytest.importorskip("torch")
    losses = runpy.run_path(str(EXAMPLES / "meta_learning.py"))["losses"]
    assert losses.tail(100).mean() < 0.5 * losses.head(20).mean()
