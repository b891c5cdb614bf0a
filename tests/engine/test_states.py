import numpy as np
import pytest

from driftwise.engine.states import State, carry_over


def fresh(assets):
    return State(
        weights=np.full(assets, 1 / assets), pairs=np.eye(assets), lags=np.ones((3, assets)), count=0
    )


LEARNT = State(
    weights=np.array([0.5, 0.3, 0.2]), pairs=np.arange(9.0).reshape(3, 3), lags=np.eye(3) * 7, count=9
)


def test_a_newcomer_starts_fresh_and_the_others_keep_what_was_learnt():
    state = carry_over(LEARNT, fresh(4), "ABC", "ABCD")
    assert state.weights == pytest.approx([0.375, 0.225, 0.15, 0.25])
    assert state.pairs.tolist() == [[0, 1, 2, 0], [3, 4, 5, 0], [6, 7, 8, 0], [0, 0, 0, 1]]
    assert state.lags.tolist() == [[7, 0, 0, 1], [0, 7, 0, 1], [0, 0, 7, 1]]
    assert state.count == 9


def test_a_leaver_takes_only_its_own_entries():
    state = carry_over(LEARNT, fresh(2), "ABC", "AC")
    assert state.weights == pytest.approx([5 / 7, 2 / 7])
    assert state.pairs.tolist() == [[0, 2], [6, 8]]
    assert state.lags.tolist() == [[7, 0], [0, 0], [0, 7]]
