"""The risk model and its portfolios beside cvxcovariance, skfolio and Ledoit-Wolf. It needs the `bench` extra.

    python benchmarks/risk.py                  speed, and growth with the assets
    python benchmarks/risk.py accuracy FOLDER  losses, minimum-variance portfolios, volatility targets, value at risk
    python benchmarks/risk.py fixed FOLDER     OBBO beside the best fixed settings

FOLDER holds the files that `panels` names. The last two take some minutes; the peers' scores are cached.
"""

import math
import sys
import tracemalloc
import warnings
from pathlib import Path
from statistics import median
from tempfile import gettempdir
from time import perf_counter

import numba
import numpy as np
import pandas as pd
from cvx.covariance.combination import from_ewmas
from joblib import Memory
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from skfolio.datasets import load_factors_dataset, load_sp500_dataset
from skfolio.moments import RegimeAdjustedEWCovariance
from skfolio.optimization import MeanRisk
from sklearn.covariance import ledoit_wolf

import driftwise as dw
from driftwise.covariance import tails
from driftwise.covariance.factor_form import dense, solve
from driftwise.covariance.model import start_risk, update_risk

LENGTH, UNSCORED = 2000, 500
PAIRS = [(10, 21), (21, 63), (63, 125), (125, 250), (250, 500)]
ANNUAL = 100 * np.sqrt(252)

cached = Memory(Path(gettempdir()) / "driftwise-risk-benchmark", verbose=0).cache


def panels(folder):
    """Those that shaped the model, and those that were set aside until it was finished."""

    def read(source, **options):
        relatives = dw.load(source, **options).relatives
        return relatives.to_numpy() - 1

    top25 = read(folder / "top25-returns-2010-2022.csv.gz", kind="returns")
    etfs = read(folder / "etf-returns-2006-2022.csv.gz", kind="returns")
    bars = read(folder / "us-bars-2005-2022.parquet")
    small = read(folder / "us-small-caps-2005-2022.csv.gz")
    large = read(folder / "us-large-caps-2017-2022.csv.gz")
    blue_chips = read(load_sp500_dataset(), splits="real")
    cluster = fcluster(linkage((large / large.std(axis=0))[:UNSCORED].T, "ward"), 30, "maxclust")
    shaping = {
        "25 large caps": top25,
        "40 large caps": bars[:, ::2],
        "18 ETFs": etfs,
        "12 ETFs to 2014": etfs[:LENGTH, [0, 1, 2, 3, 6, 7, 9, 10, 11, 13, 15, 16]],
        "25 small caps to 2012": small[:LENGTH, ::2],
        "nyse-o": read("nyse-o"),
        "msci": read("msci"),
        "30 clusters of stocks": pd.DataFrame(large.T).groupby(cluster).mean().to_numpy().T,
        "10 large caps to 2003": blue_chips[1500:3500, :10],
    }
    aside = {
        "40 other large caps to 2012": bars[:LENGTH, 1::2],
        "25 other small caps": small[:, 1::2],
        "nyse-n": read("nyse-n"),
        "half of tse": read("tse")[:, ::2],
        "sp500": read("sp500"),
        "5 factor ETFs": read(load_factors_dataset()),
        "20 large caps": blue_chips,
        "48 large caps": large[:, 3::10],
    }
    return [
        {name: np.array(each[-LENGTH:], order="C") for name, each in half.items()}
        for half in (shaping, aside)
    ]


# Each of these gives the forecast for every scored period, from the rows before it.
def ours(returns):
    state = start_risk(returns.shape[1])
    for period, row in enumerate(returns):
        if period >= UNSCORED:
            yield dense(state.covariance)
        update_risk(state, row)


def shrunk(returns):
    for period in range(UNSCORED, len(returns)):
        if period % 5 == 0:
            latest = ledoit_wolf(returns[period - 250 : period], assume_centered=True)[0]
        yield latest


def regime_adjusted(returns):
    estimator = RegimeAdjustedEWCovariance().partial_fit(returns[: UNSCORED - 1])
    for period in range(UNSCORED, len(returns)):
        yield estimator.partial_fit(returns[period - 1 : period]).covariance_


