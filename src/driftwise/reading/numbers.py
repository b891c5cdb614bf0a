"""Numbers as people write them: 1,234.5, 1.234,5, $12 or 1.5%."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Bools, Floats
from driftwise.reading.cells import CURRENCIES, MISSING, BadCell, first, flags, matches
from driftwise.reading.options import Decimal, option

_PROBE = 1000


def _pattern(mark: str, thousands: str) -> str:
    gap = f"[{thousands} '’]"
    whole = rf"\d+|[1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}}"  # groups of two are Indian
    return rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


_PATTERNS: dict[Decimal, str] = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def parse_numbers(
    cells: pa.ChunkedArray, decimal: Decimal | None = None, separator: str = ""
) -> tuple[Floats, Bools | None]:
    """Read text cells, which all share one decimal mark.

    Returns the numbers, with NaN for a missing one, and which cells carry a percent sign, if any does.
    """
    if (plain := _plain(cells, decimal, separator)) is not None:
        return plain, None
    bare = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)
    if not pc.all(pc.string_is_ascii(bare), min_count=0).as_py():  # wide digits and no-break spaces
        bare = pc.replace_substring(pc.utf8_normalize(bare, "NFKC"), "−", "-")
    bare = pc.utf8_trim(bare, CURRENCIES + " %")
    percent = flags(pc.ends_with(cells, "%"))
    signs = percent if percent.any() else None
    if (plain := _plain(bare, decimal, separator)) is not None:
        return plain, signs

    filled = flags(bare.is_valid())
    fits = {mark: matches(bare, pattern) for mark, pattern in _PATTERNS.items()}
    decimal = decimal or _find_decimal(bare, fits, separator)
    if (bad := filled & ~fits[decimal]).any():
        at = first(bad)
        other = any(fit[at] for fit in fits.values())
        cause = f"does not use a decimal {decimal}" if other else "is not a number"
        raise BadCell(at, f"{cells[at].as_py()!r} {cause}. Correct it, or leave the cell empty.")
    for gap in (",", " ", "'", "’") if decimal == "point" else (".", " ", "'", "’"):
        if pc.any(pc.match_substring(bare, gap)).as_py():
            bare = pc.replace_substring(bare, gap, "")
    return _floats(pc.replace_substring(bare, ",", ".") if decimal == "comma" else bare), signs


def _plain(cells: pa.ChunkedArray, decimal: Decimal | None, separator: str) -> Floats | None:
    """The numbers, if every cell is written as a program would write it."""
    probe = cells[:_PROBE].drop_null()
    points_may_group = (
        decimal is None and separator in (";", "\t") and matches(probe, _PATTERNS["comma"]).all()
    )
    if decimal != "comma" and not points_may_group:
        with suppress(pa.ArrowInvalid):
            _floats(probe)  # a cast that fails is slow, so fail early
            return _floats(cells)
    return None


def sure_decimal(cells: list[str]) -> Decimal | None:
    """The decimal mark of these cells, if they leave no doubt."""
    texts = pa.array(cells, pa.string())
    points, commas = (np.count_nonzero(matches(texts, pattern)) for pattern in _PATTERNS.values())
    return None if points == commas else "point" if points > commas else "comma"


def _floats(cells: pa.ChunkedArray) -> Floats:
    return np.asarray(cells.cast(pa.float64()).to_numpy())


def _find_decimal(cells: pa.ChunkedArray, fits: dict[Decimal, Bools], separator: str) -> Decimal:
    """The mark that most cells need. Where none needs either, the separator may tell."""
    points, commas = np.count_nonzero(fits["point"]), np.count_nonzero(fits["comma"])
    either = fits["point"] & fits["comma"]
    if max(points, commas) > np.count_nonzero(either):
        return "comma" if commas > points else "point"
    unclear = either & flags(pc.match_substring(cells, ",")) & (separator != ",")
    pointed = either & flags(pc.match_substring(cells, "."))
    # Three decimals in every cell of a tab-separated file are a number format, not thousands.
    if separator == ";" or (separator == "\t" and (either & ~pointed).any()):
        unclear |= pointed
    if unclear.any():
        at = first(unclear)
        raise BadCell(
            at,
            f"the mark in {cells[at].as_py()!r} could be a decimal or a thousands mark. "
            f"Give {option('decimal', 'comma')} or --decimal point.",
        )
    return "point"
