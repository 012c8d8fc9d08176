"""The operations of a graph. Each format has one way to write each of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nunn.formulas import Formula
from nunn.formulas.host import Array, evaluate
from nunn.graph.graph import Node, Operation


@dataclass(frozen=True, eq=False)
class Gather(Operation):
    """Some of the units, by their positions."""

    kind = "gather"

    positions: Array

    def apply(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0].T[self.positions].T)

    def outputs(self, *widths: int) -> int:
        return len(self.positions)


@dataclass(frozen=True, eq=False)
class Scatter(Operation):
    """The units of several inputs, each at its position. Every position is filled once."""

    kind = "scatter"

    positions: Sequence[Array]  # for each input

    def apply(self, *inputs: Array) -> Array:
        result = np.empty((len(inputs[0]), sum(map(len, self.positions))), inputs[0].dtype)
        for x, positions in zip(inputs, self.positions, strict=True):
            result.T[positions] = x.T
        return result

    def outputs(self, *widths: int) -> int:
        return sum(widths)


def concatenated(nodes: Sequence[Node]) -> Node:
    """The units of several nodes, one node after another."""
    ends = np.cumsum([node.width for node in nodes])
    positions = np.split(np.arange(ends[-1]), ends[:-1])
    return Scatter(positions)(*nodes) if len(nodes) > 1 else nodes[0]


@dataclass(frozen=True, eq=False)
class Sum(Operation):
    """The sum of consecutive blocks of `width` units. With a width of 1, that is the row's sum."""

    kind = "sum"

    width: int = 1

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        # One block after another, since the rounding of NumPy's sum varies with the row count.
        blocks = (x[:, start : start + self.width] for start in range(0, x.shape[1], self.width))
        return np.asarray(sum(blocks))

    def outputs(self, *widths: int) -> int:
        return self.width


@dataclass(frozen=True, eq=False)
class Elementwise(Operation):
    """A formula of each unit of the inputs, and then of that unit's entry in each of `vectors`.

    An input of one unit is repeated to fit.
    """

    kind = "elementwise"

    formula: Formula
    vectors: Sequence[Array] = ()

    def apply(self, *inputs: Array) -> Array:
        dtype = inputs[0].dtype
        with np.errstate(over="ignore"):
            vectors = [vector.astype(dtype, copy=False)[:, None] for vector in self.vectors]
        [result] = evaluate(self.formula, [*(x.T for x in inputs), *vectors], dtype)
        return result.T


@dataclass(frozen=True, eq=False)
class Interpolate(Operation):
    """Each unit's quantile: k at its knot number k, linear between knots, and flat beyond them."""

    kind = "interpolate"

    knots: Sequence[Sequence[float]]  # of each unit: two or more, and rising

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        result = np.empty(x.shape, x.dtype, order="F")
        for unit, knots in enumerate(self.knots):
            result[:, unit] = np.interp(x[:, unit], np.array(knots, x.dtype), np.arange(len(knots)))
        return result

    @property
    def starts(self) -> Array:
        """Where each unit's knots start among them all, and then where the last end."""
        return np.cumsum([0, *map(len, self.knots)])


@dataclass(frozen=True, eq=False)
class Affine(Operation):
    """W x + b."""

    kind = "affine"

    weights: Array  # [outputs, inputs]
    bias: Array

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        return np.asarray(x @ self.weights.T.astype(x.dtype) + self.bias.astype(x.dtype))

    def outputs(self, *widths: int) -> int:
        return len(self.bias)


class RowSoftmax(Operation):
    """The softmax of all the units."""

    kind = "softmax"

    def apply(self, *inputs: Array) -> Array:
        powers = np.exp(inputs[0] - inputs[0].max(axis=1, keepdims=True))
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
class Embed(Operation):
    """The first inputs, each times its factor, and then a row from each table."""

    kind = "embed"

    factors: Array
    tables: list[LookupTables]

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        plain = x[:, : len(self.factors)] * self.factors.astype(x.dtype)
        return np.hstack([plain, *(tables.look_up(x) for tables in self.tables)])

    def outputs(self, *widths: int) -> int:
        return len(self.factors) + sum(tables.width for tables in self.tables)


@dataclass(frozen=True, eq=False)
class CallNetwork(Operation):
    """A network's prediction, on its own backend. An export has its layers instead."""

    kind = "network"

    net: Any  # an `MlpMatrixNN`

    def apply(self, *inputs: Array) -> Array:
        return np.asarray(self.net.predict(inputs[0]))

    def outputs(self, *widths: int) -> int:
        return int(self.net.sizes[-1])
