"""Reading a command's data."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING

import driftwise as dw
from driftwise.data.options import ReadOptions

if TYPE_CHECKING:
    from driftwise.data.market import Market


def read_market(data: str, reading: ReadOptions) -> "Market":
    """Load `data`, and say on standard error what was read."""
    market = dw.load(data, **asdict(reading))
    logging.getLogger("driftwise").info("%s", market.description)
    return market
