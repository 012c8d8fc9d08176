"""Reverse-mode automatic differentiation of traced matrices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nunn.errors import FormulaError
from nunn.formulas.derivative import chain_rule, is_exactly, plus, times
from nunn.formulas.expression import Value, maximum, where
from nunn.formulas.matrices import (
    Matrix,
    Shape,
    TracedMatrix,
    broadcast,
    common_shape,
    constant,
    in_order,
    take,
)

Backward = Callable[[TracedMatrix], Sequence[Matrix]]
"""From the gradient of a result, that of each of its inputs."""


def with_backward(result: Matrix, inputs: Sequence[Matrix], backward: Backward) -> TracedMatrix:
    """`result`, whose gradient reaches `inputs` through `backward` and in no other way."""
    return TracedMatrix("custom", result, *inputs, shape=result.shape, setting=backward)


def gradients(result: TracedMatrix, delta: Value, inputs: Sequence[TracedMatrix]) -> list[Matrix]:
    """The gradient of each input, where `delta` is that of the result.

    On the way, a gradient of one row or column stands for that row or column repeated.
    """
    matrices = in_order([result])
    wanted = set(inputs)
    for matrix in matrices:
        if any(each in wanted for each in matrix.matrices):
            wanted.add(matrix)

    found: dict[TracedMatrix, Value] = {result: delta}
    behind_selection: set[TracedMatrix] = set()
    for matrix in reversed(matrices):
        own = found.get(matrix, 0)
        if is_exactly(own, 0) or not matrix.operands:
            continue
        for operand, term in _terms(matrix, own):
            if operand not in wanted or is_exactly(term, 0):
                continue
            if matrix in behind_selection and matrix.operation not in _KEEP_ZERO:
                term = _zero_where_unused(matrix, own, term)
            if matrix in behind_selection or matrix.operation.startswith("if_"):
                behind_selection.add(operand)
            if matrix.is_elementwise:
                term = _summed_to(term, matrix.shape, operand.shape)
            found[operand] = plus(found.get(operand, 0), term)
    return [broadcast(found.get(each, 0), each.shape) for each in inputs]


_KEEP_ZERO = {"add", "subtract", "negative", "if_less", "if_less_equal", "if_equal"}


def _zero_where_unused(matrix: TracedMatrix, delta: Any, term: Value) -> Value:
    """On the side that `where` did not take, a slope may be NaN, and 0 times NaN is not 0."""
    return where(delta == 0, 0, term) if matrix.is_elementwise else term


def _terms(matrix: TracedMatrix, delta: Value) -> Iterator[tuple[TracedMatrix, Value]]:
    """What one operation adds to the gradient of each operand."""
    if not matrix.is_elementwise:
        yield from zip(matrix.matrices, _through_matrix_operation(matrix, delta), strict=True)
        return
    for operand in dict.fromkeys(matrix.matrices):
        slopes = [delta if each is operand else 0 for each in matrix.operands]
        yield operand, _through_elementwise(matrix, slopes)


def _through_elementwise(matrix: TracedMatrix, slopes: list[Value]) -> Any:
    """The chain rule is linear, so δ in place of an operand's slope gives that operand's term."""
    is_square = matrix.operation == "multiply" and slopes[0] is slopes[1]
    if is_square:
        return times(plus(slopes[0], slopes[0]), matrix.operands[0])
    if matrix.operation.startswith("if_") and all(is_exactly(each, 0) for each in slopes[2:]):
        return 0
    return chain_rule(matrix, slopes)


def _through_matrix_operation(matrix: TracedMatrix, delta: Value) -> Sequence[Value]:
    x, *others = matrix.matrices
    if matrix.operation == "reduce":
        reduction, axis = matrix.setting
        if reduction == "sum":
            return [delta]
        is_largest = broadcast(where(x == matrix, 1, 0), x.shape)
        return [is_largest * (delta / maximum(is_largest.sum(axis), 1))]  # ties share it
    whole = broadcast(delta, matrix.shape)
    match matrix.operation:
        case "transpose":
            return [whole.T]
        case "take":
            return [_through_take(whole, matrix.setting, x.shape[1])]
        case "custom":
            return [0, *matrix.setting(whole)]
    transpose_a, transpose_b = matrix.setting
    b, *bias = others
    left, right = x.T if transpose_a else x, b.T if transpose_b else b
    of_a = right @ whole.T if transpose_a else whole @ right.T
    of_b = whole.T @ left if transpose_b else left.T @ whole
    return [of_a, of_b, *(whole.sum(0) for _ in bias)]


def _through_take(delta: TracedMatrix, columns: Any, width: int) -> Matrix:
    """Each column's gradient goes back to where it was taken from."""
    if len(columns) > 1:
        raise FormulaError("a `take` with other columns in each row needs a `backward` of its own")
    [taken] = columns
    if len(np.unique(taken)) < len(taken):
        return delta @ (taken[:, None] == np.arange(width))
    places = np.arange(width) % len(taken)
    places[taken] = np.arange(len(taken))
    is_taken = constant(np.isin(np.arange(width), taken))
    return where(is_taken > 0, take(delta, places), 0)


def _summed_to(term: Any, shape: Shape, operand_shape: Shape) -> Any:
    """An operand that was repeated to fit gets the sum over its copies."""
    for axis in (0, 1):
        if operand_shape[axis] < shape[axis]:
            is_repeated = common_shape([term])[axis] == 1
            term = term * shape[axis] if is_repeated else term.sum(axis)
    return term
