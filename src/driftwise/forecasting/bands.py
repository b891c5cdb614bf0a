"""The one pass over the bars that scores past forecasts, learns from them, and issues the next bands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.forecasting.calibration import (
    ABOVE,
    BELOW,
    SIDES,
    Calibration,
    alarm_factor,
    count_misses,
    keep_record,
    recalibrate,
    start_calibration,
)
from driftwise.forecasting.scales import Scales, fading, fill_scales, start_scales, update_scales
from driftwise.forecasting.schedule import Kinds
from driftwise.forecasting.trend import CLAIM, DAMPING, LEVEL, REACH, STEP
from driftwise.numerics.jit import compiled, kernel

_WARM_UP = 2 * REACH  # bars before an asset's forecasts are scored
_HALT = 10  # a price that stands still for longer is halted, and says nothing of how it will move


class _Pending(NamedTuple):
    """By asset, rings of the forecasts made at its last REACH bars."""

    paths: Floats  # by bars ahead, less the moves since
    scales: Floats  # by bars ahead
    factors: Floats  # by bars ahead and side: what the record and the alarm made of those scales
    claims: Floats  # no ring: the latest
    errors: Floats  # no ring: of the latest bar
    still: Ints  # no ring: the bars since the price moved


class Bands(NamedTuple):
    scales: Scales
    calibration: Calibration
    pending: _Pending


def start_bands(assets: int, levels: Sequence[float], periods_per_year: float) -> Bands:
    rings = (assets, REACH, REACH)
    pending = _Pending(
        np.zeros(rings),
        np.zeros(rings),
        np.ones((*rings, len(SIDES))),
        np.zeros((assets, len(CLAIM))),
        np.zeros(assets),
        np.full(assets, _HALT),
    )
    return Bands(start_scales(assets, periods_per_year), start_calibration(assets, levels), pending)


def advance(
    bands: Bands, moves: Floats, claims: Floats, kinds: Kinds, origins: Bools, horizon: int
) -> Floats:
    """Take in bars, and forecast from those that are `origins`. `kinds` goes on past the last bar.

    Returns origins by assets by bars ahead by columns, in log moves. The columns are the forecast, and then each
    level's lower and upper end.
    """
    levels = len(bands.calibration.tails) - 1
    out = np.empty((origins.sum(), moves.shape[1], horizon, 1 + len(SIDES) * levels))
    _advance(bands, moves, claims, kinds, origins, np.log10(np.arange(1, max(horizon, REACH) + 1)), out)
    return out


@compiled
def _advance(
    bands: Bands, moves: Floats, claims: Floats, kinds: Kinds, origins: Bools, decades: Floats, out: Floats
) -> None:
    scales, calibration, pending = bands
    issued, sizes = 0, np.empty(out.shape[2])
    plain, calibrated = np.empty(REACH), np.empty(REACH)
    for t in range(len(moves)):
        _score(calibration, pending, scales.counts, moves[t], plain, calibrated)
        update_scales(scales, pending.errors, kinds[t])
        _remember(scales, calibration, pending, claims[t], kinds[t + 1 :], decades)
        if origins[t]:
            for i in range(moves.shape[1]):
                fill_scales(scales, i, kinds[t + 1 :, i], decades, sizes)
                _issue(calibration, i, pending.claims[i], sizes, out[issued, i])
            issued += 1


@kernel
def _score(
    calibration: Calibration,
    pending: _Pending,
    counts: Ints,
    moves: Floats,
    plain: Floats,
    calibrated: Floats,
) -> None:
    """Settle the forecasts that were made for this bar."""
    paths, scales, factors, _, errors, still = pending
    scored = 0
    for i in range(len(moves)):
        if not math.isnan(moves[i]):
            still[i] = 0 if moves[i] else still[i] + 1
        errors[i] = np.nan if still[i] > _HALT else moves[i] - paths[i, counts[i] % REACH, 0]
        if math.isnan(errors[i]):
            continue
        for slot in range(REACH):
            for h in range(REACH):
                paths[i, slot, h] -= moves[i]
        if counts[i] < _WARM_UP:
            continue
        for h in range(REACH):
            slot = (counts[i] - h) % REACH
            plain[h] = -paths[i, slot, h] / scales[i, slot, h]
            calibrated[h] = plain[h] / factors[i, slot, h, BELOW if plain[h] < 0 else ABOVE]
        count_misses(calibration, calibrated)
        keep_record(calibration, i, plain, counts[i] + 1 - _WARM_UP)
        scored += 1
    if scored:
        recalibrate(calibration, scored)


@kernel
def _remember(
    scales: Scales, calibration: Calibration, pending: _Pending, claims: Floats, kinds: Kinds, decades: Floats
) -> None:
    paths, sizes, factors, latest, errors, still = pending
    below, above = alarm_factor(calibration, BELOW), alarm_factor(calibration, ABOVE)
    for i in range(len(claims)):
        if math.isnan(errors[i]):
            if still[i] > _HALT:
                latest[i, LEVEL] = latest[i, STEP] = 0.0
            continue
        slot = scales.counts[i] % REACH
        for k in range(claims.shape[1]):
            latest[i, k] = claims[i, k]
        fill_scales(scales, i, kinds[:, i], decades, sizes[i, slot])
        move, step = claims[i, LEVEL], claims[i, STEP]
        for h in range(REACH):
            move, step = move + step, step * claims[i, DAMPING]
            paths[i, slot, h] = move
            factors[i, slot, h, BELOW] = below * calibration.corrections[i, h]
            factors[i, slot, h, ABOVE] = above * calibration.corrections[i, h]


@kernel
def _issue(calibration: Calibration, i: int, claim: Floats, sizes: Floats, out: Floats) -> None:
    move, step = claim[LEVEL], claim[STEP]
    for h in range(len(out)):
        move, step = move + step, step * claim[DAMPING]
        out[h, 0], row = move, min(h, REACH - 1)
        for side in (BELOW, ABOVE):
            size = sizes[h] * calibration.corrections[i, row] * alarm_factor(calibration, side) ** fading(h)
            quantile = 0.0
            for level in range(1, len(calibration.tails)):
                quantile = max(quantile, calibration.quantiles[row, level, side])  # so that bands are nested
                out[h, 2 * level - 1 + side] = move + (size if side == ABOVE else -size) * quantile
