"""What a strategy says before it starts on a market that is too large for it."""

import logging

from driftwise.errors import InputError

GIB = 2**30
MOST_MEMORY = 4 * GIB
LONG_RUN = 60.0  # seconds


def check_size(name: str, assets: int, periods: int, *, memory: float, seconds: float, advice: str) -> None:
    """Refuse a run whose state would take too many bytes, and warn of one that is estimated to be long."""
    if memory > MOST_MEMORY:
        raise InputError(
            f"{name} would need {memory / GIB:,.1f} GiB for {assets:,} assets over {periods:,} periods, "
            f"and the limit is {MOST_MEMORY // GIB} GiB. {advice}"
        )
    if seconds > LONG_RUN:
        minutes = max(2, round(seconds / 60))
        logging.getLogger("driftwise").warning(
            f"{name} may take about {minutes:,} minutes on {assets:,} assets over {periods:,} periods. {advice}"
        )
