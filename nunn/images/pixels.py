"""Images of bytes as a network's inputs."""

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows

EXPAND_BYTES = 200 << 20  # up to this size, pixels are worth turning into floats just once


class Pixels(LazyRows):
    """Images of bytes, as rows of numbers from 0 to 1."""

    def __init__(self, images: Array, dtype: str) -> None:
        self.rows = images.reshape(len(images), -1)
        self.dtype = dtype
        self.shape = self.rows.shape[0], self.rows.shape[1]

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.asarray(np.divide(self.rows[rows], 255, dtype=self.dtype))

    def ready(self) -> "Array | Pixels":
        return self[:] if self.rows.size * np.dtype(self.dtype).itemsize <= EXPAND_BYTES else self


def bytes_to_shares(rows: Array) -> Array:
    """A row with a value over 1 holds bytes, and is divided by 255. Any other is left as it is."""
    return np.asarray(rows / np.where(rows.max(axis=1, keepdims=True) > 1, 255, 1))


class WholeNumbers(LazyRows):
    """Rows of bytes, or of a drawing in 0 and 1."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.shape = rows.shape[0], rows.shape[1]

    def __getitem__(self, rows: slice | Array) -> Array:
        return bytes_to_shares(self.rows[rows])
