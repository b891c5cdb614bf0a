"""The compiled Gaussian process against a dense one written from the formulas, with autograd's gradient."""

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

from driftwise.bayesopt.acquisition import log_expected_improvement, propose
from driftwise.bayesopt.fitting import Prior, refit
from driftwise.bayesopt.gp import (
    NOISE_FLOOR,
    Observations,
    Points,
    condition,
    covariance,
    loss_gradient,
    predict,
)
from driftwise.numerics.lbfgs import no_curvature

ASSETS, NOW = 4, 121


def dense_kernel(hyper, a, a_times, b, b_times):
    a, b, lags = torch.tensor(a), torch.tensor(b), torch.tensor(a_times[:, None] - b_times[None, :]).double()
    values = hyper.exp()
    _, variance, length, period = values[:-ASSETS]
    in_time = variance * torch.exp(-(lags**2) / (2 * length**2)) * torch.cos(2 * torch.pi * lags / period)
    return in_time * (a @ torch.diag(values[-ASSETS:]) @ b.T)


def in_full(points):
    return np.eye(ASSETS)[points.blocks] if points.values.shape[1] == 1 else points.values


def dense(data, hyper, candidates):
    """The loss, its gradient, and the posterior mean and covariance at `candidates`."""
    hyper, x, y = torch.tensor(hyper, requires_grad=True), in_full(data.points), torch.tensor(data.responses)
    gram = dense_kernel(hyper, x, data.times, x, data.times)
    gram = gram + (hyper[0].exp() + NOISE_FLOOR) * torch.eye(len(y), dtype=torch.float64)
    loss = -torch.distributions.MultivariateNormal(torch.zeros_like(y), gram).log_prob(y)
    loss.backward()
    now = np.full(len(candidates), NOW)
    cross = dense_kernel(hyper, candidates, now, x, data.times)
    own = dense_kernel(hyper, candidates, now, candidates, now)
    mean, joint = cross @ torch.linalg.solve(gram, y), own - cross @ torch.linalg.solve(gram, cross.T)
    return loss.item(), hyper.grad.numpy(), mean.detach().numpy(), joint.detach().numpy()


def problem(form, seed, length=10.0):
    random = np.random.default_rng(seed)
    times = np.arange(1, NOW)
    if form == "single assets":
        held = random.integers(1, ASSETS, len(times))  # asset 0 is never seen
        order = np.argsort(held, kind="stable")
        points, times = Points(np.ones((len(times), 1)), held[order]), times[order]
        vertices = Points(np.ones((ASSETS, 1)), np.arange(ASSETS))
    else:
        points = Points(random.dirichlet(np.ones(ASSETS), len(times)), np.zeros_like(times))
        vertices = Points(np.eye(ASSETS), np.zeros(ASSETS, dtype=np.int64))
    centre = np.log([0.3, 0.7, length, 25.0, *[1.0] * ASSETS])
    data = Observations(points, times, random.normal(size=len(times)))
    return data, centre + random.normal(0, 0.4, len(centre)), vertices


@pytest.mark.parametrize("form", ["single assets", "mixtures"])
@pytest.mark.parametrize("length", [0.3, 4.0, 200.0])
def test_likelihood_gradient_and_posterior_match_a_dense_calculation(form, length):
    data, hyper, vertices = problem(form, 0, length)
    loss, gradient, mean, joint = dense(data, hyper, np.eye(ASSETS))
    fit = condition(data, hyper, NOW)
    posterior = predict(data, fit, vertices, NOW)
    ours = [[covariance(fit, vertices, posterior, a, b) for b in range(ASSETS)] for a in range(ASSETS)]
    assert fit.loss == pytest.approx(loss, abs=1e-8)
    assert loss_gradient(data, hyper, fit) == pytest.approx(gradient, abs=1e-8)
    assert posterior.mean == pytest.approx(mean, abs=1e-8)
    assert posterior.variance == pytest.approx(np.diag(joint), abs=1e-8)
    assert np.array(ours) == pytest.approx(joint, abs=1e-8)


@pytest.mark.parametrize("form", ["single assets", "mixtures"])
def test_the_refit_ends_where_scipy_finds_no_better_map(form):
    data, hyper, _ = problem(form, 1)
    prior = Prior(hyper.copy(), 0.7)

    def loss(at):
        return condition(data, at, NOW).loss - stats.norm.logpdf(at, prior.centre, prior.width).sum()

    refit(data, hyper, prior, no_curvature(len(hyper)), 100, NOW)
    assert loss(hyper) < loss(prior.centre) - 1
    assert loss(hyper) < optimize.minimize(loss, hyper, method="L-BFGS-B").fun + 0.01


def improvement(mean, variance, incumbent):
    deviation = np.sqrt(np.maximum(variance, 1e-300))
    z = np.clip((mean - incumbent) / deviation, -40, 40)
    return (mean - incumbent) * stats.norm.cdf(z) + deviation * stats.norm.pdf(z)


@pytest.mark.parametrize("form", ["single assets", "mixtures"])
@pytest.mark.parametrize("seed", range(3))
def test_direct_never_beats_the_vertex_search(form, seed):
    data, hyper, vertices = problem(form, seed)
    _, _, mean, joint = dense(data, hyper, np.eye(ASSETS))
    fit, incumbent = condition(data, hyper, NOW), [mean.max(), data.responses.max(), -0.2][seed]
    posterior = predict(data, fit, vertices, NOW)
    proposals = propose(fit, vertices, posterior, np.ones(ASSETS, dtype=bool), incumbent, 3, 0)

    def shortfall(raw):
        x = raw / raw.sum()
        return -improvement(x @ mean, x @ joint @ x, incumbent)

    for asset in proposals:
        ours = improvement(mean[asset], joint[asset, asset], incumbent)
        general = -optimize.direct(shortfall, [(0, 1)] * ASSETS, maxfun=1500).fun
        assert 0.5 * ours < general <= ours * (1 + 1e-9)
        # Kriging believer: condition on this asset being worth its mean.
        joint = joint - np.outer(joint[asset], joint[asset]) / joint[asset, asset]
        incumbent = max(incumbent, mean[asset])


@pytest.mark.parametrize("z", [3.0, 0.0, -5.0, -29.0, -31.0, -100.0])
def test_log_expected_improvement_matches_its_integral(z):
    integral, _ = integrate.quad(
        lambda gain: gain * np.exp(z * gain - gain**2 / 2), 0, 12, points=[0.01, 0.1, 1]
    )
    expected = np.log(2 * integral) + stats.norm.logpdf(z)
    assert log_expected_improvement(1 + 2 * z, 4.0, 1.0) == pytest.approx(expected, abs=1e-7)
