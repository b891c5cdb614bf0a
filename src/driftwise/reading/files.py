"""Open one file of any format, as rows of cells or as a Table."""

import csv
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError

from driftwise.errors import DataError, InputError
from driftwise.reading.cells import MISSING, is_value
from driftwise.reading.options import LIMITS, Decimal, ReadOptions, check_limits, check_repeats
from driftwise.reading.sheets import HEAD_ROWS, Rows, Sheet, to_table
from driftwise.reading.table import Table, from_pandas
from driftwise.reading.workbooks import read_workbook

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BINARY = PARQUET + WORKBOOK
_STREAMS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}
SUFFIXES = (".csv", ".tsv", ".txt", ".tab", *BINARY, *_STREAMS, ".zip")
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_ENCODINGS = (*_UNICODE, "cp1252", "cp1251", "gb18030", "cp949", "cp932")
_FIGURES = re.compile(rb"[-\d.,;\s]{4,}")  # they say nothing of the encoding, and would drown the few names
_MARKS = frozenset([*MISSING, *map(str.upper, MISSING), "NaN", "None"])
_EXAMINED, _LARGE = 2**16, 2**19  # bytes
_SNIFFED, _WIDE = 2000, 600  # characters
_DEFAULTS = ReadOptions()
Types = list[pa.DataType]


def read_table(
    path: str | PathLike[str],
    expected: Collection[str] = (),
    options: ReadOptions = _DEFAULTS,
    optional: Collection[str] = (),
) -> Table:
    """The table in a text, Excel or Parquet file. `expected` and `optional` are as for `to_table`."""
    path = Path(path).expanduser()
    if path.suffix.lower() in PARQUET:
        return _read_parquet(path)
    return to_table(_read_sheet(path, options), expected, optional)


def read_rows(path: str | PathLike[str], options: ReadOptions = _DEFAULTS) -> Rows:
    """Every row of a file as it was written, with its titles, blank rows, ragged rows and further tables."""
    path = Path(path).expanduser()
    if path.suffix.lower() in PARQUET:
        table = _read_parquet(path)
        return [table.names, *map(list, zip(*map(table.text, range(len(table.names))), strict=True))]
    sheet = _read_sheet(path, options)
    rows = sheet.rows(np.arange(len(sheet.lengths)))
    return [row[:length] for row, length in zip(rows, sheet.lengths, strict=True)]


