"""Dates as people and exchanges write them."""

import re
import warnings
from contextlib import suppress
from datetime import timezone
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftwise.arrays import Floats
from driftwise.reading.cells import MONTH, BadCell, first, flags, is_date, matches
from driftwise.reading.options import DateOrder, option

_UNIT = "datetime64[us]"
_ZONE = r"(?i)(.*\d:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?)"
_THREE_NUMBERS = (
    r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<third>\d{4}|\d\d)(?:[T ,]+(?P<clock>.*))?$"
)
_SERIAL_OF_1970 = 25569
_SPANS = {
    "Y": r"\d{4}(\.0*)?",
    "Q": r"(?i)\d{4}-?Q\d",
    "M": rf"(?i)\d{{4}}(\d\d(\.0*)?|\D+\d\d?\D*)|(\d\d?/|{MONTH}\W*)\d{{4}}",
}


class Times(NamedTuple):
    """Moments without a time zone. The two clocks differ only where a UTC offset was given."""

    local: pd.DatetimeIndex
    utc: pd.DatetimeIndex
    zoned: bool
    span: str = ""  # as pandas names it, where each label is the first day of a month, a year or the like

    @classmethod
    def of(cls, index: pd.DatetimeIndex) -> "Times":
        index = index if index.unit == "us" else index.as_unit("us")
        if index.tz is None:
            return cls(index, index, False)
        return cls(index.tz_localize(None), index.tz_convert(None), True)

    def take(self, rows: np.ndarray) -> "Times":
        return self._replace(local=self.local[rows], utc=self.utc[rows])

    @property
    def zone(self) -> timezone | None:
        """The greatest offset, by which no moment looks earlier than it was."""
        return timezone((self.local - self.utc).max()) if self.zoned else None

    @property
    def stamps(self) -> pd.DatetimeIndex:
        """Dates as they were written, and times in their zone if they had one."""
        if not self.zoned or self.local.is_normalized:
            return self.local
        return self.utc.tz_localize("UTC").tz_convert(self.zone)


def parse_times(cells: pa.Array, order: DateOrder | None = None) -> Times:
    """Read a column of dates. Raises BadCell for one that is empty, unreadable or ambiguous."""
    if cells.null_count:
        raise BadCell(first(np.asarray(cells.is_null())), "the date is missing.")
    if pa.types.is_timestamp(cells.type):
        return Times.of(pd.DatetimeIndex(cells.to_pandas()))
    encoded = cells.cast(pa.string()).dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    spellings, codes = pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()
    try:
        local, offsets = _parse_distinct(spellings, order)
        if (bad := ~((local >= np.datetime64("1678")) & (local < np.datetime64("2262")))).any():
            raise BadCell(first(bad), "is not a date. Write it as 2024-01-31 or 2024-01-31 16:00.")
        span = _span(spellings, local, order)
    except BadCell as error:
        cause = f"{spellings[error.position].as_py()!r} {error}"
        raise BadCell(first(codes == error.position), cause) from None
    index = pd.DatetimeIndex(local[codes])
    return Times(index, index if offsets is None else index - offsets[codes], offsets is not None, span)


def _span(spellings: pa.Array, local: np.ndarray, order: DateOrder | None) -> str:
    """Whether the labels are years, quarters or months, which name no day."""
    firsts = np.flatnonzero(local == local.astype("datetime64[M]"))
    for span, pattern in _SPANS.items():
        found = firsts[matches(spellings.take(firsts), pattern)]
        if len(found) and not (order and matches(spellings, r"\d{6}").all()):  # in an order, 210301 is a day
            if len(found) < len(spellings):
                raise BadCell(found[0], "names no day, unlike other rows. Write all the dates alike.")
            return span
    return ""


