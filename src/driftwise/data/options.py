"""What a file cannot say about itself. The CLI imports this for its help, so it loads no numerical library."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from driftwise.errors import InputError, unknown_choice

Kind = Literal["prices", "relatives", "returns", "percent"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]

_CHOICES = {"kind": get_args(Kind), "date_order": get_args(DateOrder), "decimal": get_args(Decimal)}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read market data.

    Parameters
    ----------
    kind
        What the numbers are. A gain of 2% is 1.02 as relatives, 0.02 as returns and 2 as percent. The
        default is prices.
    assets
        Keep only these assets, in this order: A,B,C.
    date_column
        The column that holds the dates.
    asset_column
        The column of a long table that names each row's asset.
    price_column
        The column to read where an asset has several. The default is the adjusted close, else the close.
    date_order
        The order of day, month and year in dates such as 01/02/2024.
    decimal
        The decimal mark in numbers such as 1,234.
    sheet
        The sheet of a workbook, or the variable of a .mat file. The default is the first with numbers.
    """

    kind: Kind | None = None
    assets: str | None = None
    date_column: str | None = None
    asset_column: str | None = None
    price_column: str | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            given = getattr(self, name)
            if given is not None and given not in choices:
                raise unknown_choice(name, given, choices)

    @classmethod
    def from_keywords(cls, options: Mapping[str, Any]) -> Self:
        """Check the names of options given in Python, where `assets` may also be a list."""
        names = [field.name for field in fields(cls)] if options else []
        for name in options:
            if name not in names:
                raise unknown_choice("option", name, names)
        if not isinstance(options.get("assets"), str | None):
            try:
                quoted = ['"' + str(asset).replace('"', '""') + '"' for asset in options["assets"]]
            except TypeError:
                raise InputError("assets takes a list of names, or names joined by commas.") from None
            options = {**options, "assets": ",".join(quoted)}
        return cls(**options)


def option(name: str, value: str) -> str:
    """An option as a message names it, for the command line and for Python."""
    return f"--{name.replace('_', '-')} {value} ({name}={value!r} in Python)"
