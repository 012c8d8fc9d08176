"""Cells such as 1.234 and 01/02/2024 can be read in two ways. Other cells prove which is meant."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from nunn.backend import Array

MISSING, UNREADABLE = np.nan, np.inf


class Readings(NamedTuple):
    """Each value of some cells, as it reads in each of two ways: a number, GAP or UNREADABLE."""

    ways: tuple[str, str]
    first: Array
    second: Array

    @classmethod
    def certain(cls, values: Array) -> "Readings":
        """For a kind that has only one way."""
        return cls(("", ""), values, values)

    def proofs(self) -> Counter[str]:
        """For each way, the number of values that only it can read."""
        if self.first is self.second:
            return Counter()
        failed = np.isinf(self.first), np.isinf(self.second)
        counts = (failed[1] & ~failed[0]).sum(), (failed[0] & ~failed[1]).sum()
        return +Counter(dict(zip(self.ways, map(int, counts), strict=True)))

    def doubtful(self) -> Array:
        """Which values differ with the way."""
        if self.first is self.second:
            return np.zeros(len(self.first), bool)
        readable = np.isfinite(self.first) & np.isfinite(self.second)
        return np.asarray(readable & (self.first != self.second))

    def only(self, way: str) -> Array:
        """The values in one way."""
        return self.second if way == self.ways[1] else self.first

    def preferring(self, way: str | None = None) -> Array:
        """The values in one way, and in the other where only that can read them."""
        preferred, other = self.first, self.second
        if preferred is other:
            return preferred
        if way == self.ways[1]:
            preferred, other = other, preferred
        return np.where(np.isinf(preferred), other, preferred)
