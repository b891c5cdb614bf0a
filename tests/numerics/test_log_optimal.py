import numpy as np
import pytest
from scipy import optimize

from driftwise.numerics.log_optimal import maximise_growth
from driftwise.numerics.simplex import uniform


def solve(relatives, stops=None):
    portfolios = np.empty((len(stops or [1]), relatives.shape[1]))
    maximise_growth(
        np.ascontiguousarray(relatives),
        np.arange(len(relatives)),
        np.array(stops or [len(relatives)]),
        portfolios,
    )
    return portfolios if stops else portfolios[0]


def assert_optimal(relatives, weights):
    """The KKT conditions. The largest gradient also bounds the mean log growth that is missed."""
    gradient = (relatives / (relatives @ weights)[:, None]).mean(axis=0) - 1
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-13)
    assert gradient.max() <= 1e-10
    assert np.abs(gradient * weights).max() <= 1e-10


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_scipy(seed):
    relatives = np.exp(np.random.default_rng(seed).normal(0, 0.3, (80, 10)))
    expected = optimize.minimize(
        lambda b: -np.log(relatives @ b).sum(),
        uniform(10),
        jac=lambda b: -(1 / (relatives @ b)) @ relatives,
        method="SLSQP",
        bounds=[(0, 1)] * 10,
        constraints=optimize.LinearConstraint(np.ones(10), 1, 1),
        options={"ftol": 1e-14},
    )
    assert solve(relatives) == pytest.approx(expected.x, abs=1e-6)


@pytest.mark.parametrize("horses", [2, 7, 100])
def test_kelly_bets_on_each_horse_as_often_as_it_wins(horses):
    random = np.random.default_rng(0)
    winners = random.integers(horses, size=300)
    relatives = np.eye(horses)[winners] * random.uniform(1, 9, horses)
    assert solve(relatives) == pytest.approx(np.bincount(winners, minlength=horses) / 300, abs=1e-11)


def test_only_the_periods_up_to_a_stop_count():
    relatives = np.array([[2.0, 1.0], [0.5, 1.0], [1e-3, 9.0]])
    assert solve(relatives, [0, 1, 2, 2]) == pytest.approx(
        np.array([[0.5, 0.5], [1, 0], [0.5, 0.5], [0.5, 0.5]]), abs=1e-11
    )


@pytest.mark.parametrize("relatives", [np.ones((5, 3)), np.full((4, 3), [[1.1], [0.9], [1.0], [1.3]])])
def test_assets_that_moved_alike_get_equal_weights(relatives):
    assert solve(relatives).tolist() == uniform(3).tolist()


@pytest.mark.parametrize("oddity", ["none", "twins", "flat", "ticks", "zeros", "extremes"])
def test_awkward_markets(oddity):
    random = np.random.default_rng(1)
    for _ in range(400):
        periods, assets = random.integers(1, 70), random.choice([1, 2, 3, 8, 30, 120])
        relatives = np.exp(random.normal(0, random.choice([1e-4, 0.02, 1.0]), (periods, assets)))
        if oddity == "twins":
            relatives = relatives[:, random.integers(assets, size=assets)]
        elif oddity == "flat":
            relatives[random.random(periods) < 0.6] = 1.0
        elif oddity == "ticks":
            relatives = 1 + random.integers(-1, 2, relatives.shape) / 8
        elif oddity == "zeros":
            relatives[:, 1:] *= random.random((periods, assets - 1)) > 0.1
        elif oddity == "extremes":
            relatives *= random.choice([1.0, 1e-8, 1e8], relatives.shape, p=[0.9, 0.05, 0.05])
        stops = [periods] if oddity == "zeros" else sorted(random.integers(1, periods + 1, 4))
        for stop, weights in zip(stops, solve(relatives, stops), strict=True):
            assert_optimal(relatives[:stop], weights)
