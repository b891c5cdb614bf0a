"""What a run will take, and what is said before one that is too large starts."""

import logging
from typing import NamedTuple

from driftwise.errors import InputError

GIB = 2**30
MOST_MEMORY = 4 * GIB
LONG_RUN = 60.0  # seconds


class Effort(NamedTuple):
    """A rough estimate for a whole run."""

    memory: float  # bytes of state
    seconds: float
    advice: str = "Use fewer assets or periods."


def check_effort(effort: Effort, name: str, assets: int, periods: int) -> None:
    """Refuse a run whose state would take too many bytes, and warn of a long one."""
    if effort.memory > MOST_MEMORY:
        raise InputError(
            f"{name} would need {effort.memory / GIB:,.1f} GiB for {assets:,} assets over {periods:,} periods, "
            f"and the limit is {MOST_MEMORY // GIB} GiB. {effort.advice}"
        )
    if effort.seconds > LONG_RUN:
        minutes = max(2, round(effort.seconds / 60))
        duration = f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        logging.getLogger("driftwise").warning(
            f"{name} may take about {duration} on {assets:,} assets over {periods:,} periods. {effort.advice}"
        )
