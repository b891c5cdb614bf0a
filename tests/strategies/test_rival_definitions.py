"""Each rival against a plain transcription of its definition, which maps the history and b to the next b."""

from itertools import combinations

import numpy as np
import pytest

import driftwise as dw


def project(v):
    ordered = np.sort(v)[::-1]
    return np.maximum(v - ((ordered.cumsum() - 1) / np.arange(1, len(v) + 1)).max(), 0)


def drift(b, x):
    return b * x / (b @ x)


def soft(v, threshold):
    return np.sign(v) * np.maximum(np.abs(v) - threshold, 0)


def from_prices(summary, past, window):
    prices = past[1:].cumprod(axis=0)[-window:]
    return summary(prices, axis=0) / prices[-1] if len(past) > window else past[-1]


def aim(b, f, epsilon, scale=1):
    d = f - f.mean()
    return project(b + scale * d * max(0, epsilon - b @ f) / (d @ d)) if d.any() else b


def eg(past, b, eta):
    return b * np.exp(eta * past[-1] / (b @ past[-1]))


def pamr(past, b, epsilon, variant, c):
    d, loss = past[-1] - past[-1].mean(), max(0, b @ past[-1] - epsilon)
    return project(b - d * [loss / (d @ d), min(c, loss / (d @ d)), loss / (d @ d + 0.5 / c)][variant])


def olmar(past, b, window, epsilon):
    return aim(b, from_prices(np.mean, past, window), epsilon) if len(past) > 1 else b


def olmar_e(past, b, alpha, epsilon):
    f = 1
    for x in past:
        f = alpha + (1 - alpha) * f / x
    return aim(b, f, epsilon)


def geometric_median(points, axis):
    y = np.median(points, axis=axis)
    for _ in range(200):
        distances = np.linalg.norm(points - y, axis=1)
        apart = distances >= 1e-15
        pull = np.linalg.norm((1 / distances[apart]) @ (points[apart] - y))
        stay = min(1, (~apart).sum() / pull) if pull else 0
        y, last = (1 - stay) * np.average(points[apart], 0, 1 / distances[apart]) + stay * y, y
        if np.abs(y - last).sum() <= 1e-9 * last.sum():
            break
    return y


def rmr(past, b, window, epsilon):
    return aim(b, from_prices(geometric_median, past, window), epsilon)


def ppt(past, b, window, epsilon):
    f = from_prices(np.max, past, window)
    return project(b + epsilon * (f - f.mean()) / np.linalg.norm(f - f.mean())) if np.ptp(f) else b


def sspo(past, b, window, sparsity, gamma, eta, zeta):
    s, tau, g, rho = 1.1 * np.log(from_prices(np.max, past, window)) + 1, sparsity / gamma, b, 0
    if not np.ptp(s):
        return b
    inverse = np.linalg.inv(tau * np.eye(len(b)) + eta)
    for _ in range(10_000):
        b = inverse @ (tau * g + eta - rho + s)
        g, rho = soft(b, gamma), rho + eta * (b.sum() - 1)
        if abs(b.sum() - 1) < 1e-4:
            break
    return project(zeta * b)


def rprt(past, b, window, epsilon, theta):
    phi = 1
    for x in past:
        g = theta * x / (theta * x + phi)
        phi = g + (1 - g) * phi / x
    return aim(b, phi, epsilon, from_prices(np.mean, past, window))


def tco(past, b, variant, eta, window, fee=0.0):
    f, h = 1 / past[-1] if variant == 1 else from_prices(np.mean, past, window), drift(b, past[-1])
    v = f / (h @ f)
    return project(h + soft(eta * (v - v.mean()), 10 * eta * fee))


def cwmr(past, phi, epsilon, variant):
    m = past.shape[1]
    mu, sigma = np.full(m, 1 / m), np.full(m, 1 / m**2)
    for x in past:
        yield mu
        slack, v, mean = epsilon - mu @ x, sigma @ x**2, sigma @ x / sigma.sum()
        g = v - mean * (sigma @ x)
        if variant == "var":
            roots = np.roots([2 * phi * v * g, 2 * phi * v * slack + g, slack - phi * v])
        else:
            h = g + phi**2 * v / 2
            roots = np.roots([h**2 - phi**4 * v**2 / 4, 2 * slack * h, slack**2 - phi**2 * v])
        size = max(0, *roots) if np.isrealobj(roots) else 0
        s = (-size * phi * v + np.sqrt((size * phi * v) ** 2 + 4 * v)) / 2
        mu = project(mu - size * sigma * (x - mean))
        sigma = 1 / (1 / sigma + size * phi * (2 if variant == "var" else 1 / s) * x**2)
        sigma += 2.0**-52 * (variant == "stdev" and sigma.prod() <= 2.0**-52)
        sigma /= m * sigma.sum()


def project_in_norm(a, q):
    """The best feasible point among the minimisers on every face of the simplex."""
    points = []
    for face in (list(each) for k in range(len(q)) for each in combinations(range(len(q)), k + 1)):
        system = np.pad(a[np.ix_(face, face)], (0, 1), constant_values=1)
        system[-1, -1] = 0
        points.append(np.zeros(len(q)))
        points[-1][face] = np.linalg.solve(system, [*(a @ q)[face], 1])[:-1]
    return min((p for p in points if p.min() >= 0), key=lambda p: (p - q) @ a @ (p - q))


def ons(past, delta, beta, eta):
    m = past.shape[1]
    b, a, total = np.full(m, 1 / m), np.eye(m), 0
    for x in past:
        yield b
        a, total = a + np.outer(x, x) / (b @ x) ** 2, total + x / (b @ x)
        b = (1 - eta) * project_in_norm(a, delta * (1 + 1 / beta) * np.linalg.solve(a, total)) + eta / m


