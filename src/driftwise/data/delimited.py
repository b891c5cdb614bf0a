"""Split CSV and its relatives into cells."""

import csv
import io
from collections import Counter
from itertools import islice

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from driftwise.data.header import HEAD_ROWS
from driftwise.data.limits import check_limits, check_shape
from driftwise.data.sheets import Sheet, stripped
from driftwise.errors import DataError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SNIFFED = 8000  # characters
_BLOCK = 2**24  # bytes parsed at a time, and so the longest row


def read_delimited(data: bytes, source: str) -> Sheet:
    if not data:
        raise DataError(f"{source} is empty.")
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(f"{source} is not text. Save it as CSV, Parquet or Excel, with the matching suffix.")
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    dialect = clevercsv.Sniffer().sniff(text.read(_SNIFFED) or "\n", delimiters=list(",;\t|"))
    if dialect is None:
        raise DataError(f"{source} has no clear separator. Use commas, semicolons or tabs throughout.")
    separator = dialect.delimiter or "\t"  # a single column has none
    text.seek(0)
    head = islice(filter(None, csv.reader(text, delimiter=separator, skipinitialspace=True)), 2 * HEAD_ROWS)
    widths = Counter(map(len, head))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    lines = max(data.count(b"\n"), data.count(b"\r"))
    check_shape(source, lines, width)

    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    regular = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=names, encoding=encoding),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    others = {
        at: next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        for at, line in ragged.items()
    }
    longest = max([width, *map(len, others.values())])
    check_limits(source, columns=longest, cells=longest * (len(regular) + len(others)))
    lengths = {at: len(row) for at, row in others.items()}
    return Sheet(stripped(_merge(regular, others, longest)), longest, separator, lengths, width)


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
