"""The three operations that every export format can write. A stage's export rule lists some."""

from typing import NamedTuple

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


Exported = Affine | Elementwise | RowSoftmax
