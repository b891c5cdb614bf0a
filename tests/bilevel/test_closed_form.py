import itertools
from functools import partial

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist

from driftwise.bilevel import OBBO, OPTIMIZERS, SOBBO, KernelRidge, Neumann, Ridge, SmoothingSpline
from driftwise.numerics import banded

PENALTIES = ("ridge", "slope", "curvature")
CONVERGED = [
    {},
    {"hypergradient": "conjugate-gradient"},
    {"hypergradient": Neumann(400)},
    {"hypergradient": "unrolled", "inner_steps": 400, "paper": True},
    {"hypergradient": "direct", "inner_steps": 400},
]


@pytest.mark.parametrize("options", CONVERGED)
@pytest.mark.parametrize("hyper", [[-1.0], [0.5, -1.0, -2.0, 0.0]])
def test_ridge_hypergradient(ridge, differences, options, hyper):
    data, hyper = ridge.data(), np.array(hyper)
    report = OBBO(Ridge(), hyper=hyper, **options).step(*data)
    assert report.hypergradient == pytest.approx(ridge.gradient(hyper, *data), rel=1e-6)
    assert report.hypergradient == pytest.approx(
        differences(lambda h: ridge.score(h, *data), hyper), rel=1e-5
    )
    beta = ridge.fit(hyper, data[0])
    assert report.outer_loss == pytest.approx(ridge.score(hyper, *data))
    assert report.inner_loss == pytest.approx(
        ridge.outer(beta, None, data[0]) + np.sum(np.exp(hyper) * beta**2)
    )


def test_a_short_unroll_is_the_derivative_of_those_steps(ridge, differences):
    (x, y), validation = ridge.data()

    def after_three_steps(hyper):
        beta = np.ones(4)
        for _ in range(3):
            beta = beta - 0.1 * (x.T @ (x @ beta - y) + 2 * np.exp(hyper) * beta)
        return ridge.outer(beta, hyper, validation)

    optimizer = OBBO(Ridge(), params=np.ones(4), hyper=np.zeros(4), inner_steps=3, inner_lr=0.1)
    found = optimizer.step((x, y), validation).hypergradient
    assert found == pytest.approx(differences(after_three_steps, np.zeros(4)), rel=1e-6)


@pytest.mark.parametrize("batch_size", [None, 15])
def test_the_random_neumann_series_is_right_on_average(ridge, batch_size):
    data = ridge.data()
    series = Neumann(6, lr=0.25, random_depth=True)
    optimizer = SOBBO(Ridge(), lr=1e-12, hypergradient=series, batch_size=batch_size)
    draws = np.array([optimizer.step(*data).hypergradient[0] for _ in range(1500)])
    truth, error = ridge.gradient(np.zeros(1), *data)[0], draws.std() / np.sqrt(len(draws))
    assert 0 < error < 0.1 * abs(truth)
    assert abs(draws.mean() - truth) < 3 * error


@pytest.mark.parametrize("options", CONVERGED)
def test_kernel_ridge_hypergradient(ridge, differences, options):
    (x, y), (x_held, y_held) = data = ridge.data()

    def predictions(hyper):
        gram, cross = (np.exp(-cdist(a, x, "sqeuclidean") / (2 * np.exp(2 * hyper[1]))) for a in (x, x_held))
        return cross @ np.linalg.solve(gram + 2 * np.exp(hyper[0]) * np.eye(len(y)), y)

    hyper = np.array([-0.5, -1.0])
    expected = differences(lambda h: 0.5 * np.sum((predictions(h) - y_held) ** 2), hyper)
    assert OBBO(KernelRidge(), hyper=hyper, **options).step(*data).hypergradient == pytest.approx(
        expected, 1e-4
    )
    assert KernelRidge().predict(hyper, (x, y), x_held) == pytest.approx(predictions(hyper))


