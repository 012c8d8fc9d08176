"""Reads separated text as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.cells import decimal_marks
from nunn.tables.table import TEXT, Table

SEPARATORS = "\t;,|"  # in order of preference: the rarer in ordinary text, the surer a sign
_SAMPLE_ROWS, _BLOCK_ROWS = 200, 20_000
_NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*")
_TOTALS = ("total", "totals", "grand total", "sum")

Record = tuple[int, list[str]]  # a line's number, and its cells


def _records(text: IO[str], separator: str, *, strict: bool = True) -> Iterator[Record]:
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise DataError(
            f"line {reader.line_num} is not valid CSV ({error}): check its quotes"
        ) from None


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _sample(text: IO[str], separator: str) -> list[Record]:
    records = _records(text, separator, strict=False)
    return list(islice((record for record in records if _filled(record[1])), _SAMPLE_ROWS))


def _separator(text: IO[str]) -> str:
    """The one that gives the most even rows. For a single column, that is a tab."""

    def evenness(separator: str) -> tuple[bool, int]:
        rows = [row for _, row in _sample(text, separator)] or [[]]
        width, count = Counter(map(len, rows)).most_common(1)[0]
        decimals = len(rows[0]) == 1 and all(_NUMBER.fullmatch(separator.join(r)) for r in rows[1:])
        return (True, count - len(rows)) if width > 1 and not decimals else (False, 0)

    return max(SEPARATORS, key=evenness)


def _header(sample: list[Record]) -> Record:
    """The row of names, below any titles."""
    most = max(_filled(row) for _, row in sample)
    full = [record for record in sample if _filled(record[1]) == most]
    has_number = [any(map(_NUMBER.fullmatch, row)) for _, row in full]
    # A first row with only its first cell empty is a header over an index, not a title.
    over_index = _filled(sample[0][1][1:]) == most - 1 > 0 and not sample[0][1][0].strip()
    if any(has_number) and not has_number[0] and sample.index(full[0]) < 10 and not over_index:
        return full[0]
    # Some columns have no name, or no cell is a number. A title fills no more than half the cells.
    return sample[0] if over_index else next(r for r in sample if _filled(r[1]) > most / 2)


def _names(line: int, header: list[str]) -> list[str]:
    names = [name.strip() or f"Unnamed: {k}" for k, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"its header, line {line}, repeats '{repeated[0]}': give each column its own name"
        )
    if all(map(_NUMBER.fullmatch, names)) and any(re.search("[.,]", name) for name in names):
        raise DataError(f"line {line} holds numbers, not names: add a header row")
    return names


def _rows(records: Iterator[Record], header: Record, skipped: list[int]) -> Iterator[Record]:
    """The rows below the header, all of its width. Empty ones between them go to `skipped`."""
    (header_line, names), empty = header, []
    for line, row in records:
        if line <= header_line or row == names:  # joined files repeat their header
            continue
        if not "".join(row).strip():
            empty.append(line)
            continue
        if len(names) == 1:  # with one column, an empty row is a gap
            yield from ((gap, [""]) for gap in empty)
        else:
            skipped += empty
        empty = []
        if len(row) != len(names):
            if _filled(names[len(row) :]) or _filled(row[len(names) :]):
                raise DataError(
                    f"line {line} has {len(row)} cells, but the header, line {header_line}, "
                    f"has {len(names)}: correct or remove it"
                )
            row = (row + [""] * len(names))[: len(names)]
        yield line, row


def _decimal_mark(columns: list[Array], separator: str) -> str | None:
    """What the numbers themselves show. If nothing, commas between cells imply a point."""
    texts = [text for column in columns for text in column[:_SAMPLE_ROWS].tolist()]
    marks = decimal_marks(texts)
    if separator == ",":  # a quoted "1,2" may be a list, so it proves nothing of other columns
        return None if marks == {","} else "."
    if len(marks) == 1:
        return marks.pop()
    return None if separator == ";" or any("," in text for text in texts) else "."


def _refuse_totals(columns: list[Array], lines: Array) -> None:
    for column in columns[:2]:
        if column[-1].casefold().rstrip(":") in _TOTALS and (column == column[-1]).sum() == 1:
            raise DataError(f"line {lines[-1]} is a row of totals, not an example: remove it")


def read_text(text: IO[str], decimal: str | None) -> Table:
    """A table of text cells."""
    separator, blocks = _separator(text), []
    skipped: list[int] = []
    if sample := _sample(text, separator):
        header = _header(sample)
        names, rows = _names(*header), _rows(_records(text, separator), header, skipped)
        while block := list(islice(rows, _BLOCK_ROWS)):
            numbers, cells = zip(*block, strict=True)
            texts = (np.strings.strip(np.array(each, TEXT)) for each in zip(*cells, strict=True))
            blocks.append([np.array(numbers), *texts])
    if not blocks:
        raise DataError("it has no rows: it needs a header and at least one row below it")
    lines, *columns = map(np.concatenate, zip(*blocks, strict=True))
    _refuse_totals(columns, lines)
    decimal = decimal or _decimal_mark(columns, separator)
    return Table(dict(zip(names, columns, strict=True)), lines, decimal, tuple(skipped))