def cm_iewma(returns):
    experts = from_ewmas(pd.DataFrame(returns), PAIRS, min_periods_cov=3 * returns.shape[1], clip_at=4.2)
    for result in experts.solve(window=10, times=range(UNSCORED - 1, len(returns) - 1)):
        if result:  # where its solver fails, the last forecast stands
            latest = result.covariance.to_numpy()
        yield latest


PEERS = {"Ledoit-Wolf": shrunk, "skfolio": regime_adjusted, "CM-IEWMA": cm_iewma}


def score(method, returns):
    """The loss, and the annual volatility of the minimum-variance portfolio with shorts and without."""
    rows = []
    for covariance, row in zip(method(returns), returns[UNSCORED:], strict=True):
        factor = np.linalg.cholesky(covariance)
        white, ones = solve_triangular(factor, np.c_[row, np.ones(len(row))], lower=True).T
        long = nnls(factor.T, ones)[0]
        loss = (white @ white / 2 + np.log(np.diag(factor)).sum()) / len(row)
        rows.append((loss, white @ ones / (ones @ ones), long @ row / long.sum()))
    loss, shorts, long = np.transpose(rows)
    return loss.mean(), ANNUAL * shorts.std(), ANNUAL * long.std()


@cached
def peer_scores(returns):
    return {name: score(method, returns) for name, method in PEERS.items()}


def passed(returns, horizon):
    """How often equal weights lost more than the 99% value at risk, in percent, as `dw.risk` works it out."""
    weights = np.full(returns.shape[1], 1 / returns.shape[1])
    variances = tails.forecast_path(returns, weights)[0]
    outcomes = tails.held_returns(returns, weights, horizon)
    return 100 * np.mean(
        [
            -outcomes[close]
            > tails.tail(
                outcomes[: close + 1 - horizon], variances[: close + 1], weights, horizon, 0.99
            ).value_at_risk
            for close in range(UNSCORED, len(outcomes))
        ]
    )


def targeted(strategy, returns, **rules):
    result = dw.backtest(strategy, returns, kind="returns", start=UNSCORED + 1, volatility=0.1, **rules)
    return ANNUAL * result.returns.std()


def accuracy(folder):
    for title, half in zip(("Shaped the model", "Set aside"), panels(folder), strict=True):
        rows = {}
        for name, returns in half.items():
            peers = pd.DataFrame(peer_scores(returns), ["loss", "shorts", "long"])
            (loss, shorts, long), losses = score(ours, returns), peers.loc["loss"]
            rows[name] = {
                "loss": loss,
                "CM-IEWMA": losses["CM-IEWMA"],
                "gain": (losses["Ledoit-Wolf"] - loss) / (losses["Ledoit-Wolf"] - losses["CM-IEWMA"]),
                "shorts": shorts / peers.loc["shorts"].min(),
                "long": long / peers.loc["long"].min(),
                "crp at 10": targeted("crp", returns),
                "with leverage": targeted("crp", returns, leverage=3),
                "min-variance at 10": targeted("min-variance", returns, short=True, leverage=10),
                "passed, 1 day": passed(returns, 1),
                "10 days": passed(returns, 10),
            }
        table = pd.DataFrame(rows).T
        shorts, long = np.exp(np.log(table[["shorts", "long"]]).mean())
        print(f"{title}\n{table.round(4).to_string()}")
        print(
            f"Median gain {table['gain'].median():.2f}. Volatility {shorts:.3f} and {long:.3f} of the best peer's.\n"
        )


@numba.njit
def run_losses(state, returns):
    form, solved, losses = state.covariance, np.zeros(returns.shape[1]), np.zeros(len(returns))
    for period in range(len(returns)):
        solve(form, returns[period], solved)
        for i in range(len(solved)):
            losses[period] += (returns[period, i] * solved[i] + math.log(form.specific[i])) / 2
        for k in range(len(form.triangle)):
            losses[period] -= math.log(form.triangle[k, k])
        update_risk(state, returns[period])
    return losses


def fixed_losses(returns, shift):
    """Of each scored period, with the settings held at this distance from their defaults."""
    state = start_risk(returns.shape[1], lr=0)
    for tuner, part in zip(
        (state.tuner, state.volatility.tuner), np.split(shift, [len(state.tuner.values)]), strict=True
    ):
        tuner.values[:] += part
    return run_losses(state, returns)[UNSCORED:] / returns.shape[1]


