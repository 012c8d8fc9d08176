"""Reads a few rows, or a matrix of numbers, without making a table of them.

`SchemaReader` takes tens of microseconds for each column, however few the rows. This gives the same
values sooner, and leaves to it whatever calls for an error, a quoted cell or a look at other cells.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.notices import warn_of
from nunn.tables.columns.column import Column
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.reader import values_alone
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.unusual import UnusualValues
from nunn.tables.io import frames
from nunn.tables.io.values import cells_of_values, is_list, is_single
from nunn.tables.parsing.levels import UNSEEN
from nunn.tables.parsing.readings import MISSING

MAX_REMEMBERED = 4096  # cells of a column, besides its levels
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
# Equal cells of these types mean the same. Equal moments need not, in different zones.
_REMEMBERED = _NUMBERS | {str, bool, date, type(None)}


class _ColumnReader:
    """Parses a column's cells, a cell at a time, and caches the results."""

    def __init__(self, column: Column, markers: Sequence[str]) -> None:
        self._column = column
        self._markers = markers
        self.width = len(column.type.parts)
        self.takes_numbers = isinstance(column.type, NumberType) and column.type.unit != "%"
        # A large category's levels are remembered as they come.
        levels = [] if column.type.bag else column.levels
        keys = [(type(level), level) for level in levels]
        self._levels = dict(zip(keys, self.read_all(levels).tolist(), strict=True))
        self._known: dict[tuple[type, Any], Any] = dict(self._levels)

    def read_all(self, cells: Any) -> Array:
        """The values of a list or a vector of cells: [cells], or [cells, parts] for several."""
        if not len(cells):
            return np.empty(0)
        column = self._column
        values = values_alone(column, cells_of_values(column.name, cells), self._markers)
        return values.reshape(-1) if self.width == 1 else values

    def read(self, cell: Any) -> Any:
        """A number, MISSING or UNREADABLE, or an array of those if a cell has several."""
        kind = type(cell)
        if self.takes_numbers and kind in _NUMBERS:
            return cell
        if kind not in _REMEMBERED:
            if not is_single(cell) and not self._is_one_list(cell):
                raise ValueError("it may be a column of cells")
            return self.read_all([cell])[0]
        if (value := self._known.get((kind, cell))) is not None:
            return value
        if cell != cell:
            return MISSING if self.width == 1 else np.full(self.width, MISSING)
        if len(self._known) > len(self._levels) + MAX_REMEMBERED:
            self._known = dict(self._levels)
        value = self._known[kind, cell] = self.read_all([cell])[0]
        return value

    def _is_one_list(self, cell: Any) -> bool:
        """A list of texts may be several rows, but a list of numbers can only be one vector."""
        takes_lists = not self._column.type.has_separate_parts
        return takes_lists and is_list(cell) and len(cell) > 0 and type(cell[0]) in _NUMBERS