def _parse_distinct(spellings: pa.Array, order: DateOrder | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Local times, with NaT for what is no date, and UTC offsets if there are any."""
    if (local := _from_iso(spellings)) is not None:
        return local, None
    numeric = matches(spellings, r"-?\d+(\.\d*)?([eE]\+?\d+)?")
    if numeric.mean() >= 0.5:
        numbers = pc.if_else(numeric, spellings, None).cast(pa.float64())
        return _from_numbers(numbers.to_numpy(zero_copy_only=False), order), None
    offsets = None
    if (zoned := matches(spellings, _ZONE)).any():
        if (bare := ~zoned & matches(spellings, r".*\d:\d\d.*")).any():
            raise BadCell(first(bare), "has no time zone, though other rows have one. Give all or none.")
        zones = [(text, re.fullmatch(_ZONE, text)) for text in spellings.to_pylist()]
        minutes = [int(f"{z[2]}1") * (60 * int(z[3]) + int(z[4] or 0)) if z and z[2] else 0 for _, z in zones]
        offsets = np.array(minutes, "timedelta64[m]")
        spellings = pa.array([zone[1] if zone else text for text, zone in zones])
    short, spellings = ~matches(spellings, r"[^:]*\d{4}.*|.* \d{4}"), _year_first(spellings, order)
    if (local := _from_iso(spellings)) is None:
        local = np.array([_from_spelling(text) for text in spellings.to_pylist()], _UNIT)
    return _in_the_past(local, short), offsets


def _in_the_past(local: np.ndarray, short: np.ndarray) -> np.ndarray:
    """A `short` year, of two digits, is the latest that is not beyond next year."""
    if not short.any():
        return local
    dates, next_year = pd.DatetimeIndex(local), pd.Timestamp.now().year + 1
    dates = dates.where(~short | (dates.year <= next_year), dates - pd.DateOffset(years=100))
    if dates.max().year - dates.min().year >= 99:
        raise BadCell(first(short), "has a two-digit year, among dates that span a century. Write all four.")
    return dates.to_numpy(_UNIT)


def _from_iso(texts: pa.Array) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        texts[:1].cast(pa.timestamp("us"))  # a cast that fails is slow, so fail early
        return np.asarray(texts.cast(pa.timestamp("us")).to_numpy())
    return None


def _from_spelling(text: str) -> np.datetime64:
    text = re.sub(r"\s?[日일]", "", re.sub(r"\s?[年月년월]\s?", "-", text)).rstrip("-")
    text = re.sub(r"-?[Qq]([1-4])$", lambda quarter: f"-{3 * int(quarter[1]) - 2}", text)
    # pandas would complete "10:30" from today's date, and swap the month and day of 2024-13-01.
    if is_date(text) and not re.match(r"\d{4}\D(1[3-9]|[2-9]\d)\D", text):
        with suppress(ValueError, OverflowError, Warning), warnings.catch_warnings(action="error"):
            stamp = pd.Timestamp(text)
            if stamp.tz is None:
                return stamp.as_unit("us").to_datetime64()
    return np.datetime64("NaT", "us")


def _year_first(texts: pa.Array, order: DateOrder | None) -> pa.Array:
    """Respell dates such as 31/01/2024, all in one order."""
    parts = pc.extract_regex(texts, _THREE_NUMBERS)
    found = flags(parts.is_valid())
    if not found.any():
        return texts
    one, mark, two, three, clock = parts.drop_null().flatten()
    numbers = np.column_stack([part.cast(pa.int64()) for part in (one, two, three)])
    order = order or _find_order(numbers, np.flatnonzero(found).tolist(), mark.unique().to_pylist() == ["."])
    padded = [pc.utf8_lpad(pa.array(part).cast(pa.string()), 2, "0") for part in _arrange(numbers, order).T]
    joined = pc.binary_join_element_wise(pc.binary_join_element_wise(*padded, "-"), clock, " ")
    return pc.replace_with_mask(texts, found, pc.utf8_rtrim_whitespace(joined))


def _arrange(numbers: np.ndarray, order: DateOrder) -> np.ndarray:
    parts = numbers[:, [order.index(part) for part in "ymd"]]
    parts[parts[:, 0] < 100, 0] += 2000
    return parts


def _find_order(numbers: np.ndarray, positions: list[int], dotted: bool) -> DateOrder:
    orders: list[DateOrder] = ["dmy"] if dotted else ["dmy", "mdy"]  # nobody writes 01.31.2024
    # Two-digit years may come first, which shows in a first number that changes less than the last.
    if numbers[:, 2].max() <= 31 and np.ptp(numbers[:, 0]) < np.ptp(numbers[:, 2]):
        orders.append("ymd")
    readings = {order: _arrange(numbers, order) for order in orders}
    misfits = {order: int((parts[:, 1:] > (12, 31)).any(axis=1).sum()) for order, parts in readings.items()}
    best, *rivals = (order for order in orders if misfits[order] == min(misfits.values()))
    for rival in rivals:
        if (differs := (readings[best] != readings[rival]).any(axis=1)).any():
            advice = f"Give {option('date_order', best)} or --date-order {rival}."
            raise BadCell(positions[first(differs)], f"is ambiguous: which number is the day? {advice}")
    return best


def _from_numbers(numbers: Floats, order: DateOrder | None) -> np.ndarray:
    """Years, 202401, 20240131, spreadsheet serials and Unix times. The typical size tells which."""
    size, largest = np.nanmedian(np.abs(numbers)), np.nanmax(np.abs(numbers))
    if 1e4 <= size < 1e5:
        seconds = np.where((numbers > 0) & (numbers < 1e5), (numbers - _SERIAL_OF_1970) * 86400, np.nan)
        return np.round(seconds).astype("datetime64[s]").astype(_UNIT)
    spelled = 1.9e11 <= size < 2.1e11 or 1.9e13 <= size < 2.1e13  # as 202401311600 is
    if np.nanmin(numbers) < -1e5 or (size >= 1e8 and not spelled):
        # Seconds to nanoseconds. Binance changed its unit in 2025, so cells far from 1970 speak for themselves.
        sizes = numbers if np.nanmin(numbers) >= 1e12 and largest < 1e16 else largest
        micros = numbers * np.select([sizes < 1e10, sizes < 1e13, sizes < 1e16], [1e6, 1e3, 1], 1e-3)
        return np.round(np.where(np.abs(micros) < 9e18, micros, np.nan)).astype(_UNIT)
    digits = len(str(int(size)))
    spelling = "%Y%m%d%H%M%S"[: max(digits - 2, 2)]
    if order and digits == 6:
        spelling = "".join("%" + part for part in order)
    elif order and digits in (7, 8):
        spelling, digits = "".join("%" + part for part in order).replace("y", "Y"), 8
    whole = (numbers % 1 == 0) & (numbers < 10.0**digits) & (bool(order) | (numbers >= 10.0 ** (digits - 1)))
    texts = [f"{number:0{digits}.0f}" for number in np.where(whole, numbers, np.nan)]
    local = pd.to_datetime(texts, format=spelling, errors="coerce").to_numpy(_UNIT)
    return _in_the_past(local, np.full(len(local), "%y" in spelling))
