"""The matrices of a linear B-spline on evenly spaced bars, which every problem of a batch shares."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from driftwise.arrays import Floats

Sparse = Any


class Design(NamedTuple):
    basis: Sparse  # coefficients to training bars
    basis_t: Sparse
    ahead: Sparse  # coefficients to the bars that follow
    ahead_t: Sparse
    terms: list[Sparse]  # XᵀX, then each penalty's DᵀD
    bands: Floats  # the same in banded form, along the last axis


@lru_cache(maxsize=32)
def spline_design(bars: int, horizon: int, spacing: int, orders: tuple[int, ...], continued: bool) -> Design:
    """Knots lie every `spacing` bars back from the last training bar, and if `continued` after it too."""
    last = -(-(bars - 1) // spacing)
    knots = last + 1 + (-(-horizon // spacing) if continued else 0)
    positions = last + np.arange(1 - bars, horizon + 1) / spacing
    # Past the last knot the weights leave [0, 1], which extends the last segment as a line.
    left = np.clip(np.floor(positions).astype(int), 0, knots - 2)
    weights = np.column_stack([1 - (positions - left), positions - left]).ravel()
    columns = np.column_stack([left, left + 1]).ravel()
    rows = sparse.csr_array((weights, columns, np.arange(0, len(weights) + 1, 2)), shape=(len(left), knots))
    rows.eliminate_zeros()
    basis, ahead = rows[:bars], rows[bars:]
    differences = [sparse.eye_array(knots, format="csr")]
    for _ in range(max(orders)):
        differences.append(differences[-1][1:] - differences[-1][:-1])
    terms = [(matrix.T @ matrix).tocsr() for matrix in [basis, *(differences[order] for order in orders)]]
    bands = np.zeros((min(max(1, *orders) + 1, knots), knots, len(terms)))
    for offset, band in enumerate(bands):
        band[offset:] = np.column_stack([term.diagonal(offset) for term in terms])
    return Design(basis, basis.T.tocsr(), ahead, ahead.T.tocsr(), terms, bands)
