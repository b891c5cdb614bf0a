"""Training a deep network by steps that each layer's inputs precondition, and differentiating one such step.

A layer's curvature is roughly the second moment of its inputs, times one of its outputs. Dividing by the first, and
scaling each output as Adagrad would, does in a few steps what takes Adam some tens.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.bilevel.hypergradients import Estimate, Hypergradient
from driftwise.bilevel.inner_loop import NOT_FINITE, RoundContext
from driftwise.bilevel.inner_steps import REMEMBERED_STEPS, Carried
from driftwise.bilevel.solvers import Array, library, require
from driftwise.parameters import Options, parameter

_DAMPING = 0.3  # times the inputs' mean square, and more where the sample has few rows for its width
_UNWHITENED = 0.25  # the share of a stride for biases and whatever else has no inputs to go by
_SHARED = 0.03  # the share of its tensor's squared gradient in each row's, so that idle units move little
_ROUNDING = 1e-12  # of a typical tensor's squared gradient. A bias before a BatchNorm has no more, and should not move
_WARM_UP_STEPS = 4
_SETTLING_ROUNDS = 20  # after which a fit counts as half settled


class _Block(NamedTuple):
    """One tensor's step, `scale` times `whitened`, as a matrix with a row for each output."""

    gradient: Array
    whitened: Array
    basis: Array | None
    squares: Array  # of this gradient's rows
    scale: Array
    recoil: Array  # the power of a row's length by which its scale falls

    def reverse(self, adjoint: Array) -> Array:
        """From the step's adjoint to the gradient's. A gradient that only grows is scaled back, so gains little."""
        along = _shared(self.recoil * self.scale * _row_dots(adjoint, self.whitened) / self.squares)
        return _whiten((self.scale * adjoint).addcmul_(along, self.gradient, value=-1), self.basis)


class Whitened(Hypergradient, Options):
    """Takes inner steps that suit a deep network, and differentiates the last. Solves for nothing."""

    stride: float = parameter(
        0.15, "How far the first step moves a layer's outputs, as a share of its inputs' size.", above=0
    )
    rows: int = parameter(128, "How many of each layer's inputs a step looks at.", low=1)

    lag = 4

    def estimate(self, context: RoundContext) -> Estimate:
        params, xp = context.start, library(context.start)
        settled = context.rounds / (context.rounds + _SETTLING_ROUNDS)
        for left in reversed(range(context.loop.steps or 1)):
            held = (lambda _, value: value) if left else context.constant
            task, start = context.minibatch(), held("start", params)
            with task.watch_layers(self.rows, context.rng) as inputs:
                loss, gradient, _ = task.linearise(start)
            require(abs(loss) + gradient @ gradient < np.inf, NOT_FINITE)
            matrices = task.matrices(start), task.matrices(gradient)
            blocks = self._blocks(*matrices, inputs, loss, settled, context.carried, held)
            params = start - xp.cat([(block.scale * block.whitened).flatten() for block in blocks])
        outer_loss, by_params, by_hyper = task.outer(params)
        adjoints = zip(blocks, task.matrices(by_params), strict=True)
        solution = xp.cat([block.reverse(adjoint).flatten() for block, adjoint in adjoints])
        return Estimate(by_hyper - task.mixed_times(start, solution), outer_loss, params, loss)

    def _blocks(
        self,
        params: list[Array],
        gradients: list[Array],
        inputs: dict[int, Array],
        loss: Array,
        settled: float,
        carried: Carried,
        held: Callable[[str, Array], Array],
    ) -> list[_Block]:
        xp = library(params[0])
        lengths = xp.stack([tensor.norm() for tensor in params])
        typical = lengths.norm() / sum(tensor.numel() for tensor in params) ** 0.5
        floor = _ROUNDING * xp.stack([gradient.norm() for gradient in gradients]).median() ** 2
        blocks, gains, overlaps = [], [], []
        for place, (gradient, length) in enumerate(zip(gradients, lengths, strict=True)):
            outputs, width = gradient.shape
            row_length, basis = length / outputs**0.5, None
            if place in inputs:
                damping = _DAMPING * (1 + width / len(inputs[place]))
                basis = held(f"basis_{place}", _basis(inputs[place], damping))
                size = row_length.clip(min=1) / damping**0.5
                # The loss curves less in each of many scores, and no layer amplifies them.
                if place == [*inputs][-1]:
                    size = size * min(outputs**0.6, 4)
            else:
                size = _UNWHITENED * (row_length + typical * width**0.5)
            whitened = _whiten(gradient, basis)
            square = _row_dots(gradient, whitened).abs()
            latest = _shared(square) + floor
            squares = (1 - 1 / REMEMBERED_STEPS) * carried.get(f"squares_{place}", 0.0) + latest
            carried[f"squares_{place}"] = squares
            squares = squares + (squares == 0)  # as under weights that all start at 0, which must still learn
            scale = self.stride * size * squares.rsqrt()
            gains.append((scale * square).sum())
            overlaps.append((scale * _row_dots(carried.get(f"last_{place}", gradient), whitened)).sum())
            carried[f"last_{place}"] = gradient
            # Once settled, a longer step may look good or bad, but only its direction tells where the minimiser is.
            recoil = held(f"recoil_{place}", settled + (1 - settled) * latest / squares)
            blocks.append(_Block(gradient, whitened, basis, latest + (latest == 0), scale, recoil))
        rates = _adapt_rates(xp.stack(gains), xp.stack(overlaps), carried)
        # A parabola that stays above 0 has passed its lowest point when its tangent has fallen by twice its height.
        rates = rates * xp.where(loss > 0, 2 * loss / (rates @ carried["gains"]), 1).clip(max=1)
        for place, (block, rate) in enumerate(zip(blocks, rates, strict=True)):
            root = block.squares ** (block.recoil / 2)
            length = held(f"length_{place}", rate * block.scale * root)
            blocks[place] = block._replace(scale=length / root)
        return blocks


