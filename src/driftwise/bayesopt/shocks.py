"""Results that a smooth model cannot explain: values far from all others, accidents, and breaks with the past."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from driftwise.arrays import Floats

# An accident says little about the objective. At a break the objective itself jumps.
Shock = Literal["accident", "break"] | None

ROUNDING = 1e-15
UNDECIDED = 3  # latest results, since it takes later ones to tell an accident from a break
RARITY = 7.0  # the log likelihood that a shock must gain
WIDEST, WIDEST_OF_FEW = 1.0, 30.0  # gap between values, as a multiple of all the narrower ones together


def likeliest(shocks: Sequence[Shock], loss: Callable[[list[Shock]], float]) -> list[Shock]:
    """`shocks` with the one among the undecided results that lowers the loss most, if any lowers it enough."""
    calm = [*shocks[:-UNDECIDED], *[None] * UNDECIDED]
    best, least = calm, loss(calm) - RARITY
    for i in range(len(calm) - UNDECIDED, len(calm)):
        # Accidents in a row would explain away a lasting change.
        kinds: list[Shock] = ["break"] if "accident" in calm[i - UNDECIDED : i] else ["accident", "break"]
        for kind in kinds:
            if (new := loss(marked := [*calm[:i], kind, *calm[i + 1 :]])) < least:
                best, least = marked, new
    return best


def standardised(values: Floats) -> tuple[Floats, float, float]:
    """Values of mean 0 and deviation 1, and the level and unit that restore those like the latest.

    Wide gaps between values are narrowed first, or one disaster would hide every other difference.
    """
    distinct, ranks = np.unique(values, return_inverse=True)
    gaps, total = np.diff(distinct / 2), 0.0  # halved, so that none overflows
    gaps[gaps < ROUNDING * np.abs(distinct[1:])] = 0.0  # or it would make every other gap look wide
    narrowest_first = [i for i in np.argsort(gaps, kind="stable").tolist() if gaps[i]]
    for count, i in enumerate(narrowest_first):
        if total:
            gaps[i] = min(
                gaps[i], total * (WIDEST if count >= max(3, len(narrowest_first) // 2) else WIDEST_OF_FEW)
            )
        total += float(gaps[i])
    if not total:
        return np.zeros(len(values)), float(values[0]), abs(float(values[0])) or 1.0
    narrowed = np.r_[0.0, gaps.cumsum()][ranks] / total
    standard, unit = (narrowed - narrowed.mean()) / narrowed.std(), 2 * float(narrowed.std()) * total
    latest = np.arange(len(values))[-5:]
    typical = latest[np.argsort(values[latest])[len(latest) // 2]]
    return standard, float(values[typical]) - unit * float(standard[typical]), unit
