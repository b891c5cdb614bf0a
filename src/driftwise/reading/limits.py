"""The most that driftwise reads. Larger input is refused before it is held in memory."""

from driftwise.errors import DataError

LIMITS = {
    "bytes": 2**30,  # of one file, once decompressed
    "rows": 20_000_000,
    "columns": 100_000,
    "assets": 20_000,
    "cells": 100_000_000,  # of a file, and of the dates by assets that it makes
}


def check_limits(source: str, **counts: int) -> None:
    """Refuse `source` if any count is past its limit."""
    for what, count in counts.items():
        if count > LIMITS[what]:
            when = " once decompressed" if what == "bytes" else ""
            raise DataError(
                f"{source} is past the limit of {LIMITS[what]:,} {what}{when}. "
                "Use fewer assets, fewer dates or longer bars."
            )


def check_shape(source: str, rows: int, columns: int) -> None:
    check_limits(source, rows=rows, columns=columns, cells=rows * columns)
