"""ABO beside the same step written in BoTorch, with the refit in every period.

Both sides use the same kernel, priors, window, warm start, L-BFGS budget and q, and both search the vertices only,
which spares BoTorch its usual search over the simplex. BoTorch is timed on a sample of consecutive periods with a
full window, from ABO's own observations; ABO is timed on the whole backtest through the public API.
"""

import copy
import time
import warnings

import gpytorch
import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll_scipy
from botorch.models import SingleTaskGP
from gpytorch.constraints import GreaterThan, Positive
from gpytorch.kernels import CosineKernel, LinearKernel, RBFKernel, ScaleKernel
from gpytorch.priors import NormalPrior

import driftwise as dw
from driftwise.bayesopt.gp import NOISE_FLOOR
from driftwise.engine.trader import Trader

SAMPLED_PERIODS = 20
STRATEGY = dw.ABO()
LOG = {"transform": torch.exp, "inv_transform": torch.log}


def build(x, y, hyper, centre):
    """The model at the given log hyperparameters, and those as its parameters in the same order."""
    assets = x.shape[1] - 1
    envelope = RBFKernel(active_dims=[assets], lengthscale_constraint=Positive(**LOG))
    cosine = CosineKernel(active_dims=[assets], period_length_constraint=Positive(**LOG))
    linear = LinearKernel(ard_num_dims=assets, active_dims=range(assets), variance_constraint=Positive(**LOG))
    kernel = ScaleKernel(envelope * cosine * linear, outputscale_constraint=Positive(**LOG))
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=GreaterThan(NOISE_FLOOR, **LOG))
    model = SingleTaskGP(
        x,
        y,
        likelihood=likelihood,
        covar_module=kernel,
        mean_module=gpytorch.means.ZeroMean(),
        outcome_transform=None,
    )
    owners = [
        (likelihood.noise_covar, "raw_noise"),
        (kernel, "raw_outputscale"),
        (envelope, "raw_lengthscale"),
        (cosine, "raw_period_length"),
        (linear, "raw_variance"),
    ]
    parts = zip(owners, np.split(hyper, [1, 2, 3, 4]), np.split(centre, [1, 2, 3, 4]), strict=True)
    for (owner, name), values, medians in parts:
        raw = getattr(owner, name)
        raw.data = torch.tensor(values).reshape(raw.shape)
        prior = NormalPrior(torch.tensor(medians).reshape(raw.shape), STRATEGY.prior_width)
        owner.register_prior("log_prior", prior, lambda module, name=name: getattr(module, name))
    return model, [getattr(owner, name) for owner, name in owners]


def halve_period(hyper):
    """GPyTorch's cosine kernel is cos(π·lag / p)."""
    return hyper - np.log(2) * (np.arange(len(hyper)) == 3)


def window(state, period):
    """The observations, standardised, their unit, and the vertices in the next period."""
    assets, times = len(state.weights), np.arange(period - len(state.held), period) + 1
    unit = np.sqrt(np.mean(state.responses**2))
    x = torch.tensor(np.column_stack([np.eye(assets)[state.held], times]))
    vertices = torch.tensor(np.column_stack([np.eye(assets), np.full(assets, period + 1)]))
    return x, torch.tensor(state.responses / unit)[:, None], unit, vertices


def choose(model, vertices):
    """q proposals by expected improvement with Kriging believer; then the one with the best mean."""
    model.eval()
    with torch.no_grad():
        mean, proposals = model.posterior(vertices).mean[:, 0], []
        for _ in range(STRATEGY.q):
            if proposals:
                last = proposals[-1:]
                model = model.condition_on_observations(vertices[last], mean[last, None])
            scores = LogExpectedImprovement(model, best_f=mean.max())(vertices[:, None])
            scores[proposals] = -torch.inf
            proposals.append(int(scores.argmax()))
    return max(proposals, key=lambda asset: mean[asset]), mean.numpy()


def botorch_step(state, period, hyper):
    x, y, _, vertices = window(state, period)
    model, parameters = build(x, y, hyper, halve_period(state.prior.centre))
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    fit_gpytorch_mll_scipy(likelihood, options={"maxiter": STRATEGY.iterations})
    choose(model, vertices)
    return np.concatenate([each.detach().numpy().ravel() for each in parameters])


def last_states(market):
    states = []
    Trader.open(STRATEGY, dw.Rules(), market).advance(
        market, lambda trader: states.append(copy.deepcopy(trader.state))
    )
    return list(enumerate(states))[-SAMPLED_PERIODS:]


def check_same_model(period, state):
    x, y, unit, vertices = window(state, period)
    model, _ = build(x, y, halve_period(state.hyper), halve_period(state.prior.centre))
    np.testing.assert_allclose(unit * choose(model, vertices)[1], state.mean, atol=1e-8)


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # as ABO has; more are no faster on matrices this small
    torch.set_default_dtype(torch.float64)
    print("| dataset | driftwise, a period | BoTorch, a period | ratio |\n|---|---|---|---|")
    for name in ("djia", "tse"):
        market = dw.load(name)
        states = last_states(market)
        check_same_model(*states[-1])
        ours = np.median(
            [timed(lambda market=market: dw.backtest(STRATEGY, market)) for _ in range(7)]
        ) / len(market.periods)
        hyper = botorch_step(states[0][1], states[0][0], halve_period(states[0][1].hyper))
        start = time.perf_counter()
        for period, state in states[1:]:
            hyper = botorch_step(state, period, hyper)
        theirs = (time.perf_counter() - start) / (len(states) - 1)
        print(f"| {name} | {ours * 1e6:.0f} µs | {theirs * 1e3:.0f} ms | {theirs / ours:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
