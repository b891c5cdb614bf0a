import cmath
import math

import numpy as np
import pytest

from driftwise.numerics.portable import exp, log, rotation
from driftwise.numerics.simplex import dot, total

RANDOM = np.random.default_rng(0)


def test_elementary_functions_are_within_rounding_of_the_systems():
    for x in RANDOM.uniform(-1, 1, 2000) * 10 ** RANDOM.uniform(-5, 2.8, 2000):
        assert exp(x) == pytest.approx(math.exp(x), rel=5e-16, abs=0)
        assert log(math.exp(x)) == pytest.approx(math.log(math.exp(x)), rel=7e-16, abs=0)
        assert abs(rotation(x) - cmath.exp(1j * x)) < 2e-15 + 1e-16 * abs(x)
    assert (exp(-math.inf), exp(800.0), log(0.0), log(1.0)) == (0.0, math.inf, -math.inf, 0.0)
    assert math.isnan(log(-1.0))


@pytest.mark.parametrize("size", [0, 1, 3, 4, 15, 16, 23, 100])
def test_sums_are_right_and_do_not_depend_on_the_layout(size):
    a, b = RANDOM.normal(size=(size, 2)).T
    assert dot(a.copy(), b.copy()) == dot(a, b) == pytest.approx(math.fsum(a * b), abs=1e-13)
    assert total(a.copy()) == total(a) == pytest.approx(math.fsum(a), abs=1e-13)
