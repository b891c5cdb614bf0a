import numpy as np
import pytest

from driftwise.strategies.parts import allocation as solver
from driftwise.strategies.parts.allocation import (
    BORROW,
    FEE,
    GAIN,
    GROSS,
    HELD,
    IMPACT,
    LEAST,
    MOST,
    NET,
    SPECIFIC,
    WEIGHT,
)

cp = pytest.importorskip("cvxpy")


def random_problem(seed):
    rng = np.random.default_rng(seed)
    assets, factors, groups = rng.integers(4, 40), rng.integers(1, 8), rng.choice([0, 3])
    problem = solver.empty_allocation(factors, assets, groups)
    terms, short = problem.terms, rng.random() < 0.5
    barrier = 0.0 if short or rng.random() < 0.5 else 0.3 / assets
    problem.loadings[:] = rng.normal(0.2, 0.4, (factors, assets))
    terms[SPECIFIC] = 10 ** rng.uniform(rng.choice([-4, -1]), 0, assets)
    terms[HELD] = rng.choice([0, 1]) * rng.dirichlet(np.ones(assets))
    for cost in (FEE, IMPACT, BORROW):
        terms[cost] = rng.choice([0, 0.03, 1]) * rng.random(assets)
    terms[GAIN] = rng.choice([0, 0.1, 3]) * rng.normal(size=assets)
    terms[MOST] = rng.choice([np.inf, 3 / assets])
    terms[LEAST] = -terms[MOST] if short else rng.choice([0, 0.2 / assets])
    problem.ranges[NET] = 1
    if short:
        problem.ranges[GROSS, 1] = rng.choice([1, 1.3, 3])
    if groups:
        problem.group[:] = solver.GROUPS + np.arange(assets) % 4
        problem.ranges[solver.GROUPS :] = [
            [0.3, np.inf],
            [-np.inf, 0.15],
            rng.choice([[0.1, 0.3], [0.2, 0.2]]),
        ]
    return problem, barrier


def in_cvxpy(problem, barrier):
    terms, ranges, w = problem.terms, problem.ranges, cp.Variable(problem.terms.shape[1])
    trade = cp.abs(w - terms[HELD])
    cost = (cp.sum_squares(problem.loadings @ w) + terms[SPECIFIC] @ w**2) / 2
    cost += terms[FEE] @ trade + terms[IMPACT] @ trade**1.5 + terms[BORROW] @ cp.neg(w) - terms[GAIN] @ w
    if barrier:
        cost -= barrier * cp.sum(cp.log(w))
    sums = [
        cp.sum(w),
        cp.norm1(w),
        *((problem.group == row) @ w for row in range(solver.GROUPS, len(ranges))),
    ]
    limited = [*zip(sums, *ranges.T, strict=True), (w, terms[LEAST], terms[MOST])]
    limits = [each >= least for each, least, _ in limited if np.isfinite(least).all()]
    limits += [each <= most for each, _, most in limited if np.isfinite(most).all()]
    return cp.Problem(cp.Minimize(cost), limits), w


def check(problem, barrier):
    assert solver.allocate(problem, barrier) < solver.MOST_STEPS
    reference, weights = in_cvxpy(problem, barrier)
    best = reference.solve("CLARABEL")
    weights.value = problem.terms[WEIGHT]
    assert max(np.max(limit.violation()) for limit in reference.constraints) < 1e-8
    assert reference.objective.value == pytest.approx(best, abs=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(30))
def test_it_matches_an_interior_point_solver_cold_and_warm(seed):
    problem, barrier = random_problem(seed)
    check(problem, barrier)
    problem.terms[HELD] = problem.terms[WEIGHT]
    problem.loadings[:] += np.random.default_rng(seed).normal(0, 0.1, problem.loadings.shape)
    check(problem, barrier)


def test_the_net_weight_gives_way_to_other_limits():
    problem = solver.empty_allocation(1, 4, 1)
    problem.terms[SPECIFIC], problem.terms[LEAST], problem.terms[MOST] = [1, 2, 1, 1], 0, 0.25
    problem.group[:2] = solver.GROUPS
    problem.ranges[NET], problem.ranges[solver.GROUPS] = 1, [0, 0.3]
    solver.allocate(problem, 0.0)
    assert problem.terms[WEIGHT] == pytest.approx([0.2, 0.1, 0.25, 0.25])
