"""A matrix that is mostly zeros, held as its other entries."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nunn.errors import DataError
from nunn.formulas.matrices import Shape
from nunn.network.algebra import Array


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed rows: row i has the entries from `starts[i]` to before `starts[i + 1]`."""

    starts: Array  # int64, [rows + 1]
    columns: Array  # int32, [entries]. They rise within a row.
    values: Array  # [entries]
    width: int

    def __post_init__(self) -> None:
        """A program in C follows these numbers without looking."""
        starts, columns = self.starts, self.columns
        has_types = starts.dtype == np.int64 and columns.dtype == np.int32
        is_whole = starts[0] == 0 and starts[-1] == len(columns) == len(self.values)
        is_inside = len(columns) == 0 or 0 <= columns.min() <= columns.max() < self.width
        if not (has_types and is_whole and is_inside and (np.diff(starts) >= 0).all()):
            raise DataError("the sparse matrix's indices do not fit its shape: build it again")

    @property
    def shape(self) -> Shape:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Array) -> "SparseMatrix":
        firsts = self.starts[:-1][rows]
        counts = self.starts[1:][rows] - firsts
        starts = np.concatenate([[0], np.cumsum(counts)])
        entries = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
        return SparseMatrix(starts, self.columns[entries], self.values[entries], self.width)

    def with_values(self, values: Array) -> "SparseMatrix":
        """Other numbers in the same places."""
        return replace(self, values=values)

    def only(self, is_kept: Array) -> "SparseMatrix":
        """The columns that a mask picks."""
        stays = is_kept[self.columns]
        starts = np.concatenate([[0], np.cumsum(stays)])[self.starts]
        places = np.cumsum(is_kept, dtype=np.int32) - 1
        return SparseMatrix(
            starts, places[self.columns[stays]], self.values[stays], int(is_kept.sum())
        )

    def with_zeros_in(self, columns: Array) -> "SparseMatrix":
        """The same matrix, with an entry in every row for these columns."""
        row_starts = np.arange(len(self) + 1) * self.width
        own = row_starts[self.entry_rows()] + self.columns
        places = np.union1d(own, row_starts[:-1, None] + columns)
        values = np.zeros(len(places), self.dtype)
        values[np.searchsorted(places, own)] = self.values
        starts = np.searchsorted(places, row_starts).astype(np.int64)
        return SparseMatrix(starts, (places % self.width).astype(np.int32), values, self.width)

    def entry_rows(self) -> Array:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def dense(self) -> Array:
        """With its zeros written out."""
        matrix = np.zeros(self.shape, self.dtype)
        matrix[self.entry_rows(), self.columns] = self.values
        return matrix
