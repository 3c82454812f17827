"""A workbook's sheets as CSV text, so that titles, totals and types are dealt with as in any other file."""

import csv
import io
import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

NOTES = re.compile(r"(?i)read ?_?me|notes|about|cover|contents|instructions|code ?book|data dictionary")


@lru_cache(1)
def sheet_names(content: bytes) -> list[str]:
    """Those that are shown, and are neither empty nor notes."""
    book, shown = (
        CalamineWorkbook.from_filelike(io.BytesIO(content)),
        (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible),
    )
    names = (sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown)
    tables = (name for name in names if not NOTES.fullmatch(name))
    return [name for name in tables if book.get_sheet_by_name(name, load_merged_cells=False).height]


@lru_cache(8)
def sheet_text(content: bytes, name: str) -> bytes:
    excel = content[30:38] != b"mimetype"  # Calamine cannot tell an OpenDocument sheet's merged cells.
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_name(
        name, load_merged_cells=excel
    )
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if excel else ():
        for row in rows[top + 1 : bottom + 1]:  # A value that spans rows belongs to each.
            row[left] = rows[top][left]
    text = io.StringIO()
    csv.writer(text).writerows(
        zip(*map(_spelt, list(zip(*rows, strict=True))[(sheet.start or (0, 0))[1] :]), strict=True)
    )
    return text.getvalue().encode()


def _spelt(column: tuple[Any, ...]) -> list[Any]:
    timed = any(isinstance(cell, datetime) for cell in column)

    def text(cell: Any) -> Any:
        match cell:
            case float():
                return f"{cell:.15g}"  # The digits that a spreadsheet keeps.
            case date() if timed and not isinstance(cell, datetime):
                return datetime.combine(cell, time())
            case timedelta():
                minutes, seconds = divmod(round(cell.total_seconds()), 60)
                return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            case CellError():
                return cell.value
        return cell

    return list(map(text, column))
