"""The line that says what was read."""

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.reading.options import Kind


def describe(
    name: str, kind: Kind, moves: Floats, closes: pd.Index, layout: str, notes: tuple[str, ...] = ()
) -> str:
    """One line that says what was read."""
    words = "percent returns" if kind == "percent" else kind
    parts = [layout, f"{words} of {_count(moves.shape[1], 'asset')}", _count(len(moves) - 1, "period")]
    if isinstance(closes, pd.DatetimeIndex):
        ends = [
            str(end)[:19].replace("T", " ").removesuffix(" 00:00:00") for end in closes.to_numpy()[[0, -1]]
        ]
        parts.append(" to ".join(ends))
    else:
        parts.append("no dates")
    if np.isnan(moves.min()):
        empty = np.isnan(moves)
        never, before = empty.all(axis=0), empty[:, empty[0]].argmin(axis=0)
        gaps = int(np.count_nonzero(empty) - before.sum() - never.sum() * len(moves))
        parts.append(f"{_count(gaps, 'price')} missing" if gaps else "no gaps")
        parts += [f"{_count(np.count_nonzero(before), 'asset')} listed late"] * bool(before.any())
        parts += [f"{_count(np.count_nonzero(never), 'asset')} with no price"] * bool(never.any())
    else:
        parts.append("no gaps")
    return f"Read {name}: {'; '.join([', '.join(filter(None, parts)), *notes])}."


def _count(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
