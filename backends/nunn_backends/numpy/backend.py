"""The NumPy backend: the eight array methods and a replay of recorded steps."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from nunn.backend import Array, ComputeBackend, Reduction, Replay, Shape
from nunn.formulas import OPERATIONS, Formula
from nunn_backends.numpy.replay import NumpyReplay, in_blocks, is_indicator, product_for


class NumpyBackend(ComputeBackend[Array]):
    """Matrices are NumPy arrays. Overflow is silent here, because the model reports it."""

    Replay: ClassVar[type[Replay]] = NumpyReplay

    device = f"CPU, NumPy {np.__version__}"
    is_on_host = True

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return np.empty(shape, dtype)

    def view(self, matrix: Array, offset: int, shape: Shape) -> Array:
        return matrix.reshape(-1)[offset : offset + shape[0] * shape[1]].reshape(shape)

    def write(self, matrix: Array, values: Array) -> None:
        matrix[...] = values

    def read(self, matrix: Array) -> Array:
        return matrix.copy()

    def upload(self, values: Array) -> Array:
        return np.ascontiguousarray(values)

    @np.errstate(all="ignore")
    def matmul(
        self, a: Array, b: Array, out: Array, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        a = a.T if transpose_a else a
        b = b.T if transpose_b else b
        product_for(b)(a, b, out=out)

    @np.errstate(all="ignore")
    def map(self, formula: Formula, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        scalars = list(map(outputs[0].dtype.type, formula.scalars))
        for ins, outs in in_blocks(inputs, outputs):
            _evaluate(formula, [*ins, *scalars], outs)

    @np.errstate(all="ignore")
    def reduce(self, reduction: Reduction, matrix: Array, axis: int, out: Array) -> None:
        combine = np.add if reduction == "sum" else np.maximum
        combine.reduce(matrix, axis, out=out, keepdims=True)

    def gather(self, matrix: Array, rows: Array, out: Array) -> None:
        matrix.take(rows, axis=0, out=out, mode="clip")  # the checking mode copies twice


def _if_less(a: Array, b: Array, then: Array, otherwise: Array) -> Array:
    if is_indicator(then, otherwise):
        return (a < b).astype(then.dtype)
    return np.where(a < b, then, otherwise)


_OPERATIONS = {**OPERATIONS, "if_less": _if_less}


def _evaluate(formula: Formula, arguments: Sequence[Any], outputs: Sequence[Array]) -> None:
    results = formula.evaluate(_OPERATIONS, arguments)
    # A result that is simply an input must not change when an output overwrites that input.
    results = [
        result.copy() if number < formula.inputs else result
        for number, result in zip(formula.outputs, results, strict=True)
    ]
    for output, result in zip(outputs, results, strict=True):
        output[...] = result
