"""The optimiser's Gaussian process against scikit-learn's, finite differences and brute force."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from driftwise.bayesopt.gp import NOISE_FLOOR
from driftwise.bayesopt.kernels import LogNormal, Matern, Sites
from driftwise.bayesopt.surrogate import NOISE, TIME_KERNELS, Belief, Frame, Surrogate, objective_kernel

RANDOM = np.random.default_rng(0)
SITES, VALUES = Sites(RANDOM.uniform(-1, 1, (25, 3)), RANDOM.uniform(-60, 0, 25)), RANDOM.normal(size=25)
PROBES = Sites(RANDOM.uniform(-1, 1, (7, 3)), np.ones(1))


def test_the_posterior_is_scikit_learns():
    lengths = np.array([0.5, 1.0, 2.0])
    hyper = {"lengths": np.log(lengths), "stretch": np.zeros(1), "noise": np.log([0.1])}
    belief = Belief(
        Matern(LogNormal("lengths", 1, 1, 3), LogNormal("stretch", 1, 1)), hyper, SITES, VALUES, Frame()
    )
    peer = GaussianProcessRegressor(kernels.Matern(lengths, nu=2.5), alpha=0.1 + NOISE_FLOOR, optimizer=None)
    mean, joint = peer.fit(SITES.points, VALUES).predict(PROBES.points, return_cov=True)
    np.testing.assert_allclose(belief.predict(PROBES), [mean, np.sqrt(joint.diagonal())], atol=1e-9)
    _, joint = peer.predict(np.vstack([PROBES.points, SITES.points[-6:]]), return_cov=True)
    contrasts = np.hstack([np.eye(7), np.full((7, 6), -1 / 6)])
    np.testing.assert_allclose(
        belief.contrast(PROBES), [mean, np.sqrt((contrasts @ joint @ contrasts.T).diagonal())], atol=1e-9
    )
    assert belief.loss + 12.5 * np.log(2 * np.pi) == pytest.approx(-peer.log_marginal_likelihood())


@pytest.mark.parametrize("space_kernel", ["matern", "linear"])
@pytest.mark.parametrize("time_kernel", TIME_KERNELS)
def test_each_kernels_gradient_and_diagonal(space_kernel, time_kernel):
    model = Surrogate(objective_kernel(3, space_kernel, time_kernel))
    logs = model.logs + np.random.default_rng(1).normal(0, 0.5, len(model.logs))

    def belief(at):
        return Belief(model.kernel, model.named(at), SITES, VALUES, Frame(1.0, 0.2, 1.5, [-20.0], [3]))

    gradient = np.zeros(len(logs))
    belief(logs).add_loss_gradient(model.named(gradient))
    assert gradient == pytest.approx(
        approx_fprime(logs, lambda at: belief(at).loss, 1e-6), rel=1e-3, abs=1e-3
    )
    gram, _ = model.kernel(model.named(logs), SITES, SITES)
    assert model.kernel.diagonal(model.named(logs), SITES) == pytest.approx(gram.diagonal())


def test_relevance_is_the_rise_in_variance_without_each_observation():
    model = Surrogate(objective_kernel(3, "matern", "gabor"))

    def variance(rows):
        return (
            model.fit(Sites(SITES.points[rows], SITES.times[rows]), VALUES[rows], Frame()).predict(PROBES)[1]
            ** 2
        )

    rises = [np.mean(variance(np.arange(25) != i) / variance(slice(None)) - 1) for i in range(25)]
    assert model.fit(SITES, VALUES, Frame()).relevance(PROBES) == pytest.approx(rises, abs=1e-9)


def test_a_believed_point_lowers_doubt_and_moves_no_mean():
    belief = Surrogate(objective_kernel(3, "matern", "gabor")).fit(SITES, VALUES, Frame(3.0))
    mean, deviation = belief.believing(Sites(PROBES.points[:1], PROBES.times)).predict(PROBES)
    assert mean == pytest.approx(belief.predict(PROBES)[0])
    assert deviation[0] < np.sqrt(NOISE.median) < belief.predict(PROBES)[1][0]
