import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from driftwise.bilevel import (
    OBBO,
    Adagrad,
    Box,
    Entropic,
    Euclidean,
    Mirror,
    MovingAverage,
    Ridge,
    Simplex,
    Step,
)
from driftwise.bilevel.kernels import obbo_update

EARLIER = np.array([0.3, -2.0, 0.1, 1.0])


def quadratic(metric):
    return lambda new, old, q: 0.5 * np.sum(metric(q) * (new - old) ** 2)


DIVERGENCES = [
    (Euclidean(), quadratic(np.ones_like)),
    (Adagrad(), quadratic(lambda q: np.sqrt(EARLIER**2 + q**2))),
    (MovingAverage(0.5), quadratic(lambda q: np.sqrt((EARLIER**2 + 2 * q**2) / 3))),
    (Entropic(), lambda new, old, q: np.sum(rel_entr(new, old) - new + old)),
    (Mirror(np.sinh, np.arcsinh), lambda new, old, q: np.sum(np.cosh(new) - np.sinh(old) * new)),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("constraint", [Box(1e-9, 0.7), Simplex()])
@pytest.mark.parametrize(("step", "divergence"), DIVERGENCES)
def test_a_step_is_the_minimiser_that_defines_it(step, divergence, constraint, seed):
    rng = np.random.default_rng(seed)
    old, q = rng.dirichlet(np.full(4, 5.0)), rng.normal(size=4)
    state, lr = np.zeros((step.slots, 1, 4)), np.array([[0.6]])
    step.move(old[None], EARLIER[None], lr, constraint, state, 0)
    found = step.move(old[None], q[None], lr, constraint, state, 1)[0]
    on_simplex = isinstance(constraint, Simplex)
    best = minimize(
        lambda new: q @ new + divergence(new, old, q) / 0.6,
        old,
        method="SLSQP",
        bounds=[(1e-9, 1.0 if on_simplex else 0.7)] * 4,
        constraints=[{"type": "eq", "fun": lambda new: new.sum() - 1}] * on_simplex,
        tol=1e-14,
    )
    assert found == pytest.approx(best.x, abs=1e-5)


@pytest.mark.parametrize("gradient", [[0, 0, 0], [0, 1, -1], [0, 0, 5], [1e12, -1e12, 0], [1e-20, 3, 3]])
@pytest.mark.parametrize("step", [step for step, _ in DIVERGENCES])
def test_awkward_gradients_stay_on_the_simplex_and_go_downhill(step, gradient):
    old, q = np.array([[0.2, 0.3, 0.5]]), np.array([gradient], dtype=float)
    new = step.move(old, q, np.ones((1, 1)), Simplex(), np.zeros((step.slots, 1, 3)), 0)
    assert new.min() >= 0
    assert new.sum() == pytest.approx(1)
    assert np.sum(q * (new - old)) < 0 if q.any() else new == pytest.approx(old)


def test_clipping_shortens_only_long_gradients(ridge):
    for clip in (1e-3, 1e3):
        optimizer = OBBO(Ridge(), hyper=np.zeros(4), lr=1.0, window=1, step="euclidean", clip=clip)
        gradient = optimizer.step(*ridge.data()).hypergradient
        assert optimizer.hyper == pytest.approx(-gradient * min(1, clip / np.linalg.norm(gradient)))


def test_a_step_of_ones_own_keeps_state(ridge):
    class SignOfSum(Step):
        slots = 1

        def move(self, hyper, gradient, lr, constraint, state, rounds):
            state[0] += gradient
            return hyper - lr * np.sign(state[0])

    optimizer = OBBO(Ridge(), lr=0.25, window=1, step=SignOfSum())
    gradients = [optimizer.step(*ridge.data(seed)).hypergradient[0] for seed in range(8)]
    assert optimizer.hyper == pytest.approx([-0.25 * np.sign(np.cumsum(gradients)).sum()])


@pytest.mark.parametrize(("step", "decay"), [(Adagrad(), 1.0), (MovingAverage(0.9), 0.9)])
def test_the_compiled_update_is_the_class(ridge, step, decay):
    hyper, stored, squares, bound = np.zeros(4), np.zeros((3, 4)), np.zeros(4), np.full(4, 0.5)
    optimizer = OBBO(Ridge(), hyper=hyper, lr=0.8, window=3, step=step, clip=0.05, constraint=Box(-0.5, 0.5))
    for rounds in range(12):
        estimate = optimizer.step(*ridge.data(rounds)).hypergradient
        obbo_update(hyper, estimate, stored, squares, rounds, 0.8, decay, 0.05, -bound, bound)
        assert hyper == pytest.approx(optimizer.hyper, rel=1e-12)
    assert np.abs(hyper).max() == 0.5
