"""Reading a command's data."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING

import driftwise as dw
from driftwise.reading.options import ReadOptions

if TYPE_CHECKING:
    from driftwise.markets.market import Market

_FINDINGS_SHOWN = 3


def read_market(data: str, reading: ReadOptions) -> "Market":
    """Load `data`, and say on standard error what was read and what in it is suspect."""
    market = dw.load(data, **asdict(reading))
    logger = logging.getLogger("driftwise")
    logger.info("%s", market.description)
    for finding in market.findings[:_FINDINGS_SHOWN]:
        logger.warning("Data check: %s", finding)
    if (more := len(market.findings) - _FINDINGS_SHOWN) > 0:
        logger.warning("Data check: %d more. In Python, driftwise.load(...).findings lists them all.", more)
    return market
