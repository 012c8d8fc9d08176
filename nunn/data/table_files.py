"""Reads CSV, TSV, Parquet and .npz files into tables."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.extras import needs_extra
from nunn.files import StrPath, reading
from nunn.tables.cells import decimal_marks
from nunn.tables.table import TEXT, Table, as_table

SEPARATORS = "\t;,|"  # in order of preference: the rarer in ordinary text, the surer a sign
_SAMPLE_ROWS, _BLOCK_ROWS = 200, 20_000


def read_table(path: StrPath, decimal: str | None = None) -> Table:
    """A table from a file. `decimal` is "." or ",", for a file that does not show which it uses."""
    with reading(path) as stream:
        try:
            match Path(path).suffix.lower():
                case ".parquet" | ".pq":
                    return _read_parquet(Path(path))
                case ".npz":
                    return _read_npz(stream)
                case ".xlsx" | ".xls" | ".ods" | ".gz" | ".zip":
                    raise DataError("it is a workbook or an archive: save it as CSV")
            return _read_text(io.TextIOWrapper(stream, "utf-8-sig", newline=""), decimal)
        except UnicodeDecodeError:
            raise DataError(
                f"cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8"
            ) from None
        except DataError as error:
            raise DataError(f"cannot read {path}: {error}") from None


def _read_parquet(path: Path) -> Table:
    with needs_extra("tables"):
        import duckdb
    literal = re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))  # DuckDB takes patterns
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            return as_table(connection.read_parquet(literal).fetchnumpy())
    except duckdb.Error as error:
        raise DataError(f"it is not a whole Parquet file ({error})") from None


def _read_npz(stream: IO[bytes]) -> Table:
    """A vector is a column. A matrix `x` gives the columns x0, x1 and so on."""
    columns: dict[str, Array] = {}
    try:
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            for name, array in arrays.items():
                rows = array.reshape(len(array), -1)
                single = rows.shape[1] == 1
                columns |= {name if single else f"{name}{k}": each for k, each in enumerate(rows.T)}
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        TypeError,
        AttributeError,
        EOFError,
    ) as error:
        raise DataError(f"it is not an .npz file of plain arrays ({error})") from None
    return as_table(columns)


def _records(
    text: IO[str], separator: str, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each line that holds anything, with its number."""
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
    except csv.Error as error:
        raise DataError(
            f"line {reader.line_num} is not valid CSV ({error}): check its quotes"
        ) from None


def _layout(text: IO[str]) -> tuple[str, int]:
    """The separator that gives the most even rows, and the number of title rows."""

    def evenness(separator: str) -> tuple[bool, int]:
        width, count = Counter(len(row) for row in samples[separator]).most_common(1)[0]
        return width > 1, count - len(samples[separator])

    samples = {
        s: [row for _, row in islice(_records(text, s, strict=False), _SAMPLE_ROWS)] or [[]]
        for s in SEPARATORS
    }
    separator = max(SEPARATORS, key=evenness)
    rows = samples[separator]
    if evenness(separator)[0] is False or (
        len(rows[0]) == 1 and len(rows) > 1 and _all_decimals(rows[1:], separator)
    ):
        return "\t", 0
    width = Counter(map(len, rows)).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # A title fills a cell or two, while a header names nearly every column that holds anything.
    needed = max(min(2, max(filled)), max(filled) // 2 + 1) if width > 2 else max(filled)
    fits = (k for k, row in enumerate(rows) if len(row) >= width - 1 and filled[k] >= needed)
    return separator, next(fits, 0)


def _all_decimals(rows: list[list[str]], separator: str) -> bool:
    """Whether these are really one column of numbers with decimal commas."""
    return separator == "," and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for row in rows)


def _read_text(text: IO[str], decimal: str | None) -> Table:
    separator, titles = _layout(text)
    records = islice(_records(text, separator), titles, None)
    header_line, header = next(records, (0, []))
    names = [name.strip() or f"Unnamed: {k}" for k, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"its header, line {header_line}, repeats '{repeated[0]}': "
            "give each column its own name"
        )
    if any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in names) and not any(
        re.search(r"[^\W\d]", name) for name in header
    ):
        raise DataError(f"line {header_line} holds numbers, not names: add a header row")
    blocks: list[list[Any]] = []
    while block := list(islice(records, _BLOCK_ROWS)):
        for line, row in block:
            if len(row) != len(names):
                if (len(row) < len(header) and "".join(header[len(row) :]).strip()) or "".join(
                    row[len(names) :]
                ).strip():
                    raise DataError(
                        f"line {line} has {len(row)} cells, but the header, "
                        f"line {header_line}, has {len(names)}: correct or remove it"
                    )
                row[:] = (row + [""] * len(names))[: len(names)]
        cells = zip(*(row for _, row in block), strict=True)
        blocks.append(
            [
                np.array([line for line, _ in block]),
                *(np.strings.strip(np.array(each, TEXT)) for each in cells),
            ]
        )
    if not blocks:
        raise DataError("it has no rows: it needs a header and at least one row below it")
    lines, *columns = map(np.concatenate, zip(*blocks, strict=True))
    table = Table(dict(zip(names, columns, strict=True)), lines, decimal)
    return table if decimal else replace(table, decimal=_decimal_mark(columns, separator))


def _decimal_mark(columns: list[Array], separator: str) -> str | None:
    """What the numbers themselves show. If nothing, commas between cells imply a point."""
    marks = decimal_marks(text for column in columns for text in column[:_SAMPLE_ROWS].tolist())
    if len(marks) == 1:
        return marks.pop()
    has_comma = any((np.strings.find(column[:_SAMPLE_ROWS], ",") >= 0).any() for column in columns)
    return "." if separator == "," or (separator != ";" and not has_comma) else None
