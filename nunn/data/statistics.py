"""The centre and the spread of each column, by which `standardize` scales it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows, block_slices, to_host

ROUNDING_ULPS = 8


def center_and_scale(
    matrix: Array | LazyRows, weights: Array | None, dtype: np.dtype[Any]
) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation. A constant column's scale is 1."""
    shares = np.ones(len(matrix)) if weights is None else to_host(weights).astype(np.float64)
    shares /= shares.sum()

    def blocks(origin: Array) -> Iterator[tuple[Array, Array]]:
        """The shares of the rows that count, and those rows less `origin`."""
        for rows in block_slices(len(matrix), matrix.shape[1], np.dtype(np.float64)):
            counts = shares[rows] > 0
            yield shares[rows][counts], to_host(matrix[rows])[counts] - origin

    # Measured from one of its own values, a constant column is exactly zero.
    heaviest = int(shares.argmax())
    [row] = to_host(matrix[heaviest : heaviest + 1])
    origin = row.astype(np.float64)
    center = origin.copy()
    reach = np.zeros_like(origin)
    for share, offsets in blocks(origin):
        center += share @ offsets
        reach = np.maximum(reach, np.abs(offsets).max(axis=0, initial=0))

    info = np.finfo(dtype)
    given_eps = np.finfo(row.dtype if row.dtype.kind == "f" else np.float64).eps
    # Shares that sum to 1 differ in their last bits, which are no spread to magnify.
    varies = reach > np.maximum(
        ROUNDING_ULPS * float(given_eps) * np.abs(origin), info.tiny / info.eps
    )
    unit = np.where(varies, reach, 1)  # in which no square can overflow
    variance = sum(share @ (offsets / unit) ** 2 for share, offsets in blocks(center))
    scale = unit * np.sqrt(variance)
    return center, np.where(varies & (scale > info.tiny), scale, 1)
