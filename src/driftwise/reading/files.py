"""Read one file as a Table, by its suffix."""

import bz2
import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftwise.errors import DataError, InputError
from driftwise.reading.frames import from_pandas
from driftwise.reading.limits import LIMITS, check_limits, check_shape
from driftwise.reading.sheets import to_table
from driftwise.reading.table import Table

TEXT = (".csv", ".tsv", ".txt", ".tab")
PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STREAMS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}
SUFFIXES = (*TEXT, *PARQUET, *WORKBOOK, *_STREAMS, ".zip")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    lzma.LZMAError,
    zlib.error,
    zipfile.BadZipFile,
)


def read_table(
    path: str | PathLike[str],
    expected: Collection[str] = (),
    sheet: str | None = None,
    optional: Collection[str] = (),
) -> Table:
    """Read a text, Excel or Parquet file, and find its header.

    Parameters
    ----------
    expected
        Names that the header may hold. They help to tell it from the rows of a title.
    sheet
        The sheet of a workbook. The default is the first that holds numbers.
    optional
        Names of a last column that a row of text may leave off, separator and all.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    if suffix in PARQUET:
        return _read_parquet(path)
    if suffix in WORKBOOK:
        return _read_workbook(path, expected, sheet)
    return _read_text(path, expected, optional)


@contextmanager
def reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into ours."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *errors)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        raise DataError(f"{path} cannot be read: {str(error).rstrip('.') or 'it is damaged'}.") from error


def _read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [
                file for file in archive.infolist() if file.file_size and "__MACOSX" not in file.filename
            ]
            if len(members) != 1:
                raise DataError(f"{path} holds {len(members)} files, not one. Unpack it and give the folder.")
            check_limits(str(path), bytes=members[0].file_size)
            return archive.read(members[0])
    check_limits(str(path), bytes=path.stat().st_size)
    with _STREAMS[suffix](path) if suffix in _STREAMS else path.open("rb") as file:
        data: bytes = file.read(LIMITS["bytes"] + 1)
    check_limits(str(path), bytes=len(data))
    return data


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with reading(path), pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        check_shape(str(path), about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        check_limits(str(path), bytes=sum(group.total_byte_size for group in groups))
        return from_pandas(file.read().to_pandas(), str(path), numbered=True)


def _read_workbook(path: Path, expected: Collection[str], wanted: str | None) -> Table:
    from python_calamine import CalamineError

    from driftwise.reading.workbooks import read_workbook

    with reading(path, CalamineError):
        cells, name = read_workbook(path, wanted)
    if name is None:
        return to_table(cells, str(path), expected)
    table = to_table(cells, f"{path}, sheet {name!r}", expected)
    return replace(table, notes=(f"sheet {name!r}", *table.notes))


def _read_text(path: Path, expected: Collection[str], optional: Collection[str]) -> Table:
    from clevercsv.exceptions import Error

    from driftwise.reading.delimited import read_delimited

    with reading(path, Error, csv.Error):
        return read_delimited(_read_bytes(path), str(path), expected, optional)