@contextmanager
def reading(path: Path | str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into ours."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, csv.Error, *errors)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise DataError(f"There is no file {path}.") from None
    except damage as error:
        advice = " Give its --encoding, or save it as UTF-8." if re.search("codec|UTF8", str(error)) else ""
        raise DataError(f"{path} cannot be read: {str(error).rstrip('.') or 'damaged'}.{advice}") from error


def _read_sheet(path: Path, options: ReadOptions) -> Sheet:
    with reading(path, LookupError, SyntaxError, CalamineError):
        if path.suffix.lower() in WORKBOOK:
            return read_workbook(path, options)
        return split_text(read_bytes(path), str(path), options)


def read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [one for one in archive.infolist() if one.file_size and "__MACOSX" not in one.filename]
            if len(members) != 1:
                raise DataError(f"{path} holds {len(members)} files, not one. Unpack it and give the folder.")
            check_limits(str(path), bytes=members[0].file_size)
            return archive.read(members[0])
    check_limits(str(path), bytes=path.stat().st_size)
    if suffix not in _STREAMS:
        return path.read_bytes()
    with lzma.open(path) if suffix == ".xz" else pa.input_stream(path, _STREAMS[suffix]) as file:
        data: bytes = file.read(LIMITS["bytes"] + 1)
    check_limits(str(path), bytes=len(data))
    return data


def split_text(data: bytes, source: str, options: ReadOptions) -> Sheet:
    """The cells of CSV or one of its relatives."""
    accent = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    start = max(accent.start() // 2 * 2 - 16, 0) if accent else 0
    words = _FIGURES.sub(b" ", data[start : start + _EXAMINED])
    encoding = options.encoding or chardet.detect(words, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(f"{source} is not text. Save it as CSV, Parquet or Excel, with the matching suffix.")
    lines = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    *whole, last = lines.readlines(_SNIFFED) or [""]
    sample, wide = "".join(whole) + last[:_WIDE], len(last) > _WIDE  # whole lines are judged much faster
    if not sample.strip():
        raise DataError(f"{source} is empty.")
    import clevercsv  # which takes a tenth of a second that other formats need not wait

    with reading(source, clevercsv.Error):
        # Cells that differ only in their digits are then judged once.
        dialect = clevercsv.Sniffer().sniff(re.sub("[0-9]", "1", sample), delimiters=list(",;\t|"))
    if dialect is None:
        raise DataError(f"{source} has no clear separator. Use commas, semicolons or tabs throughout.")
    separator = dialect.delimiter or "\t"  # a single column has none
    lines.seek(0)
    head = list(islice(csv.reader(lines, delimiter=separator), 8 if wide else 2 * HEAD_ROWS))
    widths = Counter(map(len, filter(None, head)))
    width = max(widths, key=lambda width: widths[width] * width)
    check_limits(source, rows=count_lines(data) or data.count(b"\r"), columns=width)
    parse = partial(_parse, data, source, encoding, separator, head)
    with suppress(pa.ArrowInvalid):  # a later cell is no plain number after all
        if len(data) > _LARGE:
            return parse(*_column_types(head, width, options.decimal))
    return parse([pa.string()] * width, ".", 0)


def count_lines(data: bytes) -> int:
    pieces = np.array_split(np.frombuffer(data, np.uint8), len(data) // 2**18 + 1)  # which fit the cache
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def _column_types(head: Rows, width: int, decimal: Decimal | None) -> tuple[Types, str, int]:
    """Floats where a column starts with plain decimals, which is quicker, their mark, and their first row."""
    for mark in {None: ".,", "point": ".", "comma": ","}[decimal]:
        sure = re.compile(rf"-?\d+[{mark}](\d\d?|\d{{4,}})").fullmatch
        start = next((at for at, row in enumerate(head) if any(map(sure, row[1:]))), 0)
        above = (cell.strip() for row in head[:start] if len(row) >= width for cell in row)
        if start and not any(map(is_value, above)):
            columns = enumerate(zip(*(row for row in head[start:] if len(row) == width), strict=True))
            floats = {at for at, cells in columns if at and (any(map(sure, cells)) or set(cells) <= _MARKS)}
            return [pa.float64() if at in floats else pa.string() for at in range(width)], mark, start
    return [pa.string()] * width, ".", 0


def _parse(
    data: bytes, source: str, codec: str, sep: str, head: Rows, types: Types, mark: str, start: int
) -> Sheet:
    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        aside[row.number] = next(csv.reader([row.text], delimiter=sep, skipinitialspace=True))
        return "skip"

    schema = pa.schema((str(at), kind) for at, kind in enumerate(types))
    layout = pyarrow.csv.ReadOptions(column_names=schema.names, encoding=codec)
    layout.skip_rows_after_names, layout.block_size = start, min(max(2**22, 2**13 * len(types)), 2**26)
    dialect = pyarrow.csv.ParseOptions(ignore_empty_lines=False, invalid_row_handler=set_aside)
    dialect.delimiter, dialect.newlines_in_values = sep, data.find(b'"', max(data.find(b"\n"), 0)) >= 0
    cells = pyarrow.csv.ConvertOptions(column_types=schema, null_values=list(_MARKS), decimal_point=mark)
    footer = data.count(sep.encode(), max(data.rfind(b"\n", 0, -1), 0)) < len(types) - 1
    for threads in (not footer, False):  # threads lose the numbers of ragged rows
        layout.use_threads = threads
        aside: dict[Any, list[str]] = dict(enumerate(head[:start], 1))
        table = pyarrow.csv.read_csv(pa.BufferReader(data), layout, dialect, cells)
        if None not in aside:
            break
    lengths = np.full(len(table) + len(aside), len(types))
    if aside:
        lengths[positions := np.array(list(aside)) - 1] = list(map(len, aside.values()))
        check_limits(source, rows=len(lengths), columns=lengths.max())
        columns = {str(at): column for at, column in enumerate(zip_longest(*aside.values()))}
        floats = [columns.pop(field.name, ()) for field in schema if field.type != pa.string()]
        if any(any(column[start:]) for column in floats):
            raise pa.ArrowInvalid("a ragged row reaches a column of floats")
        rest = pa.table({name: pa.array(column, pa.string()) for name, column in columns.items()})
        table = pa.concat_tables([table, rest], promote_options="default")
        order = np.argsort(np.append(np.delete(np.arange(len(lengths)), positions), positions), kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(order) != 1)[:99] + 1)  # a few need no copying
        slices = (table.slice(run[0], len(run)) for run in runs)
        table = pa.concat_tables(slices) if len(runs) < 99 else table.take(order)
    texts = [pc.if_else(pc.equal(c, ""), None, c) if c.type == pa.string() else c for c in table.columns]
    return Sheet(source, texts, lengths, sep, heading=head[: start + 2] if start else ())


def _read_parquet(path: Path) -> Table:
    with reading(path):
        about = pyarrow.parquet.read_metadata(path)
        check_limits(str(path), rows=about.num_rows, columns=about.num_columns)
        groups = list(map(about.row_group, range(about.num_row_groups)))
        check_limits(str(path), bytes=sum(group.total_byte_size for group in groups))
        # Text that is stored once and repeated is measured before it is spelled out.
        parts = [group.column(at) for group in groups[:1] for at in range(about.num_columns)]
        coded = [part.path_in_schema for part in parts if part.has_dictionary_page]
        with pyarrow.parquet.ParquetFile(path, read_dictionary=coded) as file:
            table = file.read()
        for at, cells in enumerate(table.columns):
            if pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.binary()):
                sizes = (pc.binary_length(part.dictionary).take(part.indices) for part in cells.chunks)
                size = pc.sum(pa.chunked_array(sizes, pa.int32()), min_count=0).as_py()
                check_repeats(str(path), size - cells.nbytes, len(cells))
                table = table.set_column(at, table.column_names[at], cells.cast(cells.type.value_type))
        return replace(from_pandas(table.to_pandas(), str(path)), rows=pd.RangeIndex(1, len(table) + 1))
