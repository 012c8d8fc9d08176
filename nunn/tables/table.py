"""A table in memory: named columns of numbers or of text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any
from unicodedata import normalize

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.settings import suggest

TEXT = np.dtypes.StringDType()


def name_key(name: str) -> str:
    """Names match whatever their case and spacing."""
    return re.sub(r"[\s_]+", "", normalize("NFKC", name).casefold())


def _as_cells(name: str, values: Any) -> Array:
    """Numbers stay numbers, with NaN for a gap. All else is text, with "" for a gap."""
    try:
        # A list goes by way of objects, or NumPy would pad all its strings to the longest.
        array = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"column '{name}' is not a list of values: {error}") from None
    array = np.atleast_1d(array)
    if array.ndim != 1 or array.dtype.kind == "c":
        raise DataError(f"column '{name}' must be one list of real numbers or text")
    gaps = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else False
    if array.dtype.kind == "O":
        kinds = set(map(type, array.tolist())) - {type(None)}
        if any(issubclass(kind, Mapping | list | np.ndarray) for kind in kinds):
            raise DataError(f"column '{name}' holds lists or mappings: give one value a cell")
        if bool not in kinds and all(issubclass(kind, int | float | np.number) for kind in kinds):
            array = array.astype(np.float64)
        else:
            gaps = gaps | np.array([value is None for value in array.tolist()], bool)
    if array.dtype.kind in "fiu":
        return np.where(gaps, np.nan, array) if np.any(gaps) else array
    text = np.strings.strip(array.astype(TEXT))
    text[gaps] = ""
    return text


@dataclass(frozen=True)
class Table:
    """`lines` says where each row was in its file. `decimal` is its decimal mark, if known."""

    columns: dict[str, Array]
    lines: Array | None = None
    decimal: str | None = "."
    skipped: tuple[int, ...] = ()  # lines of empty rows between the others

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def find(self, name: str) -> str:
        """This table's spelling of a column's name."""
        if name in self.columns:
            return name
        found = [own for own in self.columns if name_key(own) == name_key(name)]
        if len(found) > 1:
            raise DataError(f"the columns {found} could each be '{name}': rename one")
        if not found:
            raise DataError(
                f"the table has no column '{name}'. {suggest(name, self.columns)[:400]}"
            )
        return found[0]

    def __getitem__(self, name: str) -> Array:
        return self.columns[self.find(name)]

    def take(self, rows: Array) -> "Table":
        """Some of the rows."""
        lines = None if self.lines is None else self.lines[rows]
        return replace(
            self, columns={name: c[rows] for name, c in self.columns.items()}, lines=lines
        )

    def cell(self, name: str, row: int) -> str:
        """Points at a cell, for an error."""
        place = f"row {row} (counted from 0)" if self.lines is None else f"line {self.lines[row]}"
        return f"column '{name}' has {self[name][row : row + 1].tolist()[0]!r:.60} at {place}"


def as_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """From a DataFrame, a mapping of columns, a list of mappings, or rows ordered as `names`."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        raise DataError("expected a table, not a path: open it with nunn.read_table")
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        pairs = [
            (str(key), data[key]) for key in (data if isinstance(data, Mapping) else data.columns)
        ]
    else:
        rows = np.atleast_2d(np.array(data, object) if isinstance(data, list | tuple) else data)
        if rows.ndim != 2 or (names and rows.shape[1] != len(names)):
            wanted = f"rows of {list(names)!r:.200}" if names else "rows"
            raise DataError(f"give named columns, or {wanted}, not an array of shape {rows.shape}")
        pairs = list(zip(names or [f"x{k}" for k in range(rows.shape[1])], rows.T, strict=True))
    columns = {name: _as_cells(name, values) for name, values in pairs}
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        raise DataError(f"the columns have different lengths, {sorted(lengths)}: make them equal")
    if not any(lengths):
        raise DataError("the table is empty: it needs at least one row and one column")
    return Table(columns)
