"""What a single cell looks like, and helpers for Arrow arrays of cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Bools

MISSING = ("", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
CURRENCIES = "$€£¥₹₩₽₺₪฿￥"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"

_NUMBER = re.compile(
    rf"[-+−(]?[{CURRENCIES}]?\s?[-+]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?\s?[{CURRENCIES}%)]?", re.I
)
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{4}[-/]\d\d?|\d\d?/\d{4}|\d{4}-?Q[1-4]|\d{4}\s?[年년].*"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{MONTH}|{MONTH} \d\d?(st|nd|rd|th)?),?[- ]?\d\d(\d\d)?"
    rf"|{MONTH}[- ]\d{{4}}|\d{{4}}[- ]{MONTH}[- ]\d\d?|\d{{8}}(?=[T ]+\d))([T ,].*)?",
    re.I,
)


class BadCell(Exception):
    """A parser's complaint about one position. The table that called it adds the file, row and column."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


def is_date(cell: str) -> bool:
    """Whether the cell is spelled as a date, and not merely as a number that could be one."""
    return _DATE.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return _NUMBER.fullmatch(cell) is not None or is_date(cell)


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


def is_text(cells: pa.Array) -> bool:
    return isinstance(cells, pa.StringArray)


def flags(booleans: pa.Array) -> Bools:
    """An Arrow mask as a NumPy one, with null as False."""
    return np.asarray(pc.fill_null(booleans, False).to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def first(mask: Bools) -> int:
    return int(mask.argmax())
