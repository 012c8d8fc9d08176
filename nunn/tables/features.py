"""The networks' inputs for the rows of a table."""

from collections.abc import Callable, Sequence

import numpy as np

from nunn.backend import Array
from nunn.examples.arrays import LazyRows
from nunn.tables.columns import Column
from nunn.tables.encoder import Encoder
from nunn.tables.threads import Result, map_in_threads

WHOLE_BYTES = 256 << 20
BLOCK_BYTES = 4 << 20
LEAST_BLOCK_ROWS = 256


class Features(LazyRows):
    """Categories widen a table so much that rows are made as they are needed."""

    def __init__(
        self, columns: Sequence[Column], values: Array, encoder: Encoder | None = None
    ) -> None:
        self.columns = columns
        self.values = values  # [rows, columns]
        self.encoder = encoder or Encoder(columns)
        self.shape = len(values), int(self.encoder.starts[-1])

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.encoder.features(self.values[rows])

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows. A mask of all of them makes no copy."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return Features(self.columns, self.values[rows], self.encoder)

    def ready(self) -> "Array | Features":
        """All the rows at once, if they are not too many."""
        return self[:] if 4 * self.shape[0] * self.shape[1] <= WHOLE_BYTES else self

    def map_blocks(self, work: Callable[[Array], Result]) -> list[Result]:
        """Calls `work` with all the rows, a few at a time."""
        rows = max(LEAST_BLOCK_ROWS, BLOCK_BYTES // (4 * self.shape[1]))
        starts = range(0, len(self), rows)
        return list(map_in_threads(lambda start: work(self[start : start + rows]), starts))

    def trend_terms(self) -> Array:
        """The scaled values that a trend may use, and zeros for other columns: [rows, columns]."""
        terms = np.zeros(self.values.shape)
        for k, column in enumerate(self.columns):
            if column.can_trend:
                terms[:, k] = column.scaled(self.values[:, k])
        return terms
