"""Traced matrices: what a stage, a loss over a row and an optimizer over a matrix compute with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from nunn.errors import FormulaError
from nunn.formulas.expression import COMPOSITES, Expression, Value
from nunn.formulas.operations import OPERATIONS

Shape = tuple[int, int]
Reduction = Literal["sum", "max"]
Matrix = Any  # a traced matrix, or an algebra's own kind. Each has a `shape`.

_serials = count()


class TracedMatrix(Expression):
    """Arithmetic is elementwise, and an operand of one row or column is repeated to fit."""

    def __init__(
        self, operation: str, *operands: Any, shape: Shape | None = None, setting: Any = None
    ) -> None:
        """`setting` is what a matrix operation needs beside its operands."""
        super().__init__(
            operation, *(constant(x) if isinstance(x, np.ndarray) else x for x in operands)
        )
        self.shape = shape or common_shape(self.operands)
        self.setting = setting
        self.serial = next(_serials)  # greater than its operands'

    @property
    def is_elementwise(self) -> bool:
        return self.operation in OPERATIONS or self.operation in COMPOSITES

    @property
    def matrices(self) -> list[TracedMatrix]:
        """Its operands, without those that are single numbers."""
        return [each for each in self.operands if isinstance(each, TracedMatrix)]

    @property
    def T(self) -> TracedMatrix:  # noqa: N802 (NumPy's name)
        """The transpose."""
        if self.operation == "transpose":
            return self.matrices[0]
        return TracedMatrix("transpose", self, shape=self.shape[::-1])

    def __matmul__(self, other: Any) -> TracedMatrix:
        return matmul(self, as_matrix(other))

    def __rmatmul__(self, other: Any) -> TracedMatrix:
        return matmul(as_matrix(other), self)

    def __getitem__(self, index: Any) -> TracedMatrix:
        """Some columns, as in `x[:, 0]` or `x[:, :4]`. The result is still a matrix."""
        match index:
            case (slice(start=None, stop=None, step=None), columns):
                with suppress(IndexError):
                    if (numbers := np.arange(self.shape[1])[columns]).ndim < 2:
                        return take(self, numbers)
        raise FormulaError(
            f"a matrix can only be indexed by some of its {self.shape[1]} columns, as in x[:, 0]"
        )

    def sum(self, axis: int | None = None, *, keepdims: bool = True) -> TracedMatrix:
        """One row (axis 0), one column (axis 1) or, with no axis, one element."""
        return reduce("sum", self, axis, keepdims)

    def max(self, axis: int | None = None, *, keepdims: bool = True) -> TracedMatrix:
        """The largest elements, in the shape that `sum` gives."""
        return reduce("max", self, axis, keepdims)

    def min(self, axis: int | None = None, *, keepdims: bool = True) -> Matrix:
        """The smallest elements, in the shape that `sum` gives."""
        return -reduce("max", -self, axis, keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = True) -> Matrix:
        """The means, in the shape that `sum` gives."""
        total = self.sum(axis, keepdims=keepdims)
        return total * float(np.prod(total.shape) / np.prod(self.shape))

    def refuse(self, what: str) -> NoReturn:
        raise FormulaError(
            f"a traced matrix cannot be used with {what}: use arithmetic, @, .T, x[:, columns], "
            "the methods sum, mean, max and min, and the functions in nunn.formulas"
        )


def common_shape(values: Iterable[Value]) -> Shape:
    """The shape that matrices and numbers broadcast to."""
    shapes = [each.shape for each in values if isinstance(each, TracedMatrix)]
    try:
        rows, columns = np.broadcast_shapes((1, 1), *shapes)
    except ValueError:
        raise FormulaError(f"matrices of the shapes {shapes} cannot be combined") from None
    return rows, columns


def variable(shape: Shape) -> TracedMatrix:
    """A matrix whose values are given later."""
    return TracedMatrix("variable", shape=shape)


def constant(values: ArrayLike) -> TracedMatrix:
    """A matrix with these values. A vector is one row."""
    array = np.atleast_2d(np.array(values, np.float64))
    rows, columns = array.shape
    return TracedMatrix("constant", shape=(rows, columns), setting=array)


def as_matrix(value: Any) -> TracedMatrix:
    """A traced matrix as it is, or an array as a constant."""
    return value if isinstance(value, TracedMatrix) else constant(value)


def broadcast(value: Value, shape: Shape) -> Matrix:
    """A number, a row or a column, repeated to fill a shape."""
    if isinstance(value, TracedMatrix) and value.shape == shape:
        return value
    return value + constant(np.zeros(shape))


def matmul(a: TracedMatrix, b: TracedMatrix, plus: TracedMatrix | None = None) -> TracedMatrix:
    """a b, with the row `plus` added to each of its rows. Transposing a factor costs nothing."""
    if a.shape[1] != b.shape[0]:
        raise FormulaError(f"a matrix of shape {a.shape} cannot be multiplied by one of {b.shape}")
    transposes = [each.operation == "transpose" for each in (a, b)]
    factors = [each.T if each.operation == "transpose" else each for each in (a, b)]
    operands = factors if plus is None else [*factors, plus]
    return TracedMatrix("matmul", *operands, shape=(a.shape[0], b.shape[1]), setting=transposes)


def reduce(
    reduction: Reduction, matrix: Matrix, axis: int | None, keepdims: bool = True
) -> TracedMatrix:
    """One row (axis 0), one column (axis 1) or, with no axis, one element."""
    if not keepdims:
        raise FormulaError("a sum of a matrix is always a matrix: leave out keepdims")
    if axis is None:
        return reduce(reduction, reduce(reduction, matrix, 0), 1)
    if axis not in (0, 1, -1):
        raise FormulaError(f"the axis of a matrix is 0 or 1, not {axis!r:.60}")
    rows, columns = matrix.shape
    shape = (rows, 1) if axis else (1, columns)
    return TracedMatrix("reduce", matrix, shape=shape, setting=(reduction, abs(axis)))


def take(matrix: TracedMatrix, columns: ArrayLike) -> TracedMatrix:
    """out[i, j] = matrix[i, columns[i, j]]. Either one, if it has one row, is repeated."""
    numbers = np.atleast_2d(columns)
    rows, width = matrix.shape
    if not (numbers.size and 0 <= numbers.min() <= numbers.max() < width):
        raise FormulaError(f"choose one or more of the matrix's {width} columns")
    if numbers.ndim > 2 or (rows > 1 and len(numbers) not in (1, rows)):
        raise FormulaError(f"give one row of column numbers, or one for each of {rows} rows")
    shape = max(rows, len(numbers)), numbers.shape[1]
    return TracedMatrix("take", matrix, shape=shape, setting=numbers)


def in_order(results: Iterable[TracedMatrix], known: Any = ()) -> list[TracedMatrix]:
    """The results and all that they are made from, operands first. It stops at `known` ones."""
    found: dict[TracedMatrix, None] = {}
    waiting = list(results)
    while waiting:
        matrix = waiting.pop()
        if matrix not in found and matrix not in known:
            found[matrix] = None
            waiting += matrix.matrices
    return sorted(found, key=lambda matrix: matrix.serial)


def same_computation(a: Sequence[TracedMatrix], b: Sequence[TracedMatrix]) -> bool:
    """Whether two traces have the same operations and numbers, whatever their numbers of rows."""

    def described(matrix: TracedMatrix) -> object:
        numbers = [each for each in matrix.operands if not isinstance(each, Expression)]
        if not isinstance(matrix.setting, np.ndarray):
            return matrix.operation, repr(numbers)
        rows = matrix.setting
        is_repeated = np.array_equal(rows, np.broadcast_to(rows[0], rows.shape), equal_nan=True)
        return matrix.operation, (rows[0] if is_repeated else rows).tobytes()

    return list(map(described, in_order(a))) == list(map(described, in_order(b)))


def require_shape(what: str, value: object, shape: Shape, remedy: str = "") -> TracedMatrix:
    """Check what a plugin has computed."""
    if isinstance(value, TracedMatrix) and value.shape == shape:
        return value
    found = f"one of {value.shape}" if isinstance(value, TracedMatrix) else type(value).__name__
    raise FormulaError(f"{what} must be a matrix of the shape {shape}, not {found}{remedy}")


def require_separate_rows(result: TracedMatrix, *examples: TracedMatrix) -> None:
    """A row's result must not depend on the rows that share its batch."""
    by_row = set(examples)
    for matrix in in_order([result]):
        reads_rows = [each in by_row for each in matrix.matrices]
        if not any(reads_rows):
            continue
        by_row.add(matrix)
        match matrix.operation:
            case "reduce":
                mixes = matrix.setting[1] == 0
            case "matmul":
                mixes = matrix.setting[0] or any(reads_rows[1:])
            case _:
                mixes = matrix.operation == "transpose"
        if mixes:
            raise FormulaError(
                "it combines the rows of a batch, so a row's result would depend on the others. "
                "Each row is an example: use axis=1, and keep the examples on the left of @"
            )
