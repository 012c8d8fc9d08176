"""The scaling of a single network's inputs, which leaves nearly all of their zeros as they are."""

import numpy as np

from nunn.backend import Array, SparseMatrix
from nunn.data.arrays import SparseRows
from nunn.data.statistics import center_and_scale
from nunn.network.scaling import InputScaling

RARE_ROWS = 10
# Small numbers are raised only to this size, so that TF-IDF's weights keep their meaning.
MIN_SIZE = 0.25


def input_scaling(x: Array | SparseRows) -> InputScaling:
    """A column that is mostly filled is centred, and its size is its spread. Any other's size is
    its largest number, since the spread of a rare word would blow it up."""
    filled, sizes = _counts_and_largest(x.matrix if isinstance(x, SparseRows) else x)
    unit = min(1, sizes.max() or 1)
    center = np.zeros(len(sizes))
    if (is_filled := filled > len(x) / 2).any():
        own = SparseRows(x.matrix.only(is_filled)) if isinstance(x, SparseRows) else x[:, is_filled]
        center[is_filled], sizes[is_filled] = center_and_scale(own, None, np.dtype(np.float32))
    scale = np.clip(1, sizes, sizes / MIN_SIZE)

    # A column that is rare or unseen says little of its own size, so it gets that of its like.
    is_rare = (filled < RARE_ROWS) & ~is_filled
    seen = sizes[is_rare & (filled > 0)]
    usual = np.quantile(seen, 0.9, method="lower") if len(seen) else unit
    scale[is_rare] = np.maximum(sizes[is_rare], max(usual, unit))
    return InputScaling.of(center, scale)


def _counts_and_largest(x: Array | SparseMatrix) -> tuple[Array, Array]:
    """How many of each column's numbers are not zero, and the size of the largest."""
    if not isinstance(x, SparseMatrix):
        return np.count_nonzero(x, axis=0), np.abs(x, dtype=float).max(axis=0)
    largest = np.zeros(x.width)
    np.maximum.at(largest, x.columns, np.abs(x.values, dtype=float))
    return np.bincount(x.columns, x.values != 0, x.width), largest
