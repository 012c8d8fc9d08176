"""The operation that looks rows up in hash tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nunn.formulas.host import Array
from nunn.graph.graph import Operation


class HashTable(NamedTuple):
    """A row of values for each of some hashes."""

    hashes: Array  # uint32, one or more, and rising
    rows: Array  # float32 [hashes, size]

    def look_up(self, hashes: Array) -> Array:
        """[hashes, size], with zeros for a hash that the table lacks."""
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        return np.where((self.hashes[places] == hashes)[:, None], self.rows[places], 0)


def whole_numbers(x: Array) -> Array:
    """Numbers of at most 2²⁴ in size, rounded to float32 and then down, as uint32.

    The first rounding makes a model in float32 find the same rows as one in float64.
    """
    return np.floor(x.astype(np.float32)).astype(np.int32).view(np.uint32)


@dataclass(frozen=True, eq=False)
class HashLookup(Operation):
    """A row from each table, under the sum of the inputs' `whole_numbers` times that table's
    multipliers, modulo 2³²."""

    kind = "hash_lookup"

    multipliers: Array  # uint32 [tables, inputs], with zeros for the inputs that a table ignores
    tables: Sequence[HashTable]  # whose rows are all of one size

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        hashes = self.multipliers @ whole_numbers(x).T
        found = [table.look_up(own) for table, own in zip(self.tables, hashes, strict=True)]
        return np.hstack(found, dtype=x.dtype)

    def outputs(self, *widths: int) -> int:
        return len(self.tables) * self.size

    @property
    def size(self) -> int:
        """The length of a row."""
        return int(self.tables[0].rows.shape[1])

    @property
    def joined(self) -> HashTable:
        """The entries of one table after another."""
        return HashTable(*map(np.concatenate, zip(*self.tables, strict=True)))

    @property
    def starts(self) -> Array:
        """Where each table starts in `joined`, and then where the last ends."""
        return np.cumsum([0, *(len(table.hashes) for table in self.tables)])
