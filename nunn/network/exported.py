"""The four operations that every export format can write. A stage's export rule lists some."""

from typing import NamedTuple

import numpy as np

from nunn.formulas import Formula
from nunn.network.algebra import Array


class Affine(NamedTuple):
    """W x + b."""

    weights: Array  # [outputs, inputs]
    bias: Array


class Elementwise(NamedTuple):
    """A formula of each unit's value, and of that unit's place in each of `vectors`."""

    formula: Formula
    vectors: tuple[Array, ...] = ()


class RowSoftmax:
    """The softmax of all the units."""


class LookupTables(NamedTuple):
    """A table of count + 1 rows for each of some inputs.

    A rank is held between 0 and its count, and gives the straight line between the rows around it.
    A level's number is rounded, and gives that row, or the last if it is not below the count.
    """

    are_ranks: bool
    inputs: Array
    counts: Array
    rows: Array  # of one table after another

    @property
    def width(self) -> int:
        """The number of values that they give together."""
        return int(len(self.inputs) * self.rows.shape[1])

    def first_rows(self) -> Array:
        """Where each table starts."""
        return np.asarray(np.cumsum(self.counts + 1) - (self.counts + 1))


class Embed(NamedTuple):
    """The first inputs, each times its factor, and then a row from each table."""

    factors: Array
    tables: list[LookupTables]

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.factors) + sum(tables.width for tables in self.tables)


Exported = Affine | Elementwise | RowSoftmax | Embed
