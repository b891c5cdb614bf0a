"""Cells of text: what one looks like, and numbers as people write them, such as 1,234.5, 1.234,5, $12 or 1.5%."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Bools, Floats
from driftwise.reading.options import Decimal, option

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
MISSING = ("", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_NOT_AVAILABLE = "#n/a"  # Bloomberg adds a reason
_CURRENCIES = "$€£¥₹₩₽₺₪฿￥"
_NUMBER = re.compile(
    rf"[-+−(]?[{_CURRENCIES}]?\s?[-+]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?\s?[{_CURRENCIES}%)]?", re.I
)
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{4}[-/]\d\d?|\d\d?/\d{4}|\d{4}-?Q[1-4]|\d{4}\s?[年년].*"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{MONTH}|{MONTH} \d\d?(st|nd|rd|th)?),?[- ]?\d\d(\d\d)?"
    rf"|{MONTH}[- ]\d{{4}}|\d{{4}}[- ]{MONTH}[- ]\d\d?|\d{{8}}(?=[T ]+\d))([T ,].*)?",
    re.I,
)
_GAPS: dict[Decimal, str] = {"point": ", '’", "comma": ". '’"}  # between thousands, or India's hundreds
_SPELLING = r"[-+]?((\d+|[1-9]\d{0,2}(GAP\d{2,3})*GAP\d{3})(MARK\d*)?|MARK\d+)([eE][-+]?\d+)?"
_MARKS: dict[Decimal, str] = {"point": "[.]", "comma": ","}
_PROBE = 1000  # cells


class BadCell(Exception):
    """A parser's complaint about one position. The table that called it adds the file, row and column."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class Numbers(NamedTuple):
    values: Floats
    percent: Bools | None = None  # which cells carry the sign, if any does
    decimal: Decimal | None = None


def is_date(cell: str) -> bool:
    """Whether the cell is spelled as a date, and not merely as a number that could be one."""
    return _DATE.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or is_date(cell)


def is_word(cell: str) -> bool:
    """Whether the cell is neither a value nor the mark of a missing one."""
    return not (cell.lower() in MISSING or cell.lower().startswith(_NOT_AVAILABLE) or is_value(cell))


def flags(booleans: pa.Array) -> Bools:
    """An Arrow mask as a NumPy one, with null as False."""
    return np.asarray(pc.fill_null(booleans, False).to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def first(mask: Bools) -> int:
    return int(mask.argmax())


def to_numbers(cells: Sequence[str], decimal: Decimal | None = None, separator: str = "") -> Floats:
    """Plain cells as `parse_numbers` reads them, with NaN for an empty one. BadCell tells which is no number."""
    return parse_numbers(pa.chunked_array([cells], pa.string()), decimal, separator).values


def parse_numbers(
    cells: pa.ChunkedArray,
    decimal: Decimal | None = None,
    separator: str = "",
    missing: Sequence[str] = (),
    lenient: bool = False,
) -> Numbers:
    """Read cells that share one decimal mark. If `lenient`, 2.1M is a number too, and any other text is NaN."""
    likely = decimal or (_most_fit(_fits(cells[:_PROBE])) if separator in (";", "\t") else "point")
    if (values := _plain(cells, likely)) is not None:
        return Numbers(values, None, likely)
    marks = pa.array([*MISSING, *map(str.lower, missing)])
    lower = pc.utf8_lower(bare := pc.utf8_trim_whitespace(cells))
    bare = pc.if_else(pc.or_(pc.is_in(lower, marks), pc.starts_with(lower, _NOT_AVAILABLE)), None, bare)
    if not pc.all(pc.string_is_ascii(bare), min_count=0).as_py():  # wide digits and no-break spaces
        bare = pc.replace_substring(pc.utf8_normalize(bare, "NFKC"), "−", "-")
    signs = flags(pc.ends_with(bare, "%"))
    percent, bare = signs if signs.any() else None, pc.utf8_trim(bare, _CURRENCIES + " %")
    if (values := _plain(bare, likely)) is not None:
        return Numbers(values, percent, likely)

    bare = pc.replace_substring_regex(bare, r"^\((.*?)\)$", r"-\1")  # as accountants write a loss
    bare, scale = pc.replace_substring_regex(bare, f"^([-+])[{_CURRENCIES}]", r"\1"), np.ones(1)
    if lenient:
        scale = np.select([flags(pc.ends_with(bare, unit)) for unit in "KMB"], [1e3, 1e6, 1e9], 1.0)
        bare = pc.utf8_rtrim(bare, "KMB")
    fits = _fits(bare)
    decimal = decimal or _most_fit(fits) or _unsettled_decimal(bare, fits["point"], separator)
    if not lenient and (bad := flags(bare.is_valid()) & ~fits[decimal]).any():
        at = first(bad)
        cell, other = cells[at].as_py().strip()[:100], any(fit[at] for fit in fits.values())
        cause = f"does not use a decimal {decimal}" if other else "is not a number"
        raise BadCell(at, f"{cell!r} {cause}. Correct it, empty the cell, or name it with --missing.")
    bare = pc.if_else(fits[decimal], bare, None)
    for gap in _GAPS[decimal]:
        if pc.any(pc.match_substring(bare, gap)).as_py():
            bare = pc.replace_substring(bare, gap, "")
    return Numbers(_floats(bare, decimal) * scale, percent, decimal)


def _plain(cells: pa.ChunkedArray, decimal: Decimal | None) -> Floats | None:
    """The numbers, if every cell is written as a program would write it."""
    with suppress(pa.ArrowInvalid):
        if decimal:
            _floats(cells[:_PROBE], decimal)  # a cast that fails is slow, so fail early
            return _floats(cells, decimal)
    return None


def _floats(cells: pa.ChunkedArray, decimal: Decimal) -> Floats:
    if decimal == "comma":  # a point must then fail
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return np.asarray(cells.cast(pa.float64()).to_numpy())


def _fits(cells: pa.ChunkedArray) -> dict[Decimal, Bools]:
    patterns = {name: _SPELLING.replace("GAP", f"[{gaps}]") for name, gaps in _GAPS.items()}
    return {name: matches(cells, patterns[name].replace("MARK", mark)) for name, mark in _MARKS.items()}


def _most_fit(fits: dict[Decimal, Bools]) -> Decimal | None:
    """The mark that most cells need, if any cell needs one."""
    if (fits["point"] == fits["comma"]).all():
        return None
    return "comma" if fits["comma"].sum() > fits["point"].sum() else "point"


def _unsettled_decimal(cells: pa.ChunkedArray, numeric: Bools, separator: str) -> Decimal:
    """Where every number could have either mark, the separator may tell."""
    unclear = numeric & flags(pc.match_substring(cells, ",")) & (separator != ",")
    pointed = numeric & flags(pc.match_substring(cells, "."))
    # Three decimals in every cell of a tab-separated file are a number format, not thousands.
    if separator == ";" or (separator == "\t" and (numeric & ~pointed).any()):
        unclear |= pointed
    if unclear.any():
        cause = f"{cells[first(unclear)].as_py()!r} could have a decimal or a thousands mark."
        raise BadCell(first(unclear), f"{cause} Give {option('decimal', 'comma')} or --decimal point.")
    return "point"
