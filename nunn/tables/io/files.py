"""Opens a table's file by its kind, and reads it whole or a block of rows at a time."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.extras import needs_extra
from nunn.files import StrPath, as_path, reading
from nunn.remedies import setting
from nunn.settings import checks_keywords
from nunn.tables.io.layout import Expected
from nunn.tables.io.objects import as_table
from nunn.tables.io.separated import text_blocks
from nunn.tables.io.table import CellOptions, Table

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Characters of text in a block. Small blocks take less memory, and large ones less time.
STREAMED_BLOCK, WHOLE_BLOCK = 1 << 20, 4 << 20
_TEXT = (".csv", ".tsv", ".txt", ".data", ".dat")
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED_ARCHIVE = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class FileOptions(CellOptions):
    """What a user may say of a table's file."""

    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


@checks_keywords
def read_table(
    path: StrPath,
    decimal: str | None = None,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    gaps: Collection[Any] = (),
    sheet: str | None = None,
) -> Table:
    """A table from a file, or from a folder of Parquet files.

    `decimal` is "." or ",", for a file that does not show which it uses. `header` says whether
    the columns have names. `gaps` lists more cells that mean "missing". `sheet` is a workbook's.
    """
    given: dict[str, Any] = {"header": header, "encoding": encoding, "sheet": sheet}
    given |= {"decimal": decimal, "gaps": gaps}
    return read_whole(as_path(path), FileOptions(**given))


def read_whole(path: Path, options: FileOptions, expected: Expected | None = None) -> Table:
    """One table of all the rows."""
    return Table.joined(list(large_blocks(path, options, expected)))


def large_blocks(path: Path, options: FileOptions, expected: Expected | None) -> Iterator[Table]:
    """The rows, in blocks of the size that is quickest to read."""
    return _named_blocks(path, options, expected or Expected(), WHOLE_BLOCK)


def read_blocks(path: Path, options: FileOptions, expected: Expected) -> Iterator[Table]:
    """The rows, in blocks of a size that does not depend on the file's."""
    return _named_blocks(path, options, expected, STREAMED_BLOCK)


def _named_blocks(
    path: Path, options: FileOptions, expected: Expected, size: int
) -> Iterator[Table]:
    """The blocks and their errors name the file."""
    try:
        is_empty = True
        for block in _blocks(path, options, expected, size):
            is_empty = False
            yield replace(block, file=str(path)).with_options(options)
        if is_empty:
            raise DataError("it has no rows: it needs a header and at least one row below it")
    except DataError as error:
        raise DataError(f"cannot read {path}: {error}") from None


def has_table_name(path: Path) -> bool:
    """Whether a file's name says that it is a table."""
    unpacked = path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path
    return unpacked.suffix.lower() in (*_TEXT, *PARQUET, *WORKBOOKS, ".npz", ".zip")


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files in a folder and below it."""
    with needs_extra("parquet"):
        from nunn.tables.io import parquet
    return parquet.parquet_files(folder)


def _blocks(path: Path, options: FileOptions, expected: Expected, size: int) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in PARQUET:
        with needs_extra("parquet"):
            from nunn.tables.io.parquet import parquet_blocks
        yield from parquet_blocks(path)
        return
    with reading(path) as stream:
        if suffix in WORKBOOKS:
            with needs_extra("excel"):
                from nunn.tables.io.workbook import workbook_blocks
            yield from workbook_blocks(stream, options.sheet, options.header, expected)
        elif suffix == ".npz":
            yield _read_npz(stream)
        else:
            yield from _decoded_blocks(stream, suffix, options, expected, size)


def _decoded_blocks(
    stream: IO[bytes], suffix: str, options: FileOptions, expected: Expected, size: int
) -> Iterator[Table]:
    encoding = options.encoding or "utf-8"
    try:
        with ExitStack() as stack:
            if suffix == ".zip":
                stream = stack.enter_context(_only_member(zipfile.ZipFile(stream)))
            elif suffix in _UNPACKERS:
                stream = stack.enter_context(_UNPACKERS[suffix](stream))
            try:
                text = stack.enter_context(io.TextIOWrapper(stream, encoding))
            except (LookupError, ValueError):
                raise ConfigError(
                    f"there is no text encoding '{encoding}': give one such as cp1252 or utf-16"
                ) from None
            yield from text_blocks(text, options.header, expected, size)
    except UnicodeError:
        raise DataError(
            f"it is not {encoding} text. Name its encoding, as in {setting('encoding', 'cp1252')} "
            f"(Excel's plain CSV) or {setting('encoding', 'utf-16')}, or save it as CSV UTF-8. "
            "A workbook or an archive needs its usual ending, such as .xlsx or .gz"
        ) from None
    except (*_DAMAGED_ARCHIVE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise DataError(f"it is not a whole {suffix} file ({error}): fetch it again") from None


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise DataError(f"it holds {len(names)} files, {names!r:.200}: unpack the one to use")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise DataError(f"{error}: unpack it first") from None


def _read_npz(stream: IO[bytes]) -> Table:
    """A vector is a column. A matrix `x` gives the columns x0, x1 and so on."""
    columns: dict[str, Array] = {}
    try:
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            for name, array in arrays.items():
                rows = array.reshape(len(array), -1)
                single = rows.shape[1] == 1
                columns |= {name if single else f"{name}{k}": each for k, each in enumerate(rows.T)}
    except (*_DAMAGED_ARCHIVE, ValueError, TypeError, AttributeError) as error:
        raise DataError(f"it is not an .npz file of plain arrays ({error})") from None
    return as_table(columns)
