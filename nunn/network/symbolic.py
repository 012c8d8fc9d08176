"""The algebra of traced matrices, and their evaluation in any algebra."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from nunn.formulas import OPERATIONS, Formula, matrices
from nunn.formulas.expression import Expression, apply
from nunn.formulas.formula import formula_of
from nunn.formulas.matrices import Matrix, Reduction, Shape, TracedMatrix
from nunn.network.algebra import Algebra, Array
from nunn.network.dropout import Dropout

Mode = Literal["predict", "differentiate", "train"]

_TRACED_OPERATIONS = {name: partial(apply, name) for name in OPERATIONS}


class SymbolicAlgebra(Algebra):
    """Computes nothing. Its matrices remember how they were made."""

    def __init__(self, mode: Mode) -> None:
        self.mode = mode

    def constant(self, values: Array) -> Matrix:
        return matrices.constant(values)

    def matmul(
        self,
        a: Matrix,
        b: Matrix,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Matrix | None = None,
    ) -> Matrix:
        return matrices.matmul(a.T if transpose_a else a, b.T if transpose_b else b, plus)

    def map(self, formula: Formula, *inputs: Matrix) -> list[Matrix]:
        results = formula.evaluate(_TRACED_OPERATIONS, [*inputs, *formula.scalars])
        return [matrices.broadcast(each, matrices.common_shape(inputs)) for each in results]

    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int) -> Matrix:
        return matrices.reduce(reduction, matrix, axis)

    def take(self, matrix: Matrix, columns: Array) -> Matrix:
        return matrices.take(matrix, columns)

    def mask(self, dropout: Dropout, shape: Shape) -> Matrix:
        return TracedMatrix("mask", shape=shape, setting=dropout)


class WholeFormulaAlgebra(SymbolicAlgebra):
    """Leaves each formula in one piece, so that a backend finds the code compiled for it.

    What it traces cannot be differentiated, so it is for passes that have their own way back.
    """

    def map(self, formula: Formula, *inputs: Matrix) -> list[Matrix]:
        results = TracedMatrix("map", *inputs, setting=formula)
        return [TracedMatrix("result", results, setting=k) for k in range(len(formula.outputs))]


class Evaluation:
    """Computes traced matrices in an algebra, each of them once."""

    def __init__(self, algebra: Algebra, given: Mapping[Any, Matrix]) -> None:
        """`given` has the algebra's matrix for each variable."""
        self._algebra = algebra
        self.values: dict[Expression, Matrix] = dict(given)

    def of(self, results: Sequence[TracedMatrix]) -> list[Matrix]:
        """Their values."""
        for matrix in matrices.in_order(results, self.values):
            self.values[matrix] = self._compute(matrix)
        return [self.values[each] for each in results]

    def _compute(self, matrix: TracedMatrix) -> Matrix:
        algebra, setting = self._algebra, matrix.setting
        operands = [self.values[each] for each in matrix.matrices]
        match matrix.operation, operands:
            case "constant", _:
                return algebra.constant(setting)
            case "mask", _:
                return algebra.mask(setting, matrix.shape)
            case "matmul", [a, b, *bias]:
                plus = bias[0] if bias else None
                return algebra.matmul(
                    a, b, transpose_a=setting[0], transpose_b=setting[1], plus=plus
                )
            case "transpose", [x]:  # no backend has a method for it
                identity = algebra.constant(np.eye(min(matrix.shape)))
                if matrix.shape[0] < matrix.shape[1]:
                    return algebra.matmul(identity, x, transpose_b=True)
                return algebra.matmul(x, identity, transpose_a=True)
            case "reduce", [x]:
                return algebra.reduce(setting[0], x, setting[1])
            case "take", [x]:
                return algebra.take(x, setting)
            case "map", _:
                return algebra.map(setting, *operands)
            case "result", [results]:
                return results[setting]
            case "custom", [result, *_]:
                return result
        return self._elementwise(matrix)

    def _elementwise(self, matrix: TracedMatrix) -> Matrix:
        inputs = {each: Expression("x") for each in matrix.operands if isinstance(each, Expression)}
        operands = [inputs[x] if isinstance(x, Expression) else x for x in matrix.operands]
        formula = formula_of(list(inputs.values()), [Expression(matrix.operation, *operands)])
        [result] = self._algebra.map(formula, *(self.values[each] for each in inputs))
        return result
