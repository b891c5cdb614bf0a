import numpy as np
import pytest
from scipy import optimize

from driftwise.numerics.simplex import project, uniform
from driftwise.numerics.simplex_qp import add_outer, empty_face, minimise


def solve(matrix, linear, start):
    point = start.copy()
    minimise(empty_face(len(point)), matrix, linear, point)
    return point


def assert_optimal(matrix, linear, point):
    """The KKT conditions: no coordinate has a lower gradient than any that is held."""
    gradient = matrix @ point - linear
    assert point.min() >= 0
    assert point.sum() == pytest.approx(1, abs=1e-14)
    assert gradient[point > 0].max() - gradient.min() <= 1e-11 * (np.abs(matrix).max() + np.abs(linear).max())


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    root, linear = random.normal(size=(20, 12)), random.normal(0, 3, 12)
    matrix = root.T @ root
    expected = optimize.minimize(
        lambda x: x @ matrix @ x / 2 - linear @ x,
        uniform(12),
        jac=lambda x: matrix @ x - linear,
        method="SLSQP",
        bounds=[(0, 1)] * 12,
        constraints=optimize.LinearConstraint(np.ones(12), 1, 1),
        options={"ftol": 1e-14},
    )
    assert solve(matrix, linear, uniform(12)) == pytest.approx(expected.x, abs=1e-6)


def test_identity_gives_the_euclidean_projection():
    target = np.random.default_rng(0).normal(0, 0.2, 40)
    found = solve(np.eye(40), target, uniform(40))
    project(target)
    assert found == pytest.approx(target, abs=1e-14)


def test_singular_problems_from_any_start():
    random = np.random.default_rng(1)
    for _ in range(2000):
        size, rank = random.integers(1, 25), random.integers(0, 30)
        twins = random.integers(size, size=size) if random.random() < 0.5 else np.arange(size)
        root = random.normal(size=(rank, size))[:, twins] * 10.0 ** random.integers(-4, 4)
        matrix = np.ascontiguousarray(root.T @ root)
        linear = [random.normal(size=size), root.T @ random.normal(size=rank), np.zeros(size)][rank % 3]
        for start in (uniform(size), np.eye(size)[random.integers(size)]):
            assert_optimal(matrix, linear, solve(matrix, linear, start))


def test_a_kept_face_follows_rank_one_changes():
    random = np.random.default_rng(2)
    matrix, linear, point, face = np.eye(60), np.zeros(60), uniform(60), empty_face(60)
    sizes = set()
    for relatives in np.exp(random.normal(0, 0.03, (1000, 60))):
        gradient = relatives / (point @ relatives)
        matrix += np.outer(gradient, gradient)
        linear += gradient / 4
        add_outer(face, gradient)
        assert minimise(face, matrix, linear, point)
        assert_optimal(matrix, linear, point)
        sizes.add(int(face.size[0]))
    assert len(sizes) > 20
    assert point == pytest.approx(solve(matrix, linear, uniform(60)), abs=1e-10)


def test_wild_scales_leave_a_portfolio():
    random = np.random.default_rng(3)
    for _ in range(100):
        matrix, linear, point, face = np.eye(6), np.zeros(6), uniform(6), empty_face(6)
        for relatives in random.choice([1.0, 1e-8, 1e8], (30, 6), p=[0.8, 0.1, 0.1]):
            gradient = relatives / (point @ relatives)
            matrix += np.outer(gradient, gradient)
            linear += gradient / 4
            add_outer(face, gradient)
            minimise(face, matrix, linear, point)
            assert point.min() >= 0
            assert point.sum() == pytest.approx(1, abs=1e-14)