def dense_spline(spline, hyper, values, horizon):
    """The fitted and extrapolated values, from SciPy's basis and least squares."""
    last, gap = len(values) - 1, spline.spacing
    knots = np.arange(last, -gap, -gap)[::-1]
    if spline.extend == "penalty":
        knots = np.r_[knots, np.arange(last + gap, last + horizon + gap, gap)]
    basis = BSpline(np.r_[knots[0], knots, knots[-1]], np.eye(len(knots)), 1)(np.arange(last + 1 + horizon))
    rows = [
        np.sqrt(2 * np.exp(log)) * np.diff(np.eye(len(knots)), PENALTIES.index(name), axis=0)
        for name, log in zip(spline.penalties, hyper, strict=True)
    ]
    system = np.vstack([basis[: len(values)], *rows])
    return basis @ np.linalg.lstsq(system, np.r_[values, np.zeros(len(system) - len(values))])[0]


@pytest.mark.parametrize("extend", ["line", "penalty"])
@pytest.mark.parametrize("spacing", [1, 4])
@pytest.mark.parametrize("penalties", [c for n in (1, 2, 3) for c in itertools.combinations(PENALTIES, n)])
def test_spline_against_dense_least_squares(differences, penalties, spacing, extend):
    rng = np.random.default_rng(1)
    values, hyper = rng.normal(size=28).cumsum(), rng.normal(size=len(penalties))
    spline, train, held = SmoothingSpline(penalties, spacing, extend), values[:23], values[23:]
    assert np.concatenate(spline.predict(hyper, train, 5)) == pytest.approx(
        dense_spline(spline, hyper, train, 5)
    )
    expected = differences(
        lambda h: 0.5 * np.sum((dense_spline(spline, h, train, 5)[23:] - held) ** 2), hyper
    )
    assert OBBO(spline, hyper=hyper).step(train, held).hypergradient == pytest.approx(
        expected, 1e-5, abs=1e-7
    )


@pytest.mark.parametrize("options", CONVERGED[2:])
def test_spline_iterative_hypergradients_match_the_banded_solve(options):
    values, spline = np.random.default_rng(2).normal(size=25).cumsum(), SmoothingSpline(PENALTIES)
    exact, found = (OBBO(spline, hyper=-1.0, **o).step(values[:20], values[20:]) for o in ({}, options))
    assert found.hypergradient == pytest.approx(exact.hypergradient, rel=1e-6)


def test_the_search_does_not_depend_on_units():
    values = np.random.default_rng(3).normal(size=80).cumsum()
    paths = []
    for scale in (1e-8, 1.0, 1e8):
        optimizer = OBBO(SmoothingSpline(("slope", "curvature")), lr=1.0)
        for t in range(40):
            optimizer.step(scale * values[t : t + 30], scale * values[t + 30 : t + 35])
        paths.append(optimizer.hyper)
    assert np.abs(paths[1]).max() > 1
    assert paths[0] == pytest.approx(paths[1]) == paths[2]


@pytest.mark.parametrize("kind", OPTIMIZERS.values())
@pytest.mark.parametrize("inner_steps", [None, 3])
@pytest.mark.parametrize("problem", [Ridge(), KernelRidge(), SmoothingSpline(("slope", "curvature"), 2)])
def test_a_batch_is_its_problems_run_alone(kind, inner_steps, problem):
    rng, rates = np.random.default_rng(4), [0.01, 0.02, 0.05]
    options = {"inner_steps": inner_steps, "window": 3, "clip": 0.5, "regret": True}
    together = kind(problem, lr=rates, batch=3, **options)
    alone = [kind(problem, lr=lr, **options) for lr in rates]
    for rows in (12, 12, 12, 9, 9):
        x, y = rng.normal(size=(2, 3, rows, 2)), rng.normal(size=(2, 3, rows))

        def data(which, x=x, y=y):
            return (
                y[:, which]
                if isinstance(problem, SmoothingSpline)
                else zip(x[:, which], y[:, which], strict=True)
            )

        together.step(*data(slice(None)))
        for i, optimizer in enumerate(alone):
            optimizer.step(*data(i))
    assert together.hyper == pytest.approx(np.array([optimizer.hyper for optimizer in alone]))
    assert together.regret == pytest.approx([optimizer.regret for optimizer in alone])


