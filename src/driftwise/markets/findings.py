"""The data check: moves that are more likely faults in the data than in the market.

It looks at the whole table, so it informs the reader of a result and never a decision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.markets.calendar import date_text

FindingKind = Literal["split", "jump", "spike", "stale"]

STALE_PERIODS = 10
_SPIKE = 1.25  # the least factor, up or down
_JUMP = 1.8
_UNUSUAL = 8  # times the asset's median move
_CALM, _CALM_CLOSES = 0.1, 10  # the largest move on either side of a plain split, and how many are seen
_SPLITS = {
    (3, 2): 0.02,
    **{(shares, 1): 0.06 for shares in (2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 50, 100)},
}


@dataclass(frozen=True)
class Finding:
    """Something suspect in the data.

    Attributes
    ----------
    kind
        "split", "jump", "spike" or "stale".
    asset
        The asset's name.
    date
        The label of the close at which it starts: a date, or a number where there are no dates.
    message
        A sentence that names the asset and the date.
    """

    kind: FindingKind
    asset: str
    date: Any
    message: str

    def __str__(self) -> str:
        return self.message


class Split(NamedTuple):
    row: int
    column: int
    ratio: float  # new shares for each old one
    name: str


def plain_splits(moves: Floats) -> list[Split]:
    """Moves by a split's ratio of 2 or more, between calm closes. Real crashes and leaps have wild neighbours."""
    least = 1.96  # the ratio, less an ordinary day's move
    if (
        len(moves) <= 2 * _CALM_CLOSES
        or 1 / least < np.fmin.reduce(moves, None) <= np.fmax.reduce(moves, None) < least
    ):
        return []
    splits = []
    for column in np.flatnonzero(((moves >= least) | (moves <= 1 / least)).any(axis=0)).tolist():
        rows = np.flatnonzero(moves[:, column] > 0)[1:]
        logs = np.log(moves[rows, column])
        for at in np.flatnonzero(np.abs(logs[_CALM_CLOSES:-_CALM_CLOSES]) >= np.log(least)) + _CALM_CLOSES:
            sides = np.abs([logs[at - _CALM_CLOSES : at], logs[at + 1 : at + 1 + _CALM_CLOSES]])
            if (
                sides.max() < _CALM
                and np.median(sides, axis=1).min() > 0
                and (name := _split_ratio(logs[at]))
            ):
                new, old = map(int, name.split("-for-"))
                splits.append(Split(int(rows[at]), column, new / old, name))
    return sorted(splits)


def check(moves: Floats, closes: pd.Index, assets: Sequence[str]) -> tuple[Finding, ...]:
    """The findings of a market: large moves first, largest first, and then stale runs, longest first."""
    large = ((moves >= _SPIKE) | (moves <= 1 / _SPIKE)).any(axis=0)
    flat = (moves[1:] == 1).sum(axis=0) >= STALE_PERIODS
    preposition = "on" if isinstance(closes, pd.DatetimeIndex) else "in period"
    ranked = []
    for column in np.flatnonzero(large | flat).tolist():
        rows = np.flatnonzero(moves[:, column] > 0)[1:]  # a first price is no move, and a total loss no fault
        own = moves[rows, column]
        for size, kind, at, what, why in (*_large_moves(own), *_stale_runs(own)):
            date, asset = closes[rows[at]], assets[column]
            message = f"Asset {asset} {what} {preposition} {date_text(date)}{why}."
            ranked.append(((kind == "stale", -size), Finding(kind, asset, date, message)))
    return tuple(finding for _, finding in sorted(ranked, key=lambda entry: entry[0]))


_Found = tuple[float, FindingKind, int, str, str]


def _large_moves(moves: Floats) -> Iterator[_Found]:
    logs = np.log(moves)
    sizes = np.abs(logs)
    large = np.flatnonzero(sizes >= np.log(_SPIKE))
    if len(large) and len(moves) >= 10:
        large = large[sizes[large] > _UNUSUAL * np.median(sizes)]
    reversal = -1
    for at in large.tolist():
        if at == reversal:
            continue
        what = f"{'rose' if logs[at] > 0 else 'fell'} {abs(moves[at] - 1):.0%}"
        if at + 1 < len(logs) and abs(logs[at] + logs[at + 1]) < 0.2 * sizes[at]:
            reversal = at + 1
            yield sizes[at], "spike", at, what, " and came straight back, which looks like a wrong price"
        elif ratio := _split_ratio(logs[at]):
            yield sizes[at], "split", at, what, f", which may be an unadjusted {ratio} split"
        elif sizes[at] >= np.log(_JUMP):
            yield sizes[at], "jump", at, what, ", which may be an unadjusted split or spin-off"


def _split_ratio(log_move: float) -> str:
    misses = {ratio: abs(abs(log_move) - np.log(ratio[0] / ratio[1])) for ratio in _SPLITS}
    more, fewer = min(misses, key=misses.__getitem__)
    if misses[more, fewer] > _SPLITS[more, fewer] or (log_move > 0 and fewer > 1):
        return ""
    return f"{more}-for-{fewer}" if log_move < 0 else f"{fewer}-for-{more}"


def _stale_runs(moves: Floats) -> Iterator[_Found]:
    edges = np.flatnonzero(np.diff(moves == 1, prepend=False, append=False))
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    long = lengths >= STALE_PERIODS
    for start, length in zip(starts[long], lengths[long], strict=True):
        yield (
            length,
            "stale",
            start,
            f"did not move for {length} periods, starting",
            ", so its price may be stale",
        )
