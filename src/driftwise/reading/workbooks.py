"""The cells of a spreadsheet."""

import zipfile
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from driftwise.errors import DataError, unknown_choice
from driftwise.reading.cells import is_value
from driftwise.reading.limits import check_limits, check_shape
from driftwise.reading.sheets import Sheet, stripped


def read_workbook(path: Path, wanted: str | None) -> tuple[Sheet, str | None]:
    """The sheet `wanted`, or else the first with a table of numbers, and its name if there are others."""
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_limits(str(path), bytes=size)
    with CalamineWorkbook.from_path(path) as book:
        names = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None and wanted not in names:
            raise DataError(f"{path}: {unknown_choice('sheet', wanted, names)}")
        for name in [wanted] if wanted else names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            check_shape(str(path), sheet.total_height, sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            with_values = sum(any(is_value(_text(cell)) for cell in row) for row in rows[:100])
            if rows and (with_values >= 2 or wanted or len(names) == 1):
                texts = [_text(cell) for column in zip(*rows, strict=True) for cell in column]
                cells = Sheet(stripped(pa.array(texts, pa.string())), len(rows[0]))
                return cells, name if len(names) > 1 else None
    raise DataError(f"{path} has no sheet with rows of numbers.")


def _text(cell: object) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)
