"""Reads CSV, TSV, Parquet and .npz files into tables."""

import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from nunn.backend import Array
from nunn.data.csv_text import read_text
from nunn.errors import DataError
from nunn.extras import needs_extra
from nunn.files import StrPath, reading
from nunn.tables.table import Table, as_table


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
            return read_text(io.TextIOWrapper(stream, "utf-8-sig", newline=""), decimal)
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
