"""The few matrix operations that every stage is written in, and their plain NumPy form."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nunn.formulas import Formula, trace, where
from nunn.formulas.host import evaluate
from nunn.formulas.matrices import Matrix, Reduction, Shape
from nunn.graph.gather_sum import gather_sum, scatter_add

if TYPE_CHECKING:
    from nunn.network.dropout import Dropout

Array = NDArray[Any]

COPY = trace(lambda a: a, 1)
MULTIPLY = trace(lambda a, b: a * b, 2)
DIVIDE = trace(lambda a, b: a / b, 2)
CHOOSE = trace(lambda is_first, first, second: where(is_first > 0, first, second), 3)


class Algebra(ABC):
    """A way to compute: on a backend, in NumPy, or with the conformance kit's error bounds."""

    @abstractmethod
    def constant(self, values: Array) -> Matrix:
        """A matrix with these values."""

    @abstractmethod
    def matmul(
        self,
        a: Matrix,
        b: Matrix,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Matrix | None = None,
    ) -> Matrix:
        """a b, with the row `plus` added to each of its rows."""

    @abstractmethod
    def map(self, formula: Formula, *inputs: Matrix) -> list[Matrix]:
        """A formula of each element. An input with one row or column is repeated to fit."""

    @abstractmethod
    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int) -> Matrix:
        """One row (axis 0) or one column (axis 1)."""

    @abstractmethod
    def take(self, matrix: Matrix, columns: Array) -> Matrix:
        """out[i, j] = matrix[i, columns[i, j]]. Either one, if it has one row, is repeated."""

    def multiply(self, a: Matrix, b: Matrix) -> Matrix:
        """a ⊙ b: the product of each pair of elements."""
        [product] = self.map(MULTIPLY, a, b)
        return product

    def softmax_shift(self, z: Matrix) -> Matrix:
        """Each row's largest element, for a use that no error in it can change."""
        return self.reduce("max", z, 1)

    def mask(self, dropout: "Dropout", shape: Shape) -> Matrix:
        """A dropout's mask, which is new in each training step."""
        raise NotImplementedError("this algebra does not train")

    def gather_sum(self, table: Matrix, ids: Matrix) -> Matrix:
        """For each row of `ids`, the sum of those rows of the table. Other numbers add nothing."""
        raise NotImplementedError("only an embedding bag looks rows up")

    def scatter_add(self, ids: Matrix, values: Matrix, count: int) -> Matrix:
        """A table of zeros, with each row of `values` added to the rows that its ids name."""
        raise NotImplementedError("only an embedding bag looks rows up")


def taken_where(algebra: Algebra, matrix: Matrix, columns: Array, is_wanted: Array) -> Matrix:
    """Some columns of a matrix, with zeros for the ones that are not wanted."""
    taken = algebra.take(matrix, np.where(is_wanted, columns, 0))
    return algebra.multiply(taken, algebra.constant(is_wanted))


def with_columns(algebra: Algebra, matrix: Matrix, columns: Array, values: Matrix) -> Matrix:
    """A matrix with `values` in place of some of its columns."""
    sources = np.full((1, matrix.shape[-1]), -1)
    sources[0, columns] = np.arange(len(columns))
    taken = algebra.take(values, sources.clip(0))
    [result] = algebra.map(CHOOSE, algebra.constant(sources >= 0), taken, matrix)
    return result


class HostAlgebra(Algebra):
    """NumPy in float64, for looking inside a network. A matrix may also be a stack of them."""

    def constant(self, values: Array) -> Array:
        return np.asarray(values, np.float64)

    def matmul(
        self,
        a: Array,
        b: Array,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Array | None = None,
    ) -> Array:
        a = a.mT if transpose_a else a
        b = b.mT if transpose_b else b
        # einsum starts no BLAS threads, which would spin beside those of a training run.
        is_one_row = a.shape[:-1] == (1,) and b.ndim == 2
        product: Array = np.einsum("ri,io->ro", a, b) if is_one_row else a @ b
        return product if plus is None else product + plus

    def map(self, formula: Formula, *inputs: Array) -> list[Array]:
        return evaluate(formula, inputs)

    def reduce(self, reduction: Reduction, matrix: Array, axis: int) -> Array:
        combine = np.add if reduction == "sum" else np.maximum
        return np.asarray(combine.reduce(matrix, axis - 2, keepdims=True))

    def take(self, matrix: Array, columns: Array) -> Array:
        return np.asarray(matrix[..., np.arange(matrix.shape[-2])[:, None], columns])

    def gather_sum(self, table: Array, ids: Array) -> Array:
        return gather_sum(table, ids)

    def scatter_add(self, ids: Array, values: Array, count: int) -> Array:
        return scatter_add(ids, values, count)


HOST = HostAlgebra()
