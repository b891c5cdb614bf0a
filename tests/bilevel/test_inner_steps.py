"""Steps that adapt, inner optimisers, proximal steps, and the check against finite differences."""

import numpy as np
import pytest

from driftwise.bilevel import (
    F2OBO,
    OBBO,
    SOGD,
    Box,
    Estimate,
    Euclidean,
    Hypergradient,
    InnerSGD,
    Optimizer,
    Ridge,
    Simplex,
    StoredEstimates,
)

torch = pytest.importorskip("torch")


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64)


@pytest.mark.parametrize(("kind", "rounds"), [(OBBO, 40), (F2OBO, 100), (SOGD, 400)])
@pytest.mark.parametrize("units", [1.0, 1e4])
def test_the_default_hypergradient_reaches_its_length_under_a_weak_penalty(
    ridge, tensors, kind, rounds, units
):
    data = [(0.1 * x * np.logspace(0, -1, 8), y) for x, y in ridge.data(features=8)]
    hyper = np.array([-9.0])
    truth = ridge.gradient(hyper, *data)
    options = {"params": zeros(8), "hyper": hyper, "lr": 0}
    optimizer = kind(lambda *args: units * ridge.inner(*args), ridge.outer, **options)
    found = [optimizer.step(*tensors(data)).hypergradient for _ in range(rounds)]
    assert found[-1] == pytest.approx(truth, rel=0.05)
    assert optimizer.hyper.item() == -9
    assert (
        OBBO(ridge.inner, ridge.outer, paper=True, **options).check_hypergradient(*tensors(data)).error > 0.9
    )


def test_a_penalty_may_grow_without_a_bound_or_a_smaller_inner_step(ridge, tensors):
    optimizer = OBBO(
        ridge.inner, ridge.outer, params=zeros(4), hyper=torch.tensor([-2.0, 12.0, 0.0, 6.0]), lr=0
    )
    for _ in range(15):
        optimizer.step(*tensors(ridge.data()))
    assert optimizer.params.numpy() == pytest.approx(
        ridge.fit(np.array([-2, 12, 0, 6]), ridge.data()[0]), rel=1e-3
    )


@pytest.mark.parametrize("start", [-10.0, 0.0, 10.0])
def test_the_default_step_crosses_any_distance_and_settles(ridge, start):
    data, grid = ridge.data(features=20), np.linspace(-6, 2, 801)
    optimizer = OBBO(Ridge(), hyper=start)
    for _ in range(80):
        optimizer.step(*data)
    assert optimizer.hyper[0] == pytest.approx(
        grid[np.argmin([ridge.score(h, *data) for h in grid])], abs=0.05
    )


def test_the_default_step_suits_weights_on_a_simplex():
    target = torch.linspace(0.5, 1.5, 200) / 200
    optimizer = OBBO(
        lambda p, h, data: (p - h).square().sum(),
        lambda p, h, data: (p - target).square().sum(),
        params=torch.zeros(200),
        hyper=torch.full((200,), 1 / 200),
        constraint=Simplex(),
    )
    for _ in range(100):
        optimizer.step(None, None)
    assert (optimizer.hyper - target).abs().mean() < 0.1 / 200


RULES = {
    "momentum": lambda p: torch.optim.SGD(p, 0.05, momentum=0.9),
    "nesterov": lambda p: torch.optim.SGD(p, 0.05, momentum=0.9, nesterov=True),
    "adam": lambda p: torch.optim.Adam(p, 0.05),
}


@pytest.mark.parametrize("rule", RULES)
def test_inner_optimisers_are_pytorchs_and_are_differentiated_exactly(ridge, tensors, rule):
    options = {"inner_optimizer": rule, "inner_lr": 0.05, "inner_steps": 3, "lr": 0}
    optimizer, params = OBBO(ridge.inner, ridge.outer, params=zeros(4), hyper=zeros(4), **options), zeros(4)
    theirs = RULES[rule]([params.requires_grad_()])
    for seed in range(7):
        optimizer.step(*(data := tensors(ridge.data(seed))))
        for _ in range(3):
            theirs.zero_grad()
            ridge.inner(params, zeros(4), data[0]).backward()
            theirs.step()
    torch.testing.assert_close(optimizer.params, params.detach())
    assert optimizer.check_hypergradient(*data, exact=False).error < 1e-6


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("rule", ["sgd", "adam"])
def test_the_inner_step_size_is_learned(ridge, tensors, size, rule):
    optimizer = OBBO(
        lambda p, h, data: ridge.inner(p, h["penalty"], data),
        ridge.outer,
        params=zeros(4),
        hyper={"penalty": zeros(), "log_lr": zeros(size) - 4},
        inner_lr=lambda hyper: hyper["log_lr"].exp(),
        inner_optimizer=rule,
    )
    data = tensors(ridge.data())[:1] * 2
    check = optimizer.check_hypergradient(*data, exact=False)
    assert check.error < 1e-6
    assert check.differenced[1:].sum() < 0