def _adapt_rates(gains: Array, overlaps: Array, carried: Carried) -> Array:
    """Each tensor's multiplier, which halves when its gradient swings back, and otherwise returns toward 1.

    While the gradient holds its direction it grows, at most so far as to undo Adagrad's slowing since the warm-up,
    unless it never turns at all, as when targets are far away. It has a floor, or noise alone would stop a tensor.
    """
    xp = library(gains)
    rates, steps = (carried.get(name, xp.ones_like(gains)) for name in ("rates", "count"))
    before: Array = carried.get("gains", gains)
    cosines = overlaps / (gains**0.5 * before**0.5)
    calm = xp.where(rates < 1, (1.2 * rates).clip(max=1), rates**0.98)
    rates = xp.where(cosines < -0.5, 0.5 * rates, xp.where(cosines > 0.1, 1.2 * rates, calm))
    capped = xp.minimum(rates, (steps / _WARM_UP_STEPS).clip(min=1).sqrt())
    rates = xp.where((cosines > 0.99) & (steps > _WARM_UP_STEPS), rates, capped).clip(0.1, 100)
    carried |= {"rates": rates, "gains": gains, "count": (steps + 1).clip(max=REMEMBERED_STEPS)}
    return rates


def _basis(inputs: Array, damping: float) -> Array:
    """The B for which I − BᵀB is proportional to the inverse of the inputs' damped second moment, by Woodbury."""
    xp = library(inputs)
    sample = inputs.to(xp.promote_types(inputs.dtype, xp.float32))  # nothing coarser can be factorised
    gram = sample @ sample.T
    gram.diagonal().add_(damping * gram.trace() / sample.shape[-1] + 1e-30)
    return xp.linalg.solve_triangular(xp.linalg.cholesky_ex(gram).L, sample, upper=False).to(inputs.dtype)


def _whiten(matrix: Array, basis: Array | None) -> Array:
    return matrix if basis is None else matrix.addmm(matrix @ basis.T, basis, alpha=-1)


def _row_dots(a: Array, b: Array) -> Array:
    return (a * b).sum(-1, keepdim=True)


def _shared(rows: Array) -> Array:
    return rows.lerp(rows.mean(), _SHARED)