def fixed(folder):
    """The fixed settings are fitted with hindsight to the very periods that are scored, by Gauss-Newton steps."""
    shaping, aside = panels(folder)
    every, shift = shaping | aside, np.zeros(len(dw.RiskModel(["any"]).settings))

    def terms(shift):
        each = [fixed_losses(returns, shift) for returns in every.values()]
        return np.concatenate([losses / len(losses) / len(each) for losses in each])

    steps, width = np.eye(len(shift)), 0.1  # the sketches make the loss rough over smaller steps
    for _ in range(3):
        now = terms(shift)
        slopes = np.array([terms(shift + width * step) - now for step in steps]) / width
        sizes = np.linalg.norm(slopes, axis=0)
        tamed = slopes * np.minimum(1, np.quantile(sizes, 0.98) / sizes)
        curvature = 10 * len(now) * tamed @ tamed.T
        gradient = slopes.sum(axis=1) - width / 2 * np.diag(curvature)
        trials = [
            shift - length * np.linalg.solve(curvature + damping * steps, gradient)
            for length in (0.4, 1, 2.5)
            for damping in (3e-4, 2e-3, 1e-2)
        ]
        shift = min([shift, *trials], key=lambda trial: terms(trial).sum())
        print(f"{now.sum():.5f} to {terms(shift).sum():.5f}", flush=True)
    rows = {
        name: {
            "OBBO": run_losses(start_risk(returns.shape[1]), returns)[UNSCORED:].mean() / returns.shape[1],
            "best fixed": fixed_losses(returns, shift).mean(),
            "defaults fixed": fixed_losses(returns, 0 * shift).mean(),
        }
        for name, returns in every.items()
    }
    table = pd.DataFrame(rows).T
    print(
        table.round(4).to_string(), table.loc[list(shaping)].mean(), table.loc[list(aside)].mean(), sep="\n"
    )


def simulated(periods, assets):
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.005, (periods, 4)) @ rng.normal(0.5, 0.6, (4, assets)) + rng.normal(
        0, 0.01, (periods, assets)
    )


def seconds(run, repeats=3):
    times = []
    for _ in range(repeats):
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return median(times)


def speed():
    returns = simulated(LENGTH, 40)
    market = dw.load(returns, kind="returns")

    def stepped(read):
        model = dw.RiskModel(market.assets)
        for row in returns:
            model.update(row)
            read(model)

    def combined():
        list(from_ewmas(pd.DataFrame(returns[:500]), PAIRS, min_periods_cov=60, clip_at=4.2).solve(window=10))

    def refit():
        for period in range(100):
            MeanRisk().fit(returns[period : period + 250])

    dw.backtest("min-variance", market), dw.RiskModel(["compiled"]).update([0.0])
    theirs = {"cvxcovariance": seconds(combined) / 500, "skfolio": seconds(refit) / 100}
    for name, run, peer in (
        ("RiskModel.update", lambda: stepped(lambda model: None), "cvxcovariance"),
        ("and .covariance", lambda: stepped(lambda model: model.covariance), "cvxcovariance"),
        ("min-variance", lambda: dw.backtest("min-variance", market), "skfolio"),
    ):
        each = seconds(run, 5) / LENGTH
        print(
            f"{name}: {each * 1e6:.0f} µs a period, {peer} {theirs[peer] * 1e3:.1f} ms: {theirs[peer] / each:.0f} times"
        )

    for assets in (300, 1000, 3000):
        wide = simulated(200, assets)
        model, market = dw.RiskModel(range(assets)), dw.load(wide, kind="returns")
        updating = seconds(lambda model=model, wide=wide: model.update(wide)) / len(wide)
        trading = seconds(lambda market=market: dw.backtest("min-variance", market, fee=0.001)) / len(wide)
        tracemalloc.start()
        dw.RiskModel(range(assets)).update(wide[0])
        memory = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"{assets} assets: update {updating * 1e3:.2f} ms, min-variance {trading * 1e3:.2f} ms, {memory:.1f} MB"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) == 1:
        speed()
    else:
        {"accuracy": accuracy, "fixed": fixed}[sys.argv[1]](Path(sys.argv[2]))
