"""A file that names each asset's group."""

from os import PathLike

from driftwise.errors import DataError
from driftwise.reading.files import read_table

ASSET, GROUP = ("asset", "ticker", "symbol"), ("group", "sector", "industry")


def read_groups(path: str | PathLike[str]) -> dict[str, str]:
    table = read_table(path, (*ASSET, *GROUP))
    groups: dict[str, str] = {}
    for asset, group in zip(
        table.text(table.require(*ASSET)), table.text(table.require(*GROUP)), strict=True
    ):
        if asset and group and groups.setdefault(asset, group) != group:
            raise DataError(
                f"{path} puts {asset} in both {groups[asset]} and {group}. Give each asset one group."
            )
    return groups
