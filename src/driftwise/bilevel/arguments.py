"""Turns an optimiser's arguments into a problem and its parts."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import check_count
from driftwise.bilevel.problem import ClosedForm, Loss, Problem
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError, MissingExtraError, unknown_choice

T = TypeVar("T")


def open_problem(
    inner: ClosedForm | Loss, outer: Loss | None, params: Any, hyper: Any, batch: int | None, trace: bool
) -> tuple[Problem, Array | None, Floats]:
    """The problem, with its first parameters and hyperparameters as flat vectors."""
    if batch is not None:
        check_count("batch", batch)
    if isinstance(inner, ClosedForm) and outer is None:
        flat = inner.initial_hyper(hyper)
        if flat.ndim > 2 or (flat.ndim == 2 and batch not in (None, len(flat))):
            raise InputError(f"hyper must be a vector, or have one row a problem, not shape {flat.shape}.")
        if batch is not None and flat.ndim == 1:
            flat = np.tile(flat, (batch, 1))
        return inner, None if params is None else inner.as_params(params), flat
    if isinstance(inner, type) or not callable(inner) or not callable(outer):
        raise InputError("Give either an inner and an outer loss function, or one problem such as Ridge().")
    try:
        import_module("torch")
    except ImportError as error:
        raise MissingExtraError("A bilevel problem with your own loss functions", "torch") from error
    from driftwise.bilevel.pytorch.problem import TorchProblem

    problem = TorchProblem(inner, outer, params, hyper, batch, trace)
    return problem, *problem.first_point()


def chosen(what: str, given: str | T, kind: type, named: Mapping[str, Callable[[], T]]) -> T:
    """`given` itself if it is of the right kind, or else the part that it names."""
    if not isinstance(given, str) and isinstance(given, kind):
        return given
    if isinstance(given, str) and given in named:
        return named[given]()
    raise unknown_choice(what, given, named)


def step_sizes(lr: Any, problems: int) -> Floats:
    """A column with each problem's step size."""
    sizes = np.ravel(lr)
    if (
        sizes.dtype.kind not in "iuf"
        or len(sizes) not in (1, problems)
        or not np.all((sizes > 0) & (sizes < np.inf))
    ):
        raise InputError(f"lr must be a positive number, or one for each problem of a batch, not {lr!r}.")
    return np.full((problems, 1), sizes[:, None], dtype=np.float64)
