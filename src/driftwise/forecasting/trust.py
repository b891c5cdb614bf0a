"""How far to follow the spline away from the last price: only as far as its past forecasts have earned."""

import numpy as np

from driftwise.arrays import Floats

_HALF_LIVES = (25, 200)  # bars: a strong trend shows soon, and a faint one slowly
_DOUBT = (2.5, 3.5)  # t-statistics at which trust begins, and is complete
_DOUBT_AFTER_JUMP = 2  # added to both, since the news may have ended the trend
_JUMP, _LOOKBACK = (3, 4), 60  # the last move, in trailing volatilities, from which that doubt is added
_OVERLAP = 3  # neighbouring forecasts share their outcomes, so about three count as one
_LARGEST_NOISE = 5  # median distances from the spline: beyond it, the price has moved for good


def split_paths(paths: Floats) -> tuple[Floats, Floats]:
    """Each forecast's two claims: that the last price will return to the spline's level, and its trend."""
    level = paths[:, :1]
    return level, paths[:, 1:] - level


def without_jump(level: Floats) -> Floats:
    """Fade out the return to the spline where the price is too far from it for that to be noise."""
    limit = _LARGEST_NOISE * np.median(np.abs(level)) + 1e-300
    faded: Floats = level * np.clip(2 - np.abs(level) / limit, 0, 1)
    return faded


def added_doubt(logs: Floats) -> float:
    """How much more evidence trust needs because the last bar was a jump."""
    moves = np.diff(logs[-_LOOKBACK - 2 :])
    score = abs(moves[-1]) / (np.sqrt(np.mean(moves[:-1] ** 2)) + 1e-12)
    return float(np.interp(score, _JUMP, (0, _DOUBT_AFTER_JUMP)))


def earned_trust(level: Floats, trend: Floats, outcomes: Floats, doubt: float) -> tuple[float, float]:
    """The shares of the level and of the trend to believe, from forecasts whose `outcomes` are all known."""
    level = np.broadcast_to(level, trend.shape)
    in_trend = _earned(trend, outcomes, doubt)
    in_level = _earned(level, outcomes - in_trend * trend, doubt)
    return in_level, _earned(trend, outcomes - in_level * level, doubt) if in_level else in_trend


def _earned(claims: Floats, outcomes: Floats, doubt: float) -> float:
    """The slope of outcomes on claims, within [0, 1], and cut to 0 unless it is clearly positive."""
    per_bar = 1 / np.arange(1, claims.shape[1] + 1)
    # Each forecast has at most one vote, so that one crash cannot earn trust.
    size = (claims**2 + outcomes**2) @ per_bar + 1e-24
    agreement, claimed = (claims * outcomes) @ per_bar / size, claims**2 @ per_bar / size
    best = 0.0
    for half_life in _HALF_LIVES:
        weights = 0.5 ** (np.arange(len(size))[::-1] / half_life)
        if (total := weights @ agreement) > 0:
            t = total / np.sqrt(_OVERLAP * weights**2 @ agreement**2) - doubt
            best = max(
                best, min(1.0, float(total / (weights @ claimed))) * float(np.interp(t, _DOUBT, (0, 1)))
            )
    return best
