"""The parts of gp-kelly against closed forms, finite differences and a general solver."""

import numpy as np
import pytest
from scipy.optimize import minimize

from driftwise.strategies.gp_kelly import regression as gp
from driftwise.strategies.gp_kelly.bet import BetTerms, allocate
from driftwise.strategies.gp_kelly.features import (
    FEATURES,
    OWN_MOVE,
    PART_OF,
    PARTS,
    decompose,
    empty_factors,
    empty_snapshot,
)
from driftwise.strategies.gp_kelly.forecaster import DEPTH, NOT_KEPT, empty_plan, learn_values, slot_of
from driftwise.strategies.gp_kelly.regression import decay_of, hypergradient

PERIODS, ASSETS = 30, 7


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    hyper = np.log([*random.uniform(0.02, 0.2, len(PARTS)), 20.0])
    return (
        random.normal(size=(PERIODS + 1, FEATURES, ASSETS)),
        random.normal(size=(PERIODS + 1, ASSETS)),
        hyper,
    )


def fitted(features, outcomes, hyper):
    posterior = gp.empty_posterior()
    for period in range(PERIODS):
        gp.absorb(posterior, gp.moments_of(features[period], outcomes[period]), decay_of(hyper))
    gp.refit(posterior, hyper)
    return posterior


def textbook_gp(features, outcomes, hyper):
    """The mean and variance at the last period's features, from the kernel matrix of all earlier points."""
    scaled = features.transpose(0, 2, 1) * np.exp(hyper[PART_OF])
    train, test = scaled[:-1].reshape(-1, FEATURES), scaled[-1]
    noise = np.repeat((1 - np.exp(-hyper[-1])) ** -np.arange(PERIODS)[::-1], ASSETS)
    gain = np.linalg.solve(train @ train.T + np.diag(noise), train @ test.T).T
    return gain @ outcomes[:-1].ravel(), np.diag(test @ test.T - gain @ train @ test.T)


def test_the_posterior_is_that_of_a_gp_whose_noise_grows_with_age(data):
    posterior, latest = fitted(*data), data[0][-1]
    means, variances = np.empty(ASSETS), np.zeros(ASSETS)
    gp.predict(posterior.coefficients, latest, means)
    gp.add_variances(posterior, latest, variances)
    np.testing.assert_allclose([means, variances], textbook_gp(*data), rtol=1e-9)


def test_the_hypergradient_matches_finite_differences(data):
    features, outcomes, hyper = data

    def loss(at):
        return 0.5 * np.sum((textbook_gp(features, outcomes, at)[0] - outcomes[-1]) ** 2)

    expected = [(loss(hyper + step) - loss(hyper - step)) / 2e-5 for step in 1e-5 * np.eye(len(hyper))]
    gradient = hypergradient(fitted(*data), hyper, gp.moments_of(features[-1], outcomes[-1]))
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-8)


def test_traces_pair_features_with_the_discounted_sum_of_later_outcomes(data):
    features, outcomes, _ = data
    plan = empty_plan(ASSETS, 20.0)
    plan.persistence[0] = 0.6
    for pair in zip(features, outcomes, strict=True):
        learn_values(plan, *pair, 1.0, 1)
    sums = [0.6 ** np.arange(len(outcomes) - start) @ outcomes[start:] for start in range(len(outcomes))]
    np.testing.assert_allclose(plan.cross, np.einsum("tka,ta->k", features, sums))


@pytest.mark.parametrize("seed", range(10))
def test_the_allocation_matches_a_general_solver(seed):
    random, size = np.random.default_rng(seed), 6
    values, risks, costs = (
        random.normal(0, 1, size),
        random.uniform(0.5, 6, size),
        random.uniform(0, 0.6, size),
    )
    held, caps = random.dirichlet(np.ones(size)), random.uniform(0.25, 1, size)

    def loss(both):  # the weights, then bounds on the sizes of the trades
        return 0.5 * risks @ (both[:size] - 1 / size) ** 2 - values @ both[:size] + costs @ both[size:]

    constraints = [
        {"type": "eq", "fun": lambda both: both[:size].sum() - 0.9},
        {"type": "ineq", "fun": lambda both: both[size:] - (both[:size] - held)},
        {"type": "ineq", "fun": lambda both: both[size:] + (both[:size] - held)},
    ]
    bounds = [(0, cap) for cap in caps] + [(0, 1)] * size
    expected = minimize(loss, np.full(2 * size, 0.15), bounds=bounds, constraints=constraints, tol=1e-13)
    weights = np.empty(size)
    allocate(BetTerms(values, risks, costs, held, caps), 1 / size, 0.9, weights)
    np.testing.assert_allclose(weights, expected.x[:size], atol=1e-5)


@pytest.mark.parametrize(("edge", "bought"), [(0.0019, 0.0), (0.0021, 0.125)])
def test_a_switch_needs_an_edge_above_both_fees(edge, bought):
    held, weights = np.full(2, 0.5), np.empty(2)
    choice = BetTerms(np.array([edge, 0.0]), np.full(2, 4e-4), np.full(2, 0.001), held, np.ones(2))
    allocate(choice, 0.5, 1.0, weights)
    np.testing.assert_allclose(weights - held, [bought, -bought], atol=1e-12)


def test_the_factors_find_the_principal_components():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(20, 2)))[0].T
    factors, now = empty_factors(20, 2), empty_snapshot(20, 2)
    for number in range(1, 1500):
        now.drivers[OWN_MOVE] = random.normal(0, [4, 2]) @ axes + random.normal(0, 0.3, 20)
        decompose(factors, number, now)
    np.testing.assert_allclose(np.abs(factors.axes @ axes.T).diagonal(), [16, 4], rtol=0.2)


@pytest.mark.parametrize("lag", [0, 1, DEPTH - 1, DEPTH, 17, 100])
def test_the_ring_returns_the_snapshot_of_the_close_that_placed_the_order(lag):
    ring, read = [None] * DEPTH, 0
    for close in range(1, 400):
        if (slot := slot_of(close - 1 - lag, lag)) != NOT_KEPT:
            assert ring[slot] == close - 1 - lag
            read += 1
        if (slot := slot_of(close, lag)) != NOT_KEPT:
            ring[slot] = close
    assert read == (398 - lag) // (lag // DEPTH + 1)
