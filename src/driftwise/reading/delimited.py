"""Split CSV and its relatives into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import islice

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from driftwise.errors import DataError
from driftwise.reading import names
from driftwise.reading.cells import MISSING, is_value, matches
from driftwise.reading.header import HEAD_ROWS, find_header
from driftwise.reading.limits import check_shape
from driftwise.reading.numbers import sure_decimal
from driftwise.reading.sheets import Sheet, stripped, to_table
from driftwise.reading.table import Table

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_EXAMINED = 2**22  # bytes
_SNIFFED = 2000  # characters
_HEAD_CELLS = 20_000
_LARGE = 2**19  # bytes
# Empty lines, and remarks: lines of words in which no cell is a number. A zero byte marks UTF-16.
_FOOTER = re.compile(rb"""(?<!\0)(?:[\r\n](?:"?[A-Za-z](?:(?![,;\t|][^A-Za-z,;\t|\r\n]*\d)[^\r\n])*)?)+\Z""")
_LABELS = frozenset(names.DATE + names.CALENDAR + names.TICKER + names.ASSET)


@dataclass(frozen=True)
class _Text:
    data: memoryview
    encoding: str
    separator: str
    width: int

    def parse(
        self,
        types: list[pa.DataType],
        skip: int = 0,
        on_ragged: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
        **conversion: object,
    ) -> pa.Table:
        headers = [str(column) for column in range(self.width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(self.data),
            pyarrow.csv.ReadOptions(
                use_threads=on_ragged is None,  # threads lose the numbers of ragged rows
                block_size=min(max(2**22, 2**13 * self.width), 2**26),  # a wide table needs many rows a block
                column_names=headers,
                skip_rows_after_names=skip,
                encoding=self.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=on_ragged is not None,  # without, such a cell fails the quick way
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(headers, types, strict=True)), **conversion),
        )


def read_delimited(data: bytes, source: str, expected: Collection[str], optional: Collection[str]) -> Table:
    if not data:
        raise DataError(f"{source} is empty.")
    encoding = chardet.detect(data, max_bytes=_EXAMINED, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(f"{source} is not text. Save it as CSV, Parquet or Excel, with the matching suffix.")
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    sample = "".join(stream.readlines(_SNIFFED))[: _SNIFFED + 300]  # whole lines are judged much faster
    dialect = clevercsv.Sniffer().sniff(sample or "\n", delimiters=list(",;\t|"))
    if dialect is None:
        raise DataError(f"{source} has no clear separator. Use commas, semicolons or tabs throughout.")
    separator = dialect.delimiter or "\t"  # a single column has none

    stream.seek(0)
    head: list[list[str]] = []
    for row in islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), 2 * HEAD_ROWS):
        head.append(row)
        if len(head) > 8 and sum(map(len, head)) > _HEAD_CELLS:
            break
    widths = Counter(map(len, filter(None, head)))
    width = max(widths, key=lambda width: widths[width] * width, default=1)
    text = _Text(memoryview(data), encoding, separator, width)
    check_shape(source, _count_lines(data), text.width)
    table = _read_numbers(text, head, source, expected) if len(data) > _LARGE else None
    return table or to_table(_read_cells(text, source), source, expected, optional)


def _count_lines(data: bytes) -> int:
    pieces = np.array_split(np.frombuffer(data, np.uint8), len(data) // 2**18 + 1)
    return max(sum(int(np.count_nonzero(piece == end)) for piece in pieces) for end in b"\n\r")


def _read_numbers(text: _Text, head: list[list[str]], source: str, expected: Collection[str]) -> Table | None:
    """Parse a large table straight to numbers, in half the time. None if any row needs a closer look."""
    numbers = [at for at, row in enumerate(head) if any(row)]
    rows = [[cell.strip() for cell in head[at]] + [""] * (text.width - len(head[at])) for at in numbers]
    if not rows or max(map(len, rows)) > text.width:
        return None
    header = find_header(rows, expected)
    if header.start == len(rows) or not header.names[-1] or not rows[header.start][0][:1].isdigit():
        return None
    sample, labels = rows[header.start], _LABELS.union(map(names.key, expected))
    numeric = [
        at > 0 and (cell.lower() in MISSING or is_value(cell)) and names.key(name) not in labels
        for at, (name, cell) in enumerate(zip(header.names, sample, strict=True))
    ]
    decimal = sure_decimal([cell for cell, number in zip(sample, numeric, strict=True) if number])
    if decimal is None and text.separator != ",":
        return None
    footer = _FOOTER.search(text.data[-1000:])
    body = replace(text, data=text.data[: -len(footer[0])]) if footer else text
    try:
        parsed = body.parse(
            [pa.float64() if number else pa.string() for number in numeric],
            skip=numbers[header.start],
            null_values=[*MISSING, *map(str.upper, MISSING)],
            decimal_point="," if decimal == "comma" else ".",
        )
    except pa.ArrowInvalid:
        return None
    columns = [
        cells if number else stripped(cells.combine_chunks())
        for cells, number in zip(parsed.columns, numeric, strict=True)
    ]
    if not matches(columns[0], r"\d.*").all():
        return None
    labelled = pd.RangeIndex(len(parsed)) + numbers[header.start] + 1
    return Table(source, header.names, columns, labelled, header.subnames, text.separator)


def _read_cells(text: _Text, source: str) -> Sheet:
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    regular = text.parse([pa.string()] * text.width, 0, set_aside, null_values=[""], strings_can_be_null=True)
    others = {
        at: next(csv.reader([line], delimiter=text.separator, skipinitialspace=True))
        for at, line in ragged.items()
    }
    lengths = {at: len(row) for at, row in others.items()}
    width = max([text.width, *lengths.values()])
    check_shape(source, len(regular) + len(others), width)
    return Sheet(stripped(_merge(regular, others, width)), width, text.separator, lengths, text.width)


def _merge(regular: pa.Table, ragged: dict[int, list[str]], width: int) -> pa.Array:
    """All the cells, column after column, with the ragged rows padded and back in their places."""
    columns = [column.chunks for column in regular.columns]
    if not ragged:
        return pa.concat_arrays(
            [chunk for chunks in columns for chunk in chunks] or [pa.nulls(0, pa.string())]
        )
    columns += [[pa.nulls(len(regular), pa.string())]] * (width - len(columns))
    is_ragged = np.zeros(len(regular) + len(ragged), bool)
    is_ragged[list(ragged)] = True
    order = pa.array(np.argsort(np.argsort(is_ragged, kind="stable")))
    merged = []
    for at, chunks in enumerate(columns):
        rest = pa.array([row[at] if at < len(row) else None for row in ragged.values()], pa.string())
        merged.append(pa.concat_arrays([*chunks, rest]).take(order))
    return pa.concat_arrays(merged)
