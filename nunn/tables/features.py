"""The networks' inputs for the rows of a table."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array
from nunn.examples.arrays import LazyRows
from nunn.tables.encoder import Encoder
from nunn.tables.threads import Result, map_in_threads

WHOLE_BYTES = 256 << 20
BLOCK_BYTES = 4 << 20
LEAST_BLOCK_ROWS = 256


class Features(LazyRows):
    """Categories widen a table so much that rows are made as they are needed."""

    def __init__(self, encoder: Encoder, values: Array) -> None:
        self.encoder = encoder
        self.values = values  # [rows, columns]
        self.shape = len(values), encoder.width

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.encoder.features(self.values[rows])

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows. A mask of all of them makes no copy."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return Features(self.encoder, self.values[rows])

    def ready(self) -> "Array | Features":
        """All the rows at once, if they are not too many."""
        if 4 * self.shape[0] * self.shape[1] > WHOLE_BYTES:
            return self
        whole = np.empty(self.shape, np.float32)
        for rows in self._blocks():
            whole[rows] = self[rows]
        return whole

    def map_blocks(self, work: Callable[[Array], Result]) -> list[Result]:
        """Calls `work` with all the rows, a few at a time."""
        return list(map_in_threads(lambda rows: work(self[rows]), self._blocks()))

    def trend_terms(self) -> Array:
        """The scaled values that a trend may use, and zeros for other columns: [rows, columns]."""
        terms = np.empty(self.values.shape)
        for rows in self._blocks():
            terms[rows] = self.encoder.trend_terms(self.values[rows])
        return terms

    def _blocks(self) -> list[slice]:
        size = max(LEAST_BLOCK_ROWS, BLOCK_BYTES // (4 * self.shape[1]))
        return [slice(start, start + size) for start in range(0, len(self), size)]
