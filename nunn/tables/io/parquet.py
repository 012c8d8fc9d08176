"""Reads Parquet files, alone or as the parts of a folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nunn.errors import DataError
from nunn.files import explained, reading
from nunn.tables.io.frames import cells_of_series
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells, as_objects

BLOCK_CELLS = 500_000
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These keep the files of deleted and replaced rows. Only their own log says which files count.
_TABLE_FORMATS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files that pyarrow's dataset finds in a folder, through links too."""
    with explained("read", folder, "Check the folder and its links."):
        # With a schema given, the search opens no file.
        found = ds.dataset(folder.absolute(), pa.schema([]), format="parquet").files
    names = (Path(file).relative_to(folder.absolute()) for file in found)
    return sorted(filter(is_parquet, map(folder.joinpath, names)))


def is_parquet(file: Path) -> bool:
    """Whether a file is Parquet, by its ending or its first bytes. Athena's have no ending."""
    if file.suffix.lower() in (".parquet", ".pq"):
        return True
    with reading(file) as stream:
        return stream.read(4) == b"PAR1"


def parquet_blocks(root: Path) -> Iterator[Table]:
    """The rows of each file in turn. A folder such as `region=EU` adds a column to those in it."""
    files = _files_of_folder(root) if root.is_dir() else [root]
    zones = _zones(files)
    rows_before = 0
    names: set[str] | None = None
    for file in files:
        folders = file.relative_to(root).parts[:-1]
        for columns, index, rows in _batches(file, zones):
            columns = columns | _partition_columns(folders, rows, columns)
            if names is not None and names != columns.keys():
                odd = sorted(names ^ columns.keys())
                raise DataError(f"{file} and {files[0]} differ in the columns {odd!r:.200}")
            names = set(columns)
            yield Table(columns, rows_before + np.arange(rows), index=index)
            rows_before += rows


def _files_of_folder(root: Path) -> list[Path]:
    if not (files := parquet_files(root)):
        raise DataError("it is a folder with no Parquet file: name a table's file")
    for folder in {parent for file in files for parent in file.absolute().parents}:
        for pattern, name in _TABLE_FORMATS.items():
            if any(folder.glob(pattern)):
                raise DataError(
                    f"{folder} is a {name} table, whose files include deleted rows: read it with "
                    f"{name}'s own library, and give nunn the data frame or a plain Parquet file"
                )
    return files


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    with reading(file) as stream:
        try:
            # Spark's timestamps would overflow the usual nanoseconds outside 1677 to 2262.
            yield pq.ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us"
            )
        except DataError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{file.name} is not a whole Parquet file ({error})") from None


def _zones(files: Sequence[Path]) -> dict[str, pa.DataType]:
    """The type of each column that has a time zone in any of the files."""
    types: dict[str, pa.DataType] = {}
    for file in reversed(files):
        with _opened(file) as parquet:
            fields = parquet.schema_arrow
            types |= {field.name: field.type for field in fields if getattr(field.type, "tz", None)}
    return types


def _batches(
    file: Path, zones: dict[str, pa.DataType]
) -> Iterator[tuple[dict[str, Cells], tuple[str, ...], int]]:
    """Each batch's columns, the names of those that were pandas' index, and its size."""
    with _opened(file) as parquet:
        saved = parquet.schema_arrow.pandas_metadata or {}
        index = tuple(name for name in saved.get("index_columns", []) if isinstance(name, str))
        # Parquet itself forgets that numbers were a category.
        types = {each.get("name"): each.get("pandas_type") for each in saved.get("columns", [])}
        size = max(1, BLOCK_CELLS // max(1, len(parquet.schema_arrow)))
        for batch in parquet.iter_batches(size, use_threads=False):
            # A program that writes nothing but nulls does not know their type.
            arrays = [
                pa.nulls(len(array), zones[name])
                if name in zones and array.null_count == len(array)
                else array
                for name, array in zip(batch.schema.names, batch.columns, strict=True)
            ]
            frame = nw.from_native(pa.table(arrays, batch.schema.names), eager_only=True)
            columns = {
                each.name: cells_of_series(each, is_category=types.get(each.name) == "categorical")
                for each in frame.iter_columns()
            }
            yield columns, index, batch.num_rows


def _partition_columns(
    folders: Sequence[str], rows: int, own: dict[str, Cells]
) -> dict[str, Cells]:
    """Unlike pyarrow's partitioning, this keeps the zero of `zip=01234`."""
    columns = {}
    for folder in folders:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in own:
            values = as_objects([_partition_value(value)])
            columns[name] = Cells(values, np.zeros(rows, np.int32))
    return columns


def _partition_value(text: str) -> str | int | None:
    if text == _NULL_PARTITION:
        return None
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]*", text) else text
