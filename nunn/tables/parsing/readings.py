"""Cells such as 1.234 and 01/02/2024 can be read by two conventions. Other cells show which."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from nunn.backend import Array

MISSING, UNREADABLE = np.nan, np.inf


class Readings(NamedTuple):
    """Each value of some cells under two conventions: a number, MISSING or UNREADABLE."""

    conventions: tuple[str, str]
    first: Array
    second: Array

    @classmethod
    def certain(cls, values: Array) -> "Readings":
        """The readings of cells that can only be read in one way."""
        return cls(("", ""), values, values)

    def evidence(self) -> Counter[str]:
        """For each convention, the number of values that only it can read."""
        if self.first is self.second:
            return Counter()
        failed = np.isinf(self.first), np.isinf(self.second)
        counts = (failed[1] & ~failed[0]).sum(), (failed[0] & ~failed[1]).sum()
        return +Counter(dict(zip(self.conventions, map(int, counts), strict=True)))

    def ambiguous(self) -> Array:
        """A mask of the values that depend on the convention."""
        if self.first is self.second:
            return np.zeros(len(self.first), bool)
        readable = np.isfinite(self.first) & np.isfinite(self.second)
        return np.asarray(readable & (self.first != self.second))

    def only(self, convention: str) -> Array:
        """The values under one convention."""
        return self.second if convention == self.conventions[1] else self.first

    def preferring(self, convention: str | None = None) -> Array:
        """The values under one convention, and in the other where only that can read them."""
        preferred, other = self.first, self.second
        if preferred is other:
            return preferred
        if convention == self.conventions[1]:
            preferred, other = other, preferred
        return np.where(np.isinf(preferred), other, preferred)
