"""Reads Parquet files, alone or as the parts of a folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nunn.errors import DataError
from nunn.files import reading
from nunn.tables.cells import Cells, as_objects
from nunn.tables.sources.frames import cells_of_series
from nunn.tables.table import Table

BLOCK_CELLS = 500_000
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_blocks(root: Path, files: Sequence[Path]) -> Iterator[Table]:
    """The rows of each file in turn. A folder such as `region=EU` adds a column to those in it."""
    rows_before = 0
    names: set[str] | None = None
    for file in files:
        folders = file.relative_to(root).parts[:-1]
        for columns, index, rows in _batches(file):
            columns = columns | _partition_columns(folders, rows, columns)
            if names is not None and names != columns.keys():
                odd = sorted(names ^ columns.keys())
                raise DataError(f"{file} and {files[0]} differ in the columns {odd!r:.200}")
            names = set(columns)
            yield Table(columns, rows_before + np.arange(rows), index=index)
            rows_before += rows


def _batches(file: Path) -> Iterator[tuple[dict[str, Cells], tuple[str, ...], int]]:
    """Each batch's columns, the names of those that were pandas' index, and its size."""
    with reading(file) as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            saved = parquet.schema_arrow.pandas_metadata or {}
            index = tuple(name for name in saved.get("index_columns", []) if isinstance(name, str))
            # Parquet itself forgets that numbers were a category.
            types = {each.get("name"): each.get("pandas_type") for each in saved.get("columns", [])}
            size = max(1, BLOCK_CELLS // max(1, len(parquet.schema_arrow)))
            for batch in parquet.iter_batches(size, use_threads=False):
                frame = nw.from_native(pa.Table.from_batches([batch]), eager_only=True)
                columns = {
                    each.name: cells_of_series(
                        each, is_category=types.get(each.name) == "categorical"
                    )
                    for each in frame.iter_columns()
                }
                yield columns, index, batch.num_rows
        except DataError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{file.name} is not a whole Parquet file ({error})") from None


def _partition_columns(
    folders: Sequence[str], rows: int, own: dict[str, Cells]
) -> dict[str, Cells]:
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
