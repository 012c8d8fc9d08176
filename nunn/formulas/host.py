"""Evaluates a formula on NumPy arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunn.formulas.formula import Formula
from nunn.formulas.operations import HOST_OPERATIONS

Array = NDArray[Any]

SMALL_MATRIX = 8192  # elements


def evaluate(formula: Formula, inputs: Sequence[Array], dtype: Any = np.float64) -> list[Array]:
    """The formula's outputs, in the shape that the inputs broadcast to. Constants have `dtype`."""
    shape = np.broadcast_shapes(*(matrix.shape for matrix in inputs))
    with np.errstate(all="ignore"):
        scalars = np.array(formula.scalars, dtype)
        if math.prod(shape) < SMALL_MATRIX:
            results = formula.evaluate(HOST_OPERATIONS, [*inputs, *scalars])
        else:
            # As rows, since NumPy's minimum and maximum take twice as long with a single number.
            rows = np.repeat(scalars[:, None], shape[-1], axis=1)
            results = _evaluate_in_place(formula, [*inputs, *rows], shape)
    return [np.broadcast_to(result, shape) for result in results]


def _evaluate_in_place(
    formula: Formula, values: list[Array], shape: tuple[int, ...]
) -> list[Array]:
    """Fresh memory costs more than the arithmetic does, so spent results are reused."""
    for (operation, operands), spent in zip(
        formula.instructions, formula.spent_results(), strict=True
    ):
        function = HOST_OPERATIONS[operation]
        arguments = [values[number] for number in operands]
        free = [values[number] for number in spent if values[number].shape == shape]
        if free and isinstance(function, np.ufunc):
            values.append(function(*arguments, out=free[0]))
        else:
            values.append(function(*arguments))
    return [values[number] for number in formula.outputs]