def anticor_step(past, b, window):
    b = drift(b, past[-1])
    if len(past) < 2 * window:
        return b
    older, newer = np.split(np.log(past[-2 * window :]), 2)
    with np.errstate(invalid="ignore"):
        c = np.nan_to_num(np.corrcoef(older.T, newer.T)[: len(b), len(b) :])
    mu, reversal = newer.mean(axis=0), np.maximum(0, -c.diagonal())
    claims = np.where((mu[:, None] >= mu - 1e-14) & (c > 0), c + reversal[:, None] + reversal, 0)
    claims += np.diag(claims.sum(axis=1) == 0)
    return b @ (claims / claims.sum(axis=1, keepdims=True))


def experts_of(past, window):
    """Portfolios by period, expert and asset, and growths by period and expert."""
    experts = np.stack([played(anticor_step, past, window=w) for w in range(2, window + 1)], axis=1)
    return experts, np.einsum("tei,ti->te", experts, past)


def anticor(past, window):
    experts, growths = experts_of(past, window)
    wealths = growths.cumprod(axis=0) / growths
    return np.einsum("te,tei->ti", wealths / wealths.sum(axis=1, keepdims=True), experts)


def anticor2(past, window):
    experts, growths = experts_of(past, window)
    return np.einsum("te,tei->ti", anticor(growths, window), experts)


def played(rule, relatives, **parameters):
    rows = [np.full(relatives.shape[1], 1 / relatives.shape[1])]
    for seen in range(1, len(relatives)):
        b = rule(relatives[:seen], rows[-1], **parameters)
        rows.append(b / b.sum())
    return np.array(rows)


@pytest.fixture(params=[3, 6])
def relatives(request):
    relatives = np.exp(np.random.default_rng(request.param).normal(0, 0.05, (60, request.param)))
    relatives[20:32, 0] = 1.0
    return relatives


@pytest.mark.parametrize(
    ("strategy", "rule", "parameters"),
    [
        (dw.EG, eg, {"eta": 2.0}),
        (dw.PAMR, pamr, {"epsilon": 1.0, "variant": 0, "c": 3}),
        (dw.PAMR, pamr, {"epsilon": 0.98, "variant": 1, "c": 3}),
        (dw.PAMR, pamr, {"epsilon": 0.98, "variant": 2, "c": 30}),
        (dw.OLMAR, olmar, {"window": 2, "epsilon": 1.0}),
        (dw.OLMAR, olmar, {"window": 9, "epsilon": 1.02}),
        (dw.OLMARE, olmar_e, {"alpha": 0.2, "epsilon": 1.02}),
        (dw.RMR, rmr, {"window": 3, "epsilon": 1.01}),
        (dw.RMR, rmr, {"window": 8, "epsilon": 1.02}),
        (dw.PPT, ppt, {"window": 7, "epsilon": 0.1}),
        (dw.SSPO, sspo, {"window": 8, "sparsity": 0.4, "gamma": 0.05, "eta": 0.5, "zeta": 1.2}),
        (dw.RPRT, rprt, {"window": 3, "epsilon": 1.02, "theta": 0.4}),
        (dw.TCO, tco, {"variant": 1, "eta": 2.0, "window": 5}),
        (dw.TCO, tco, {"variant": 2, "eta": 3.0, "window": 4}),
    ],
)
def test_rules_that_move_the_last_portfolio(strategy, rule, parameters, relatives):
    weights = dw.backtest(strategy(**parameters), relatives, kind="relatives").weights
    np.testing.assert_allclose(weights, played(rule, relatives, **parameters), atol=1e-7)


@pytest.mark.parametrize(
    ("strategy", "run", "parameters"),
    [
        (dw.CWMR, cwmr, {"phi": 0.1, "epsilon": 1.03, "variant": "stdev"}),
        (dw.CWMR, cwmr, {"phi": 0.2, "epsilon": 1.03, "variant": "var"}),
        (dw.ONS, ons, {"delta": 0.2, "beta": 2.0, "eta": 0.1}),
        (dw.ONS, ons, {"delta": 2.0, "beta": 0.5, "eta": 0.0}),
        (dw.Anticor, anticor, {"window": 2}),
        (dw.Anticor, anticor, {"window": 7}),
        (dw.Anticor2, anticor2, {"window": 6}),
    ],
)
def test_rules_with_more_memory(strategy, run, parameters, relatives):
    weights = dw.backtest(strategy(**parameters), relatives, kind="relatives").weights
    np.testing.assert_allclose(weights, list(run(relatives, **parameters)), atol=1e-7)


@pytest.mark.parametrize("assets", [2, 15, 16, 17, 32, 50])
def test_anticor_at_any_width_and_with_ties_that_span_its_rows(assets):
    relatives = np.exp(np.random.default_rng(assets).normal(0, 0.05, (30, assets)))
    relatives[:, assets // 2 :] = relatives[:, [-1]]
    relatives[10:20, : assets // 3] = 1.0
    weights = dw.backtest("anticor:window=5", relatives, kind="relatives").weights
    np.testing.assert_allclose(weights, anticor(relatives, window=5), atol=1e-9)


def test_tco_raises_its_threshold_with_the_fee(relatives):
    weights = dw.backtest("tco", relatives, kind="relatives", fee=0.003).weights
    np.testing.assert_allclose(
        weights, played(tco, relatives, variant=1, eta=10, window=5, fee=0.003), atol=1e-9
    )