def soft(params, hyper, lr):
    return params.sign() * (params.abs() - lr * hyper.exp()).relu()


@pytest.fixture
def lasso(ridge, differences):
    """Data, a log penalty, and the coefficients and hypergradient from scikit-learn."""
    model = pytest.importorskip("sklearn.linear_model").Lasso
    (x, y), (x_held, y_held) = data = ridge.data(3, features=10)

    def fit(hyper):
        return (
            model(np.exp(hyper[0]) / len(y), fit_intercept=False, tol=1e-14, max_iter=10**5).fit(x, y).coef_
        )

    hyper = np.array([-0.5])
    assert 2 < np.count_nonzero(fit(hyper)) < 8
    return (
        data,
        hyper,
        fit(hyper),
        differences(lambda h: 0.5 * np.sum((x_held @ fit(h) - y_held) ** 2), hyper),
    )


@pytest.mark.parametrize("written", ["abs", "norm", "proximal"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (OBBO, {}),
        (OBBO, {"hypergradient": "direct", "inner_lr": 0.2}),
        (SOGD, {"inner_steps": 10}),
        (F2OBO, {}),
    ],
)
def test_an_l1_penalty_has_the_lassos_hypergradient(ridge, tensors, lasso, written, kind, options):
    data, hyper, coefficients, truth = lasso
    size = {"abs": lambda p: p.abs().sum(), "norm": lambda p: p.norm(1), "proximal": lambda p: 0}[written]
    optimizer = kind(
        lambda p, h, d: ridge.outer(p, h, d) + h.exp() * size(p),
        ridge.outer,
        params=zeros(10),
        hyper=hyper,
        lr=0,
        proximal=soft if written == "proximal" else None,
        **options,
    )
    found = [optimizer.step(*tensors(data)).hypergradient for _ in range(20)]
    assert found[-1] == pytest.approx(truth, rel=0.03)
    assert (optimizer.params == 0).tolist() == (coefficients == 0).tolist()


def group(params, hyper, lr):
    pairs = params.reshape(2, 2)
    return (pairs * (1 - lr * hyper.exp()[:2, None] / pairs.norm(dim=1, keepdim=True)).relu()).flatten()


@pytest.mark.parametrize("proximal", [Box(-0.3, np.inf), group])
@pytest.mark.parametrize("method", ["unrolled", "direct"])
def test_proximal_steps_are_differentiated(ridge, tensors, proximal, method):
    options = {"hypergradient": method, "inner_lr": 0.1, "inner_steps": 3 if method == "unrolled" else 120}
    optimizer = OBBO(
        ridge.inner,
        ridge.outer,
        params=zeros(4),
        hyper=zeros(4) - 2,
        proximal=proximal,
        inner_optimizer=InnerSGD(0.5),
        **options,
    )
    data = tensors(ridge.data(1))
    check = optimizer.check_hypergradient(*data, exact=method == "direct")
    assert check.error < 1e-5
    assert check.differenced.any()
    optimizer.step(*data)
    assert proximal is group or optimizer.params.min() == -0.3


def test_the_check_finds_a_wrong_derivative_and_changes_nothing(ridge, tensors):
    def detached(params, hyper, data):
        return ridge.inner(params, (hyper + hyper.detach()) / 2, data)

    data = tensors(ridge.data(features=12))
    right, wrong = (
        OBBO(inner, ridge.outer, params=zeros(12), hyper=zeros(12), inner_steps=60)
        for inner in (ridge.inner, detached)
    )
    assert right.check_hypergradient(*data).error < 0.01
    assert wrong.check_hypergradient(*data).error == pytest.approx(0.5, abs=0.01)
    assert (right.rounds, right.params.any()) == (0, False)
    assert OBBO(Ridge(), batch=2).check_hypergradient(*ridge.data()).error < 1e-6


def test_a_method_of_ones_own_from_the_exported_parts(ridge):
    class OneStep(Hypergradient):
        def estimate(self, context):
            params, inner_loss = context.fit()
            outer_loss, by_params, by_hyper = context.task.outer(params)
            return Estimate(
                by_hyper - context.task.mixed_times(params, by_params), outer_loss, params, inner_loss
            )

    optimizer = Optimizer(
        Ridge(), hypergradient=OneStep(), memory=StoredEstimates(1), step=Euclidean(), lr=1, inner_steps=50
    )
    optimizer.step(*(data := ridge.data()))
    beta, (x, y) = ridge.fit(np.zeros(1), data[0]), data[1]
    assert optimizer.hyper == pytest.approx([2 * beta @ x.T @ (x @ beta - y)], rel=1e-3)
