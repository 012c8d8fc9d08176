"""The four operations that every export format can write. A stage's export rule lists some.

`apply` says what each one means. It takes [rows, units], and computes in their dtype.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from nunn.formulas import Formula
from nunn.formulas.operations import HOST_OPERATIONS
from nunn.network.algebra import Array


def computed(formula: Formula, x: Array, *others: Array) -> Array:
    """A formula of `x` and of what broadcasts to it, with every step in the dtype of `x`."""
    with np.errstate(all="ignore"):
        settings = [np.asarray(each, x.dtype) for each in (*others, *formula.scalars)]
        [result] = formula.evaluate(HOST_OPERATIONS, [x, *settings])
    return np.broadcast_to(result, x.shape)


class Exported(ABC):
    """One operation on a row of units."""

    kind: ClassVar[str]  # what templates know it by

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """[rows, outputs]."""

    def outputs(self, inputs: int) -> int:
        """How many units it gives."""
        return inputs


def applied(operations: Iterable[Exported], x: Array) -> Array:
    """Each in turn."""
    for operation in operations:
        x = operation.apply(x)
    return x


@dataclass(frozen=True, eq=False)
class Affine(Exported):
    """W x + b."""

    kind = "affine"

    weights: Array  # [outputs, inputs]
    bias: Array

    def apply(self, x: Array) -> Array:
        return np.asarray(x @ self.weights.T.astype(x.dtype) + self.bias.astype(x.dtype))

    def outputs(self, inputs: int) -> int:
        return len(self.bias)


@dataclass(frozen=True, eq=False)
class Elementwise(Exported):
    """A formula of each unit's value, and of that unit's place in each of `vectors`."""

    kind = "elementwise"

    formula: Formula
    vectors: tuple[Array, ...] = ()

    @property
    def needs_float64(self) -> bool:
        """As a scaling does, even in a float32 network."""
        return any(vector.dtype == np.float64 for vector in self.vectors)

    def apply(self, x: Array) -> Array:
        return computed(self.formula, x, *self.vectors)


class RowSoftmax(Exported):
    """The softmax of all the units."""

    kind = "softmax"

    def apply(self, x: Array) -> Array:
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))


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

    def look_up(self, x: Array) -> Array:
        """[rows, width]."""
        inputs, rows = x[:, self.inputs], self.rows.astype(x.dtype)
        if self.are_ranks:
            rank = inputs.clip(0, self.counts)
            below = np.minimum(np.floor(rank), self.counts - 1)
            share = (rank - below).astype(x.dtype)[:, :, None]
            low = self.first_rows() + below.astype(int)
            found = (1 - share) * rows[low] + share * rows[low + 1]
        else:
            level = np.floor(inputs + 0.5)
            row = np.where(level >= 0, np.minimum(level, self.counts), self.counts)
            found = rows[self.first_rows() + row.astype(int)]
        return np.asarray(found.reshape(len(x), self.width))


@dataclass(frozen=True, eq=False)
class Embed(Exported):
    """The first inputs, each times its factor, and then a row from each table."""

    kind = "embed"

    factors: Array
    tables: list[LookupTables]

    def apply(self, x: Array) -> Array:
        plain = x[:, : len(self.factors)] * self.factors.astype(x.dtype)
        return np.hstack([plain, *(tables.look_up(x) for tables in self.tables)])

    def outputs(self, inputs: int) -> int:
        return len(self.factors) + sum(tables.width for tables in self.tables)
