"""The algebra that computes nothing, and writes down its calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nunn.backend.recording import (
    Call,
    GatherSum,
    Map,
    Product,
    Recording,
    Reduce,
    ScatterAdd,
    Take,
    Variable,
)
from nunn.backend.simplifying import simplified
from nunn.formulas import Formula
from nunn.formulas.matrices import Reduction, Shape
from nunn.network.algebra import COPY, Algebra, Array
from nunn.network.dropout import Dropout


class Recorder(Algebra):
    """It makes one recording."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.calls: list[Call] = []
        self._masks: dict[Variable, Dropout] = {}

    def constant(self, values: Array) -> Variable:
        rows, columns = values.shape
        with np.errstate(over="ignore"):
            return Variable((rows, columns), values=values.astype(self.dtype, order="C"))

    def matmul(
        self,
        a: Variable,
        b: Variable,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Variable | None = None,
    ) -> Variable:
        rows = a.shape[1] if transpose_a else a.shape[0]
        columns = b.shape[0] if transpose_b else b.shape[1]
        out = Variable((rows, columns))
        inputs = (a, b) if plus is None else (a, b, plus)
        self.calls.append(Product(inputs, (out,), transpose_a, transpose_b))
        return out

    def map(self, formula: Formula, *inputs: Variable) -> list[Variable]:
        rows, columns = (max(each.shape[axis] for each in inputs) for axis in (0, 1))
        outputs = [Variable((rows, columns)) for _ in formula.outputs]
        self.calls.append(Map(inputs, tuple(outputs), formula))
        return outputs

    def reduce(self, reduction: Reduction, matrix: Variable, axis: int) -> Variable:
        rows, columns = matrix.shape
        if matrix.shape[axis] == 1:
            return matrix
        out = Variable((rows, 1) if axis else (1, columns))
        self.calls.append(Reduce((matrix,), (out,), reduction, axis))
        return out

    def take(self, matrix: Variable, columns: Array) -> Variable:
        out = Variable((max(matrix.shape[0], columns.shape[0]), columns.shape[1]))
        self.calls.append(Take((matrix,), (out,), columns))
        return out

    def gather_sum(self, table: Variable, ids: Variable) -> Variable:
        out = Variable((ids.shape[0], table.shape[1]))
        self.calls.append(GatherSum((table, ids), (out,)))
        return out

    def scatter_add(self, ids: Variable, values: Variable, count: int) -> Variable:
        out = Variable((count, values.shape[1]))
        self.calls.append(ScatterAdd((ids, values), (out,)))
        return out

    def mask(self, dropout: Dropout, shape: Shape) -> Variable:
        mask = Variable(shape)
        self._masks[mask] = dropout
        return mask

    def store(self, results: Sequence[Variable], homes: Sequence[Variable]) -> None:
        """Write results to the program's state, as if all at once."""
        moves = [pair for pair in zip(results, homes, strict=True) if pair[0] is not pair[1]]
        # A result may be an old part of the state, which another is about to replace.
        safe = [each if each.matrix is None else self.map(COPY, each)[0] for each, _ in moves]
        for result, (_, home) in zip(safe, moves, strict=True):
            self.calls.append(Map((result,), (home,), COPY))

    def finish(
        self,
        inputs: Sequence[Variable],
        result: Variable,
        scalars: Variable | None = None,
        moments: Sequence[Variable] = (),
    ) -> Recording:
        """The calls so far, with as few of them as will do."""
        calls = simplified(self.calls, result)
        return Recording(self.dtype, inputs, scalars, self._masks, calls, result, moments)
