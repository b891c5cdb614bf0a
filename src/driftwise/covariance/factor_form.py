"""A covariance of the form diag(specific) + loadingsᵀ loadings, which is never written out."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import kernel, pasted
from driftwise.numerics.simplex import dot


class FactorForm(NamedTuple):
    """With B the loadings times `scale`, and LLᵀ = I + BBᵀ, the inverse is scale (I − whitenedᵀ whitened) scale."""

    loadings: Floats  # factors by assets
    specific: Floats  # positive
    scale: Floats  # 1 / √specific, or 0 for an asset that was left out
    whitened: Floats  # L⁻¹B
    triangle: Floats  # L⁻¹
    factorised: Ints  # one entry: how many assets those three were worked out for, or -1 after a change
    scratch: Floats  # an entry a factor


def factor_form(loadings: Floats, specific: Floats) -> FactorForm:
    factors, assets = loadings.shape
    inverse = np.zeros(assets), np.zeros((factors, assets)), np.zeros((factors, factors))
    return FactorForm(loadings, specific, *inverse, np.full(1, -1, dtype=np.int64), np.zeros(factors))


def dense(covariance: FactorForm) -> Floats:
    matrix: Floats = covariance.loadings.T @ covariance.loadings
    matrix.ravel()[:: len(matrix) + 1] += covariance.specific
    return matrix


def variances(covariance: FactorForm) -> Floats:
    return np.asarray(covariance.specific + (covariance.loadings**2).sum(axis=0))


def risk_shares(covariance: FactorForm, weights: Floats) -> Floats:
    """Each asset's part of a portfolio's variance. They sum to 1, and a hedge's is negative."""
    parts = weights * (covariance.specific * weights + covariance.loadings @ weights @ covariance.loadings)
    return np.asarray(parts / (parts.sum() or 1.0))


@pasted
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@pasted
def project(rows: Floats, vector: Floats, out: Floats) -> None:
    """Each row's inner product with `vector`."""
    for k in range(len(rows)):
        out[k] = dot(vector, rows[k])


@kernel
def _subtract(rows: Floats, multiples: Floats, vector: Floats) -> None:
    for k in range(len(rows) // 4):
        first, second, third, fourth = rows[4 * k], rows[4 * k + 1], rows[4 * k + 2], rows[4 * k + 3]
        a, b, c, d = multiples[4 * k], multiples[4 * k + 1], multiples[4 * k + 2], multiples[4 * k + 3]
        for i in range(len(vector)):
            vector[i] -= (a * first[i] + b * second[i]) + (c * third[i] + d * fourth[i])
    for k in range(len(rows) // 4 * 4, len(rows)):
        add_multiple(vector, -multiples[k], rows[k, : len(vector)])


@kernel
def variance(covariance: FactorForm, asset: int) -> float:
    total: float = covariance.specific[asset]
    for k in range(len(covariance.loadings)):
        total += covariance.loadings[k, asset] ** 2
    return total


@kernel
def portfolio_variance(covariance: FactorForm, weights: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += covariance.specific[i] * weights[i] ** 2
    for k in range(len(covariance.loadings)):
        total += dot(covariance.loadings[k], weights) ** 2
    return total


@kernel
def multiply(covariance: FactorForm, vector: Floats, out: Floats) -> None:
    """Leave the covariance times `vector` in `out`, which is another array."""
    for i in range(len(vector)):
        out[i] = covariance.specific[i] * vector[i]
    for k in range(len(covariance.loadings)):
        add_multiple(out, dot(covariance.loadings[k], vector), covariance.loadings[k])


@kernel
def solve(covariance: FactorForm, vector: Floats, out: Floats) -> None:
    """Leave the inverse times `vector` in `out`. Assets that are NaN in `vector` are left out, and get 0.

    It takes assets × factors steps, and factors times as many after the covariance or those assets change.
    """
    loadings, specific, scale, whitened, triangle, factorised, scratch = covariance
    included, same = 0, True
    for i in range(len(vector)):
        wanted = not math.isnan(vector[i])
        included += wanted
        same &= wanted == (scale[i] > 0.0)
        scale[i] = 1.0 / math.sqrt(specific[i]) if wanted else 0.0
        out[i] = scale[i] * vector[i] if wanted else 0.0
    if not same or included != factorised[0]:
        _factorise(loadings, scale, whitened, triangle, scratch)
        factorised[0] = included
    project(whitened, out, scratch)
    _subtract(whitened, scratch, out)
    for i in range(len(vector)):
        out[i] *= scale[i]


@kernel
def _factorise(loadings: Floats, scale: Floats, whitened: Floats, triangle: Floats, overlaps: Floats) -> None:
    """Gram-Schmidt on the rows of [B, I] gives [L⁻¹B, L⁻¹]."""
    for k in range(len(whitened)):
        row, left = whitened[k], triangle[k, : k + 1]
        for i in range(len(row)):
            row[i] = loadings[k, i] * scale[i]
        for j in range(k + 1):
            left[j] = j == k
        project(whitened[:k], row, overlaps)
        _subtract(whitened[:k], overlaps, row)
        _subtract(triangle[:k], overlaps, left)
        shrink = 1.0 / math.sqrt(dot(row, row) + dot(left, left))
        for i in range(len(row)):
            row[i] *= shrink
        for j in range(k + 1):
            left[j] *= shrink
