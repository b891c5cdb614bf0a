"""Minimises ½ xᵀAx − cᵀx over the simplex, for a positive semi-definite A, by a primal active-set method.

Steps are taken along the edges from one coordinate of the current face, its anchor, so the sum stays 1.
The Cholesky factor of the curvature along those edges is updated as coordinates enter and leave, and can be
kept between problems whose matrices differ by rank one.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, normalise

ROUNDING = 1e-14  # relative to the terms that were summed
SOLVED, STUCK = -1, -2


class Face(NamedTuple):
    """The coordinates that may be positive. A size of 0 makes `minimise` start from the point's support."""

    size: Ints  # one entry
    members: Ints  # the anchor first
    factor: Floats  # upper triangular; row and column k belong to members[k + 1]
    scratch: Floats  # two rows


def empty_face(dimension: int) -> Face:
    """Room for problems of up to `dimension` coordinates."""
    return Face(
        np.zeros(1, dtype=np.int64),
        np.zeros(dimension, dtype=np.int64),
        np.zeros((dimension, dimension)),
        np.zeros((2, dimension)),
    )


@kernel
def minimise(face: Face, matrix: Floats, linear: Floats, point: Floats) -> bool:
    """Move `point`, which is on the simplex, to a minimiser. False if rounding stopped it short of one.

    The problem has `len(point)` coordinates, and the other arrays may be larger. Unless `face.size[0]` is 0,
    `point` must be the last call's answer, and `matrix` that call's plus the terms given to `add_outer`.
    """
    return descend(face, matrix, linear, point, face.members[:0]) == SOLVED


@kernel
def descend(face: Face, matrix: Floats, linear: Floats, point: Floats, behind: Ints) -> int:
    """As `minimise`, for a matrix whose rows are out of date where `behind` is not 0. Those of the support are not.

    Returns SOLVED, STUCK, or a row to bring up to date before calling again.
    """
    gradient = face.scratch[0]
    if face.size[0] == 0:
        _factorise(face, matrix, point)
    settled = face.size[0] == 1  # whether the point is the best on its face
    for _ in range(100 + 10 * len(point)):
        _fill_gradient(face, matrix, linear, point, gradient[: len(point)])
        entering = _steepest_outsider(face, linear, point, gradient) if settled else -1
        if settled and entering < 0:
            normalise(point)
            return SOLVED
        if settled:
            if len(behind) and behind[entering]:
                return entering
            _enter(face, matrix, entering)
        length, blocker = _advance(face, gradient, point)
        if blocker == 0:
            _factorise(face, matrix, point)
        elif blocker > 0:
            _leave(face, blocker)
        if math.isnan(length) or (settled and length == 0.0 and point[entering] == 0.0):
            break
        settled = blocker < 0 or face.size[0] == 1
    normalise(point)
    return STUCK


@kernel
def add_outer(face: Face, vector: Floats) -> None:
    """Follow the change of the matrix to A + vvᵀ, in time quadratic in the face's size."""
    edges = face.scratch[1]
    for k in range(face.size[0] - 1):
        edges[k] = vector[face.members[k + 1]] - vector[face.members[0]]
    _rotate_in(face.factor, edges, face.size[0] - 1, face.size[0] - 1)


@kernel
def _fill_gradient(face: Face, matrix: Floats, linear: Floats, point: Floats, gradient: Floats) -> None:
    for i in range(len(gradient)):
        gradient[i] = -linear[i]
    for k in range(face.size[0]):
        row, weight = matrix[face.members[k]], point[face.members[k]]
        for i in range(len(gradient)):
            gradient[i] += weight * row[i]


@kernel
def _steepest_outsider(face: Face, linear: Floats, point: Floats, gradient: Floats) -> int:
    """The coordinate outside the face that lowers the objective fastest, or -1."""
    level, scale = np.inf, 0.0
    for k in range(face.size[0]):
        member = face.members[k]
        level = min(level, gradient[member])
        scale += point[member] * (abs(gradient[member]) + abs(linear[member]))
    steepest, lowest = -1, level
    for i in range(len(point)):
        if gradient[i] < lowest and gradient[i] < level - ROUNDING * (scale + abs(linear[i])):
            steepest, lowest = i, gradient[i]
    return steepest


