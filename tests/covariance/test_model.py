import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.covariance import factor_form, model
from driftwise.covariance.sketch import absorb
from driftwise.covariance.volatility import volatility_path
from driftwise.engine.states import carry_over


def simulated(periods, assets, seed=0):
    """Returns with three factors, and their true covariance."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal([[0.01], [0], [0]], 0.004, (3, assets))
    truth = loadings.T @ loadings + np.diag(rng.uniform(0.005, 0.02, assets) ** 2)
    return rng.multivariate_normal(np.zeros(assets), truth, periods), truth


def trained(returns, **options):
    state = model.start_risk(returns.shape[1], **options)
    for row in returns:
        model.update_risk(state, row)
    return state


def loss(covariance, returns):
    return (
        (returns @ np.linalg.solve(covariance, returns) + np.linalg.slogdet(covariance)[1]) / 2 / len(returns)
    )


def mean_loss(returns, start, **options):
    state, losses = trained(returns[:start], **options), []
    for row in returns[start:]:
        losses.append(loss(factor_form.dense(state.covariance), row))
        model.update_risk(state, row)
    return np.mean(losses)


@pytest.mark.parametrize("assets", [1, 5, 70])
def test_the_factor_form_agrees_with_the_dense_matrix(assets):
    form = trained(simulated(60, assets)[0]).covariance
    matrix, out = factor_form.dense(form), np.zeros(assets)
    vector = np.random.default_rng(1).normal(size=assets)
    factor_form.multiply(form, vector, out)
    assert out == pytest.approx(matrix @ vector)
    assert factor_form.portfolio_variance(form, vector) == pytest.approx(vector @ matrix @ vector)
    assert factor_form.variance(form, 0) == pytest.approx(matrix[0, 0])
    for kept in (np.arange(assets) >= 0, np.arange(assets) % 2 == 0, np.arange(assets) % 2 == 1):
        factor_form.solve(form, np.where(kept, vector, np.nan), out)
        assert out[kept] == pytest.approx(np.linalg.solve(matrix[kept][:, kept], vector[kept]))
        assert not out[~kept].any()


def test_a_sketch_keeps_the_diagonal_and_finds_the_leading_components():
    returns, _ = simulated(500, 30)
    rows, remainder = np.zeros((8, 30)), np.zeros(30)
    for turn, vector in enumerate(returns.copy()):
        absorb(rows, 1.0, vector, turn)
        remainder += vector**2
    assert (rows**2).sum(axis=0) + remainder == pytest.approx((returns**2).sum(axis=0))
    assert np.linalg.norm(rows[:3], axis=1) == pytest.approx(np.linalg.svd(returns)[1][:3], rel=0.02)


def test_the_hypergradient_matches_finite_differences():
    returns, _ = simulated(200, 8)
    state, last = trained(returns[:-2], lr=0), returns[-1].copy()
    last[3] = np.nan
    kept = ~np.isnan(last)

    def shifted_loss(tuner_of, setting, step):
        other = copy.deepcopy(state)
        model.update_risk(other, returns[-2])
        tuner_of(other).values[setting] += step
        model.update_risk(other, np.full(8, np.nan))  # forecasts again, and learns nothing
        return loss(factor_form.dense(other.covariance)[kept][:, kept], last[kept]), other

    for tuner_of in (lambda each: each.tuner, lambda each: each.volatility.tuner):
        _, scored = shifted_loss(tuner_of, 0, 0)
        model.update_risk(scored, last)
        tuner = tuner_of(scored)
        gradient = tuner.stored[(tuner.rounds[0] - 1) % len(tuner.stored)]
        differences = [
            (shifted_loss(tuner_of, k, 1e-5)[0] - shifted_loss(tuner_of, k, -1e-5)[0]) / 2e-5
            for k in range(len(gradient))
        ]
        assert np.count_nonzero(gradient) >= len(gradient) - 1
        assert gradient == pytest.approx(differences, abs=1e-7)


def test_it_nears_the_true_covariance_and_tuning_helps():
    returns, truth = simulated(2500, 20)
    best = np.mean([loss(truth, row) for row in returns[1500:]])
    tuned, fixed = mean_loss(returns, 1500), mean_loss(returns, 1500, lr=0)
    assert best < tuned < best + 0.02
    assert tuned - best < 0.6 * (fixed - best)


def test_awkward_panels_keep_it_positive_definite():
    returns, _ = simulated(400, 60)
    returns[:, 0] = 0
    returns[:, 1] = returns[:, 2]
    returns[:300, 3] = returns[100:200, 4] = returns[:, 5] = returns[150] = np.nan
    returns[:350, 6] = 0
    returns[250, 7], returns[260, 8] = 1e8, -1
    risk = dw.RiskModel(range(60))
    for row in returns:
        risk.update(row)
        np.linalg.cholesky(risk.covariance)
    covariance, volatility = risk.covariance, risk.volatility
    assert volatility[0] < 1e-4
    assert covariance[1][2] / volatility[1] / volatility[2] > 0.6
    for asset in (3, 4, 6, 7, 8):
        assert 0.5 < volatility[asset] / returns[-50:, asset].std() < 2


def test_it_follows_listings_and_delistings():
    returns, _ = simulated(300, 6)
    returns[:200, 5] = np.nan
    state = carry_over(trained(returns[:200, :5].copy()), model.start_risk(6), "abcde", "abcdef")
    for row in returns[200:]:
        model.update_risk(state, row)
    matrix = factor_form.dense(state.covariance)
    assert matrix == pytest.approx(factor_form.dense(trained(returns).covariance), rel=0.1, abs=5e-6)

    factor_form.solve(state.covariance, np.ones(6), np.zeros(6))
    state, out = carry_over(state, model.start_risk(5), "abcdef", "bcdef"), np.zeros(5)
    factor_form.solve(state.covariance, np.ones(5), out)
    assert out == pytest.approx(np.linalg.solve(matrix[1:, 1:], np.ones(5)))


def test_the_units_of_returns_do_not_matter():
    returns, _ = simulated(300, 5)
    small, large = (factor_form.dense(trained(returns * unit).covariance) for unit in (0.1, 1))
    assert 100 * small == pytest.approx(large, rel=0.01)


def test_volatilities_follow_a_change_and_use_no_later_return():
    truth = np.repeat([[0.01, 0.002], [0.03, 0.006]], 600, axis=0)
    returns = np.random.default_rng(0).normal(0, truth)
    path = volatility_path(returns)
    for calm in (slice(300, 600), slice(660, 1200)):
        assert np.mean(path[calm] / truth[calm], axis=0) == pytest.approx([1, 1], abs=0.15)
    assert np.array_equal(volatility_path(returns[:600]), path[:600])


def test_returns_are_matched_by_name_and_a_pickled_model_carries_on():
    frame = pd.DataFrame(simulated(50, 3)[0], columns=["a", "b", "c"])
    frame.loc[49, "b"] = np.nan
    whole, stepped = dw.RiskModel(["a", "b", "c"]), dw.RiskModel(frame.columns)
    whole.update(frame.to_numpy())
    stepped.update(frame.iloc[:48, ::-1])
    stepped = pickle.loads(pickle.dumps(stepped))
    stepped.update(frame.loc[48, ["c", "a", "b"]])
    stepped.update(frame.loc[49].dropna().to_dict())
    pd.testing.assert_frame_equal(stepped.covariance, whole.covariance, check_exact=True)
    assert np.allclose(whole.loadings @ whole.loadings.T + np.diag(whole.specific), whole.covariance, atol=0)
    assert whole.settings.index.is_unique


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        ([0.1], "each of 2 assets"),
        ([[0, 0], [0.1, -2]], "return of b is -2"),
        ([np.inf, 0], "return of a is inf"),
        ({"z": 0.1}, "Unknown asset 'z'"),
        (["up", "down"], "must be numbers"),
    ],
)
def test_bad_returns_are_refused_and_change_nothing(returns, message):
    risk = dw.RiskModel(["a", "b"])
    with pytest.raises(dw.InputError, match=message):
        risk.update(returns)
    assert risk.covariance.equals(dw.RiskModel(["a", "b"]).covariance)


@pytest.mark.parametrize("assets", [[], "ab", 3, ["a", "a"]])
def test_bad_assets_are_refused(assets):
    with pytest.raises(dw.InputError, match="assets"):
        dw.RiskModel(assets)
