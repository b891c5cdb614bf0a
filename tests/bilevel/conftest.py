from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture
def ridge():
    """Ridge regression: its data, its losses in PyTorch, and its answers by dense algebra."""

    def data(seed=0, rows=30, features=4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2, rows, features)) / np.sqrt(rows)
        y = x @ rng.normal(size=features) + 0.5 * rng.normal(size=(2, rows))
        x, y = x - x[0].mean(0), y - y[0].mean()  # so that the intercept is 0
        return (x[0], y[0]), (x[1], y[1])

    def hessian(hyper, train):
        return train[0].T @ train[0] + 2 * np.exp(hyper) * np.eye(train[0].shape[1])

    def fit(hyper, train):
        return np.linalg.solve(hessian(hyper, train), train[0].T @ train[1])

    def score(hyper, train, validation):
        return 0.5 * np.sum((validation[0] @ fit(hyper, train) - validation[1]) ** 2)

    def gradient(hyper, train, validation):
        beta = fit(hyper, train)
        v = np.linalg.solve(hessian(hyper, train), validation[0].T @ (validation[0] @ beta - validation[1]))
        each = -2 * np.exp(hyper) * beta * v
        return each if len(hyper) > 1 else each.sum(keepdims=True)

    def outer(params, hyper, data):
        return 0.5 * ((data[0] @ params - data[1]) ** 2).sum()

    def inner(params, hyper, data):
        return outer(params, hyper, data) + (hyper.exp() * params**2).sum()

    return SimpleNamespace(data=data, fit=fit, score=score, gradient=gradient, inner=inner, outer=outer)


@pytest.fixture
def differences():
    def central(function, point, step=1e-5):
        moves = step * np.eye(len(point))
        return np.array([(function(point + move) - function(point - move)) / (2 * step) for move in moves])

    return central


@pytest.fixture
def tensors():
    """Turns (train, validation) of arrays into the same of tensors."""
    torch = pytest.importorskip("torch")
    return lambda data: tuple(tuple(torch.tensor(array) for array in part) for part in data)