@kernel
def _advance(face: Face, gradient: Floats, point: Floats) -> tuple[float, int]:
    """Step towards the face's minimiser. Returns the share of the way gone, and the member that blocked or -1."""
    members, factor, size = face.members, face.factor, face.size[0]
    step, edges = face.scratch[1], face.scratch[1, 1:size]
    for k in range(size - 1):
        edges[k] = gradient[members[0]] - gradient[members[k + 1]]
    _solve_lower(factor, edges)
    step[0] = 0.0
    for k in range(size - 2, -1, -1):
        edges[k] = (edges[k] - dot(factor[k, k + 1 : size - 1], edges[k + 1 :])) / factor[k, k]
        step[0] -= edges[k]
    if not math.isfinite(step[0]):
        face.size[0] = 0
        return np.nan, -1
    length, blocker = 1.0, -1
    for k in range(size):
        if point[members[k]] + length * step[k] < 0.0:
            length, blocker = point[members[k]] / -step[k], k
    for k in range(size):
        point[members[k]] = 0.0 if k == blocker else max(point[members[k]] + length * step[k], 0.0)
    return length, blocker


@kernel
def _factorise(face: Face, matrix: Floats, point: Floats) -> None:
    anchor = 0
    for i in range(len(point)):
        anchor = i if point[i] > point[anchor] else anchor  # the largest is the least likely to leave
    face.members[0], face.size[0] = anchor, 1
    for i in range(len(point)):
        # Rounding errors would multiply from one flat edge to the next, so the start keeps none.
        if point[i] > 0.0 and i != anchor and not _enter(face, matrix, i):
            face.size[0] -= 1
            point[anchor] += point[i]
            point[i] = 0.0


@kernel
def _enter(face: Face, matrix: Floats, new: int) -> bool:
    """Add a coordinate to the face. False if it brings a direction without curvature."""
    members, anchor, last = face.members, face.members[0], face.size[0] - 1
    column, corner = face.scratch[1, :last], matrix[anchor, anchor] - matrix[anchor, new]
    for k in range(last):
        column[k] = matrix[new, members[k + 1]] - matrix[anchor, members[k + 1]] + corner
    _solve_lower(face.factor, column)
    for k in range(last):
        face.factor[k, last] = column[k]
    pivot = matrix[new, new] - matrix[anchor, new] + corner - dot(column, column)
    # Along such a direction, the floor gives a step so long that a bound always ends it.
    floor = ROUNDING * (matrix[new, new] + matrix[anchor, anchor]) + 1e-100
    face.factor[last, last] = math.sqrt(max(pivot, floor))
    members[last + 1] = new
    face.size[0] += 1
    return bool(pivot > floor)


@kernel
def _leave(face: Face, position: int) -> None:
    factor, spare, gone, edges = face.factor, face.scratch[1], position - 1, face.size[0] - 2
    for k in range(gone, edges):
        spare[k] = factor[gone, k + 1]
        face.members[k + 1] = face.members[k + 2]
    for k in range(edges):
        first = max(k, gone)
        target, source = factor[k, first:edges], factor[k + (k >= gone), first + 1 :]
        for i in range(len(target)):
            target[i] = source[i]
    face.size[0] -= 1
    _rotate_in(factor, spare, edges - gone, edges)


@kernel
def _rotate_in(factor: Floats, vector: Floats, count: int, stop: int) -> None:
    """Turn R, the `count` rows before `stop`, into the factor of RᵀR + vvᵀ by Givens rotations. Overwrites v."""
    for k in range(stop - count, stop):
        radius = math.sqrt(factor[k, k] * factor[k, k] + vector[k] * vector[k])
        cosine, sine = factor[k, k] / radius, vector[k] / radius
        row, rest = factor[k, k:stop], vector[k:stop]
        for i in range(len(row)):
            row[i], rest[i] = cosine * row[i] + sine * rest[i], cosine * rest[i] - sine * row[i]


@kernel
def _solve_lower(factor: Floats, vector: Floats) -> None:
    """Replace v with the y for which Rᵀy = v."""
    for k in range(len(vector)):
        vector[k] = solved = vector[k] / factor[k, k]
        row, rest = factor[k, k + 1 :], vector[k + 1 :]
        for i in range(len(rest)):
            rest[i] -= solved * row[i]
