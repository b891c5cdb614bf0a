"""The options of an account's calls. The CLI imports this for its help, so it loads no numerical library."""

from dataclasses import KW_ONLY
from typing import Any

from driftwise.errors import unknown_choice
from driftwise.parameters import Options, parameter, read_pairs
from driftwise.reading.options import Decimal

COLUMN_ROLES = ("asset", "shares", "price", "value", "currency", "side", "fee", "date")


def _read_columns(given: Any) -> dict[str, str]:
    named = read_pairs(given, "Name columns as shares=NAME,asset=NAME")
    if unknown := sorted(named.keys() - set(COLUMN_ROLES)):
        raise unknown_choice("kind of column", unknown[0], COLUMN_ROLES)
    return {role: str(name) for role, name in named.items()}


class RevisionOptions(Options):
    """What more to take from a file than its new rows, its last close and its corrected returns."""

    _: KW_ONLY
    correct: bool = parameter(False, "Take the last update's closes anew, with their volumes and signals.")
    replay: bool = parameter(False, "Take every close that the file has, and run the whole history again.")


class ExportOptions(Options):
    """How to read a broker's file."""

    _: KW_ONLY
    columns: str | dict[str, str] = parameter(
        "", "The names of its columns, as shares=Stück,asset=WKN. They are remembered.", read=_read_columns
    )
    decimal: Decimal | None = parameter(None, "The decimal mark in numbers such as 1,234.")

    @property
    def named_columns(self) -> dict[str, str]:
        assert isinstance(self.columns, dict)  # read in __post_init__
        return self.columns


class OrderOptions(ExportOptions):
    """How to list orders."""

    _: KW_ONLY
    cash: float | None = parameter(None, "The money at hand, unless the holdings have a row for it.")
    prices: str | Any = parameter(
        None, "Prices to trade at in place of the last closes: a table of asset and price."
    )
    fractional: bool = parameter(False, "Trade millionths of a share, rather than whole shares.")
    min_order: float = parameter(0.0, "The least value worth an order.", low=0)
    now: bool = parameter(False, "Rebalance now, whatever the calendar and the band say.")
    as_of: str | Any = parameter(
        None, "Stands in for today's date, from which the last close's age is counted."
    )
