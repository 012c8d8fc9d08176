"""Reads a sheet of an Excel or OpenDocument workbook. Its cells keep their types."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from nunn.errors import DataError
from nunn.settings import suggest
from nunn.tables.remedies import setting
from nunn.tables.sources.layout import SAMPLE_ROWS, Expected, Record, find_layout
from nunn.tables.sources.rows import example_rows
from nunn.tables.sources.values import cells_of_values
from nunn.tables.table import Table


def workbook_blocks(
    stream: IO[bytes], sheet: str | None, header: bool | None, expected: Expected
) -> Iterator[Table]:
    """The named sheet, or else the first that can hold a table, as one block."""
    rows = [list(map(_tidy, row)) for row in _sheet_rows(stream, sheet)]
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
        table = Table(columns, lines, "row {}", separator="\t", has_names=layout.has_names)
        yield from example_rows([table], layout)


def _sheet_rows(stream: IO[bytes], sheet: str | None) -> list[list[Any]]:
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"it has no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        for found in sheets:
            is_table = min(found.width, found.height) > 1
            if found.start is not None and (is_table or len(names) == 1):
                # The empty rows above are kept, so that a row has the number that Excel shows.
                above = [[""] * found.width] * found.start[0]
                return [*above, *found.to_python()]
    except CalamineError as error:
        raise DataError(f"it is not a whole workbook ({error}): save it again") from None
    raise DataError(
        f"no sheet of it has two rows and two columns: name one, as in {setting('sheet', 'NAME')}"
    )


def _tidy(value: Any) -> Any:
    """A workbook holds every number as a float, though it shows 3.0 as 3."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value
