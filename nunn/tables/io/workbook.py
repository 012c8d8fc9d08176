"""Reads a sheet of an Excel or OpenDocument workbook. Its cells keep their types."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nunn.errors import DataError
from nunn.notices import Notice
from nunn.remedies import setting
from nunn.settings import suggest
from nunn.tables.io.layout import Expected, find_layout
from nunn.tables.io.rows import Block, data_rows
from nunn.tables.io.sample import SAMPLE_ROWS, Record
from nunn.tables.io.table import Table
from nunn.tables.io.values import cells_of_values
from nunn.tables.io.xlsx import SheetXml


def workbook_blocks(
    stream: IO[bytes], sheet: str | None, header: bool | None, expected: Expected
) -> Iterator[Table]:
    """The named sheet, or else the first visible one that can hold a table, as one block."""
    try:
        found, xml = _open_sheet(stream, sheet)
        uncalculated = xml.uncalculated_formulas() if xml else 0
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"it is not a whole workbook ({error}): save it again") from None
    rows = _rows(found)
    records = (Record(number, list(map(str, row))) for number, row in enumerate(rows, 1))
    sample = list(islice((record for record in records if record.filled), SAMPLE_ROWS))
    if not sample:
        return
    layout = find_layout(sample, header, expected)
    if body := rows[layout.lines_above :]:
        columns = {
            name: cells_of_values(name, values, "file")
            for name, values in zip(layout.names, zip(*body, strict=True), strict=True)
        }
        lines = layout.lines_above + 1 + np.arange(len(body))
        # A number typed as text has the marks of whoever typed it, which the file does not say.
        # A sheet holds its fractions as numbers. So the text 1.234 is ambiguous, as between ";".
        table = Table(columns, lines, "row {}", separator=";", has_names=layout.has_names)
        notices = (_formula_notice(uncalculated),) if uncalculated else ()
        yield from data_rows([Block(replace(table, notices=notices))], layout)


def _open_sheet(stream: IO[bytes], sheet: str | None) -> tuple[CalamineSheet, SheetXml | None]:
    book = CalamineWorkbook.from_filelike(stream)
    if sheet is not None and sheet not in book.sheet_names:
        raise DataError(f"it has no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
    visible = [
        each.name
        for each in book.sheets_metadata
        if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
    ]
    names = visible if sheet is None else [sheet]
    for name in names:
        if xml := SheetXml.find(stream, name):
            xml.refuse_stray_cell()
        found = book.get_sheet_by_name(name, load_merged_cells=False)
        is_table = min(found.width, found.height) > 1
        if found.start is not None and (is_table or len(names) == 1):
            return found, xml
    raise DataError(
        "no visible sheet of it has two rows and two columns: name one, as in "
        f"{setting('sheet', 'NAME')}"
    )


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """From the sheet's first row, so that each has the number that Excel shows, to its last cell
    that holds more than spaces."""
    empty = [""] * sheet.width
    assert sheet.start
    rows = [empty] * sheet.start[0]
    for row in sheet.to_python(preserve_errors=True):
        rows.append(empty if row == empty else list(map(_tidy, row)))
    while rows and rows[-1] == empty:
        rows.pop()
    width = sheet.width
    while width > 1 and all(row[width - 1] == "" for row in rows):
        width -= 1
    return rows if width == sheet.width else [row[:width] for row in rows]


def _tidy(value: Any) -> Any:
    """A workbook holds every number as a float, though it shows 3.0 as 3. An error, such as
    #DIV/0!, becomes the text that a CSV file would have."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, str):
        return value.strip()
    return value.value if isinstance(value, CellError) else value


def _formula_notice(count: int) -> Notice:
    return Notice(
        f"The sheet has {count:,} formulas that were saved without their values, and so are read "
        "as empty or 0. Open the workbook in a spreadsheet program, and save it again"
    )
