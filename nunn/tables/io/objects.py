"""Tables from Python's objects: data frames, mappings, lists and arrays."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from os import PathLike
from typing import Any

import numpy as np

from nunn.errors import DataError
from nunn.tables.io import frames
from nunn.tables.io.table import Table, name_key, numbered_names
from nunn.tables.io.values import cells_of_values, is_list, is_single
from nunn.tables.parsing.cells import Cells

EMPTY_TABLE = "the table is empty: it needs at least one row and one column"


def as_table(data: Any) -> Table:
    """A table from a data frame, a mapping of columns, a list of mappings, or unnamed rows."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | bytes | PathLike):
        raise DataError("expected a table, not a path: open it with nunn.read_table")
    if isinstance(data, Mapping):
        if data and all(isinstance(column, Mapping) for column in data.values()):
            keys = dict.fromkeys(key for column in data.values() for key in column)
            data = {name: list(map(column.get, keys)) for name, column in data.items()}  # by row
        return _of_columns(list(data.items()))
    if isinstance(data, list | tuple):
        if data and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            return _of_columns([(name, [row.get(name) for row in data]) for name in names])
        return _of_rows(np.array(data, object))
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return _of_columns([(name, data[name]) for name in data.dtype.names])
        return _of_rows(data)
    if (columns := frames.columns_of(data)) is not None:
        return _of_columns(columns)
    return _of_rows(np.asarray(data))


def as_rows(data: Any, names: Collection[str], list_names: Collection[str]) -> tuple[Table, bool]:
    """A table to predict from, and whether it was given as a single row.

    Of a mapping, only the columns in `names` matter. A cell in one of `list_names` may be a list.
    """
    if not isinstance(data, Mapping | list | tuple | np.ndarray | Table):
        data = frames.row_of(data, names) or data
    if isinstance(data, Mapping):
        keys = set(map(name_key, names))
        used = {key: value for key, value in data.items() if name_key(str(key)) in keys} or data
        list_keys = set(map(name_key, list_names))
        cells = [(value, name_key(str(key)) in list_keys) for key, value in used.items()]
        is_row = _is_one_row(cells)
        return as_table({key: [used[key]] for key in used} if is_row else used), is_row
    table = as_table(data)
    if isinstance(data, list | tuple):
        return table, is_single(data[0])
    return table, isinstance(data, np.ndarray) and data.ndim == 1 and not data.dtype.names


def _is_one_row(cells: list[tuple[Any, bool]]) -> bool:
    """Whether a mapping's values, each with whether its cells may be lists, are single cells.

    With no other column to tell by, a list of numbers is one vector, and a list of texts is rows.
    """
    others = [value for value, may_be_list in cells if not may_be_list]
    lists = [value for value, may_be_list in cells if may_be_list and not is_single(value)]
    if not (all(map(is_single, others)) and all(map(is_list, lists))):
        return False
    has_single_cell = len(lists) < len(cells)
    sort = Number | str if has_single_cell else Number
    return all(isinstance(item, sort) for value in lists for item in value[:1])


def _cells(name: str, values: Any) -> Cells:
    if isinstance(values, Cells):
        return values
    if is_single(values):
        return cells_of_values(name, [values])
    if isinstance(values, Mapping | set):
        raise DataError(f"column '{name}' is a mapping or a set: give a list of its values")
    if not isinstance(values, list | tuple | range | np.ndarray):
        series = frames.as_series(values)
        if series is not None:
            return frames.cells_of_series(series)
    return cells_of_values(name, values)


def _of_columns(pairs: Sequence[tuple[Any, Any]], *, has_names: bool = True) -> Table:
    columns = {str(name): _cells(str(name), values) for name, values in pairs}
    if len(columns) < len(pairs):
        raise DataError("two columns have the same name: give each its own")
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        raise DataError(f"the columns have different lengths, {sorted(lengths)}: make them equal")
    if not any(lengths):
        raise DataError(EMPTY_TABLE)
    return Table(columns, np.arange(lengths.pop()), has_names=has_names)


def _of_rows(array: Any) -> Table:
    if array.ndim not in (1, 2):
        raise DataError(f"give named columns, or rows, not an array of shape {array.shape}")
    rows = np.ma.atleast_2d(array) if np.ma.isMaskedArray(array) else np.atleast_2d(array)
    names = numbered_names(rows.shape[1])
    return _of_columns(list(zip(names, rows.T, strict=True)), has_names=False)