@pytest.mark.parametrize(("width", "size"), [(1, 5), (2, 2), (3, 9), (5, 12), (4, 3)])
def test_banded_solver_against_a_dense_one(width, size):
    rng = np.random.default_rng(width)
    bands = rng.uniform(-1, 1, (width, size, 11))
    bands[0] += 2 * width
    vectors = rng.normal(size=(size, 11))
    lower = np.zeros((11, size, size))
    for j, i in itertools.product(range(width), range(size)):
        if j <= i:
            lower[:, i, i - j] = lower[:, i - j, i] = bands[j, i]
    expected, broken = np.linalg.solve(lower, vectors.T[..., None])[..., 0], bands.copy()
    assert banded.factorise(bands) == -1
    banded.solve(bands, vectors)
    assert pytest.approx(expected) == vectors.T
    broken[0, -1, 7] = -1.0
    assert banded.factorise(broken) == 7


@pytest.mark.parametrize("problem", [Ridge(), KernelRidge()])
def test_a_constant_in_the_targets_changes_nothing(ridge, problem):
    data = ridge.data()
    plain, shifted = (OBBO(problem).step(*((x, y + shift) for x, y in data)) for shift in (0, 10))
    assert (shifted.outer_loss, *shifted.hypergradient) == pytest.approx(
        (plain.outer_loss, *plain.hypergradient)
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_predicts_as_scikit_learns_does(ridge, intercept):
    theirs = pytest.importorskip("sklearn.linear_model").Ridge(2.0, fit_intercept=intercept)
    (x, y), (new, _) = ridge.data()
    found = Ridge(intercept).predict(0.0, (x + 3, y + 10), new)
    assert found == pytest.approx(theirs.fit(x + 3, y + 10).predict(new))


@pytest.mark.parametrize("spacing", [1, 3])
def test_a_smoother_is_scored_by_leaving_each_value_out(differences, spacing):
    series, start = np.random.default_rng(0).normal(size=(2, 19)), np.array([[0.0, 1.0], [-2.0, 3.0]])
    knots = np.eye(1 + 18 // spacing)
    basis = np.array([np.interp(np.arange(19), spacing * np.arange(len(knots)), unit) for unit in knots]).T

    def score(hyper, values):
        bends = [np.diff(knots, order, axis=0) for order in (1, 2)]
        penalty = sum(2 * weight * bend.T @ bend for weight, bend in zip(np.exp(hyper), bends, strict=True))
        others = [(np.delete(basis, i, 0), np.delete(values, i)) for i in range(19)]
        fits = np.array([np.linalg.solve(x.T @ x + penalty, x.T @ y) for x, y in others])
        return 0.5 * np.sum((np.vecdot(basis, fits) - values) ** 2)

    spline = SmoothingSpline(("slope", "curvature"), spacing, validation="leave-one-out")
    report = OBBO(spline, hyper=start, batch=2).step(series, None)
    for hyper, values, loss, _, gradient in zip(start, series, *report, strict=True):
        assert loss == pytest.approx(score(hyper, values))
        assert gradient == pytest.approx(differences(partial(score, values=values), hyper), rel=1e-5)


@pytest.mark.parametrize("units", [1e-3, 1e3])
def test_a_kernel_starts_in_the_units_of_its_features(units):
    optimizer, x = OBBO(KernelRidge()), np.random.default_rng(0).normal(size=(20, 2, 80, 2))
    for rows in x:
        report = optimizer.step(*((units * each, np.sin(2 * each[:, 0])) for each in rows))
    assert report.outer_loss < 2  # the mean would score 20
