"""Looks in an .xlsx sheet's XML for two things that calamine does not tell."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from nunn.errors import DataError

PART_BYTES = 1 << 22
# calamine takes memory for every cell in the rectangle around the filled ones.
MAX_SPARSE_CELLS, MAX_CELLS_PER_FILLED = 1_000_000, 100

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
_FORMULA = rb"(?:</f>|<f [^>]*/>)(?:</c>|<v ?/>|<v></v>%s)"
# XlsxWriter saves 0 for every formula, and asks the spreadsheet to calculate them as it opens.
_UNCALCULATED = {False: re.compile(_FORMULA % b""), True: re.compile(_FORMULA % b"|<v>0</v>")}


class SheetXml:
    """The XML of one sheet."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive = archive
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        [sheet] = (each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == name)
        [key] = (value for label, value in sheet.items() if label.endswith("}id"))
        [target] = (each.attrib["Target"] for each in relations if each.get("Id") == key)
        self._member = archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
        self._asks_to_calculate = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None

    @classmethod
    def find(cls, stream: IO[bytes], name: str) -> "SheetXml | None":
        """The XML of a sheet, or None for a workbook in another format."""
        try:
            return cls(zipfile.ZipFile(stream), name)
        except (zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError):
            return None

    def _parts(self) -> Iterator[bytes]:
        """Runs of whole rows."""
        rest = b""
        with self._archive.open(self._member) as stream:
            while part := stream.read(PART_BYTES):
                whole, mark, rest = (rest + part).rpartition(b"row>")
                yield whole + mark

    def refuse_stray_cell(self) -> None:
        """Raise an error for a cell in a far corner, which would take gigabytes to read."""
        stated = _DIMENSION.search(next(self._parts(), b""))
        if stated and _column_number(stated[1]) * int(stated[2]) < self._member.file_size:
            return
        filled, last_row, last_column = 0, (0, b""), (0, b"")
        for part in self._parts():
            if cells := _FILLED_CELL.findall(part):
                filled += len(cells)
                right = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
                last_column = max(last_column, (_column_number(right[0]), b"".join(right)))
                last_row = max(last_row, (int(cells[-1][1]), b"".join(cells[-1])))
        if last_row[0] * last_column[0] > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_FILLED * filled):
            corners = " and ".join(dict.fromkeys([last_row[1].decode(), last_column[1].decode()]))
            raise DataError(
                f"its sheet has {filled:,} filled cells, but reaches as far as {corners}: delete "
                "what lies outside the table, which may be only a space"
            )

    def uncalculated_formulas(self) -> int:
        """How many formulas were saved without their values."""
        pattern = _UNCALCULATED[self._asks_to_calculate]
        parts = (part for part in self._parts() if b"</f>" in part or b"<f " in part)
        return sum(_count_uncalculated(part, pattern) for part in parts)


def _count_uncalculated(part: bytes, pattern: re.Pattern[bytes]) -> int:
    """A formula whose value is an empty text, as `=IF(A1, 1, "")` can have, is calculated."""
    starts = (match.start() for match in pattern.finditer(part))
    return sum(b't="str"' not in part[part.rfind(b"<c ", 0, start) : start] for start in starts)


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum(26**k * (letter - ord("A") + 1) for k, letter in enumerate(reversed(letters)))
