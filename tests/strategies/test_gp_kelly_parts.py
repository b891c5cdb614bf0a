"""The parts of gp-kelly against closed forms, finite differences and a general solver."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from driftwise.covariance.factor_form import factor_form
from driftwise.engine.portfolio import terms_of
from driftwise.engine.rules import Rules
from driftwise.strategies.gp_kelly import bet
from driftwise.strategies.gp_kelly import regression as gp
from driftwise.strategies.gp_kelly.features import (
    FEATURES,
    OWN_MOVE,
    PARTS,
    PLAIN_VARIANCE,
    damp_factors,
    decompose,
    empty_factors,
    empty_table,
    parts_of_rows,
)
from driftwise.strategies.gp_kelly.forecaster import DEPTH, NOT_KEPT, HoldingValue, learn_values, slot_of
from driftwise.strategies.parts.allocation import WEIGHT

PERIODS, ASSETS, MEMORY, PART_OF = 30, 7, 20.0, parts_of_rows(0)
EXPECTED = np.linspace(-0.1, 0.1, FEATURES)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    log_scales = np.log(random.uniform(0.02, 0.2, len(PARTS)))
    return (
        random.normal(size=(PERIODS + 1, FEATURES, ASSETS)),
        random.normal(size=(PERIODS + 1, ASSETS)),
        log_scales,
    )


def fitted(features, outcomes, log_scales):
    regression = gp.empty_regression(PART_OF, EXPECTED, MEMORY)
    for period in range(PERIODS):
        gp.absorb(regression, features[period], outcomes[period], np.zeros(ASSETS))
    gp.refit(regression, log_scales)
    return regression


def textbook_gp(features, log_scales):
    """The covariances of the past outcomes, of those with the last period's function values, and of these."""
    scaled = features.transpose(0, 2, 1) * np.exp(log_scales[PART_OF])
    train, test = scaled[:-1].reshape(-1, FEATURES), scaled[-1]
    noise = np.repeat((1 - 1 / MEMORY) ** -np.arange(PERIODS)[::-1], ASSETS)
    return train @ train.T + np.diag(noise), train @ test.T, test @ test.T


def test_the_posterior_is_that_of_a_gp_whose_noise_grows_with_age(data):
    features, outcomes, log_scales = data
    regression, (past, between, latest) = fitted(*data), textbook_gp(features, log_scales)
    gain = np.linalg.solve(past, between).T
    means = EXPECTED @ features
    np.testing.assert_allclose(
        regression.coefficients @ features[-1], means[-1] + gain @ (outcomes - means)[:-1].ravel()
    )
    np.testing.assert_allclose(
        gp.posterior_variances(regression, features[-1]), np.diag(latest - gain @ between)
    )


def test_the_hypergradient_is_that_of_the_marginal_likelihood(data):
    features, outcomes, log_scales = data

    def loss(at):
        return -multivariate_normal.logpdf(
            (outcomes - EXPECTED @ features)[:-1].ravel(), cov=textbook_gp(features, at)[0]
        )

    expected = [
        (loss(log_scales + step) - loss(log_scales - step)) / 2e-5 for step in 1e-5 * np.eye(len(PARTS))
    ]
    regression = fitted(*data)
    regression.scatter[:] = regression.gram[
        regression.shape.origin + np.arange(FEATURES)
    ]  # independent errors
    gp.hypergradient(regression, ASSETS, gradient := np.zeros(len(PARTS)))
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_traces_pair_features_with_the_discounted_sum_of_later_outcomes(data):
    features, outcomes, _ = data
    holding = HoldingValue(np.zeros((FEATURES, ASSETS)), *np.zeros((2, FEATURES)), np.zeros(ASSETS))
    for pair in zip(features, outcomes, strict=True):
        learn_values(holding, *pair, 1.0, 0.6)
    sums = [0.6 ** np.arange(len(outcomes) - start) @ outcomes[start:] for start in range(len(outcomes))]
    np.testing.assert_allclose(holding.cross, np.einsum("tka,ta->k", features, sums))


@pytest.mark.parametrize("seed", range(6))
def test_the_bet_matches_a_general_solver(seed):
    random, size = np.random.default_rng(seed), 6
    rules = Rules(fee=2e-4, short=seed > 1, borrow=0.02, max_weight=0.7)
    costs, limits, *_ = terms_of(rules, list("ABCDEF"))
    costs.impact[:] = random.uniform(0, 1e-3, size)
    loadings = np.vstack([random.normal(0.005, 0.01, (3, size)), np.zeros((7, size))])
    scales, values, held = (
        random.uniform(0.01, 0.02, size),
        random.normal(0, 0.003, size),
        random.dirichlet(np.ones(size)),
    )
    problem, terms = bet.empty_problem(size, 0), bet.BetSize(0.5, 0.8, 2.0, 0.01, 1.0, 1.0)
    bet.choose(
        problem, factor_form(loadings, scales**2), scales, values, limits, costs, held, scales > 0, terms
    )

    own = (1 + bet.MODEL_ERROR) * scales**2
    fading = np.sqrt(terms.life)
    band = fading * own * (bet.BAND_MOVES * scales + bet.BAND_FEES * rules.fee) / size
    covariance = loadings.T @ loadings + np.diag(own)

    def loss(all_three):  # the weights, then bounds on the trades and on the short positions
        weights, trades, shorts = all_three.reshape(3, size)
        paid = rules.fee * trades.sum() + costs.impact @ trades**1.5 + 0.02 * 0.01 * shorts.sum()
        risk = (weights - 1 / size) @ covariance @ (weights - 1 / size)
        return 1e3 * (fading / 2 * risk + band @ trades - 0.5 * (0.8 * values @ weights - paid))

    def slack(all_three):
        weights, trades, shorts = all_three.reshape(3, size)
        return np.r_[trades - (weights - held), trades + weights - held, shorts + weights, 0.5 - shorts.sum()]

    constraints = [{"type": "eq", "fun": lambda x: x[:size].sum() - 1}, {"type": "ineq", "fun": slack}]
    bounds = [(-0.7 if rules.short else 0, 0.7)] * size + [(0, 2)] * 2 * size
    expected = minimize(loss, np.full(3 * size, 0.15), bounds=bounds, constraints=constraints, tol=1e-12)
    np.testing.assert_allclose(problem.terms[WEIGHT], expected.x[:size], atol=2e-3)


def test_the_factors_find_the_principal_components():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(20, 2)))[0].T
    factors, now = empty_factors(20, 2), empty_table(20, FEATURES, 2)
    for number in range(1, 1500):
        now.drivers[OWN_MOVE] = random.normal(0, [4, 2]) @ axes + random.normal(0, 0.3, 20)
        decompose(factors, number, now)
    np.testing.assert_allclose(np.abs(factors.axes @ axes.T).diagonal(), [16, 4], rtol=0.2)


def test_damping_whitens_a_strong_axis_and_leaves_the_others():
    random = np.random.default_rng(0)
    basis, past = np.linalg.qr(random.normal(size=(5, 5)))[0], empty_table(5, FEATURES, 2)
    past.features[:], past.forecasts[:], outcomes = basis.sum(axis=0), basis.sum(axis=0), basis.sum(axis=0)
    damp_factors(basis[:2] * [[4 * PLAIN_VARIANCE], [1.0]], past, outcomes)
    for row in (*past.features, past.forecasts, outcomes):
        np.testing.assert_allclose(basis @ row, [0.5, 1, 1, 1, 1])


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
