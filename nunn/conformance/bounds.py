"""Reference values that carry how far a correct backend may be from them.

Nothing here is tuned to a backend: each bound follows from the rounding of the operations.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas import OPERATIONS, Formula

# Allowed rounding of one operation, in units of eps, with the reference's own included.
# The last two are what OpenCL promises for division and for its functions.
ARITHMETIC_ULPS, DIVISION_ULPS, FUNCTION_ULPS = 1, 3, 5
_ULPS = {
    **dict.fromkeys(["maximum", "minimum", "negative", "absolute"], 0),
    **dict.fromkeys(["add", "subtract", "multiply"], ARITHMETIC_ULPS),
    **dict.fromkeys(["divide", "sqrt"], DIVISION_ULPS),
}


class Bounded(NamedTuple):
    """Values in float64. An infinite error marks a result that rounding could make anything."""

    value: Array
    error: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def transposed(self) -> "Bounded":
        return Bounded(self.value.T, self.error.T)


def exact(values: Any) -> Bounded:
    """Values with no error."""
    value = np.asarray(values, np.float64)
    return Bounded(value, np.zeros_like(value))


def _distance(a: Array, b: Array) -> Array:
    """|a − b|, where NaN equals NaN and is infinitely far from all else."""
    distance = np.abs(a - b)
    if not (is_nan := np.isnan(distance)).any():
        return np.asarray(distance)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(is_nan, np.inf, distance))


def _ends(operand: Bounded) -> list[Array]:
    """Of its range. An exact one has only one."""
    value, error = operand
    return [value - error, value + error] if error.any() else [value]


class Arithmetic:
    """Operations on bounded values, for a backend that computes in `dtype`."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        info = np.finfo(dtype)
        self.dtype = dtype
        self.eps = float(info.eps)
        self.largest = float(info.max)
        self.flushed = 4 * float(info.smallest_normal)  # results this small may become zero

    def _overflowed(self, value: Array) -> Array:
        is_too_large = np.abs(value) > self.largest
        return np.where(is_too_large, value * np.inf, value) if is_too_large.any() else value

    @np.errstate(all="ignore")
    def operate(self, name: str, *operands: Bounded) -> Bounded:
        """One operation. Its error is the worst over the corners of its operands' ranges."""
        function = OPERATIONS[name]
        if name.startswith("if_"):
            a, b, then, otherwise = operands
            value = function(*(operand.value for operand in operands))
            error = function(a.value, b.value, then.error, otherwise.error)
            doubt = a.error + b.error
            unsure = (doubt > 0) & (_distance(a.value, b.value) <= doubt)
            either = _distance(then.value, otherwise.value) + then.error + otherwise.error
            return Bounded(value, np.where(unsure, either, error))
        ulps = _ULPS.get(name, FUNCTION_ULPS) * self.eps
        value = self._overflowed(function(*(operand.value for operand in operands)))
        error = np.zeros_like(value)
        for corner in product(*map(_ends, operands)):
            error = np.maximum(error, _distance(self._overflowed(function(*corner)), value))
        size = np.where(np.isfinite(value), np.abs(value) + error, 0)
        error += np.where(np.isfinite(value), ulps * size + self.flushed, 0) if ulps else 0
        unknown = size * (1 + ulps) > self.largest
        for operand in operands:
            unknown = unknown | np.isinf(operand.error)
        if name == "divide":
            unknown = unknown | (np.abs(operands[1].value) <= operands[1].error)
        return Bounded(value, np.where(unknown, np.inf, error))

    def map(self, formula: Formula, inputs: Sequence[Bounded]) -> list[Bounded]:
        """A formula, with its scalars rounded as a backend receives them."""
        scalars = [exact(self.dtype.type(scalar)) for scalar in formula.scalars]
        operations = {name: partial(self.operate, name) for name in OPERATIONS}
        shape = np.broadcast_shapes(*(each.value.shape for each in inputs))
        results = formula.evaluate(operations, [*inputs, *scalars])
        return [Bounded(*(np.broadcast_to(part, shape) for part in result)) for result in results]

    def worst_product(self, a: Array, b: Array) -> Bounded:
        """A product of exact factors: any order of k sums is within k·eps·(|A| |B|)."""
        a, b = a.astype(np.float64), b.astype(np.float64)
        size = np.abs(a) @ np.abs(b)
        return Bounded(a @ b, len(b) * (self.eps * size + self.flushed))

    def product(self, a: Bounded, b: Bounded) -> Bounded:
        """A product inside a network. Errors add as squares, since worst cases would compound,
        layer on layer, until any answer passed."""
        value, worst = self.worst_product(a.value, b.value)
        carried = a.error**2 @ (np.abs(b.value) + b.error) ** 2 + a.value**2 @ b.error**2
        return Bounded(value, np.sqrt(carried) + worst / len(b.value) ** 0.5)


class MismatchError(AssertionError):
    """A backend's result is wrong."""


def _shown(array: Any) -> str:
    return np.array2string(
        np.asarray(array), precision=9, threshold=24, edgeitems=2, max_line_width=100
    )


def require(condition: object, problem: str) -> None:
    """Fail a check, also under `python -O`."""
    if not condition:
        raise MismatchError(problem)


@np.errstate(all="ignore")
def expect(what: str, got: Any, expected: Bounded, **inputs: Array) -> None:
    """Fail, showing the inputs, both results and the allowed error, unless they agree."""
    got = np.asarray(got)
    require(
        got.shape == expected.value.shape,
        f"{what} has shape {got.shape}, not {expected.value.shape}",
    )
    excess = _distance(got.astype(np.float64), expected.value) - expected.error
    wrong = excess > 0
    if wrong.any():
        place = np.unravel_index(np.where(wrong, excess, 0).argmax(), got.shape)
        arrays = {**inputs, "got": got, "expected": expected.value}
        raise MismatchError(
            f"{what} is wrong in {wrong.sum()} of {got.size} places. At {list(map(int, place))}: "
            f"got {got[place].item()!r}, expected {expected.value[place].item()!r}, "
            f"allowed error {expected.error[place]:.3g}\n"
            + "\n".join(f"{name} =\n{_shown(array)}" for name, array in arrays.items())
        )
