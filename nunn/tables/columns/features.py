"""The networks' inputs for the rows of a table."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.tables.columns.column import Column
from nunn.tables.columns.encoder import Encoder
from nunn.threads import Result, map_in_threads

WHOLE_BYTES = 400 << 20
COPIED_BYTES = 32 << 20  # each network that is training may have a copy of its rows of this size
BLOCK_BYTES = 4 << 20
MIN_BLOCK_ROWS = 256


class Features(LazyRows):
    """Features that are encoded on demand, since they may take several times a table's memory."""

    def __init__(self, encoder: Encoder, values: Array) -> None:
        self.encoder = encoder
        self.values = values  # as the cells were parsed: [rows, values]
        self.shape = len(values), encoder.width

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.encoder.graph.run(self.values[rows])

    def by_value(self) -> Iterator[tuple[Column, Array]]:
        """For each value that rows are compared by: its column, and that value in every row."""
        return ((self.encoder.owners[k], self.values[:, k]) for k in self.encoder.compared)

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows. All of them, in order, make no copy."""
        if isinstance(rows, np.ndarray) and len(rows) == len(self):
            everything = np.arange(len(self))
            if np.array_equal(everything[rows], everything):
                return self
        return Features(self.encoder, self.values[rows])

    def ready(self, copies: int = 1) -> "Array | Features":
        """All the features, [rows, features], or this object if so many copies are too large."""
        if copies * np.dtype(self.encoder.dtype).itemsize * math.prod(self.shape) > WHOLE_BYTES:
            return self
        whole = np.empty(self.shape, self.encoder.dtype)
        for rows in blocks(self):
            whole[rows] = self[rows]
        return whole

    def trend_terms(self) -> Array:
        """The scaled values that a trend may use, and else zeros: [rows, compared values]."""
        terms = np.empty((len(self), len(self.encoder.compared)))
        for rows in blocks(self):
            terms[rows] = self.encoder.trend_terms(self.values[rows])
        return terms


class ChosenRows(LazyRows):
    """Some rows of a matrix that all the folds share."""

    def __init__(self, source: Array | LazyRows, rows: Array) -> None:
        self._source = source
        self._rows = rows
        self.shape = len(rows), source.shape[1]

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.asarray(self._source[self._rows[rows]])

    def ready(self) -> "Array | ChosenRows":
        return self[:] if 4 * self.shape[0] * self.shape[1] <= COPIED_BYTES else self


def blocks(x: Array | LazyRows, width: int = 0) -> list[slice]:
    """Ranges of rows that are small, even if the work on them has `width` more numbers a row."""
    size = max(MIN_BLOCK_ROWS, BLOCK_BYTES // (4 * (x.shape[1] + width)))
    return [slice(start, start + size) for start in range(0, len(x), size)]


def map_blocks(x: Array | LazyRows, work: Callable[[Array], Result]) -> list[Result]:
    """Calls `work` with all the rows, a few at a time."""
    return list(map_in_threads(lambda rows: work(x[rows]), blocks(x)))