class QuickReader:
    """Parses rows to [rows, values], or returns None to leave them to `SchemaReader`."""

    def __init__(self, schema: Schema) -> None:
        self._encoder = schema.encoder
        self._names = [column.name for column in schema.columns]
        self._usual_order = schema.names
        self._readers = [_ColumnReader(column, schema.gaps) for column in schema.columns]
        columns = schema.encoder.owners  # a column of several parts comes once for each
        self._has_parts = len(columns) > len(schema.columns)
        by_value = (self._readers[number] for number in schema.encoder.value_columns)
        self._others = [k for k, each in enumerate(by_value) if not each.takes_numbers]
        ranges = [bounds for column in schema.columns for bounds in column.type.usual_ranges()]
        self._low, self._high = np.array(ranges).T
        self._had_missing = np.array([column.has_missing for column in columns])
        self._had_unseen_levels = np.array([column.type.unseen_share > 0 for column in columns])
        by_column = np.array([column.type.missing_codes(schema.gaps) for column in columns])
        by_column[self._others] = MISSING
        self._codes = list(by_column.T)

    def read(self, data: Any) -> tuple[Array, bool] | None:
        """The values, and whether `data` is a single row. It warns of a row that is unusual."""
        try:
            values, is_row = self._unchecked(data)
        except (KeyError, OverflowError, ValueError, NotImplementedError):
            return None  # a name is spelt otherwise, or a cell is beyond what Python can hold
        if values is None or not self._mark_missing(values):
            return None
        least = most = values
        if len(values) > frames.FEW_ROWS:
            least, most = values.min(axis=0, keepdims=True), values.max(axis=0, keepdims=True)
        is_usual = (least >= self._low) & (most <= self._high)  # which NaN is not
        if np.count_nonzero(is_usual) == is_usual.size:
            return values, is_row
        if len(values) == 1:  # one row says nothing of what training had now and then too
            is_usual |= np.isnan(values) & self._had_missing
            is_usual |= (values == UNSEEN) & self._had_unseen_levels
            if np.count_nonzero(is_usual) == is_usual.size:
                return values, is_row
        numbers = np.flatnonzero(~is_usual.all(axis=0))
        if np.count_nonzero(np.isinf(values.take(numbers, axis=1))):  # UNREADABLE
            return None
        unusual = UnusualValues(self._encoder)
        unusual.add(values, dict.fromkeys(self._encoder.value_columns[numbers].tolist()))
        notices = unusual.notices()
        if len(values) > 1 and any(notice.is_warning for notice in notices):
            return None
        warn_of(notices)
        return values, is_row

    def _unchecked(self, data: Any) -> tuple[Array | None, bool]:
        if type(data) is dict:
            return self._of_mappings([data]), True
        if type(data) is list and 0 < len(data) <= frames.FEW_ROWS:
            kinds = set(map(type, data))
            if kinds == {dict}:
                return self._of_mappings(data), False
            data = np.array(data, object)
        if type(data) is np.ndarray:
            if data.ndim > 2 or data.shape[-1:] != (len(self._usual_order),):
                return None, False
            return self._of_matrix(np.atleast_2d(data), self._usual_places), data.ndim == 1
        if named := frames.as_matrix(data):
            names, matrix = named
            return self._of_matrix(np.atleast_2d(matrix), self._places_in(names)), matrix.ndim == 1
        return None, False

    @cached_property
    def _usual_places(self) -> Array:
        return self._places_in(self._usual_order)

    def _places_in(self, names: Sequence[str]) -> Array:
        places = {name: place for place, name in enumerate(names)}
        return np.array([places[name] for name in self._names])

    def _of_mappings(self, rows: Sequence[dict[str, Any]]) -> Array:
        return self._of_cells([map(row.__getitem__, self._names) for row in rows])

    def _of_cells(self, rows: Sequence[Iterable[Any]]) -> Array:
        values = [list(map(_ColumnReader.read, self._readers, cells)) for cells in rows]
        return np.array(list(map(np.hstack, values)) if self._has_parts else values, np.float64)

    def _of_matrix(self, matrix: Array, places: Array) -> Array | None:
        is_few = len(matrix) <= frames.FEW_ROWS
        if not len(matrix) or matrix.dtype.kind not in ("fiuO" if is_few else "fiu"):
            return None
        is_in_order = np.array_equal(places, np.arange(matrix.shape[1]))
        will_change = bool(self._others or self._codes)
        cells = matrix if is_in_order and not will_change else matrix.take(places, axis=1)
        if matrix.dtype.kind == "O" or self._has_parts:
            return self._of_cells(cells.tolist()) if is_few else None
        values = cells.astype(np.float64, copy=False)
        for k in self._others:
            reader, own = self._readers[k], cells[:, k]
            values[:, k] = list(map(reader.read, own.tolist())) if is_few else reader.read_all(own)
        return values

    def _mark_missing(self, values: Array) -> bool:
        """Replace missing-value codes with NaN. Returns False if a number may be a rounded one."""
        for codes in self._codes:
            values[values == codes] = MISSING
            if np.count_nonzero(abs(values - codes) <= abs(codes) * np.finfo(np.float16).eps):
                return False
        return True
