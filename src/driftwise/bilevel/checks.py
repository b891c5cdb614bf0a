"""Checks of settings, and of the numbers that a round produces."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from driftwise.errors import InputError, SolverError

NOT_CONVEX = (
    "the inner problem is not convex, or is singular. Add a penalty on the parameters or bound it below with "
    "constraint=Box(...); for a network, use hypergradient='unrolled'"
)


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0.0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")


def check_decay(name: str, value: object, *, allow_one: bool = True) -> None:
    if not isinstance(value, Real) or not (0.0 <= float(value) < 1.0 or (allow_one and value == 1)):
        raise InputError(f"{name} must lie in [0, 1{']' if allow_one else ')'}, not {value!r}.")


def require(holds: Any, otherwise: str) -> None:
    """Raise unless `holds`, a flag or one flag a problem. The optimiser adds the round to the message."""
    if not holds.all():
        flags = np.ravel(holds.tolist())
        raise SolverError(otherwise if len(flags) == 1 else f"in problem {flags.argmin()}, {otherwise}")
