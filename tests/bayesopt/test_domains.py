import numpy as np
import pytest

from driftwise import InputError, bayesopt, bilevel
from driftwise.bayesopt import Box, Optimizer, Simplex


def test_both_packages_have_the_same_sets():
    assert (bilevel.Box, bilevel.Simplex) == (bayesopt.Box, bayesopt.Simplex)


@pytest.mark.parametrize(
    "domain", [Box(low=[0, 0], high=[1, 1]), Box(lower=0, upper=[1, 1]), Box([0, 0], 1), Simplex(2)]
)
def test_a_set_serves_as_a_domain_and_as_a_constraint(domain):
    point = Optimizer(domain).ask()
    assert point.shape == (2,)
    assert bilevel.OBBO(bilevel.Ridge(), hyper=point, constraint=domain).hyper == pytest.approx(point)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Optimizer(Box(upper=1)), "finite bounds"),
        (lambda: Optimizer(Simplex()), "number of dimensions"),
        (lambda: Box([0, 0], [1, 1, 1]), "one length"),
        (lambda: Box(1, 0), "low below its high"),
        (lambda: Simplex(3).check(np.full((1, 2), 0.5)), "does not suit 2"),
    ],
)
def test_an_unfit_set_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
