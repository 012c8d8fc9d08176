"""Measures how much a target differs between pairs of rows, such as neighbours in a column."""

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.targets import Target

MIN_PAIRS = 30


class Differences:
    """Differences of a target between rows. Values go by rank, so that no long tail decides."""

    def __init__(self, target: Target, actual: Array) -> None:
        """`actual` has a value or class number for each row, and no NaN."""
        self._has_classes = bool(target.classes)
        self._y = actual if target.classes else np.searchsorted(np.sort(actual), actual)

    def between(self, first: Array, second: Array) -> Array:
        """For each pair of rows: 1 for different classes, or the squared difference in rank."""
        own, other = self._y[first], self._y[second]
        return np.asarray(own != other if self._has_classes else (own - other) ** 2, float)

    def by_chance(self, rows: Array | slice = slice(None)) -> float:
        """The mean difference between two random ones of some rows."""
        y = self._y[rows]
        if not self._has_classes:
            return 2 * float(y.var())
        shares = np.unique(y, return_counts=True)[1] / len(y)
        return 1 - float(shares @ shares)


def consecutive(order: Array, keys: Array) -> tuple[Array, Array, Array]:
    """Each row in some order, the row after it, and whether the two have the same key."""
    first, second = order[:-1], order[1:]
    return first, second, keys[first] == keys[second]
