"""The networks' inputs for the rows of a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from nunn.backend import Array
from nunn.models.arrays import LazyRows
from nunn.tables.columns import Column

WHOLE_BYTES = 256 << 20
BLOCK_BYTES = 4 << 20
LEAST_BLOCK_ROWS = 256


class Features(LazyRows):
    """Categories widen a table so much that rows are made as they are needed."""

    def __init__(self, columns: Sequence[Column], values: Array) -> None:
        self.columns = columns
        self.values = values  # [rows, columns]
        self.starts = np.cumsum([0, *(column.width for column in columns)]).tolist()
        self.shape = len(values), self.starts[-1]

    def __getitem__(self, rows: slice | Array) -> Array:
        values = self.values[rows]
        features = np.zeros((len(values), self.shape[1]), np.float32)
        for k, column in enumerate(self.columns):
            column.write_features(values[:, k], features[:, self.starts[k] : self.starts[k + 1]])
        return features

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows."""
        return Features(self.columns, self.values[rows])

    def ready(self) -> "Array | Features":
        """All the rows at once, if they are not too many."""
        return self[:] if 4 * self.shape[0] * self.shape[1] <= WHOLE_BYTES else self

    def blocks(self) -> Iterator[Array]:
        """All the rows, a few at a time."""
        rows = max(LEAST_BLOCK_ROWS, BLOCK_BYTES // (4 * self.shape[1]))
        return (self[start : start + rows] for start in range(0, len(self), rows))

    def trend_terms(self) -> Array:
        """The scaled values that a trend may use, and zeros for other columns: [rows, columns]."""
        terms = np.zeros(self.values.shape)
        for k, column in enumerate(self.columns):
            if column.can_trend:
                terms[:, k] = column.scaled(self.values[:, k])
        return terms
