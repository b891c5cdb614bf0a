"""What a file cannot say about itself. The CLI imports this for its help, so it loads no numerical library."""

from dataclasses import KW_ONLY
from typing import Any, Literal

from driftwise.errors import InputError
from driftwise.parameters import Options, parameter

Kind = Literal["prices", "relatives", "returns", "percent"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]


def _read_assets(assets: Any) -> str:
    try:
        quoted = ['"' + str(asset).replace('"', '""') + '"' for asset in assets]
    except TypeError:
        raise InputError("assets takes a list of names, or names joined by commas.") from None
    return assets if isinstance(assets, str) else ",".join(quoted)


class ReadOptions(Options):
    """How to read market data."""

    _: KW_ONLY
    kind: Kind | None = parameter(
        None,
        "What the numbers are. A gain of 2% is 1.02 as relatives, 0.02 as returns and 2 as percent. "
        "The default is prices.",
    )
    assets: str | None = parameter(None, "Keep only these assets, in this order: A,B,C.", read=_read_assets)
    date_column: str | None = parameter(None, "The column that holds the dates.")
    asset_column: str | None = parameter(None, "The column of a long table that names each row's asset.")
    price_column: str | None = parameter(
        None,
        "The column to read where an asset has several. The default is the adjusted close, else the close.",
    )
    date_order: DateOrder | None = parameter(
        None, "The order of day, month and year in dates such as 01/02/2024."
    )
    decimal: Decimal | None = parameter(None, "The decimal mark in numbers such as 1,234.")
    sheet: str | None = parameter(
        None,
        "The sheet of a workbook, or the variable of a .mat file. The default is the first with numbers.",
    )


def option(name: str, value: str) -> str:
    """An option as a message names it, for the command line and for Python."""
    return f"--{name.replace('_', '-')} {value} ({name}={value!r} in Python)"
