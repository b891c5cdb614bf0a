"""What `backtest` and `compare` both say of a result."""

import logging
from typing import TYPE_CHECKING, Any

from driftwise.report.formats import sizes_and_rules

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result
    from driftwise.backtesting.seeds import SeedSpread

SHOWN_DELISTINGS = 5


def describe(result: "Result", seeds: "SeedSpread | None" = None) -> dict[str, Any]:
    """`seeds` is the spread of which `result` is the middle run."""
    spread = {"seed": seeds.middle_seed, "wealth_by_seed": seeds.wealth.tolist()} if seeds else {}
    return {
        "dataset": result.market.name,
        "strategy": (seeds or result).strategy.spec,
        **spread,
        "hindsight": result.strategy.hindsight,
        "periods": len(result.periods),
        "assets": len(result.record.assets),
        **{str(key): value for key, value in result.summary().items()},
        "log_wealth": result.log_wealth,
        "ruin": result.ruin,
        "benchmark": result.setup.benchmark_label,
        "next_weights": result.next_weights.to_dict(),
        "delistings": result.delistings.to_dict("records"),
        "data_check": [finding.message for finding in result.market.findings],
    }


def setting(result: "Result") -> str:
    return f"{result.market.name}: {', '.join(sizes_and_rules(result))}"


def warn_of_delistings(result: "Result") -> None:
    from driftwise.markets.calendar import date_text

    logger, delistings = logging.getLogger("driftwise"), result.delistings
    for each in delistings.head(SHOWN_DELISTINGS).itertuples():
        again = " It traded again later: see --delist-after." if each.traded_again else ""
        logger.warning(
            "%s left the market at %s (%s).%s", each.asset, date_text(each.period), each.reason, again
        )
    if len(delistings) > SHOWN_DELISTINGS:
        logger.warning("%d more assets left; --json lists them all.", len(delistings) - SHOWN_DELISTINGS)
