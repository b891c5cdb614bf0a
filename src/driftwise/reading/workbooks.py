"""The cells of a spreadsheet."""

import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from driftwise.errors import DataError, unknown_choice
from driftwise.reading.cells import is_value
from driftwise.reading.options import ReadOptions, check_limits, check_repeats, option
from driftwise.reading.sheets import HEAD_ROWS, Sheet

_SMALL = 2**22  # cells, which may all be empty
_EXTENT = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"(?:[^>]*? s="(\d+)")?([^>/]*)>(?!</)(?:<v>(\d+)<)?')


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    """The sheet that is asked for, or else the first visible one with a table of numbers."""
    check_limits(str(path), bytes=path.stat().st_size)
    parts = {}
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_limits(str(path), bytes=sum(member.file_size for member in archive.infolist()))
            parts = {name: archive.read(name) for name in archive.namelist() if name.startswith("xl/")}
    with CalamineWorkbook.from_path(path) as book:
        sheets = {each.name: each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
        if options.sheet is not None and options.sheet not in sheets:
            raise DataError(f"{path}: {unknown_choice('sheet', options.sheet, sheets)}")
        visible = [name for name, each in sheets.items() if each.visible == SheetVisibleEnum.Visible]
        for name in (names := [options.sheet] if options.sheet else visible):
            notes = (f"sheet {name!r}",) if len(sheets) > 1 else ()
            source = ", ".join([str(path), *notes])
            percentages = _survey(parts, name, source) if "xl/workbook.xml" in parts else None
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            check_limits(source, rows=sheet.total_height, columns=sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            if len(names) == 1 or sum(any(map(is_value, map(_text, row))) for row in rows[:100]) >= 2:
                break
        else:
            raise DataError(f"{path} has no visible sheet with rows of numbers.")
    fractions = (cell for row in rows for cell in row if type(cell) is float and not cell.is_integer())
    if percentages is None and options.kind == "percent" and all(abs(cell) < 1 for cell in fractions):
        advice = f"Give {option('kind', 'returns')} if so, or save it as .xlsx."
        raise DataError(f"{source} may show 0.02 as 2%, which this format does not tell. {advice}")
    for row, column in percentages or ():
        if isinstance(share := rows[row][column], float):
            rows[row][column] = f"{100 * share:.15g}%"
    columns = list(map(_column, zip(*rows, strict=True)))
    return Sheet(source, columns, np.full(len(rows), len(columns)), notes=notes)


def _survey(parts: dict[str, bytes], name: str, source: str) -> list[tuple[int, int]]:
    """The cells of an .xlsx sheet that are shown as percentages, and a check of its size.

    Calamine tells no formats, and takes memory for the whole rectangle of a sheet before it tells that.
    """
    book, links, styles = (
        ElementTree.fromstring(parts.get(f"xl/{part}", b"<none/>"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml")
    )
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    about = next(each.attrib for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
    target = next(targets[value] for attribute, value in about.items() if attribute.endswith("}id"))
    sheet = parts[target[1:] if target.startswith("/") else f"xl/{target}"]
    codes = {"9": "0%", "10": "0.00%"}
    codes |= {each.attrib["numFmtId"]: each.attrib["formatCode"] for each in styles.iterfind("{*}numFmts/*")}
    formats = [codes.get(each.get("numFmtId", ""), "") for each in styles.iterfind("{*}cellXfs/*")]
    percent = {b"%d" % at for at, code in enumerate(formats) if "%" in re.sub(r'".*?"|[\\_].', "", code)}
    texts = [len(text) for text in parts.get("xl/sharedStrings.xml", b"").split(b"</si>")]
    extent = _EXTENT.search(sheet[:2000])
    if extent and not percent and _number(extent[1]) * int(extent[2]) * max(32, *texts) < 32 * _SMALL:
        return []
    cells = _CELL.findall(sheet)
    width = max(map(_number, {letters for letters, *_ in cells}), default=0)
    height = max((int(row) for _, row, *_ in cells), default=0)
    if width * height > _SMALL + 20 * len(cells):
        raise DataError(f"{source} has stray cells as far as row {height:,}, column {width:,}. Clear them.")
    shared = [texts[int(value)] for *_, rest, value in cells if value and b't="s"' in rest]
    check_repeats(source, sum(shared) - sum(texts), len(shared))
    return [(int(row) - 1, _number(at) - 1) for at, row, style, *_ in cells if (style or b"0") in percent]


def _number(letters: bytes) -> int:
    """A column's number: AB is 28."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _column(cells: tuple[Any, ...]) -> pa.ChunkedArray:
    """Below the head, Arrow spells numbers much faster. It gives large ones, such as Unix times, an exponent."""
    rest = [None if cell == "" else cell for cell in cells[HEAD_ROWS:]]
    if not set(map(type, rest)) <= {float, type(None)} or max(map(abs, filter(None, rest)), default=0) >= 1e9:
        rest = []
    texts = [_text(cell) or None for cell in cells[: len(cells) - len(rest)]]
    return pa.chunked_array([pa.array(texts, pa.string()), pa.array(rest, pa.float64()).cast(pa.string())])


def _text(cell: object) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)
